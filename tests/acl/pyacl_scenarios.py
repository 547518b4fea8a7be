"""Programs for test_pyacl.py: `python pyacl_scenarios.py NAME` runs `check_NAME`."""

import ctypes
import os
import re
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
from pytest import raises, warns

import acl
from acl import mdl, rt, util

TO_DEVICE, TO_HOST = 1, 2
FLOAT, INT64, ND = 0, 9, 2
RANDOM = np.random.default_rng(0)
CONVOLUTION = """g (float[n, 3, h, w] x) => (float[n, 2, h, w] y)
    <float[2, 3, 1, 1] k = {0.5, -1.0, 2.0, 1.5, 0.25, -0.75}> { c = Conv(x, k) y = Relu(c) }"""


def ok(returned):
    """The outputs of a call that succeeded."""
    *values, code = returned if isinstance(returned, tuple) else [returned]
    assert code == 0, acl.get_recent_err_msg()
    return values[0] if len(values) == 1 else values


def compile_model(*flags, graph=CONVOLUTION):
    import onnx

    header = '<ir_version: 8, opset_import: ["": 17]>'
    onnx.save(onnx.parser.parse_model(header + graph), "m.onnx")
    command = ["atc", "--model=m.onnx", "--framework=5", "--output=m", "--soc_version=Ascend310"]
    subprocess.run([*command, *flags], check=True)


def load(*flags, **options):
    compile_model(*flags, **options)
    model, desc = ok(mdl.load_from_file("m.om")), mdl.create_desc()
    ok(mdl.get_desc(desc, model))
    return model, desc


def upload(array):
    address = ok(rt.malloc(array.nbytes, 0))
    ok(rt.memcpy(address, array.nbytes, util.numpy_to_ptr(array), array.nbytes, TO_DEVICE))
    return address


def download(address, shape, dtype=np.float32):
    array = np.empty(shape, dtype)
    ok(rt.memcpy(util.numpy_to_ptr(array), array.nbytes, address, array.nbytes, TO_HOST))
    return array


def dataset(*arrays):
    made = mdl.create_dataset()
    for array in arrays:
        buffer = acl.create_data_buffer(upload(array), array.nbytes)
        assert mdl.add_dataset_buffer(made, buffer) == (made, 0)
    assert mdl.get_dataset_num_buffers(made) == len(arrays)
    return made


class Case:
    """Random data for CONVOLUTION, with the gear's input if a description is given."""

    def __init__(self, n, h, w, desc=None):
        self.x, self.shape = RANDOM.normal(size=(n, 3, h, w)).astype(np.float32), [n, 2, h, w]
        gear = [np.zeros(mdl.get_input_size_by_index(desc, 1), np.uint8)] if desc else []
        room = mdl.get_output_size_by_index(desc, 0) if desc else 4 * n * 2 * h * w
        self.inputs, self.outputs = dataset(self.x, *gear), dataset(np.zeros(room, np.uint8))

    def answer(self):
        address = acl.get_data_buffer_addr(mdl.get_dataset_buffer(self.outputs, 0))
        return download(address, self.shape)

    def compare(self, got):
        import onnxruntime

        [want] = onnxruntime.InferenceSession("m.onnx").run(None, {"x": self.x})
        # Each value is a sum of three products below 10.
        np.testing.assert_allclose(got, want, rtol=0, atol=4e-6)

    def run(self, model):
        ok(mdl.execute(model, self.inputs, self.outputs))
        self.compare(self.answer())


def check_every_row_matches_its_prototype():
    from acl import _binding, _callbacks

    headers = Path(os.environ["ASCEND_HOME_PATH"], "include/acl").glob("*.h")
    text = re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in headers), flags=re.S)
    unsigned = {"size_t": "u8", "uint64_t": "u8", "uint32_t": "u4", "aclLogLevel": "u4"}
    scalars = unsigned | {"int64_t": "i8", "float": "f4", "void": None}

    def declared(words):
        name = words.replace("const ", "").split()[0]
        handle = re.fullmatch("aclrt(Stream|Event|Context)|acl.*Callback", name)
        return "pointer" if "*" in words or handle else scalars.get(name, "i4")

    def bound(c):
        number = getattr(c, "_type_", None) in list("iIlLqQf")
        return np.dtype(c).str[1:] if number else c and "pointer"

    modules = [acl, rt, mdl, _callbacks]
    rows = [f for m in modules for f in vars(m).values() if isinstance(f, _binding.Function)]
    assert len(rows) > 120
    for row in rows:
        result, parameters = re.search(rf"^(.*)\b{row.symbol}\(([^)]*)\);", text, re.M).groups()
        parameters = [] if parameters == "void" else parameters.split(",")
        ours = [row.native.restype, *row.native.argtypes]
        assert list(map(bound, ours)) == list(map(declared, [result, *parameters])), row
        for words, kind in zip(parameters, row.parameters.values(), strict=True):
            if isinstance(kind, _binding.Out) and not issubclass(kind.type.c, ctypes.Structure):
                assert bound(kind.type.c) == declared(words.replace("*", "", 1)), row


def check_devices_and_contexts():
    assert acl.get_recent_err_msg() is None
    assert acl.get_version() == (1, 10, 0, 0) and acl.get_soc_name()
    assert (rt.get_device_count(), rt.get_run_mode(), rt.get_device()) == ((2, 0), (1, 0), (0, 0))
    default, second = ok(rt.get_context()), ok(rt.create_context(1))
    assert (ok(rt.get_context()), ok(rt.get_device())) == (second, 1)
    ok(rt.set_context(default))
    ok(rt.destroy_context(second))
    assert rt.set_context(second) != 0
    assert "aclrtSetCurrentContext" in acl.get_recent_err_msg()
    assert rt.create_context(2) == (0, 107001)
    assert acl.init(Path("acl.json")) == 100002


def check_buffers_and_descriptions():
    address = ok(rt.malloc(np.int64(64), 0))
    buffer = acl.create_data_buffer(address, 64)
    ok(acl.update_data_buffer(buffer, address + 8, 2**33))
    assert acl.get_data_buffer_addr(buffer) == address + 8
    assert acl.get_data_buffer_size_v2(buffer) == 2**33
    ok(acl.destroy_data_buffer(buffer))
    assert acl.get_data_buffer_addr(buffer) == 0 and acl.destroy_data_buffer(buffer) != 0

    desc = acl.create_tensor_desc(INT64, np.array([2, 2**32]), ND)
    acl.set_tensor_desc_name(desc, "größe")
    assert acl.get_tensor_desc_name(desc) == "größe"
    assert (acl.get_tensor_desc_type(desc), acl.get_tensor_desc_format(desc)) == (INT64, ND)
    assert acl.get_tensor_desc_size(desc) == 2**33 * acl.data_type_size(INT64) == 2**36
    assert acl.get_tensor_desc_dim_v2(desc, 1) == (2**32, 0)
    assert acl.destroy_tensor_desc(desc) is None
    assert acl.get_tensor_desc_element_count(acl.create_tensor_desc(FLOAT, [], ND)) == 1


def check_streams_and_events():
    stream, start, end = ok(rt.create_stream()), ok(rt.create_event()), ok(rt.create_event())
    rows, host = upload(np.arange(12, dtype=np.uint8)), ok(rt.malloc_host(6))
    view = util.ptr_to_numpy(host, (3, 2), 2)
    view[:] = 99
    ok(rt.record_event(start, stream))
    ok(rt.memset_async(rows, 12, 7, 1, stream))
    ok(rt.memcpy2d_async(host, 2, rows, 4, 2, 3, TO_HOST, stream))
    ok(rt.record_event(end, stream))
    assert (view == 99).all()
    ok(rt.synchronize_event(end))
    assert view.tolist() == [[7, 1], [4, 5], [8, 9]]
    assert rt.query_event_status(end) == (1, 0) and ok(rt.event_elapsed_time(start, end)) >= 0
    free, total = ok(rt.get_mem_info(1))
    assert 0 < free < total
    ok(rt.free(rows))
    assert rt.free(rows) != 0


def check_addresses():
    data = bytes(bytearray(b"a\0c"))
    assert util.ptr_to_bytes(util.bytes_to_ptr(data), 3) == b"a\0c"
    # Programs receive results this way.
    ok(rt.memcpy(util.bytes_to_ptr(data), 3, upload(np.uint8([1, 2, 3])), 3, TO_HOST))
    assert list(data) == [1, 2, 3]
    for code in "?bBhHiIlLqQefdFD":
        array = np.arange(6).astype(code).reshape(2, 3)
        view = util.ptr_to_numpy(util.numpy_to_ptr(array), (2, 3), array.dtype.num)
        assert view.dtype == array.dtype and np.shares_memory(view, array)
    assert util.numpy_contiguous_to_ptr(array)[1] is array
    address, copy = util.numpy_contiguous_to_ptr(array.T)
    assert util.ptr_to_bytes(address, copy.nbytes) == array.T.tobytes()
    with warns(RuntimeWarning, match="not contiguous"):
        util.numpy_to_ptr(array.T)
    assert util.ptr_to_bytes(0, 0) == b"" and util.ptr_to_numpy(0, (0, 3), 11).shape == (0, 3)


def check_wrong_arguments():
    def gear(dims):
        return mdl.set_input_dynamic_dims(1, 0, 0, dims)

    for error, message, function, *arguments in [
        (TypeError, r"aclrtMalloc\(size, policy\) takes 2 arguments, not 1", rt.malloc, 8),
        (TypeError, "aclrtMalloc, size: 'float'", rt.malloc, 8.0, 0),
        (ValueError, "size: expected 0 to .* found -8", rt.malloc, -8, 0),
        (ValueError, "device: expected", rt.set_device, 2**32),
        (TypeError, "stream: 'tuple'", rt.synchronize_stream, rt.create_stream()),
        (TypeError, "address: 'NoneType'", rt.free, None),
        (TypeError, "src: 'bytes'", rt.memcpy, 0, 1, b"x", 1, TO_DEVICE),
        (TypeError, "path: expected str", mdl.load_from_file, 5),
        (ValueError, "null character", mdl.load_from_file, "m.om\0x"),
        (TypeError, "name: expected a str", mdl.get_input_index_by_name, 0, 5),
        (TypeError, "value: expected str", mdl.set_config_opt, 0, 2, 5),
        (TypeError, "dims: expected a list", acl.create_tensor_desc, FLOAT, 5, ND),
        (TypeError, "dims: 'float'", acl.create_tensor_desc, FLOAT, [1.5], ND),
        (TypeError, "expected a dict", gear, [1, 2]),
        (ValueError, "dimCount is 3", gear, {"dimCount": 3, "dims": [1]}),
        (ValueError, "up to 128", gear, {"dimCount": 129, "dims": [1] * 129}),
        (ValueError, "gear_count", mdl.get_input_dynamic_dims, 0, -1, 2**40),
        (TypeError, "expected a function", rt.launch_callback, 5, [], 1, 0),
        (TypeError, "expected a function", rt.set_exception_info_callback, 5),
        (TypeError, "expected a function", util.start_thread, 5, []),
        (TypeError, "expected bytes", util.bytes_to_ptr, "text"),
        (TypeError, "expected a NumPy array", util.numpy_to_ptr, [1]),
        (TypeError, "Python objects", util.numpy_to_ptr, np.array([None])),
        (ValueError, "null pointer", util.ptr_to_bytes, 0, 4),
        (ValueError, "size: expected 0", util.ptr_to_bytes, 64, -1),
        (ValueError, "negative size", util.ptr_to_numpy, 64, (-1, -1), 11),
        (ValueError, "17 is none of", util.ptr_to_numpy, 64, (1,), 17),
    ]:
        with raises(error, match=message):
            function(*arguments)


def check_what_is_not_supported():
    refusals = [
        f for m in [acl, acl.op, rt, mdl] for f in vars(m).values() if "unsupported." in repr(f)
    ]
    assert len(refusals) > 40
    for function in refusals:
        rt.set_device(99)
        assert function("any", []) in (200001, 207000, (0, 200001), (0, 207000), 0, None)
        assert "not supported" in acl.get_recent_err_msg()
    assert acl.op.set_model_dir("models") == 200001 and acl.op.create_attr() == 0
    with raises(AttributeError, match="acl.media is not supported: .*no DVPP"):
        acl.media.dvpp_malloc(8)


def check_a_static_model():
    model, desc = load("--input_shape=x:2,3,4,5")
    assert (mdl.get_num_inputs(desc), mdl.get_num_outputs(desc)) == (1, 1)
    assert mdl.get_input_dims(desc, 0) == ({"name": "x", "dimCount": 4, "dims": [2, 3, 4, 5]}, 0)
    name = mdl.get_output_name_by_index(desc, 0)
    assert "y" in name and mdl.get_output_index_by_name(desc, name) == (0, 0)
    assert (mdl.get_input_size_by_index(desc, 0), mdl.get_input_data_type(desc, 0)) == (480, FLOAT)
    assert mdl.get_dynamic_batch(desc) == ({"batchCount": 0, "batch": []}, 0)
    Case(2, 4, 5).run(model)
    ok(mdl.unload(model))
    assert mdl.unload(model) != 0
    assert mdl.load_from_file("absent.om")[1] != 0 and "absent.om" in acl.get_recent_err_msg()


def check_each_loader():
    compile_model("--input_shape=x:2,3,4,5")
    path = Path("m.om").rename("模型.om")
    data = path.read_bytes()
    source = util.bytes_to_ptr(data), len(data)
    work, weights = ok(mdl.query_size(path))
    assert mdl.query_size_from_mem(*source) == (work, weights, 0)

    def memory(short=0):
        return ok(rt.malloc(work, 0)), work, ok(rt.malloc(weights, 0)), weights - short

    assert mdl.load_from_file_with_mem(path, *memory(short=1))[1] != 0
    config = mdl.create_config_handle()
    for attribute, value in [(0, 3), (1, 2), (2, path), *zip([7, 8, 5, 6], memory(), strict=True)]:
        ok(mdl.set_config_opt(config, attribute, value))
    for model in [
        ok(mdl.load_with_config(config)),
        ok(mdl.load_from_mem(*source)),
        ok(mdl.load_from_file_with_mem(path, *memory())),
        ok(mdl.load_from_mem_with_mem(*source, *memory())),
    ]:
        Case(2, 4, 5).run(model)
    ok(mdl.destroy_config_handle(config))


def check_gears():
    model, desc = load("--input_shape=x:-1,3,4,5", "--dynamic_batch_size=1,2,4")
    assert mdl.get_input_index_by_name(desc, "ascend_mbatch_shape_data") == (1, 0)
    assert ok(mdl.get_dynamic_batch(desc)) == {"batchCount": 3, "batch": [1, 2, 4]}
    case = Case(2, 4, 5, desc)
    ok(mdl.set_dynamic_batch_size(model, case.inputs, 1, 2))
    case.run(model)
    assert ok(mdl.get_cur_output_dims(desc, 0))["dims"] == [2, 2, 4, 5]

    model, desc = load("--input_shape=x:1,3,-1,-1", "--dynamic_image_size=2,3;6,4")
    assert ok(mdl.get_dynamic_hw(desc, -1)) == {"hwCount": 2, "hw": [[2, 3], [6, 4]]}
    case = Case(1, 2, 3, desc)
    ok(mdl.set_dynamic_hw_size(model, case.inputs, 1, 2, 3))
    case.run(model)

    model, desc = load("--input_shape=x:-1,3,-1,5", "--input_format=ND", "--dynamic_dims=1,2;3,4")
    gears = ok(mdl.get_input_dynamic_dims(desc, -1, ok(mdl.get_input_dynamic_gear_count(desc, -1))))
    assert [gear["dims"] for gear in gears] == [[1, 3, 2, 5], [3, 3, 4, 5]]
    case = Case(1, 2, 5, desc)
    ok(mdl.set_input_dynamic_dims(model, case.inputs, 1, gears[0]))
    case.run(model)


def check_a_shape_range():
    model, desc = load("--input_shape_range=x:[1~4,3,2~8,5]")
    ranges = [[1, 4], [3, 3], [2, 8], [5, 5]]
    assert ok(mdl.get_input_dims_range(desc, 0)) == {"rangeCount": 4, "range": ranges}
    case = Case(3, 6, 5)
    shape = acl.create_tensor_desc(FLOAT, case.x.shape, ND)
    assert mdl.set_dataset_tensor_desc(case.inputs, shape, 0) == (case.inputs, 0)
    case.run(model)
    result = mdl.get_dataset_tensor_desc(case.outputs, 0)
    assert [acl.get_tensor_desc_dim(result, axis) for axis in range(4)] == case.shape


def check_callbacks():
    model, _ = load("--input_shape=x:2,3,4,5")
    context, stream, done = ok(rt.get_context()), ok(rt.create_stream()), threading.Event()
    cases, answers, escaped = [Case(2, 4, 5) for _ in range(3)], [], []
    sys.unraisablehook = lambda report: escaped.append(report.exc_type)

    def poll(arguments):
        ok(rt.set_context(arguments[0]))
        while not done.is_set():
            rt.process_report(20)

    def collect(arguments):
        answers.append((threading.get_ident(), arguments[0].answer()))

    unheard = Case(1, 1, 1)
    assert rt.launch_callback(collect, [unheard], 1, stream) == 107015
    unheard = weakref.ref(unheard)
    assert unheard() is None

    thread = ok(util.start_thread(poll, [context]))
    ok(rt.subscribe_report(thread, stream))
    ok(rt.launch_callback(lambda _: 1 / 0, [], 1, stream))
    for case in cases:
        ok(mdl.execute_async(model, case.inputs, case.outputs, stream))
        ok(rt.launch_callback(collect, [case], 1, stream))
    ok(rt.synchronize_stream(stream))
    ok(rt.unsubscribe_report(thread, stream))
    done.set()
    assert (util.stop_thread(thread), util.stop_thread(thread)) == (0, 100000)
    assert escaped == [ZeroDivisionError]
    for case, (caller, answer) in zip(cases, answers, strict=True):
        assert caller == thread
        case.compare(answer)


def check_threads_that_end_early_keep_their_ids():
    ran = []
    threads = [ok(util.start_thread(ran.extend, [number])) for number in range(20)]
    assert [util.stop_thread(thread) for thread in threads] == [0] * 20
    assert sorted(ran) == list(range(20))


def check_the_exception_callback():
    graph = 'g (float[3] x, int64[1] i) => (float[1] y) { ["pick"] y = Gather(x, i) }'
    model, _ = load(graph=graph)
    stream, seen = ok(rt.create_stream()), []

    def handler(info):
        place = rt.get_device_id_from_exception_info, rt.get_stream_id_from_exception_info
        ids = [get(info) for get in [*place, rt.get_task_id_from_exception_info]]
        name, inputs, count, _, _ = ok(mdl.create_and_get_op_desc(*ids, 256))
        index = acl.get_tensor_desc_address(acl.get_tensor_desc_by_index(inputs, 1))
        seen.append((name, count, ids[1], index, rt.get_error_code_from_exception_info(info)))

    def fail():
        inputs, outputs = dataset(np.float32([1, 2, 3]), np.int64([7])), dataset(np.float32([0]))
        ok(mdl.execute_async(model, inputs, outputs, stream))
        assert rt.synchronize_stream(stream) == 507011

    ok(rt.set_exception_info_callback(handler))
    fail()
    ok(rt.set_exception_info_callback(None))
    fail()
    [(name, count, stream_id, index, code)] = seen
    assert (name, count, stream_id, code) == ("pick", 2, ok(rt.stream_get_id(stream)), 507011)
    assert download(index, 1, np.int64) == 7


def check_dump():
    Path("dump.json").write_text('{"dump": {"dump_list": [{"layer": ["x"]}]}}')
    x, chunks = RANDOM.random((1, 3, 2, 2), np.float32), []

    def receive(chunk, size):
        chunks.append((chunk, ctypes.string_at(chunk["data_buf"], chunk["buf_len"])))

    ok(mdl.dump_reg_callback(receive, 0))
    ok(mdl.init_dump())
    ok(mdl.set_dump("dump.json"))
    model, _ = load("--input_shape=x:1,3,2,2")
    ok(mdl.execute(model, dataset(x), dataset(np.zeros(8, np.float32))))
    ok(mdl.finalize_dump())
    mdl.dump_unreg_callback()
    [(chunk, data)] = chunks
    assert "/m/1/0/Data.x." in chunk["file_name"] and chunk["is_last_chunk"]
    assert data.endswith(x.tobytes())


if __name__ == "__main__":
    ok(acl.init())
    ok(rt.set_device(0))
    globals()[f"check_{sys.argv[1]}"]()
    ok(rt.reset_device(0))
    ok(acl.finalize())
