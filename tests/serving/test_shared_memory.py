"""Tensors in system shared memory, and the CUDA routes of a server without a GPU."""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from serving_harness import PATIENCE
from tritonclient.grpc import service_pb2
from tritonclient.utils import serialize_byte_tensor, shared_memory
from wire_models import PROTOCOLS, inputs, refused, request

X = np.float32([[1, 2, 3, 4]])


@pytest.fixture
def memory(wire):
    """The file of a shared memory object of 4096 bytes, whose name is its key."""
    file = Path("/dev/shm") / f"despina-test-{uuid.uuid4()}"
    file.write_bytes(bytes(4096))
    yield file
    file.unlink(missing_ok=True)
    assert wire.request("/v2/systemsharedmemory/unregister", b"").status == 200
    assert wire.request("/v2/systemsharedmemory/status").json == []


@pytest.fixture
def client(wire, protocol):
    with wire.client(protocol) as connected:
        yield connected


def shared_input(protocol, size=16, offset=0, name="x", shape=X.shape, datatype="FP32"):
    tensor = getattr(tritonclient, protocol).InferInput(name, shape, datatype)
    tensor.set_shared_memory("region", size, offset)
    return tensor


def shared_output(protocol, size=16, offset=0, name="y"):
    tensor = getattr(tritonclient, protocol).InferRequestedOutput(name)
    tensor.set_shared_memory("region", size, offset)
    return tensor


@PROTOCOLS
@pytest.mark.parametrize("count", [4, 1 << 20])
def test_through_tritonclients_own_regions(client, protocol, count):
    x, key = np.arange(count, dtype=np.float32)[None], f"/despina-test-{uuid.uuid4()}"
    handle = shared_memory.create_shared_memory_region("region", key, 2 * x.nbytes)
    try:
        shared_memory.set_shared_memory_region(handle, [x])
        client.register_system_shared_memory("region", key, 2 * x.nbytes)
        outputs = [shared_output(protocol, x.nbytes, x.nbytes)]
        result = client.infer(
            "echo", [shared_input(protocol, x.nbytes, shape=x.shape)], outputs=outputs
        )
        client.unregister_system_shared_memory("region")
        y = shared_memory.get_contents_as_numpy(handle, np.float32, x.shape, x.nbytes).copy()
    finally:
        shared_memory.destroy_shared_memory_region(handle)
    np.testing.assert_array_equal(y, x)
    head, reply = {"name": "y", "datatype": "FP32", "shape": [1, count]}, result.get_response()
    if protocol == "http":
        assert reply["outputs"] == [head]
    else:
        assert list(reply.outputs) == [service_pb2.ModelInferResponse.InferOutputTensor(**head)]
        assert reply.raw_output_contents == [b""]


@PROTOCOLS
def test_offsets_add_up_and_shared_tensors_mix_with_others(client, protocol, memory):
    memory.write_bytes((b"\xee" * 1003 + X.tobytes()).ljust(4096, b"\xee"))
    client.register_system_shared_memory("region", memory.name, 100, offset=1001)
    given = [shared_input(protocol, offset=2, name="a"), *inputs(protocol, b=X * 10)]
    plain = getattr(tritonclient, protocol).InferRequestedOutput("difference")
    result = client.infer("add_sub", given, outputs=[shared_output(protocol, 50, 18, "sum"), plain])
    np.testing.assert_array_equal(result.as_numpy("difference"), X * -9)
    expected = b"\xee" * 1003 + X.tobytes() + (X * 11).tobytes()
    assert memory.read_bytes() == expected.ljust(4096, b"\xee")


@PROTOCOLS
def test_strings(client, protocol, memory):
    data = serialize_byte_tensor(np.array([b"one", b""], object)).item()
    memory.write_bytes(data.ljust(4096, b"\xff"))
    client.register_system_shared_memory("region", memory.name, 4096)
    text = {"name": "INPUT0", "shape": [2], "datatype": "BYTES"}
    outputs = [shared_output(protocol, 100, 100, "OUTPUT0")]
    client.infer("text", [shared_input(protocol, len(data), **text)], outputs=outputs)
    assert memory.read_bytes()[100:].startswith(data + b"\xff")
    with refused(protocol, 400, "element 2 runs past the end"):
        client.infer("text", [shared_input(protocol, 50, **text)])


def test_on_a_stream(wire, memory):
    memory.write_bytes(np.int64([5, 6, 0]).tobytes())
    wire.request("/v2/systemsharedmemory/region/r/register", {"key": memory.name, "byte_size": 24})

    def place(offset, size):
        numbers = {"shared_memory_offset": offset, "shared_memory_byte_size": size}
        parameters = {name: {"int64_param": number} for name, number in numbers.items()}
        return {"parameters": parameters | {"shared_memory_region": {"string_param": "r"}}}

    tensor = {"name": "x", "datatype": "INT64", "shape": [2]} | place(0, 16)
    message = service_pb2.ModelInferRequest(
        model_name="spread", inputs=[tensor], outputs=[{"name": "y"} | place(16, 8)]
    )
    with wire.stub() as stub:
        replies = list(stub.ModelStreamInfer(iter([message]), PATIENCE))
    assert [reply.infer_response.raw_output_contents for reply in replies] == [[b""], [b""]]
    assert memory.read_bytes() == np.int64([5, 6, 6]).tobytes()


@PROTOCOLS
def test_both_doors_share_the_regions(wire, client, protocol, memory):
    regions = [
        {"name": name, "key": f"/{memory.name}", "offset": 8, "byte_size": 64}
        for name in ["a b", "é"]
    ]
    for region in regions:
        client.register_system_shared_memory(**region)
    with refused(protocol, 400, "'é' already in manager", "ALREADY_EXISTS"):
        client.register_system_shared_memory(**regions[1])
    with wire.client("http") as http, wire.client("grpc") as rpc:
        assert http.get_system_shared_memory_status() == regions
        expected = service_pb2.SystemSharedMemoryStatusResponse(regions={"é": regions[1]})
        assert rpc.get_system_shared_memory_status("é") == expected
        for name in ["a b", "never registered"]:
            client.unregister_system_shared_memory(name)
        assert http.get_system_shared_memory_status() == regions[1:]
    with refused(protocol, 404, "region: 'a b'"):
        client.get_system_shared_memory_status("a b")


@PROTOCOLS
def test_what_cannot_be_registered(client, protocol, memory, tmp_path):
    outside, link = tmp_path / "outside", memory.with_suffix(".link")
    outside.write_bytes(bytes(8))
    link.symlink_to(outside)
    try:
        for key, size, offset, cause in [
            (f"{memory.name}-absent", 8, 0, "must share /dev/shm"),
            (f"../..{outside}", 8, 0, "cannot open"),
            (link.name, 8, 0, "cannot open"),
            ("a\0b", 8, 0, "cannot open"),
            (memory.name, 4097, 0, "has 4096 bytes, too few for 4097 at offset 0"),
            (memory.name, 1, 4096, "too few"),
            (memory.name, (1 << 64) - 1, 2, "too few"),
        ]:
            with refused(protocol, 400, cause):
                client.register_system_shared_memory("region", key, size, offset)
    finally:
        link.unlink()


@PROTOCOLS
def test_tensors_stay_inside_their_region(client, protocol, memory):
    with refused(protocol, 404, "Unable to find shared memory region: 'region'"):
        client.infer("echo", [shared_input(protocol)])
    client.register_system_shared_memory("region", memory.name, 32)
    largest = (1 << 63) - 1
    for size, offset, cause in [
        (16, 17, "input 'x': region 'region' has 32 bytes, too few for 16 at offset 17"),
        (largest, largest, "too few"),
        (16, -16, "'shared_memory_offset' must be a whole number"),
        (20, 0, "shared_memory_byte_size is 20, but FP32 [1, 4] takes 16"),
    ]:
        with refused(protocol, 400, cause):
            client.infer("echo", [shared_input(protocol, size, offset)])
    for size, offset, cause in [(16, 17, "too few"), (15, 0, "output 'y': it takes 16 bytes")]:
        with refused(protocol, 400, cause):
            client.infer(
                "echo", inputs(protocol, x=X), outputs=[shared_output(protocol, size, offset)]
            )
    assert memory.read_bytes() == bytes(4096)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"parameters": {"shared_memory_region": "r"}}, "no shared_memory_byte_size"),
        ({"parameters": {"shared_memory_byte_size": 4}}, "no shared_memory_region"),
        (
            {
                "parameters": {"shared_memory_region": "r", "shared_memory_byte_size": 4},
                "data": [1],
            },
            "both data and a shared_memory_region",
        ),
    ],
)
def test_parameters_that_do_not_go_together(wire, memory, fields, cause):
    wire.request("/v2/systemsharedmemory/region/r/register", {"key": memory.name, "byte_size": 4})
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 1]} | fields
    reply = wire.request("/v2/models/echo/infer", {"inputs": [tensor]})
    assert reply.status == 400
    assert cause in reply.json["error"]


@PROTOCOLS
def test_a_sparse_object_cannot_claim_the_servers_memory(client, protocol, memory):
    os.truncate(memory, 1 << 40)
    client.register_system_shared_memory("region", memory.name, 1 << 40)
    with refused(protocol, 400, "but the limit is 2147483648"):
        client.infer("echo", [shared_input(protocol, 1 << 40, shape=[1, 1 << 38])])


@PROTOCOLS
def test_an_object_that_has_shrunk(client, protocol, memory):
    client.register_system_shared_memory("region", memory.name, 4096)
    os.truncate(memory, 8)
    with refused(protocol, 400, "input 'x': the memory of region 'region' has shrunk to 8 bytes"):
        client.infer("echo", [shared_input(protocol)])


@PROTOCOLS
@pytest.mark.parametrize("change", ["unregister", "unlink", "overwrite", "shrink"])
def test_a_region_that_changes_while_its_request_runs(wire, protocol, memory, notes, change):
    x = np.int64([notes.key, 9])

    def infer():
        with wire.client(protocol) as client:
            client.register_system_shared_memory("region", memory.name, 32)
            given = shared_input(protocol, shape=[2], datatype="INT64")
            client.infer("gate", [given], outputs=[shared_output(protocol, 16, 16)])

    with memory.open("r+b", buffering=0) as file, ThreadPoolExecutor() as pool:
        file.write(x.tobytes())
        call = pool.submit(infer)
        notes.wait_for("gate", "begun")
        {
            "unregister": lambda: wire.request("/v2/systemsharedmemory/unregister", b""),
            "unlink": memory.unlink,
            "overwrite": lambda: os.pwrite(file.fileno(), bytes(16), 0),
            "shrink": lambda: file.truncate(0),
        }[change]()
        notes.open_gate()
        if change == "shrink":
            with refused(protocol, 400, "output 'y': the memory of region 'region' has shrunk"):
                call.result(PATIENCE)
        else:
            call.result(PATIENCE)
        assert os.pread(file.fileno(), 16, 16) == (b"" if change == "shrink" else x.tobytes())
    with wire.stub() as stub:
        assert stub.ModelInfer(request("echo", X)).raw_output_contents == [X.tobytes()]


@PROTOCOLS
def test_it_is_off_by_default(server, protocol, memory):
    with server.client(protocol) as client:
        for call in [
            lambda: client.register_system_shared_memory("region", memory.name, 16),
            lambda: client.register_cuda_shared_memory("region", b"AAAA", 0, 16),
            lambda: client.infer("echo", [shared_input(protocol)]),
            lambda: client.infer("echo", inputs(protocol, x=X), outputs=[shared_output(protocol)]),
            client.unregister_system_shared_memory,
        ]:
            with refused(protocol, 501, "--allow-client-shm"):
                call()
    assert server.request("/v2/systemsharedmemory/status").json == []


@PROTOCOLS
def test_cuda_regions(client, protocol):
    none = [] if protocol == "http" else service_pb2.CudaSharedMemoryStatusResponse()
    assert client.get_cuda_shared_memory_status() == none
    client.unregister_cuda_shared_memory()
    with refused(protocol, 400, "GPUs not supported"):
        client.register_cuda_shared_memory("region", b"AAAA", 0, 16)
    with refused(protocol, 404, "'region'"):
        client.get_cuda_shared_memory_status("region")
