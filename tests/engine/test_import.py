"""Model files as tools write them, and the errors for those that cannot run."""

import subprocess

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import Graph, assert_same, f32, floats, i64
from onnx import TensorProto, helper, numpy_helper

import despina

WEIGHTS = floats(30, 20)


@pytest.fixture
def external(tmp_path):
    """A model whose weights are in `folder/weights.bin`, and a way to point it elsewhere."""
    g = Graph()
    model = g.model(g.MatMul(g.input(np.eye(30, dtype=np.float32)), WEIGHTS))
    (tmp_path / "folder").mkdir()
    path = tmp_path / "folder/model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")

    def run(at=path, **changes):
        for entry in model.graph.initializer[0].external_data:
            entry.value = changes.get(entry.key, entry.value)
        path.write_bytes(model.SerializeToString())
        return despina.InferenceSession(at).run(None, g.feeds)[0]

    return run


def test_external_data_is_found_beside_a_link(external, tmp_path):
    assert_same(external(), WEIGHTS)
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "folder/weights.bin").rename(tmp_path / "blob")
    (tmp_path / "snapshot/weights.bin").symlink_to("../blob")
    (tmp_path / "snapshot/model.onnx").symlink_to("../folder/model.onnx")
    assert_same(external(tmp_path / "snapshot/model.onnx"), WEIGHTS)


def test_external_data_at_an_odd_offset_in_a_subfolder(external, tmp_path):
    (tmp_path / "folder/données").mkdir()
    (tmp_path / "folder/données/w 1").write_bytes(b"odd" + WEIGHTS.tobytes())
    assert_same(external(location="./données/w 1", offset="3"), WEIGHTS)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"location": "absent.bin"}, 'external data "absent.bin": cannot open'),
        ({"location": "../outside.bin"}, "outside the model's folder"),
        ({"location": "{root}/outside.bin"}, "outside the model's folder"),
        ({"location": "pointer.bin"}, "Git LFS pointer"),
        ({"location": ""}, "a folder"),
        ({"offset": "1"}, "is truncated: it has 2400 bytes"),
        ({"offset": str(2**64 - 1)}, "is truncated"),
        ({"offset": "-1"}, '"-1" is no offset'),
        ({"length": "8"}, "takes 2400 bytes, and its external data has 8"),
    ],
)
def test_bad_external_data(external, tmp_path, changes, cause):
    (tmp_path / "outside.bin").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "folder/pointer.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(despina.Error, match=cause):
        external(**{key: value.format(root=tmp_path) for key, value in changes.items()})


def test_external_data_needs_a_path(external, tmp_path):
    with pytest.raises(despina.Error, match="must be opened by its path"):
        despina.InferenceSession((tmp_path / "folder/model.onnx").read_bytes())


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "uint32", "int64", "float16", "f8"])
@pytest.mark.parametrize("count", [3, 2000])
def test_weights_in_typed_fields(dtype, count):
    values = (floats(count) * 30).astype(np.int64).astype(dtype)
    tensor = helper.make_tensor("", helper.np_dtype_to_tensor_dtype(values.dtype), [count], values)
    g = Graph()
    assert_same(g.session(g.Constant(value=tensor)).run(None, {})[0], values)


@pytest.mark.parametrize("name", ["int4", "uint2", "float4_e2m1fn", "float6_e2m3fn", "float8_e5m2"])
@pytest.mark.parametrize("count", [3, 2001])
@pytest.mark.parametrize("raw", [False, True])
def test_narrow_weights_survive_an_om_file(despina_bin, tmp_path, name, count, raw):
    values = (np.abs(floats(count)) * 2).clip(0, 3).astype(getattr(ml_dtypes, name))
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = (
        numpy_helper.from_array(values) if raw else helper.make_tensor("", code, [count], values)
    )
    g = Graph(25)
    onnx.save(g.model(g.Constant(value=tensor)), tmp_path / "m.onnx")
    subprocess.check_call([despina_bin, "compile", "m.onnx", "-o", "m.om"], cwd=tmp_path)
    for file in ["m.onnx", "m.om"]:
        assert_same(despina.InferenceSession(tmp_path / file).run(None, {})[0], values)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_weights(indices):
    def run(indices):
        parts = [numpy_helper.from_array(f32([7, 8]), "w"), numpy_helper.from_array(i64(indices))]
        g = Graph()
        model = g.model(g.Neg("w"))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
        return despina.InferenceSession(model.SerializeToString()).run(None, {})[0]

    assert_same(run(indices), -f32([[0, 7, 0], [0, 0, 8]]))
    with pytest.raises(despina.InvalidGraph, match="do not fit"):
        run(i64(indices) + 1)


def test_half_precision_weights_stay_small_in_the_file_and_fuse(despina_bin, tmp_path):
    g = Graph()
    x, weights, bias = (
        floats(*shape).astype(np.float16) for shape in [(4, 100), (100, 100), [100]]
    )
    onnx.save(g.model(g.Relu(g.Add(g.MatMul(g.input(x), weights), bias))), tmp_path / "m.onnx")
    subprocess.check_call([despina_bin, "compile", "m.onnx", "-o", "m.om"], cwd=tmp_path)
    assert (tmp_path / "m.om").stat().st_size < 21_000
    (got,) = despina.InferenceSession(tmp_path / "m.om").run(None, g.feeds)
    want = np.maximum(x.astype(float) @ weights.astype(float) + bias, 0)
    # One rounding to 11 bits at the end, and none on the way.
    np.testing.assert_allclose(got, want, rtol=2**-11, atol=1e-5)
    profile = [despina_bin, "bench", "m.om", "--profile", "--runs=1"]
    assert b"MatMul+Add+Relu" in subprocess.check_output(profile, cwd=tmp_path)


def test_unsorted_nodes_and_weights_listed_as_inputs():
    g = Graph()
    x = g.Mul(g.Add(g.input(floats(3)), floats(3)), g.Constant(value_floats=[1.0, 2.0, 3.0]))
    g.nodes.reverse()
    g.inputs.append(helper.make_tensor_value_info("w0", TensorProto.FLOAT, [3]))
    g.check(x)
    assert [declared.name for declared in g.session(x).get_inputs()] == ["x0"]


def test_onnx_runtimes_own_operators_need_no_import():
    g = Graph()
    model = g.model(g.Gelu(g.input(floats(3)), domain="com.microsoft"))
    del model.opset_import[1:]
    ours, theirs = (
        runtime.InferenceSession(model.SerializeToString()).run(None, g.feeds)[0]
        for runtime in (despina, onnxruntime)
    )
    assert_same(ours, theirs)


def test_axes_called_question_mark_are_not_tied():
    g = Graph()
    g.check(g.Relu(g.input(floats(2, 5), ["?", "?"])), g.Relu(g.input(floats(3, 4), [-1, None])))


def tied_model():
    g = Graph()
    a, b = g.input(floats(2, 3), ["n", 3]), g.input(floats(5, 3), ["n", 3])
    # With the tie, the comparison folds to a constant.
    return g, [g.Concat(a, b, axis=0), g.Equal(g.Shape(a), g.Shape(b)), g.MatMul(a, floats(3, 400))]


def test_axes_of_one_name_may_differ_where_the_model_allows():
    g, outputs = tied_model()
    g.check(*outputs)
    with pytest.raises(despina.InvalidArgument, match='axis "n" has size 2 in input "x0" and 5'):
        g.session(g.Add("x0", "x1")).run(None, g.feeds)


def test_a_file_that_was_rewritten_is_not_read_again_for_untied_axes(tmp_path):
    g, outputs = tied_model()
    onnx.save(g.model(*outputs), tmp_path / "m.onnx")
    session = despina.InferenceSession(tmp_path / "m.onnx")
    onnx.save(g.model(g.Neg("x0")), tmp_path / "m.onnx")
    with pytest.raises(despina.InvalidArgument, match='axis "n" has size'):
        session.run(None, g.feeds)


def test_one_error_lists_every_unsupported_node():
    g = Graph()
    x = g.input(floats(1, 2, 4, 4, 4))
    outputs = [
        g.Relu(g.Levitate(g.Levitate(x))),
        g.Relu(x, leak=0.1),
        g.Custom(x, domain="org.example"),
        g.Identity(g.input(np.array([1j], np.complex64))),
    ]
    with pytest.raises(despina.Unsupported) as refusal:
        g.session(*outputs)
    assert str(refusal.value).splitlines()[1:] == [
        '  Levitate: the operator is not supported: "Levitate_0", "Levitate_1"',
        '  Relu: attribute "leak" is not supported in opset 18: "Relu_3"',
        '  input: type complex64 is not supported: "x1"',
        '  org.example.Custom: the operator is not supported: "Custom_4"',
        "Later nodes whose types and shapes could not be checked: 2",
    ]


def doubling(g, x, times):
    for _ in range(times):
        x = g.Concat(x, x, axis=0)
    return x


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda g, x: g.Add(x, floats(4)), r"\[2, 3\] and \[4\] do not broadcast"),
        (lambda g, x: g.Add(x, i64(1)), "must have the same type"),
        (lambda g, x: g.Add(x, "nowhere"), 'nothing produces the tensor "nowhere"'),
        (lambda g, x: g.Add(x, "Add_0"), "cycle"),
        (lambda g, x: g.Add(x), "input 1 is missing"),
        (lambda g, x: g.MatMul(x, floats(4, 4)), "inner sizes"),
        (lambda g, x: g.Softmax(x, axis=2), "has no axis 2"),
        (lambda g, x: g.Softmax(x, axis=0.5), "must be an integer"),
        (lambda g, x: g.Transpose(x, perm=[1, 1]), "not distinct"),
        (lambda g, x: g.Reshape(x, i64([4, -1])), "cannot be reshaped"),
        (lambda g, x: g.Reshape(x, i64([2**62, 2**62])), "cannot be reshaped"),
        (lambda g, x: g.Unsqueeze(x, i64(range(40))), "the limit is 32"),
        (lambda g, x: g.Gather(x, i64(2)), "index 2 is out of range"),
        (lambda g, x: g.Div(g.Cast(x, to=TensorProto.INT32), np.int32(0)), "divided by zero"),
        (lambda g, x: g.MaxPool(g.Unsqueeze(x, i64([0])), kernel_shape=[4]), "does not fit"),
        (lambda g, x: doubling(g, x, 70), "overflows"),
        (lambda g, x: doubling(g, f32([1]), 45), "memory limit"),
    ],
)
def test_errors_name_their_cause(build, cause):
    g = Graph()
    output = build(g, g.input(floats(2, 3)))
    with pytest.raises(despina.Error, match=cause):
        g.session(output).run(None, g.feeds)


@pytest.mark.parametrize("only_its_shape", [False, True])
def test_a_size_that_turns_into_minus_one_is_refused_and_not_miscomputed(only_its_shape):
    g = Graph()
    x, y = g.open_input(floats(8)), g.input(floats(2, 4))
    reshaped = g.Reshape(y, g.Concat(g.Sub(g.Shape(x), i64(4)), i64([2]), axis=0))
    output = g.Shape(reshaped) if only_its_shape else reshaped
    g.check(output)
    with pytest.raises(despina.Unsupported, match="compile it for fixed input shapes"):
        g.session(output).run(None, g.feeds | {x: floats(3)})


def test_an_unsupported_node_that_no_output_needs_does_no_harm():
    g = Graph()
    x = g.input(floats(3))
    g.Levitate(x)
    assert_same(g.session(g.Neg(x)).run(None, g.feeds)[0], -g.feeds[x])


def test_folding_does_not_enlarge_the_weights(despina_bin, tmp_path):
    g = Graph()
    onnx.save(g.model(g.Concat(*[g.weight(floats(5000))] * 20, axis=0)), tmp_path / "m.onnx")
    subprocess.check_call([despina_bin, "compile", "m.onnx", "-o", "m.om"], cwd=tmp_path)
    assert (tmp_path / "m.om").stat().st_size < 21_000


def test_a_small_part_of_large_weights_is_not_read_to_open_the_model(despina_bin, tmp_path):
    g = Graph()
    model = g.model(g.Slice(floats(50_000), i64([7]), i64([9])))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="w")
    # A wrong checksum fails any reading of the data.
    model.graph.initializer[0].external_data.add(key="crc32c", value="0")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    subprocess.check_call([despina_bin, "inspect", tmp_path / "m.onnx"])
    with pytest.raises(despina.InvalidGraph, match="checksum"):
        despina.InferenceSession(tmp_path / "m.onnx")
