"""What a Python model asks of the server: other models, their loading, and metrics."""

import json
import math

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from python_models import DECOUPLED, add_python_model, serve_python, tensors
from serving_harness import ADD_SUB, ECHO, add_model, http_request, model_bytes, wait_until

# The input is the body of an async function, and the output is the JSON of its result.
SCRIPT = """
    async def execute(self, requests):
        import textwrap

        scope = {**globals(), "self": self, "request": requests[0]}
        body = textwrap.indent(textwrap.dedent(x_of(requests[0])[0].decode()), " ")
        exec("async def main():\\n" + body, scope)
        try:
            return [answer_json(await scope["main"]())]
        except pb_utils.TritonModelException as error:
            return [answer_json({"raised": str(error)})]
"""
MIRROR = """
    def run(self, request):
        seen = [request.request_id(), request.correlation_id(), request.flags(), request.timeout()]
        return answer(
            np.array([json.dumps(seen)], dtype=object), parameters=json.loads(request.parameters())
        )
"""
# Counts to x[0]. With an x[1], it then waits to be cancelled.
COUNT = """
    def execute(self, requests):
        x, sender = x_of(requests[0]), requests[0].get_response_sender()
        for value in range(x[0]):
            sender.send(answer([value]))
        wait_for(lambda: len(x) == 1 or sender.is_cancelled())
        sender.send(flags=FINAL)
"""
LETTERS = """
    @staticmethod
    def auto_complete_config(config):
        (group,) = config.as_dict()["instance_group"]
        for name in "abc":
            config.add_output({"name": name, "data_type": "TYPE_INT64", "dims": [group["count"]]})
        return config

    def run(self, request):
        one = pb_utils.np.int64([1])
        return pb_utils.InferenceResponse([pb_utils.Tensor(name, one) for name in "cab"])
"""
FORKING = """
    def run(self, request):
        import multiprocessing

        with multiprocessing.get_context("fork").Pool(3) as pool:
            return answer(pool.map(self.through_echo, x_of(request), chunksize=1))

    @staticmethod
    def through_echo(value):
        pb_utils.Logger.log_info("from a fork")
        return int(y_of(call("echo", np.full((2, 50_000), value, np.float32)).exec()).mean())
"""
BOOKENDS = """
    def initialize(self, args):
        pb_utils.load_model("dependency")
        self.report("initialize")
        try:
            pb_utils.load_model(args["model_name"])
        except pb_utils.TritonModelException as error:
            pb_utils.Logger.log(error)

    def finalize(self):
        self.report("finalize")

    def report(self, method):
        pb_utils.Logger.log(f"{method} got {y_of(call('dependency', np.float32([[7]])).exec())}")
"""
STARTUP = ["script", "forking", "twin", "echo", "mirror", "count", "add_sub", "letters"]


@pytest.fixture(scope="module")
def server(despina_bin, tmp_path_factory):
    root = tmp_path_factory.mktemp("calls")
    for name in ["script", "twin", "passing"]:
        add_python_model(root, name, SCRIPT, tensors("STRING", "STRING"))
    add_python_model(root, "mirror", MIRROR, tensors(y="STRING"))
    add_python_model(root, "count", COUNT, DECOUPLED + tensors())
    add_python_model(root, "forking", FORKING)
    add_model(root, "echo", ECHO)
    add_model(root, "add_sub", ADD_SUB)
    add_python_model(root, "letters", LETTERS, 'input { name: "x" data_type: TYPE_INT64 dims: 1 }')
    add_python_model(root, "bookends", BOOKENDS)
    add_model(root, "dependency", ECHO)
    add_model(root, "spare", ECHO)
    flags = ["--model-control-mode=explicit", *(f"--load-model={name}" for name in STARTUP)]
    with serve_python(despina_bin, root, *flags) as running:
        yield running


def run(server, script, model="script"):
    feeds = {"x": np.array([script.encode()], dtype=object)}
    return json.loads(server.infer("grpc", model, feeds)["y"][0])


def test_a_call_reaches_an_onnx_model_and_is_counted(server):
    before = server.metric("request_success", "echo")
    script = "return y_of(call('echo', np.float32([[1, 2], [3, 4]]).T).exec()).tolist()"
    assert run(server, script) == [[1, 3], [2, 4]]
    assert server.metric("request_success", "echo") == before + 1


def test_many_async_calls_get_their_own_large_answers(server):
    script = """
        calls = [call("echo", np.full((1, 100_000), n, np.float32)).async_exec() for n in range(40)]
        return [float(y_of(response).mean()) for response in await asyncio.gather(*calls)]
    """
    assert run(server, script) == list(range(40))


def test_threads_call_at_once(server):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(8) as pool:
            one = lambda n: y_of(call("echo", np.float32([[n]])).exec()).item()
            return list(pool.map(one, range(200)))
    """
    assert run(server, script) == list(range(200))


def test_forked_processes_call_and_log(server):
    x = np.arange(20)
    assert server.infer("grpc", "forking", {"x": x})["y"].tolist() == x.tolist()
    assert "model 'forking' version 1: from a fork" in server.log


@pytest.mark.parametrize("sequence", [2**63 + 1, "name"])
def test_a_call_carries_its_fields_and_parameters_both_ways(server, sequence):
    script = f"""
        response = call(
            "mirror", [0], request_id="inner", correlation_id={sequence!r}, flags=3,
            timeout=5000000, parameters={{"a": 1, "b": "two", "c": True}}, trace=request.trace(),
            preferred_memory=pb_utils.PreferredMemory(pb_utils.TRITONSERVER_MEMORY_GPU, 0),
        ).exec()
        return json.loads(y_of(response)[0]), json.loads(response.parameters())
    """
    assert run(server, script) == [["inner", sequence, 3, 5000000], {"a": 1, "b": "two", "c": True}]


def test_a_calls_parameters_are_all_for_the_other_model(server):
    given = {"priority": "high", "timeout": 5, "sequence_id": "s", "triton_own": True}
    script = f"""
        response = call("mirror", [0], parameters={given!r}).exec()
        return json.loads(y_of(response)[0]), json.loads(response.parameters())
    """
    assert run(server, script) == [["", 0, 0, 0], given]


@pytest.mark.parametrize(
    ("model", "feeds", "asked", "order"),
    [
        ("letters", "{'x': np.int64([0])}", [], ["c", "a", "b"]),
        ("letters", "{'x': np.int64([0])}", ["b", "c"], ["c", "b"]),
        ("add_sub", "dict.fromkeys('ab', np.ones((1, 4), 'f'))", [], ["difference", "sum"]),
    ],
)
def test_a_calls_outputs_come_in_tritons_order(server, model, feeds, asked, order):
    script = f"""
        inputs = [pb_utils.Tensor(*pair) for pair in {feeds}.items()]
        made = pb_utils.InferenceRequest("", 0, inputs, {asked!r}, {model!r})
        return [output.name() for output in made.exec().output_tensors()]
    """
    assert run(server, script) == order


@pytest.mark.parametrize(
    ("request_", "code", "message"),
    [
        ("call('absent', [1])", "NOT_FOUND", "Model 'absent' is not ready"),
        ("call('echo', np.float32([[1]]), model_version=9)", "NOT_FOUND", "version 9"),
        ("call('echo', [[1]])", "INVALID_ARG", "'x' is INT64"),
        ("call('count', [1])", "UNSUPPORTED", "decoupled=True"),
    ],
)
def test_a_failed_call_gives_a_response_with_the_error(server, request_, code, message):
    script = f"""
        error = {request_}.exec().error()
        return error.code() == pb_utils.TritonError.{code}, error.message()
    """
    has_code, found = run(server, script)
    assert has_code and message in found


@pytest.mark.parametrize("how", ["made.exec(decoupled=True)", "await made.async_exec(True)"])
def test_a_decoupled_call_gives_each_response_and_then_an_empty_one(server, how):
    script = f"""
        made = call("count", [3])
        return [[y.as_numpy().item() for y in each.output_tensors()] for each in {how}]
    """
    assert run(server, script) == [[0], [1], [2], []]


def test_a_decoupled_call_can_be_cancelled(server):
    script = """
        responses = call("count", [1, 1]).exec(decoupled=True)
        first = y_of(next(responses)).item()
        responses.cancel()
        return first, [each.error().code() == pb_utils.TritonError.CANCELLED for each in responses]
    """
    assert run(server, script) == [0, [True]]


def test_a_worker_that_dies_cancels_its_calls(server):
    before = server.metric("request_failure", "count", "CANCELED")
    with pytest.raises(Exception, match="exit status: 1"):
        run(server, "call('count', [1, 1]).exec(decoupled=True); os._exit(1)", "twin")
    wait_until(lambda: server.metric("request_failure", "count", "CANCELED") == before + 1)


def test_a_model_loads_and_unloads_others(server):
    script = f"""
        states = [pb_utils.is_model_ready("spare")]
        pb_utils.load_model("spare")
        states += [pb_utils.is_model_ready("spare", "1"), pb_utils.is_model_ready("spare", "2")]
        pb_utils.unload_model("spare")
        files = {{"file:1/model.onnx": {model_bytes(ECHO)!r}}}
        pb_utils.load_model("sent", config='{{"backend": "onnxruntime"}}', files=files)
        sent = y_of(call("sent", np.float32([[5]])).exec()).item()
        return [*states, pb_utils.is_model_ready("spare"), sent]
    """
    assert run(server, script) == [False, True, False, False, 5]
    assert "'absent'" in run(server, "pb_utils.load_model('absent')")["raised"]


def test_a_model_calls_others_as_it_starts_and_ends(server):
    with server.client("http") as client:
        client.load_model("bookends")
        assert "initialize got [[7.]]" in server.log
        assert "cannot load or unload itself while it is loading" in server.log
        client.unload_model("bookends")
    wait_until(lambda: "finalize got [[7.]]" in server.log)


def samples(server, prefix):
    """As Prometheus's own parser reads them."""
    text = http_request(server.metrics, "/metrics").body.decode()
    families = [f for f in text_string_to_metric_families(text) if f.name.startswith(prefix)]
    return [(s.name, s.labels, s.value) for family in families for s in family.samples]


def test_models_share_a_counter(server):
    label = 'a"b\\c\nd'
    script = f"""
        family = pb_utils.MetricFamily("shared_total", "A\\ncount", pb_utils.MetricFamily.COUNTER)
        self.counter = family.Metric(labels={{"text": {label!r}}})
        self.counter.increment(1.5)
        return self.counter.value()
    """
    assert [run(server, script, model) for model in ["script", "twin"]] == [1.5, 3]
    assert samples(server, "shared") == [("shared_total", {"text": label}, 3)]


def test_a_metric_may_be_named_like_the_servers_but_not_replace_one(server):
    script = """
        F, names = pb_utils.MetricFamily, ["nv_inference_decode_us", "nv_inference_exec_count"]
        self.alike = [F(name, "", F.COUNTER).Metric({"own": "yes"}) for name in names]
    """
    run(server, script)
    own = [name for name, labels, _ in samples(server, "nv_inference_") if "own" in labels]
    assert own == ["nv_inference_decode_us_total"]
    assert sum("'nv_inference_exec_count' is left out" in line for line in server.warnings) == 1


def test_a_gauge_goes_with_its_model(server):
    script = """
        self.gauge = pb_utils.MetricFamily("level", "", pb_utils.MetricFamily.GAUGE).Metric()
        self.gauge.set(5)
        self.gauge.increment(-np.inf)
    """
    with server.client("http") as client:
        client.load_model("passing")
        run(server, script, "passing")
        assert samples(server, "level") == [("level", {}, -math.inf)]
        client.unload_model("passing")
    wait_until(lambda: not samples(server, "level"))


def test_a_histogram_counts_each_value_up_to_its_bound(server):
    script = """
        family = pb_utils.MetricFamily("sizes", "Sizes", pb_utils.MetricFamily.HISTOGRAM)
        self.sizes = family.Metric(labels={}, buckets=[1, 2.5])
        for value in [0.5, 1, 2, 9]:
            self.sizes.observe(value)
    """
    run(server, script)
    buckets = [("sizes_bucket", {"le": le}, n) for le, n in [("1", 2), ("2.5", 3), ("+Inf", 4)]]
    assert samples(server, "sizes") == [("sizes_count", {}, 4), ("sizes_sum", {}, 12.5), *buckets]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        ("F('two words', '', F.GAUGE)", "not a name"),
        ("F('m', '', F.GAUGE), F('m', '', F.COUNTER)", "already a gauge"),
        ("F('n', '', F.GAUGE).Metric({'a-b': 'c'})", "not a name"),
        ("F('o', '', F.COUNTER).Metric().increment(-1)", "only rises"),
        ("F('p', '', F.COUNTER).Metric().set(1)", "has no set"),
        ("F('q', '', F.HISTOGRAM).Metric()", "buckets"),
        ("F('r', '', F.HISTOGRAM).Metric({}, [2, 1])", "rising order"),
    ],
)
def test_a_misused_metric_raises(server, misuse, message):
    assert message in run(server, f"F = pb_utils.MetricFamily; {misuse}")["raised"]
