"""Names the basic colour nearest to an RGB value, with pyACL, in memory of the queried sizes.

docs/pyacl.md has the commands. It needs no NumPy.
"""

import struct
import sys

import acl

COLORS = ["black", "gray", "white", "red", "orange", "yellow", "green", "blue"]
MALLOC_HUGE_FIRST = 0
HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2


def check(ret: int) -> None:
    if ret != 0:
        sys.exit(f"error {ret}: {acl.get_recent_err_msg()}")


def device_memory(size: int) -> int:
    address, ret = acl.rt.malloc(size, MALLOC_HUGE_FIRST)
    check(ret)
    return int(address)


def main(model_path: str, rgb: list[float]) -> None:
    check(acl.init())
    check(acl.rt.set_device(0))

    work_size, weight_size, ret = acl.mdl.query_size(model_path)
    check(ret)
    work, weights = device_memory(work_size), device_memory(weight_size)
    model, ret = acl.mdl.load_from_file_with_mem(model_path, work, work_size, weights, weight_size)
    check(ret)

    pixel, size = struct.pack("3f", *rgb), 4 * len(COLORS)
    source, result = device_memory(len(pixel)), device_memory(size)
    buffers = [acl.create_data_buffer(source, len(pixel)), acl.create_data_buffer(result, size)]
    inputs, outputs = acl.mdl.create_dataset(), acl.mdl.create_dataset()
    check(acl.mdl.add_dataset_buffer(inputs, buffers[0])[1])
    check(acl.mdl.add_dataset_buffer(outputs, buffers[1])[1])

    host, ret = acl.rt.malloc_host(size)
    check(ret)
    address = acl.util.bytes_to_ptr(pixel)
    check(acl.rt.memcpy(source, len(pixel), address, len(pixel), HOST_TO_DEVICE))
    check(acl.mdl.execute(model, inputs, outputs))
    check(acl.rt.memcpy(host, size, result, size, DEVICE_TO_HOST))
    probabilities = struct.unpack(f"{len(COLORS)}f", acl.util.ptr_to_bytes(host, size))
    probability, color = max(zip(probabilities, COLORS, strict=True))
    print(f"{color} {probability:.3f}")

    for dataset, buffer in zip([inputs, outputs], buffers, strict=True):
        check(acl.mdl.destroy_dataset(dataset))
        check(acl.destroy_data_buffer(buffer))
    check(acl.mdl.unload(model))
    for address in [source, result, work, weights]:
        check(acl.rt.free(address))
    check(acl.rt.free_host(host))
    check(acl.rt.reset_device(0))
    check(acl.finalize())


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit("usage: classify.py MODEL.om RED GREEN BLUE")
    main(sys.argv[1], [float(value) for value in sys.argv[2:]])
