"""What a Python model is given, and what becomes of what it returns."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from python_models import add_python_model, serve_python, tensors
from serving_harness import ELEMENT_TYPES, PATIENCE, assert_same, json_input, wait_until
from tritonclient.utils import InferenceServerException

TYPES = {name: dtype for name, (_, dtype) in ELEMENT_TYPES.items()} | {"STRING": object}
EVERY_TYPE = "".join(
    f"""input {{ name: "{name}" data_type: TYPE_{name} dims: [-1, -1] optional: true }}
        output {{ name: "{name}_out" data_type: TYPE_{name} dims: [-1, -1] }}"""
    for name in TYPES
)
ECHO = """
    def run(self, request):
        return pb_utils.InferenceResponse([
            pb_utils.Tensor(x.name() + "_out", x.as_numpy()) for x in request.inputs()
        ])
"""
# Each request's "code" parameter is an expression for its response.
EVALUATE = """
    def initialize(self, args):
        self.args = args

    def run(self, request):
        return eval(json.loads(request.parameters())["code"], {**globals(), **locals()})
"""
BATCHER = """
    def execute(self, requests):
        if any((x_of(request) < 0).any() for request in requests):
            raise ValueError("a negative input")
        return [answer(x_of(request) * 0 + len(requests)) for request in requests]
"""
DLPACK = """
    def run(self, request):
        import torch

        outputs = []
        for x in request.inputs():
            from_capsule = torch.utils.dlpack.from_dlpack(x.to_dlpack())
            total = from_capsule + torch.from_dlpack(x)
            lent = torch.utils.dlpack.to_dlpack(total) if x.name() == "FP32" else total
            outputs.append(pb_utils.Tensor.from_dlpack(x.name() + "_out", lent))
        return pb_utils.InferenceResponse(outputs)
"""
SELF_DESCRIBING = """
    @staticmethod
    def auto_complete_config(config):
        config.add_input({"name": "x", "data_type": "TYPE_FP32", "dims": [2]})
        config.add_output({"name": "y", "data_type": "TYPE_FP32", "dims": [2]})
        config.set_max_batch_size(3)
        config.set_dynamic_batching()
        return config

    def initialize(self, args):
        output = pb_utils.get_output_config_by_name(json.loads(args["model_config"]), "y")
        self.dtype = pb_utils.triton_string_to_numpy(output["data_type"])

    async def execute(self, requests):
        await asyncio.sleep(0)
        return [answer(-x_of(request).astype(self.dtype)) for request in requests]
"""
WARMED = """
    def initialize(self, args):
        self.seen = []

    def run(self, request):
        self.seen.append({x.name(): repr(x.as_numpy().tolist()) for x in request.inputs()})
        return answer_json(self.seen[0])
"""
WARM_UP = """
    input { name: "text" data_type: TYPE_STRING dims: [2] }
    input { name: "x" data_type: TYPE_FP32 dims: [1] }
    output { name: "y" data_type: TYPE_STRING dims: [1] }
    model_warmup { name: "zeros" batch_size: 1
        inputs { key: "text" value { data_type: TYPE_STRING dims: [2] zero_data: true } }
        inputs { key: "x" value { data_type: TYPE_FP32 dims: [1] zero_data: true } } }
"""
X = {"x": np.int64([[1, 2, 3], [4, 5, 6]])}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("python")
    add_python_model(root, "echo", ECHO, EVERY_TYPE)
    add_python_model(root, "dlpack", DLPACK, EVERY_TYPE)
    folder = add_python_model(root, "evaluate", EVALUATE, "max_batch_size: 4" + tensors())
    (folder / "1" / "neighbour.py").write_text("VALUE = 7")
    batching = f"dynamic_batching {{ max_queue_delay_microseconds: {PATIENCE}000000 }}"
    add_python_model(root, "batcher", BATCHER, f"max_batch_size: 3 {batching} {tensors()}")
    (add_python_model(root, "described", SELF_DESCRIBING) / "config.pbtxt").unlink()
    add_python_model(root, "warmed", WARMED, WARM_UP)
    return root


@pytest.fixture(scope="module")
def server(despina_bin, repository):
    with serve_python(despina_bin, repository) as running:
        yield running


def evaluate(server, code, door="grpc", parameters=None, **options):
    parameters = {"code": code, **(parameters or {})}
    return server.infer(door, "evaluate", X, parameters=parameters, **options)


def value_of(server, expression, **options):
    return json.loads(evaluate(server, f"answer_json({expression})", **options)["y"][0])


@pytest.mark.parametrize("door", ["http", "grpc"])
def test_every_type_arrives_and_returns(server, door):
    feeds = {name: np.array([[0, 1, 1], [1, 0, 1]]).astype(dtype) for name, dtype in TYPES.items()}
    feeds["STRING"] = np.array([[b"", "é\n".encode()], [b"\xff\0", b"\0"]], dtype=object)
    assert_same(server.infer(door, "echo", feeds), {f"{k}_out": x for k, x in feeds.items()})


@pytest.mark.parametrize("shape", [(0, 3), (2500, 2000)])
def test_empty_and_large_tensors_pass_and_optional_ones_may_be_absent(server, shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    assert_same(server.infer("http", "echo", {"FP32": x}), {"FP32_out": x})


def test_dlpack_lends_tensors_to_pytorch_and_takes_them_back(server):
    names = ["INT32", "UINT8", "FP16", "BF16", "FP32"]
    feeds = {name: np.array([[1, 2], [3, 4]]).astype(TYPES[name]) for name in names}
    expected = {f"{name}_out": x + x for name, x in feeds.items()}
    assert_same(server.infer("grpc", "dlpack", feeds), expected)


@pytest.mark.parametrize(
    "view", ["x[:, :2].T", "x[:, ::2]", "x[::-1, ::-1]", "np.asfortranarray(x)", "x.astype('>i8')"]
)
def test_a_view_is_returned_in_logical_order(server, view):
    """triton-inference-server/server#2971"""
    found = evaluate(server, f"(lambda x: answer({view}))(x_of(request))")
    assert found["y"].tolist() == eval(view, {"np": np, **X}).tolist()


def test_more_rows_than_the_batch_has_are_an_error(server):
    """triton-inference-server/server#3833"""
    with pytest.raises(InferenceServerException, match=r"'y' has shape \[3, 1\] for a batch of 2"):
        evaluate(server, "answer([[1], [2], [3]])")


def test_a_warm_up_gives_well_formed_strings(server):
    """triton-inference-server/pytriton#106"""
    feeds = {"text": np.array([b"a", b"b"], dtype=object), "x": np.float32([1])}
    first_seen = json.loads(server.infer("grpc", "warmed", feeds)["y"][0])
    assert first_seen == {"text": "[b'', b'']", "x": "[0.0]"}


def test_initialize_gets_tritons_arguments(server, repository):
    args = value_of(server, "self.args")
    assert json.loads(args.pop("model_config")) == server.request("/v2/models/evaluate/config").json
    assert args == {
        "model_instance_kind": "CPU",
        "model_instance_name": "evaluate_0",
        "model_instance_device_id": "0",
        "model_repository": str(repository / "evaluate"),
        "model_version": "1",
        "model_name": "evaluate",
    }


def test_a_file_beside_the_model_is_imported_and_the_repository_is_not_written(server, repository):
    assert value_of(server, "__import__('neighbour').VALUE") == 7
    assert list(repository.rglob("__pycache__")) == []


@pytest.mark.parametrize("door", ["http", "grpc"])
def test_a_request_shows_its_id_timeout_outputs_and_parameters(server, door):
    given = {"flag": True, "count": -3, "ratio": 0.5, "text": 'é"\n'}
    expression = """[request.request_id(), request.timeout(), request.correlation_id(),
        request.flags(), list(request.requested_output_names()), request.parameters()]"""
    options = {"door": door, "parameters": given, "request_id": "näme", "timeout": 9_000_000}
    *fields, parameters = value_of(server, expression, **options)
    assert fields == ["näme", 9_000_000, 0, 0, ["y"]]
    assert json.loads(parameters) == given | {"code": f"answer_json({expression})"}


def post(server, code):
    body = {"inputs": [json_input("x", X["x"])], "parameters": {"code": code}}
    return server.request("/v2/models/evaluate/infer", body)


def test_a_response_carries_parameters(server):
    parameters = {"flag": False, "count": -3, "text": "é"}
    reply = post(server, f"answer([[1]], parameters={parameters})")
    assert reply.json["parameters"] == parameters


@pytest.mark.parametrize(
    ("code", "status", "grpc_status"),
    [
        ("INVALID_ARG", 400, "INVALID_ARGUMENT"),
        ("NOT_FOUND", 404, "NOT_FOUND"),
        ("INTERNAL", 500, "INTERNAL"),
        ("UNSUPPORTED", 501, "UNIMPLEMENTED"),
        ("UNAVAILABLE", 503, "UNAVAILABLE"),
    ],
)
def test_an_errors_code_decides_the_status(server, code, status, grpc_status):
    error = f"pb_utils.TritonError('no good', pb_utils.TritonError.{code})"
    response = f"pb_utils.InferenceResponse(error={error})"
    reply = post(server, response)
    assert reply.status == status and "no good" in reply.json["error"]
    with pytest.raises(InferenceServerException, match=f"{grpc_status}.*no good"):
        evaluate(server, response)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("None", "without a response"),
        ("'text'", "returned str for an InferenceResponse"),
        ("answer([1j])", "'y' is of complex128"),
        ("pb_utils.Tensor('y', [1])", "must be of type ndarray, not list"),
        ("answer([[1]], parameters={'a': []})", "parameter 'a' must be"),
        ("request.set_release_flags(2)", "iterative_sequence"),
    ],
)
def test_a_models_mistake_fails_only_that_request(server, code, message):
    worker = value_of(server, "os.getpid()")
    error = post(server, code).json["error"]
    assert message in error and "model.py" not in error
    assert value_of(server, "os.getpid()") == worker


def test_an_exception_does_not_fail_its_batch_mates(server):
    def run_together(values):
        def one(value):
            body = {"inputs": [json_input("x", np.int64([[value]]))]}
            reply = server.request("/v2/models/batcher/infer", body).json
            return reply.get("error") or reply["outputs"][0]["data"]

        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(one, values))

    assert run_together([1, 2, 3]) == [[3]] * 3
    first, second, third = run_together([1, -2, 3])
    assert first == third == [1] and "a negative input" in second


def test_a_model_without_a_configuration_describes_itself(server):
    config = server.request("/v2/models/described/config").json
    assert (config["backend"], config["max_batch_size"]) == ("python", 3)
    assert "dynamic_batching" in config
    assert server.request("/v2/models/described").json["platform"] == "python"
    x = np.float32([[1, 2], [3, 4]])
    assert_same(server.infer("json", "described", {"x": x}), {"y": -x})


def test_prints_and_reads_of_the_standard_streams_do_no_harm(server):
    noise = """[print('{"responses": []}'), os.write(1, b'raw bytes\\n'), sys.stdin.read(),
        os.system('echo from a child; cat')]"""
    assert value_of(server, noise) == [None, 10, "", 0]
    assert '{"responses": []}\nraw bytes\nfrom a child\n' in server.log


def test_the_logger_writes_one_line_at_its_level(server):
    levels = ["info", "warn", "error", "verbose"]
    calls = ", ".join(f"pb_utils.Logger.log_{level}('said\\nat {level}')" for level in levels)
    value_of(server, f"[{calls}]")
    wait_until(lambda: "at error" in server.log)
    lines = [line for line in server.log.splitlines() if "said" in line]
    assert [(line[0], line.partition("] ")[2]) for line in lines] == [
        (level[0].upper(), rf"model 'evaluate' version 1: said\nat {level}") for level in levels[:3]
    ]
