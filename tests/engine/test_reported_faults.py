"""Faults that users of other engines have reported.

The rest are tested with their subjects: forks in `test_python_session.py`, linked external data in
`test_import.py`, outputs inside a pattern in `test_fusions.py`, and saturating integer sums in
`test_quantized.py`.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx.inliner
import onnxruntime
import pytest
from graphs import Graph, assert_same, f32, floats, i64
from onnx import helper

import despina

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
needs_two_cpus = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs a worker thread"
)


def convolution(weights):
    """Large enough to be shared between threads."""
    g = Graph()
    x = g.input(floats(1, 32, 64, 64))
    return g, g.model(g.Conv(x, weights, pads=[1] * 4)).SerializeToString()


def workers():
    """The fields of /proc's status for each compute thread of this process."""
    texts = [file.read_text() for file in Path("/proc/self/task").glob("*/status")]
    threads = [dict(line.split(":\t", 1) for line in text.splitlines()) for text in texts]
    return [thread for thread in threads if thread["Name"] == "despina-compute"]


def in_new_process(function):
    """Calls a function of this module where no other test has left threads or memory."""
    code = f"import json, {__name__} as m; print(json.dumps(m.{function}))"
    environment = os.environ | {"DESPINA_THREADS": "", "PYTHONPATH": os.pathsep.join(sys.path)}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))


def workers_cpus(allowed):
    os.sched_setaffinity(0, allowed)
    g, model = convolution(floats(32, 32, 3, 3))
    despina.InferenceSession(model).run(None, g.feeds)
    return [sorted(os.sched_getaffinity(int(worker["Pid"]))) for worker in workers()]


@needs_two_cpus
@pytest.mark.parametrize("count", [1, 2])
def test_threads_keep_to_a_small_set_of_cpus(count):
    """huggingface/text-embeddings-inference#170, microsoft/onnxruntime#7207."""
    allowed = sorted(os.sched_getaffinity(0))[-count:]
    assert in_new_process(f"workers_cpus({allowed})") == [allowed] * (count - 1)


def workers_of_three_models():
    """The number of workers after each model has run, and whether they all fell asleep."""
    g, model = convolution(floats(32, 32, 3, 3))
    sessions, counts = [despina.InferenceSession(model, threads=2) for _ in range(3)], []
    for session in sessions:
        session.run(None, g.feeds)
        counts.append(len(workers()))
    # A thread that spins is never "sleeping", and one that polls is switched out again and again.
    for _ in range(600):
        before = [(w["State"], w["voluntary_ctxt_switches"]) for w in workers()]
        time.sleep(0.1)
        if before == [("S (sleeping)", w["voluntary_ctxt_switches"]) for w in workers()]:
            return counts, True
    return counts, False


@needs_two_cpus
def test_models_share_their_workers_and_idle_ones_sleep():
    """microsoft/onnxruntime#17011."""
    assert in_new_process("workers_of_three_models()") == [[1, 1, 1], True]


def resident_mebibytes_over_new_shapes(planned):
    """After 500 shapes, and after 2,500 more."""
    g = Graph()
    y = g.input(floats(1, 8, 55, 55), [1, 8, "height", "width"])
    if not planned:
        y = g.Compress(y, g.Less(g.ReduceMax(y, i64([0, 1, 2]), keepdims=0), f32(9)), axis=3)
    for _ in range(3):
        y = g.Relu(g.Conv(y, floats(8, 8, 3, 3), pads=[1] * 4))
    session, image = g.session(g.Softmax(y)), g.feeds["x0"]
    sizes = np.random.default_rng(0).permutation(55 * 55)[:3000]
    figures = []
    for part in np.split(sizes, [500]):
        for height, width in zip(*np.divmod(part, 55), strict=True):
            session.run(None, {"x0": image[..., : height + 1, : width + 1]})
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        figures.append(pages * os.sysconf("SC_PAGE_SIZE") / 2**20)
    return figures


@needs_proc
@pytest.mark.parametrize("planned", [True, False])
def test_memory_levels_off_over_thousands_of_shapes(planned):
    """microsoft/onnxruntime#11118. A kibibyte kept for each shape would pass the bound."""
    early, late = in_new_process(f"resident_mebibytes_over_new_shapes({planned})")
    assert late - early < 2


@pytest.mark.parametrize(
    ("pool", "attributes"),
    [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"pads": [1] * 4})],
)
@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
def test_a_zero_pad_before_a_pool_counts(pool, attributes, level):
    """microsoft/onnxruntime#22177, onnxsim/onnxsim#290."""
    g = Graph()
    padded = g.Pad(g.input(-1 - floats(1, 4, 5, 6) ** 2), i64([0, 0, 1, 1] * 2))
    model = g.model(getattr(g, pool)(padded, kernel_shape=[3, 3], **attributes)).SerializeToString()

    def answer(runtime, level):
        options = runtime.SessionOptions()
        options.graph_optimization_level = getattr(runtime.GraphOptimizationLevel, level)
        return runtime.InferenceSession(model, options).run(None, g.feeds)[0]

    assert_same(answer(despina, level), answer(onnxruntime, "ORT_DISABLE_ALL"))


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_subnormal_weights_count_as_zero_on_every_thread(threads):
    """microsoft/onnxruntime#7448. A thread that kept them would leave sums that are not zero."""
    g, model = convolution(np.full((32, 32, 3, 3), 1e-39, np.float32))
    session = despina.InferenceSession(model, threads=threads)
    for _ in range(20):
        assert not session.run(None, {"x0": g.feeds["x0"] * 1e6})[0].any()
    assert f32(1e-38) / f32(10) > 0, "the caller's own arithmetic must keep them"


@pytest.mark.parametrize("skipped_by", ["the body", "the call"])
def test_a_local_function_skips_an_optional_input(skipped_by):
    """microsoft/onnxruntime#10249."""
    roi = "roi" if skipped_by == "the call" else ""
    resize = helper.make_node("Resize", ["x", roi, "scales"], ["y"], mode="linear")
    g, inputs = Graph(), [name for name in resize.input if name]
    skipped = [""] if roi else []
    model = g.model(g.Grow(g.input(floats(1, 2, 3, 4)), *skipped, f32([1, 1, 2, 2]), domain="own"))
    opsets = [helper.make_opsetid("", g.opset)]
    model.functions.append(helper.make_function("own", "Grow", inputs, ["y"], [resize], opsets))
    inlined = onnx.inliner.inline_local_functions(model)
    [want] = onnxruntime.InferenceSession(inlined.SerializeToString()).run(None, g.feeds)
    assert_same(despina.InferenceSession(model.SerializeToString()).run(None, g.feeds)[0], want)
