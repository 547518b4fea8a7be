"""The runtime, models and operators, through the C programs in `programs/`."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from sample_models import identity, serialize, unsupported
from system_tools import every_mode

MODELS = Path(__file__).parents[2] / "crates/despina/tests/models"


@every_mode
@pytest.mark.parametrize(
    "scenario",
    ["lifecycle", "contexts", "copies", "memory_mistakes", "handle_mistakes", "descriptions"],
)
def test_runtime(run, scenario, mode):
    run("runtime", scenario, mode=mode, DESPINA_DEVICES="3")


@every_mode
@pytest.mark.parametrize(
    "scenario", ["asynchrony", "events", "callbacks", "last_callbacks", "deadlocks", "long_queue"]
)
def test_streams(run, scenario, mode):
    run("streams", scenario, mode=mode)


def test_strict_mode_exposes_a_missing_wait_and_prints_failures(run):
    assert "aclrtFree: work on a stream" in run("streams", "missing_wait", mode="strict").stderr


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (b"{}", "0"),
        (b"", "0"),
        (b'\xef\xbb\xbf{\r\n"dump": {"dump_scene": "lite_exception", "dump_list": []}\r\n}', "0"),
        (b'{"dump": {"dump_list": [{"model_name": "m"}]}}', "100009 .* dump_path: it is missing"),
        (b'{"profiler": {"switch": "on"}}', "200006 .* profiler"),
        (b'{"dump": ', "100006 .* line 1"),
        (b"[]", "100006 .* no JSON object"),
        ("{}".encode("utf-16"), "100003 .* UTF-8"),
        (b" " * (2 << 20), "100003 .* over 1048576 bytes"),
        (None, "100003 .* cannot read"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_configuration(run, tmp_path, text, answer):
    if text is not None:
        (tmp_path / "acl.json").write_bytes(text)
    assert re.match(answer, run("runtime", "configure", tmp_path / "acl.json").stdout)


def test_a_forked_child_is_refused(run):
    run("runtime", "forked")


def test_log(run):
    assert re.fullmatch(r"\[ERROR\] \S+:\d+ logs: 3 of a\\nb\n", run("runtime", "logs").stderr)
    assert "[INFO]" in run("runtime", "logs", ASCEND_GLOBAL_LOG_LEVEL="1").stderr


@every_mode
def test_operators(run, mode):
    run("aclnn", mode=mode)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_an_operators_second_phase_allocates_nothing(run, threads):
    run("aclnn_allocations", mode="strict", DESPINA_THREADS=threads)


def one_to_one(nodes, x, y, **weights):
    return serialize(nodes, [("x", *x)], [("y", *y)], weights)


ROW_SUMS = one_to_one(
    [
        helper.make_node("Abs", ["x"], ["a"]),
        helper.make_node("ReduceSum", ["a", "axes"], ["y"], keepdims=0),
    ],
    (TensorProto.FLOAT, ["N", 2, "H", "W"]),
    (TensorProto.FLOAT, ["N", 2, "H"]),
    axes=np.array([3]),
)
PLACES = one_to_one(
    [helper.make_node("NonZero", ["x"], ["y"])], (TensorProto.FLOAT, [4]), (TensorProto.INT64, None)
)


def lookup(*table):
    nodes = [
        helper.make_node("Gather", ["table", "x"], ["found"], "lookup"),
        # So that it needs work memory.
        helper.make_node("ReduceMax", ["found"], ["y"]),
    ]
    x, y = (TensorProto.INT64, [1]), (TensorProto.FLOAT, [1])
    return one_to_one(nodes, x, y, table=np.float32(table))


SCENARIOS = {
    "fixed": (ROW_SUMS, "--input_shape=x:4,2,5,6", "--input_format=NCHW"),
    "buffer_mistakes": (ROW_SUMS, "--input_shape=x:4,2,5,6"),
    "batch_gears": (ROW_SUMS, "--input_shape=x:-1,2,5,6", "--dynamic_batch_size=1,4,2"),
    "image_gears": (ROW_SUMS, "--input_shape=x:4,2,-1,-1", "--dynamic_image_size=5,2;3,6"),
    "dims_gears": (ROW_SUMS, "--input_shape=x:-1,2,5,-1", "--dynamic_dims=1,6;3,2"),
    "range": (ROW_SUMS, "--input_shape_range=x:[1~4,2,5,2~6]"),
    "open_shape": (ROW_SUMS, "--input_shape=x:-1,2,-1,-1"),
    "sized_by_data": (PLACES,),
    "failures": (lookup(10, 20, 30),),
    "after_failures": (lookup(10, 20, 30),),
}


@every_mode
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_models(run, atc, scenario, mode):
    run("models", scenario, atc(*SCENARIOS[scenario]), mode=mode)


@every_mode
def test_only_loads_of_one_model_share_weight_memory(run, atc, mode):
    models = atc(lookup(10, 20, 30)), atc(lookup(1, 2, 3), name="other")
    run("models", "shared_weights", *models, mode=mode)


@every_mode
def test_models_run_in_exactly_the_queried_memory(run, atc, despina_bin, tmp_path, mode):
    arguments, expected, sizes = [], {}, []
    for name in ["convnet", "encoder"]:
        folder, source = tmp_path / name, MODELS / f"{name}.onnx"
        folder.mkdir()
        feeds = {
            i.name: np.load(MODELS / f"{name}.{i.name}.npy") for i in onnx.load(source).graph.input
        }
        for index, array in enumerate(feeds.values()):
            array.tofile(folder / f"input{index}.bin")
        shapes = ";".join(f"{key}:{','.join(map(str, x.shape))}" for key, x in feeds.items())
        model = atc(source.read_bytes(), f"--input_shape={shapes}", name=name)
        arguments += [model, folder]
        expected[folder] = onnxruntime.InferenceSession(source).run(None, feeds)[0]
        report = json.loads(subprocess.check_output([despina_bin, "inspect", model, "--json"]))
        sizes.append(f"{report['work_size']} {report['weight_size']}")
    printed = run("exact_memory", *arguments, mode=mode).stdout.splitlines()
    # Valgrind hides AVX-512, and sizes depend on the instruction set.
    assert printed == sizes or mode == "valgrind"
    for folder, want in expected.items():
        # The two engines add float32 terms in different orders.
        got = np.fromfile(folder / "output0.bin", np.float32)
        np.testing.assert_allclose(got, want.ravel(), rtol=1e-4, atol=1e-4)


def flipped(data, index):
    return data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]


@pytest.mark.parametrize(
    ("spoil", "answer"),
    [
        (lambda om: b"IMOD" + bytes(300), "100013 100013 .* Ascend NPU; compile its ONNX source"),
        (lambda om: om[:-9], "100013 100013 .* truncated"),
        (lambda om: flipped(om, len(om) - 9), "100013 100013 .* damaged"),
        # The query reads no bulk weights, so only the load finds this.
        (lambda om: flipped(om, 100), "0 100013 .* checksum"),
        (lambda om: b"", "100013 100013 .* empty"),
        (lambda om: unsupported(), "200006 200006 .*Levitate"),
        (lambda om: identity("O", [1]), '200006 100026 .* input "x" is string'),
        (None, "100003 100003 .*model.om"),
    ],
)
def test_files_that_cannot_run(run, atc, tmp_path, spoil, answer):
    if spoil:
        om = atc((MODELS / "convnet.onnx").read_bytes(), "--input_shape=image:1,3,16,16")
        om.write_bytes(spoil(om.read_bytes()))
    assert re.match(answer, run("models", "refused", tmp_path / "model.om").stdout, re.DOTALL)
