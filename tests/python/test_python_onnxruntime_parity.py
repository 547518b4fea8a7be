"""The same code runs on `despina` and on `onnxruntime`, and must see the same things."""

import queue

import numpy as np
import onnx
import onnxruntime
import pytest
from sample_models import DTYPES, assert_matches_onnxruntime, encoder, encoder_inputs, identity

import despina

MODEL, INPUTS = encoder(), encoder_inputs()


@pytest.fixture(params=[despina, onnxruntime], ids=lambda module: module.__name__)
def ort(request):
    return request.param


def fields(value):
    names = [name for name in dir(value) if not name.startswith("_")]
    return {name: field for name in names if not callable(field := getattr(value, name))}


def on_both(observe):
    ours, theirs = observe(despina), observe(onnxruntime)
    assert ours == theirs
    return ours


@pytest.mark.parametrize("names", [None, [], ["pooled"], ("pooled", "hidden"), ["pooled"] * 2])
def test_outputs_come_in_the_order_asked_for(names):
    outputs = despina.InferenceSession(MODEL).run(output_names=names, input_feed=INPUTS)
    assert type(outputs) is list
    assert_matches_onnxruntime(outputs, MODEL, INPUTS, names)


@pytest.mark.parametrize(
    "model", [MODEL, identity(shape=[]), *map(identity, DTYPES)], ids=lambda _: ""
)
def test_inputs_and_outputs_are_described_alike(model):
    def describe(ort):
        session = ort.InferenceSession(model)
        return [(fields(arg), str(arg)) for arg in session.get_inputs() + session.get_outputs()]

    assert on_both(describe)


def test_metadata_is_alike():
    model = onnx.load_from_string(MODEL)
    model.graph.doc_string = "Größe"
    onnx.helper.set_model_props(model, {"names": "{0: 'cat'}", "stride": "32"})
    found = on_both(
        lambda ort: fields(ort.InferenceSession(model.SerializeToString()).get_modelmeta())
    )
    assert found["custom_metadata_map"]["stride"] == "32"


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_defaults(kind):
    def plain(value):
        return int(value) if hasattr(value, "name") else value

    theirs = getattr(onnxruntime, kind)()
    for name, value in fields(getattr(despina, kind)()).items():
        assert plain(value) == plain(getattr(theirs, name)), name


@pytest.mark.parametrize("enum", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enums_have_the_same_values(enum):
    for member in getattr(despina, enum):
        assert member == int(getattr(getattr(onnxruntime, enum), member.name))


@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
def test_a_typical_set_up(ort, level, tmp_path):
    path = tmp_path / "größe 图.onnx"
    path.write_bytes(MODEL)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_cpu_mem_arena = False
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_free_dimension_override_by_name("no_such_axis", 3)
    session = ort.InferenceSession(path, sess_options=options, providers=["CPUExecutionProvider"])
    assert session.get_inputs()[0].shape == [2, "tokens"]
    assert session.get_session_options().intra_op_num_threads == 2
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert (session.get_overridable_initializers(), session.end_profiling()) == ([], "")
    assert_matches_onnxruntime(session.run(None, INPUTS), MODEL, INPUTS)


def test_a_misspelt_option_is_an_error(ort):
    with pytest.raises(AttributeError):
        ort.SessionOptions().intra_op_threads = 1


def test_cuda_falls_back_to_the_cpu_with_a_warning(ort):
    providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(MODEL, providers=providers)
    session.set_providers(["CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"] == ort.get_available_providers()[-1:]
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert ort.get_device() == "CPU"


def test_terminate_holds_until_it_is_cleared(ort):
    session, options = ort.InferenceSession(MODEL), ort.RunOptions()
    options.terminate = True
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.Fail):
        session.run(None, INPUTS, options)
    options.terminate = False
    assert_matches_onnxruntime(session.run(None, INPUTS, options), MODEL, INPUTS)


@pytest.mark.parametrize(
    ("names", "changes", "cause"),
    [
        (["logits"], {}, "logits"),
        (None, {"extra": np.zeros(1)}, "extra"),
        (None, {"ids": np.zeros((2, 5), np.int32)}, "int32"),
        (None, {"mask": np.zeros((2, 5, 2), np.float32)}, "mask"),
        (None, {"ids": np.full((2, 5), 77)}, "77"),
        (None, {"ids": np.full((2, 5), "text")}, "string|<U4"),
    ],
)
def test_bad_input_raises_the_same_exception(ort, names, changes, cause):
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.InvalidArgument, match=cause):
        ort.InferenceSession(MODEL).run(names, INPUTS | changes)


def test_other_mistakes_raise_the_same_exceptions(ort, tmp_path):
    errors, session = ort.capi.onnxruntime_pybind11_state, ort.InferenceSession(MODEL)
    for exception, mistake in [
        (ValueError, lambda: session.run(None, {"ids": INPUTS["ids"]})),
        (TypeError, lambda: session.run("pooled", INPUTS)),
        (TypeError, lambda: ort.InferenceSession(onnx.load_from_string(MODEL))),
        (errors.NoSuchFile, lambda: ort.InferenceSession(tmp_path / "absent.onnx")),
        (errors.InvalidProtobuf, lambda: ort.InferenceSession(MODEL[:1000])),
    ]:
        with pytest.raises(exception):
            mistake()


def test_lists_take_the_type_of_the_input(ort):
    lists = {name: array.tolist() for name, array in INPUTS.items()}
    assert_matches_onnxruntime(ort.InferenceSession(MODEL).run(None, lists), MODEL, INPUTS)


def test_ort_values(ort):
    values = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in INPUTS.items()}
    session = ort.InferenceSession(MODEL)
    assert_matches_onnxruntime(session.run(None, values), MODEL, INPUTS)
    (pooled,) = session.run_with_ort_values(["pooled"], values)
    assert_matches_onnxruntime([pooled.numpy()], MODEL, INPUTS, ["pooled"])
    assert (pooled.shape(), pooled.data_type(), pooled.element_type()) == (
        [2, 16],
        "tensor(float)",
        1,
    )
    assert (pooled.device_name(), pooled.tensor_size_in_bytes()) == ("cpu", 128)
    assert values["ids"].data_ptr() == INPUTS["ids"].ctypes.data


def test_io_binding_of_arrays_values_and_pointers(ort):
    session = ort.InferenceSession(MODEL)
    ids = ort.OrtValue.ortvalue_from_shape_and_type([2, 5], np.int64)
    mask, pooled = INPUTS["mask"], np.zeros((2, 16), np.float32)
    binding = session.io_binding()
    binding.bind_ortvalue_input("ids", ids)
    binding.bind_input("mask", "cpu", 0, np.float32, mask.shape, mask.ctypes.data)
    binding.bind_output("pooled", "cpu", 0, onnx.TensorProto.FLOAT, [2, 16], pooled.ctypes.data)
    binding.bind_output("hidden")
    ids.update_inplace(INPUTS["ids"])
    session.run_with_iobinding(binding)
    assert_matches_onnxruntime([pooled], MODEL, INPUTS, ["pooled"])
    assert_matches_onnxruntime(binding.copy_outputs_to_cpu(), MODEL, INPUTS, ["pooled", "hidden"])

    larger = encoder_inputs(3, 8)
    binding.clear_binding_outputs()
    binding.bind_output("pooled")
    for name, array in larger.items():
        binding.bind_cpu_input(name, array)
    session.run_with_iobinding(binding)
    assert_matches_onnxruntime([binding.get_outputs()[0].numpy()], MODEL, larger, ["pooled"])


def test_run_async_calls_back_with_outputs_or_an_error(ort):
    options, results = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(MODEL, options)
    session.run_async(["pooled"], INPUTS, lambda *result: results.put(result), "first")
    outputs, user_data, error = results.get(timeout=60)
    assert (user_data, error) == ("first", "")
    assert_matches_onnxruntime(outputs, MODEL, INPUTS, ["pooled"])
    session.run_async(["logits"], INPUTS, lambda *result: results.put(result), None)
    assert "logits" in results.get(timeout=60)[2]
