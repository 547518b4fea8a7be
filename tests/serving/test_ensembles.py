"""Ensembles of ONNX models. Those with decoupled steps are tested with Python models."""

import json
import re

import numpy as np
import pytest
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
