"""Branches, loops, local functions, and shapes and ranks that only a run can tell."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from graphs import assert_same, f32, floats, i64

import despina

HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]>\n'
YES, NO = np.array(True), np.array(False)


def model(text):
    return onnx.parser.parse_model(HEADER + text).SerializeToString()


def assert_same_data(got, want):
    if isinstance(want, list):
        for item, wanted in zip(got, want, strict=True):
            assert_same_data(item, wanted)
    elif isinstance(want, np.ndarray):
        assert_same(got, want)
    else:
        assert got == want


IMAGES = [{"x": floats(1, 2, side, side), "w": floats(2, 2, 3, 3)} for side in (4, 7, 4)]

# Each model runs on all its feeds in one session, so that remembered plans meet new shapes.
CASES = {
    "branches that share a name, an outer value and a conversion": (
        """m (float[1, 2, H, W] x, float[2, 2, 3, 3] w, bool c) => (float[] y, float[] z) {
            t = Conv <pads = [1, 1, 1, 1]> (x, w)
            y = If (c) <
                then_branch = a () => (float[] r) <float k = {2}> {
                    s = Softmax (t) r = Mul (s, k) },
                else_branch = b () => (float[] r) <float k = {3}> { r = Mul (x, k) }>
            z = Softmax (t)
        }""",
        [feed | {"c": c} for feed in IMAGES for c in (NO, YES)],
    ),
    "a branch that does not fit its input": (
        """m (float[2, 3] x, bool c) => (float[] y) <int64[2] square = {2, 2}> {
            y = If (c) <then_branch = a () => (float[] r) { n = Neg (x) r = Reshape (n, square) },
                        else_branch = b () => (float[] r) { r = Neg (x) }>
        }""",
        [{"x": floats(2, 3), "c": NO}],
    ),
    "a branch inside a branch that indexes past a shape": (
        """m (float[N, K] x, bool c, bool d) => (int64 y) <int64 third = {2}> {
            s = Shape (x)
            y = If (c) <
                then_branch = a () => (int64 r) {
                    r = If (d) <then_branch = e () => (int64 t) { t = Size (x) },
                                else_branch = f () => (int64 t) { t = Gather (s, third) }> },
                else_branch = b () => (int64 r) { r = Size (s) }>
        }""",
        [{"x": floats(2, 3), "c": c, "d": d} for c, d in [(YES, YES), (NO, NO)]],
    ),
    "an einsum that states an unknown rank": (
        """m (float[N, M, 4] x) => (float[] y) <int64[1] zero = {0}, int64[1] one = {1}> {
            n = Shape <end = 1> (x)
            c = Equal (n, one)
            t = If (c) <then_branch = a () => (float[] r) { r = Squeeze (x, zero) },
                        else_branch = b () => (float[] r) { r = Identity (x) }>
            y = Einsum <equation = "ij,kj->ik"> (t, t)
        }""",
        [{"x": floats(1, rows, 4)} for rows in (2, 5)],
    ),
    "a fusable value that a branch reads": (
        """m (float[N, 2] x, bool c) => (float[] y) <float[2, 2] w = {1, -2, 3, -4}> {
            p = MatMul (x, w)
            q = Relu (p)
            y = If (c) <then_branch = a () => (float[] r) { r = Identity (p) },
                        else_branch = b () => (float[] r) { r = Neg (q) }>
        }""",
        [{"x": floats(3, 2), "c": c} for c in (YES, NO)],
    ),
    "a rank that depends on a size": (
        """m (float[N, 1, K] x) => (float[] y, float[] z, int64[] s)
            <int64[1] zero = {0}, int64[1] one = {1}, int64[2] flat = {1, -1}> {
            n = Shape <end = 1> (x)
            c = Equal (n, one)
            t = If (c) <then_branch = a () => (float[] r) { r = Squeeze (x, zero) },
                        else_branch = b () => (float[] r) { r = Identity (x) }>
            u = Tanh (t)
            y = Add (u, t)
            v = Reshape (y, flat)
            z = Transpose (v)
            s = Shape (u)
        }""",
        [{"x": floats(n, 1, 5)} for n in (1, 3, 1, 0)],
    ),
    "a convolution on an input of any rank": (
        """m (float[] x, float[2, 2, 3, 3] w) => (float[] y) { t = Conv (x, w) y = Relu (t) }""",
        IMAGES,
    ),
    "a loop whose value grows": (
        """m (int64 n, float[1, 3] x) => (float[] y, float[] sums) {
            y, sums = Loop (n, "", x) <body = b (int64 i, bool c, float[] all)
                => (bool d, float[] more, float[] sum) {
                d = Identity (c)
                f = Cast <to = 1> (i)
                row = Mul (x, f)
                more = Concat <axis = 0> (all, row)
                sum = ReduceSum <keepdims = 0> (more)
            }>
        }""",
        [{"n": i64(n), "x": floats(1, 3)} for n in (3, 1, 5)],
    ),
    "a loop that ends by its condition, and swaps its values": (
        """m (float p, float q) => (float a, float b) <bool go = {1}, float most = {100}> {
            a, b = Loop ("", go, p, q) <body = body (int64 i, bool c, float u, float v)
                => (bool d, float s, float t) {
                s = Identity (v)
                t = Add (u, v)
                d = Less (t, most)
            }>
        }""",
        [{"p": f32(1), "q": f32(q)} for q in (1, 200)],
    ),
    "a loop whose rank grows": (
        """m (int64 n, float[2] x) => (float[] y) <int64[1] zero = {0}> {
            y = Loop (n, "", x) <body = b (int64 i, bool c, float[] v) => (bool d, float[] w) {
                d = Identity (c)
                w = Unsqueeze (v, zero)
            }>
        }""",
        [{"n": i64(n), "x": floats(2)} for n in (0, 3)],
    ),
    "nested loops over a sequence": (
        """m (int64 n, float[2] x) => (float[] y) {
            none = SequenceEmpty ()
            items = Loop (n, "", none) <body = outer (int64 i, bool c, seq(float[]) s)
                => (bool d, seq(float[]) t) {
                d = Identity (c)
                v = Loop (i, "", x) <
                body = inner (int64 j, bool e, float[] a) => (bool f, float[] b) {
                    f = Identity (e)
                    b = Concat <axis = 0> (a, x)
                }>
                t = SequenceInsert (s, v)
            }>
            y = ConcatFromSequence <axis = 0> (items)
        }""",
        [{"n": i64(n), "x": floats(2)} for n in (4, 1)],
    ),
    "a scan along other axes, backwards": (
        """m (float[2, 3] s, float[2, T, 3] x, float[T] k) => (float[] last, float[] y, float[] z) {
            last, y, z = Scan (s, x, k) <num_scan_inputs = 2,
                scan_input_axes = [1, 0], scan_input_directions = [1, 0],
                scan_output_axes = [-1, 1], scan_output_directions = [0, 1],
                body = b (float[2, 3] a, float[2, 3] part, float f)
                => (float[2, 3] next, float[2, 3] one, float[2, 3] two) {
                one = Mul (part, f)
                next = Add (a, one)
                two = Neg (next)
            }>
        }""",
        [{"s": floats(2, 3), "x": floats(2, t, 3), "k": floats(t)} for t in (4, 1)],
    ),
    "sizes from data": (
        """m (float[N] x, int64[1] k) => (float[] y, int64[] count, float[] top)
            <float zero = {0}, int64[1] first = {0}> {
            positive = Greater (x, zero)
            places = NonZero (positive)
            count = Shape (places)
            flat = Squeeze (places, first)
            picked = Gather (x, flat)
            y = Exp (picked)
            top, at = TopK (x, k)
        }""",
        [
            {"x": x, "k": i64([k])}
            for x, k in [(floats(9), 2), (floats(9), 5), (-np.abs(floats(9)), 1), (floats(3), 3)]
        ],
    ),
    "a shape that is an input": (
        """m (float[12] x, int64[2] s) => (float[] y) { r = Reshape (x, s) y = Softmax (r) }""",
        [{"x": floats(12), "s": i64(s)} for s in ([3, 4], [4, 3], [-1, 2], [3, 4])],
    ),
    "strings through kernels and branches": (
        """m (string[N] x, bool c) => (string[] y) <string[2] k = {"é", ""}, int64[2] i = {-1, 0}> {
            all = Concat <axis = 0> (x, k)
            y = If (c) <then_branch = a () => (string[] r) { r = Gather (all, i) },
                        else_branch = b () => (string[] r) { r = Identity (all) }>
        }""",
        [{"x": np.array(["a", "é", "\0b"], object), "c": c} for c in (YES, NO)],
    ),
    "functions in functions, with attributes and a branch": (
        """m (float[N] x, bool c) => (float[] y, float[] z) {
            t = local.Twice <slope = 0.5> (x, c)
            y = local.Twice (t, c)
            z = local.Leaky (x, c)
        }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Twice <slope: float = 0.25> (x, c) => (y) {
            t = local.Leaky <alpha: float = @slope> (x, c)
            y = local.Leaky <alpha: float = @slope> (t, c)
        }
        <domain: "local", opset_import: ["": 18]>
        Leaky <alpha> (x, c) => (y) {
            y = If (c) <
                then_branch = a () => (float[] t) { t = LeakyRelu <alpha: float = @alpha> (x) },
                else_branch = b () => (float[] t) { t = Neg (x) }>
        }""",
        [{"x": floats(8), "c": c} for c in (YES, NO)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime_from_both_kinds_of_file(despina_bin, tmp_path, name):
    text, feeds = CASES[name]
    (tmp_path / "m.onnx").write_bytes(model(text))
    subprocess.check_call([despina_bin, "compile", "m.onnx", "-o", "m.om"], cwd=tmp_path)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    peer = onnxruntime.InferenceSession(model(text), options)
    for file in ["m.onnx", "m.om"]:
        session = despina.InferenceSession(tmp_path / file)
        for feed in feeds:
            assert_same_data(session.run(None, feed), peer.run(None, feed))


def test_callers_at_once_keep_their_own_shapes():
    text, feeds = CASES["a loop whose value grows"]
    session, peer = despina.InferenceSession(model(text)), onnxruntime.InferenceSession(model(text))
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda feed: session.run(None, feed), feeds * 50))
    assert_same_data(got, [peer.run(None, feed) for feed in feeds] * 50)


def test_a_loop_of_no_turns_gathers_nothing():
    session = despina.InferenceSession(model(CASES["a loop whose value grows"][0]))
    x = floats(1, 3)
    assert_same_data(session.run(None, {"n": i64(-2), "x": x}), [x, f32([])])


def test_a_constant_condition_leaves_no_branch_and_needs_no_support_for_the_other():
    session = despina.InferenceSession(
        model("""m (float[2] x) => (float[] y) <bool c = {0}> {
            y = If (c) <then_branch = a () => (float[] r) { r = Levitate (x) },
                        else_branch = b () => (float[] r) { r = Neg (x) }>
        }""")
    )
    assert_same(session.run(None, {"x": f32([1, -2])})[0], f32([-1, 2]))


def endless(outputs):
    return model(f"""m (float[N] x) => ({outputs}) {{
        y, all = Loop ("", "", x) <body = b (int64 i, bool c, float[] v)
            => (bool d, float[] w, float[] part) {{
            d = Identity (c)
            w = Identity (v)
            part = Identity (v)
        }}>
    }}""")


def test_an_endless_loop_can_be_stopped():
    options = despina.RunOptions()
    threading.Timer(0.05, lambda: setattr(options, "terminate", True)).start()
    with pytest.raises(despina.Fail, match="cancelled"):
        despina.InferenceSession(endless("float[] y")).run(None, {"x": floats(1)}, options)


def test_an_endless_loop_ends_at_the_memory_limit(monkeypatch):
    monkeypatch.setenv("DESPINA_MEMORY_LIMIT", "1MiB")
    with pytest.raises(despina.OutOfMemory, match="the memory limit is 1048576"):
        despina.InferenceSession(endless("float[] all")).run(None, {"x": floats(1)})


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("a shape that is an input", {"s": i64([5, 2])}, r'node "r" .* cannot be reshaped'),
        ("a shape that is an input", {"s": f32([3, 4])}, 'input "s" must be int64, not float32'),
        ("a branch that does not fit its input", {"c": YES}, "cannot run: .* cannot be reshaped"),
        ("an einsum that states an unknown rank", {"x": floats(2, 3, 4)}, "must have 2 axes"),
        ("sizes from data", {"k": i64([99])}, 'node "top"'),
        ("a convolution on an input of any rank", {"x": floats(3)}, 'node "t"'),
        ("a scan along other axes, backwards", {"k": floats(2)}, r"one length, and has \[4, 2\]"),
    ],
)
def test_a_bad_input_names_its_node_and_spoils_no_later_run(name, change, cause):
    text, feeds = CASES[name]
    session = despina.InferenceSession(model(text))
    before = session.run(None, feeds[0])
    with pytest.raises(despina.InvalidArgument, match=cause):
        session.run(None, feeds[0] | change)
    assert_same_data(session.run(None, feeds[0]), before)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            """m (float x) => (float y) { y = local.F (x) }
            <domain: "local", opset_import: ["": 18, "local": 1]>
            F (x) => (y) { y = local.F (x) }""",
            "64 levels",
        ),
        (
            """m (float x, bool c) => (float y) {
                y = If (c) <then_branch = a () => (float r) { r = Neg (x) },
                            else_branch = b () => (bool r) { r = Not (c) }> }""",
            "cannot be both float32",
        ),
        (
            """m (float x, bool c) => (float y) {
                y = If (c) <then_branch = a () => (float r) { r = Neg (x) },
                            else_branch = b () => (float s) { s = Neg (r) }> }""",
            "nothing produces",
        ),
        (
            """m (float[3] x, bool c) => (float[] y) <int64[1] two = {2}> {
                y = If (c) <then_branch = a () => (float[] r) { r = Reshape (x, two) },
                            else_branch = b () => (float[] r) { r = Reshape (x, two) }> }""",
            "cannot be reshaped",
        ),
        (
            """m (float x, bool c) => (float y) {
                y = If (c) <then_branch = a () => (float r) { r = Levitate (x) },
                            else_branch = b () => (float r) { r = Hover (x) }> }""",
            "(?s)Hover.*Levitate",
        ),
    ],
)
def test_a_bad_graph_is_refused(text, cause):
    with pytest.raises(despina.Error, match=cause):
        despina.InferenceSession(model(text))
