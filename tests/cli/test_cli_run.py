import io
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from sample_models import (
    COLORS,
    DTYPES,
    assert_matches_onnxruntime,
    counting,
    encoder,
    encoder_inputs,
    identity,
)


def saved(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


def in_version(version):
    return lambda file, array: np.lib.format.write_array(file, array, version)


def through_identity(cli, content, dtype, rank):
    Path("m.onnx").write_bytes(identity(dtype, [None] * rank))
    Path("x.npy").write_bytes(content)
    cli.ok("run", "m.onnx", "--input", "x=x.npy", "--outputs", "out")
    return np.load("out/y.npy")


@pytest.mark.parametrize(
    "flags",
    [
        "--inputs in",
        "--input mask=in/mask.npy --input ids=in/ids.npy",
        "--inputs in --no-fusion --threads 1",
    ],
)
def test_outputs_match_onnxruntime(cli, flags):
    cli.ok("run", "encoder.onnx", *flags.split(), "--outputs", "new/folder")
    assert sorted(file.name for file in Path("new/folder").iterdir()) == [
        "hidden.npy",
        "pooled.npy",
    ]
    outputs = [np.load(f"new/folder/{name}.npy") for name in ["hidden", "pooled"]]
    assert_matches_onnxruntime(outputs, encoder(), encoder_inputs())


def test_a_named_file_wins_over_the_folder(cli):
    np.save("closed.npy", np.zeros((2, 5, 1), np.float32))
    cli.ok(
        "run", "encoder.onnx", "--inputs", "in", "--input", "mask=closed.npy", "--outputs", "out"
    )
    assert not np.load("out/pooled.npy").any()


def test_the_example_model_names_a_colour(cli):
    rgb = np.array([[250, 160, 10], [5, 5, 240]], np.float32)
    cli.ok("run", COLORS, "--input", "/dev/stdin", "--outputs", "out", input=saved(rgb))
    probabilities = np.load("out/probabilities.npy")
    assert_matches_onnxruntime([probabilities], COLORS, {"rgb": rgb})
    assert probabilities.argmax(axis=1).tolist() == [4, 7]


def test_without_a_folder_the_first_values_are_shown(cli):
    Path("m.onnx").write_bytes(identity("i8"))
    np.save("x.npy", counting("i8", (3, 3)))
    assert (
        cli.ok("run", "m.onnx", "--input", "x.npy")
        == "y  int64[3, 3]  [0, 1, 2, 3, 4, 5, 6, 7, ...]\n"
    )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_is_read_and_written_as_numpy_does(cli, dtype):
    content = saved(counting(dtype))
    found, wanted = through_identity(cli, content, dtype, 2), np.load(io.BytesIO(content))
    assert (found.dtype, found.shape, found.tobytes()) == (wanted.dtype, (2, 3), wanted.tobytes())


CUBE = counting("f4", (2, 3, 4))


@pytest.mark.parametrize(
    ("array", "save"),
    [
        (np.asfortranarray(CUBE), np.save),
        (CUBE.astype(">f4"), np.save),
        (np.asfortranarray(CUBE.astype(">f4")), np.save),
        (CUBE, in_version((2, 0))),
        (CUBE, in_version((3, 0))),
        (np.array(2.5, np.float32), np.save),
        (np.zeros((0, 3), np.float32), np.save),
    ],
)
def test_every_stored_form_gives_the_same_values(cli, array, save):
    found = through_identity(cli, saved(array, save), "f4", array.ndim)
    np.testing.assert_array_equal(found, array.astype("f4"), strict=True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (saved(CUBE)[:-1], "cut short"),
        (saved(CUBE)[:40], "cut short"),
        (
            saved(CUBE).replace(b"(2, 3, 4), }" + b" " * 10, b"(9999999999999, 4), }".ljust(22)),
            "cut short",
        ),
        (saved(CUBE) * 2, "one array per file"),
        (saved(CUBE, np.savez), "zip archive"),
        (saved(CUBE[0], np.savetxt), "not a .npy file"),
        (pickle.dumps(CUBE), "pickle"),
        (saved(np.array([{}, []], object)), "pickled Python objects"),
        (saved(np.array([b"\xff"])), "not Unicode"),
        (saved(np.zeros(2, "i4,f4")), "named fields"),
        (saved(np.zeros(2, "c8")), "complex"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(cli, content, cause):
    Path("in/mask.npy").write_bytes(content)
    message = cli.error("run", "encoder.onnx", "--inputs", "in", "--outputs", "out")
    assert "in/mask.npy" in message and cause in message and message.count("\n") == 1
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("ids", "causes"),
    [
        (np.zeros((2, 5), np.int32), ["ids", "int64", "int32"]),
        (np.zeros(5, np.int64), ["ids", "[5]"]),
        (np.full((2, 5), 50), ["embed", "50"]),
    ],
)
def test_a_wrong_tensor_is_named(cli, ids, causes):
    np.save("in/ids.npy", ids)
    message = cli.error("run", "encoder.onnx", "--inputs", "in")
    assert all(cause in message for cause in causes), message


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", 'input "ids" (int64[batch, tokens]) has no file'),
        ("--inputs .", "ids.npy"),
        ("--inputs in/ids.npy", "not a folder"),
        ("--input idz=in/ids.npy", '["ids", "mask"]'),
        ("--input in/ids.npy", "NAME=FILE"),
        ("--input ids=in/ids.npy --input ids=in/ids.npy", "twice"),
        ("--inputs in --outputs encoder.onnx", "cannot make the folder encoder.onnx"),
    ],
)
def test_wrong_flags_are_explained(cli, flags, cause):
    assert cause in cli.error("run", "encoder.onnx", *flags.split())


def test_odd_names_stay_in_the_folder_and_apart(cli, tmp_path):
    files = {
        "../escape": "%2E.%2Fescape.npy",
        "/layer.0/out": "%2Flayer.0%2Fout.npy",
        "a/b": "a%2Fb.npy",
        "a%2Fb": "a%252Fb.npy",
        "a.b": "a.b.npy",
        "a.c": "a.c.npy",
        "größe:0": "größe:0.npy",
        "\x1b[31m": "%1B[31m.npy",
        "n" * 300: "n" * 200 + "%-8.npy",
    }
    Path("m.onnx").write_bytes(identity("i8", [], [(f"x/{i}", n) for i, n in enumerate(files)]))
    for index in range(len(files)):
        np.save(f"in/x%2F{index}.npy", np.int64(index))
    before = set(tmp_path.rglob("*"))
    assert "\x1b" not in cli.ok("run", "m.onnx", "--inputs", "in", "--outputs", "out")
    out = tmp_path / "out"
    assert set(tmp_path.rglob("*")) - before == {out, *(out / file for file in files.values())}
    assert [np.load(out / file) for file in files.values()] == list(range(len(files)))


def test_names_and_paths_may_hold_equals_signs_and_spaces(cli):
    Path("m.onnx").write_bytes(identity("i8", [], [("a", "first"), ("a=b", "second")]))
    np.save("lr=0.1 é.npy", np.int64(1))
    np.save("two.npy", np.int64(2))
    cli.ok(
        "run", "m.onnx", "--input", "a=b=two.npy", "--input", "a=lr=0.1 é.npy", "--outputs", "o u t"
    )
    assert (np.load("o u t/first.npy"), np.load("o u t/second.npy")) == (1, 2)


def test_a_closed_pipe_loses_no_file(cli):
    reader, writer = os.pipe()
    os.close(reader)
    result = cli.start("run", "encoder.onnx", "--inputs", "in", "--outputs", "out", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")
    assert np.load("out/pooled.npy").shape == (2, 16)
