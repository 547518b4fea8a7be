"""Ensembles of ONNX models. Those with decoupled steps have Python models too."""

import json
import re

import numpy as np
import pytest
from python_models import DECOUPLED, add_python_model, stream
from scheduling_tools import Probe, arrays, batches_of, calling, error_of, item, tensors
from scheduling_tools import write_config as write
from serving_harness import ADD_SUB, ECHO, LOOKUP, add_model, assert_same, refusal, wait_until

SQUARE = "g (float[N,4] x) => (float[N,4] y) { y = Mul(x, x) }"
NEGATE = SQUARE.replace("Mul(x, x)", "Neg(x)")
FEEDS = {"p": np.float32([[5, 6, 7, 8], [0, 1, 0, 1]]), "q": np.float32([[1, 1, 2, 3]] * 2)}


def step(model, inputs, outputs, version=-1):
    """The maps are written as `x=p y=q`: the step's name, and then the pipeline's."""
    maps = "".join(
        f'{kind}_map {{ key: "{pair.split("=")[0]}" value: "{pair.split("=")[1]}" }} '
        for kind, pairs in [("input", inputs), ("output", outputs)]
        for pair in pairs.split()
    )
    return f'step {{ model_name: "{model}" model_version: {version} {maps}}}'


def ensemble(inputs, outputs, *steps, datatype="FP32", dims=4, batch=4, extra=""):
    return (
        f'platform: "ensemble" max_batch_size: {batch}\n'
        + tensors("input", datatype, dims, *inputs.split())
        + tensors("output", datatype, dims, *outputs.split())
        + f"ensemble_scheduling {{ {' '.join(steps)} {extra} }}"
    )


def wrapping(model, **options):
    return ensemble("p", "r", step(model, "x=p", "y=r"), **options)


# Listed against the flow, which must not matter.
DIAMOND = ensemble(
    "p q",
    "result negated",
    step("add_sub", "a=squared b=negated", "sum=result"),
    step("square", "x=total", "y=squared"),
    step("negate", "x=gap", "y=negated"),
    step("add_sub", "a=p b=q", "sum=total difference=gap"),
)


@pytest.fixture
def start(despina_bin, tmp_path):
    for name, graph in [("add_sub", ADD_SUB), ("square", SQUARE), ("negate", NEGATE)]:
        add_model(tmp_path, name, graph)
    return lambda *flags: calling(despina_bin, tmp_path, *flags)


def test_branches_and_nesting(start, tmp_path):
    write(tmp_path, "diamond", DIAMOND)
    inner = step("diamond", "p=p q=q", "result=inner")
    write(tmp_path, "outer", ensemble("p q", "r", inner, step("negate", "x=inner", "y=r")))
    p, q = FEEDS.values()
    with start() as caller:
        expected = {"result": (p + q) ** 2 - (p - q), "negated": q - p}
        assert_same(caller.infer("diamond", FEEDS), expected)
        assert_same(caller.infer("outer", FEEDS), {"r": -expected["result"]})
        assert caller.server.request("/v2/models/outer").json["platform"] == "ensemble"
        counts = [caller.statistics(m)["inference_count"] for m in ["outer", "diamond", "add_sub"]]
        assert counts == [2, 4, 8]


def test_a_step_that_no_wanted_output_needs_does_not_run(start, tmp_path):
    write(tmp_path, "diamond", DIAMOND)
    with start() as caller:
        found = caller.infer("diamond", FEEDS, outputs=["negated"])
        assert_same(found, {"negated": FEEDS["q"] - FEEDS["p"]})
        assert [caller.statistics(m)["execution_count"] for m in ["square", "add_sub"]] == [0, 1]


def test_steps_go_through_their_own_batchers(start, tmp_path):
    write(tmp_path, "square", batches_of(4))
    write(tmp_path, "e", wrapping("square"))
    with start() as caller:
        for call, x in [(caller.send("e", {"p": x}), x) for x in FEEDS.values()]:
            assert_same(arrays(call), {"r": x * x})
        assert caller.statistics("square")["execution_count"] == 1


def test_branches_overlap(start, tmp_path):
    probes = [Probe(tmp_path, name, "max_batch_size: 4") for name in "ab"]
    steps = step("a", "x=x", "y=r"), step("b", "x=x", "y=s")
    write(tmp_path, "e", ensemble("x", "r s", *steps, datatype="INT32", dims=1))
    with start() as caller:
        call = caller.send("e", item(-1))
        wait_until(lambda: all(probe.batches for probe in probes))
        for probe in probes:
            probe.release()
        assert_same(arrays(call), {"r": item(-1)["x"], "s": item(-1)["x"]})


def test_max_inflight_requests_and_cancellation(start, tmp_path):
    probe = Probe(tmp_path, "a", "max_batch_size: 4 instance_group { count: 2 }")
    write(tmp_path, "e", wrapping("a", datatype="INT32", dims=1, extra="max_inflight_requests: 1"))
    with start() as caller:
        first = caller.send("e", {"p": item(-1)["x"]})
        wait_until(lambda: probe.batches)
        second = caller.send("e", {"p": item(2)["x"]})
        caller.infer("a", item(3))
        assert probe.batches == [[-1], [3]]
        first.cancel()
        caller.infer("a", item(4))
        probe.release()
        assert arrays(second)["r"].item() == 2
        assert caller.server.metric("request_failure", "e", "CANCELED") == 1


def test_the_batch_axis_comes_and_goes_between_models(start, tmp_path):
    add_model(tmp_path, "flat", "g (float[4] x) => (float[4] y) { y = Neg(x) }")
    steps = step("square", "x=p", "y=t"), step("flat", "x=t", "y=u"), step("square", "x=u", "y=r")
    write(tmp_path, "e", ensemble("p", "r", *steps, batch=0))
    x = np.float32([1, 2, 3, 4])
    with start() as caller:
        assert_same(caller.infer("e", {"p": x}), {"r": x**4})


def test_a_python_step_may_give_more_rows_or_no_batch_axis(start, tmp_path):
    lists = tensors("input", "FP32", -1, "x") + tensors("output", "FP32", 4, "y")
    for name, shape in [("crops", "-1, 4"), ("bare", "4")]:
        run = f"def run(self, request): return answer(x_of(request).reshape({shape}))"
        add_python_model(tmp_path, name, run, f"max_batch_size: 4 {lists}")
    steps = step("crops", "x=p", "y=t"), step("negate", "x=t", "y=r")
    write(tmp_path, "many", ensemble("p", "r", *steps, dims=-1))
    write(tmp_path, "one", wrapping("bare"))
    p = FEEDS["p"]
    with start() as caller:
        assert_same(caller.infer("many", {"p": p.reshape(1, 8)}), {"r": -p})
        assert_same(caller.infer("one", {"p": p[:1]}), {"r": p[0]})


def test_an_error_names_its_step(start, tmp_path):
    add_model(tmp_path, "lookup", LOOKUP)
    config = ensemble("p", "r", step("lookup", "index=p", "value=r"), dims=1)
    write(tmp_path, "e", config.replace("FP32", "INT64", 1))
    with start() as caller:
        error = error_of(caller.send("e", {"p": np.int64([[9]])}))
        assert error.startswith("INVALID_ARGUMENT: the ensemble's step 'lookup'")
        assert caller.infer("e", {"p": np.int64([[1]])})["r"].item() == 20


def test_labels_come_from_the_step_that_makes_the_output(start, tmp_path):
    write(tmp_path, "negate", 'output { name: "y" label_filename: "labels.txt" }')
    (tmp_path / "negate/labels.txt").write_text("ant\nbee\ncat\ndog\n")
    write(tmp_path, "e", wrapping("negate"))
    p = {"name": "p", "datatype": "FP32", "shape": [1, 4], "data": [4, 3, -2, 1]}
    body = {"inputs": [p], "outputs": [{"name": "r", "parameters": {"classification": 1}}]}
    with start() as caller:
        reply = caller.server.request("/v2/models/e/infer", body)
    assert reply.json["outputs"][0]["data"] == ["2.000000:2:cat"]


def control(caller, action, model, **parameters):
    return caller.server.request(
        f"/v2/repository/models/{model}/{action}", {"parameters": parameters}
    )


def ready_models(caller):
    return [
        row["name"] for row in caller.server.request("/v2/repository/index", {"ready": True}).json
    ]


def test_steps_are_loaded_with_the_ensemble_and_unloaded_with_it_on_request(start, tmp_path):
    write(tmp_path, "diamond", DIAMOND)
    write(tmp_path, "e", wrapping("square"))
    with start("--model-control-mode=explicit", "--load-model=negate") as caller:
        assert [control(caller, "load", name).status for name in ["diamond", "e"]] == [200, 200]
        assert ready_models(caller) == ["add_sub", "diamond", "e", "negate", "square"]
        control(caller, "unload", "diamond", unload_dependents=True)
        assert ready_models(caller) == ["e", "negate", "square"]
        control(caller, "unload", "e")
        assert ready_models(caller) == ["negate", "square"]


def test_an_ensemble_follows_its_steps(start, tmp_path):
    write(tmp_path, "e", wrapping("square") + " response_cache { enable: true }")
    feeds, x = {"p": FEEDS["p"]}, FEEDS["p"]
    flags = ["--model-control-mode=explicit", "--load-model=e", "--cache-config=local,size=100000"]
    with start(*flags) as caller:
        for _ in range(2):
            assert_same(caller.infer("e", feeds), {"r": x * x})
        assert caller.statistics("square")["execution_count"] == 1
        control(caller, "unload", "square")
        assert error_of(caller.send("e", feeds)).startswith("UNAVAILABLE: the ensemble's step")
        assert (ready_models(caller), caller.server.request("/v2/models/e/ready").status) == (
            [],
            400,
        )
        add_model(tmp_path, "square", NEGATE, version=2)
        control(caller, "load", "square")
        assert_same(caller.infer("e", feeds), {"r": -x})


def test_an_accepted_request_outlives_the_unload_of_its_steps(start, tmp_path):
    first, last = (Probe(tmp_path, name, "max_batch_size: 4") for name in ["first", "last"])
    types = {"datatype": "INT32", "dims": 1}
    write(tmp_path, "inner", wrapping("last", **types))
    steps = step("first", "x=x", "y=t"), step("inner", "p=t", "r=r")
    write(tmp_path, "outer", ensemble("x", "r", *steps, **types))
    with start("--model-control-mode=explicit", "--load-model=outer") as caller:
        call = caller.send("outer", item(-1))
        wait_until(lambda: first.batches)
        control(caller, "unload", "outer", unload_dependents=True)
        assert ready_models(caller) == []
        first.release()
        last.release()
        assert arrays(call)["r"].item() == -1


# Sends each element, and their sum with the last.
SPREAD = """
    def execute(self, requests):
        x, sender = x_of(requests[0]), requests[0].get_response_sender()
        for n in range(len(x)):
            total = pb_utils.Tensor("sum", x[None].sum(1, x.dtype))
            outputs = [pb_utils.Tensor("y", x[n : n + 1]), total]
            sender.send(pb_utils.InferenceResponse(outputs[: 1 + (n == len(x) - 1)]))
        sender.send(pb_utils.InferenceResponse([]), FINAL)
"""
STREAMING = {"datatype": "INT32", "dims": -1, "batch": 0}


@pytest.fixture
def spread(tmp_path):
    lists = tensors("input", "INT32", -1, "x") + tensors("output", "INT32", -1, "y", "sum")
    add_python_model(tmp_path, "spread", SPREAD, DECOUPLED + lists)


@pytest.mark.usefixtures("spread")
def test_a_decoupled_step_may_leave_an_output_out_of_a_response(start, tmp_path):
    write(tmp_path, "e", ensemble("x", "y sum", step("spread", "x=x", "y=y sum=sum"), **STREAMING))
    with start() as caller, stream(caller.server) as talk:
        talk.send("e", np.int32([1, 2, 3]))
        results = [talk.receive() for _ in range(3)]
        assert talk.rest() == {"": []}
    assert [result.as_numpy("y").item() for result in results] == [1, 2, 3]
    assert [result.as_numpy("sum") for result in results] == [None, None, 6]


@pytest.mark.usefixtures("spread")
def test_responses_keep_their_order_through_a_step_with_several_instances(start, tmp_path):
    probe = Probe(tmp_path, "last", "instance_group { count: 2 }")
    steps = step("spread", "x=x", "y=t"), step("last", "x=t", "y=y")
    write(tmp_path, "e", ensemble("x", "y", *steps, **STREAMING))
    with start() as caller, stream(caller.server) as talk:
        talk.send("e", np.int32([-1, 2, 3]))
        wait_until(lambda: caller.server.metric("request_success", "last") == 2)
        probe.release()
        assert talk.rest() == {"": [[-1], [2], [3]]}


@pytest.mark.usefixtures("spread")
def test_a_step_cannot_pair_many_responses_with_one_tensor(start, tmp_path):
    add_model(tmp_path, "add", "g (int32[N] a, int32[N] b) => (int32[N] c) { c = Add(a, b) }")
    write(tmp_path, "add", tensors("input", "INT32", -1, "a", "b"))
    steps = step("spread", "x=x", "y=t"), step("add", "a=t b=x", "c=y")
    write(tmp_path, "e", ensemble("x", "y", *steps, **STREAMING))
    with start("--model-control-mode=explicit") as caller:
        assert "but 'x' does not come with each" in control(caller, "load", "e").json["error"]


def test_a_reload_cannot_close_a_circle(start, tmp_path):
    write(tmp_path, "inner", wrapping("square"))
    write(tmp_path, "outer", ensemble("p", "r", step("inner", "p=p", "r=r")))
    with start("--model-control-mode=explicit", "--load-model=outer") as caller:
        config = caller.server.request("/v2/models/outer/config").json | {"name": "inner"}
        config["ensemble_scheduling"]["step"][0]["model_name"] = "outer"
        reply = control(caller, "load", "inner", config=json.dumps(config))
        assert (reply.status, "contains itself" in reply.json["error"]) == (400, True)
        assert_same(caller.infer("outer", {"p": FEEDS["p"]}), {"r": FEEDS["p"] ** 2})


BROKEN = [
    (wrapping("absent"), "its step 'absent': no repository has a model 'absent'"),
    (wrapping("m1"), "contains itself"),
    (ensemble("p", "r"), "has no step"),
    (ensemble("p", "r", step("square", "x=p", "y=r", version=7)), "version 7 is not found"),
    (ensemble("p", "r", step("square", "z=p", "y=r")), "no input 'z'"),
    (ensemble("p", "r", step("square", "x=p", "z=r")), "no output 'z'"),
    (ensemble("p", "r", step("add_sub", "a=p", "sum=r")), "lacks the input 'b'"),
    (ensemble("p", "r", step("square", "x=t", "y=r")), "waits for 't'"),
    (ensemble("p", "r s", step("square", "x=p", "y=r")), "no step makes 's'"),
    (ensemble("p q", "r", step("square", "x=p", "y=r")), "'q' goes to no step"),
    (ensemble("p", "r", *[step("square", "x=p", "y=r")] * 2), "'r' has two sources"),
    (wrapping("square", datatype="INT32"), "is INT32 [-1, 4] in 'm11', but FP32 [-1, 4] in"),
    (wrapping("square", dims=5), "is FP32 [-1, 5] in"),
    (wrapping("square", batch=8), "max_batch_size is 4, below the ensemble's 8"),
]


@pytest.mark.usefixtures("start")
def test_an_ensemble_that_cannot_work_is_refused_at_load(despina_bin, tmp_path):
    for index, (config, _) in enumerate(BROKEN):
        write(tmp_path, f"m{index}", config)
    add_model(tmp_path, "good", ECHO)
    parts = re.split(r"\n  model '(\w+)': ", refusal(despina_bin, "--model-repository", tmp_path))
    reported = dict(zip(parts[1::2], parts[2::2], strict=True))
    causes = {f"m{index}": cause for index, (_, cause) in enumerate(BROKEN)}
    assert reported.keys() == causes.keys()
    assert {name: text for name, text in reported.items() if causes[name] not in text} == {}
