"""Requests and responses, through `programs/requests.cpp`."""

from messages_2020 import decode, message
from system_tools import needs

pytestmark = needs("c++")


def header(model, version, batch_size, *outputs, **fields):
    fields |= {"model_name": model, "model_version": version, "batch_size": batch_size}
    return message("InferResponseHeader", output=list(outputs), **fields)


def raw(name, dims, size):
    return {"name": name, "raw": {"dims": dims, "batch_byte_size": size}}


def classes(name, *rows):
    """Each class is an index, a value and perhaps a label."""
    keys = ["idx", "value", "label"]
    ranked = [{"cls": [dict(zip(keys, one, strict=False)) for one in row]} for row in rows]
    return {"name": name, "batch_classes": ranked}


def test_mistakes_are_refused_at_their_stage(run):
    run("requests.cpp", "checks", "add_sub echo unbatched lookup")


def test_tensors(run):
    outcome = run("requests.cpp", "tensors", "add_sub echo unbatched reshaped text")
    assert {label: outcome.header(label) for label in outcome.shown} == {
        "chunked": header(
            "add_sub", 2, 2, raw("difference", [4], 32), raw("sum", [4], 32), id=2**64 - 2
        ),
        "first_version": header("add_sub", 1, 1, raw("sum", [4], 16), raw("difference", [4], 16)),
        "no_outputs": header("add_sub", 2, 1),
        "empty": header("echo", 1, 3, raw("y", [0], 0)),
        "unbatched": header("unbatched", 1, 1, raw("y", [3, 2], 24)),
        "reshaped": header("reshaped", 1, 1, raw("y", [6], 24)),
        "text": header("text", 1, 2, raw("y", [2], 22)),
    }


def test_an_encoded_request_header(run, tmp_path):
    shared = {"name": "for the program's own use", "offset": 8, "byte_size": 16}
    request = message(
        "InferRequestHeader",
        id=77,
        batch_size=1,
        input=[{"name": "a", "dims": [4], "batch_byte_size": 16}, {"name": "b"}],
        output=[
            {"name": "sum", "cls": {"count": 1}},
            {"name": "difference", "shared_memory": shared},
        ],
    )
    (tmp_path / "header.bin").write_bytes(request.SerializeToString())
    assert run("requests.cpp", "encoded_header", "add_sub").header("response") == header(
        "add_sub", 1, 1, classes("sum", [(2, 43, "two")]), raw("difference", [4], 16), id=77
    )


def test_classification(run):
    outcome = run("requests.cpp", "classification", "add_sub casts unbatched")
    # The labels' file has three lines.
    first = [(2, 43, "two"), (3, 35), (1, 27, "one")]
    second = [(1, 7, "one"), (3, 5), (2, 3, "two")]
    assert outcome.header("ranked") == header(
        "add_sub", 2, 2, classes("sum", first, second), raw("difference", [4], 32)
    )
    for name in ["as_int8", "as_uint64", "as_double"]:
        everything = classes(name, [(1, 7), (3, 5), (2, 3), (0, 1)])
        assert outcome.header(name) == header("casts", 1, 1, everything)
    assert outcome.header("unbatched") == header("unbatched", 1, 1, classes("y", [(4, 6)]))


def test_allocators(run):
    log = run("requests.cpp", "allocators", "add_sub lookup").log
    # The line break in the release function's error must not start an entry of the log.
    assert log.count(r"a grumbling\nrelease") == 2


def test_shared_memory(run):
    shown = run("requests.cpp", "shared_memory", "add_sub").shown

    def region(name, offset, size):
        place = {"shared_memory_key": shown["key"].decode(), "offset": offset}
        return {"name": name, "system_shared_memory": place, "byte_size": size}

    inputs, outputs = region("inputs", 4100, 32), region("outputs", 0, 64)
    for label, regions in {"two": [inputs, outputs], "one": [outputs], "none": []}.items():
        expected = message("SharedMemoryStatus", shared_memory_region=regions)
        assert decode("SharedMemoryStatus", shown[label]) == expected


def test_sequences(run):
    run("requests.cpp", "sequences", "total")
