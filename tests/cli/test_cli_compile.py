"""`compile`, `inspect`, and what all the commands do with a bad model."""

import json
import os
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from graphs import Graph
from onnx import save
from sample_models import assert_matches_onnxruntime, encoder, encoder_inputs, identity, unsupported


def inspect(cli, *arguments, **options):
    return json.loads(cli.ok("inspect", "--json", *arguments, **options))


def test_a_compiled_model_runs_without_its_source(cli):
    assert "encoder.om" in cli.ok("compile", "encoder.onnx", "-o", "encoder.om")
    Path("encoder.onnx").unlink()
    cli.ok("run", "encoder.om", "--inputs", "in", "--outputs", "out")
    outputs = [np.load("out/hidden.npy"), np.load("out/pooled.npy")]
    assert_matches_onnxruntime(outputs, encoder(), encoder_inputs())


@pytest.mark.parametrize(
    "flags",
    [
        ["--input-shape", "ids:3,7;mask:3,7,1"],
        ["--input-shape", "ids:3,7", "--input-shape", "mask: 3, 7, 1;"],
        ["--axis", "batch=3", "--axis", "tokens=7"],
    ],
)
def test_fixed_shapes_are_kept_in_the_file(cli, flags):
    cli.ok("compile", "encoder.onnx", "-o", "fixed.om", "--precision", "f32", *flags)
    report = inspect(cli, "fixed.om")
    shapes = [tensor["shape"] for tensor in report["inputs"] + report["outputs"]]
    assert shapes == [[3, 7], [3, 7, 1], [3, 7, 16], [3, 16]]
    assert report["work_size"] == inspect(cli, "encoder.onnx", *flags)["work_size"] > 0
    assert "ids" in cli.error("run", "fixed.om", "--inputs", "in")


def test_inspect_describes_an_open_model(cli):
    report = inspect(cli, "encoder.onnx")
    assert report["inputs"] == [
        {"name": "ids", "dtype": "int64", "shape": ["batch", "tokens"]},
        {"name": "mask", "dtype": "float32", "shape": ["batch", "tokens", 1]},
    ]
    assert report["work_size"] is None
    assert report["weight_size"] >= 50 * 16 * 4
    assert report["operators"]["MatMul"] == 1
    text = cli.ok("inspect", "encoder.onnx")
    for part in ["int64[batch, tokens]", "--input-shape", "1 MatMul", "ai.onnx 17", report["isa"]]:
        assert part in text


def test_inspect_counts_the_arithmetic(cli):
    # The model's one product is of [3 * 7, 16] by [16, 16].
    report = inspect(cli, "encoder.onnx", "--input-shape", "ids:3,7")
    assert (report["runs"], report["missing"], report["flops"]) == (True, [], 2 * 21 * 16 * 16)


def test_inspect_names_what_keeps_a_model_from_being_sized(cli):
    g = Graph()
    save(g.model(g.NonZero(g.input(np.ones(3, np.float32)))), "m.onnx")
    report = inspect(cli, "m.onnx")
    assert (report["runs"], report["work_size"], report["flops"]) == (True, None, None)
    assert 'node "NonZero_0"' in report["obstacle_to_planning"]
    assert report["obstacle_to_planning"] in cli.ok("inspect", "m.onnx")


def test_inspect_lists_all_that_is_missing(cli):
    g = Graph()
    x = g.input(np.ones(3, np.float32))
    save(g.model(g.Relu(g.Levitate(g.Levitate(x))), g.Abs(x, sign=1)), "m.onnx")
    result = cli.start("inspect", "m.onnx", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["runs"], report["unchecked"]) == (1, False, 1)
    assert report["operators"] == {"Abs": 1, "Levitate": 2, "Relu": 1}
    assert [(missing["what"], missing["names"]) for missing in report["missing"]] == [
        ("Abs", ["Abs_3"]),
        ("Levitate", ["Levitate_0", "Levitate_1"]),
    ]
    result = cli.start("inspect", "m.onnx")
    assert b"2 Levitate" in result.stdout and b'attribute "sign"' in result.stderr


@pytest.mark.parametrize("command", ["compile -o out.om", "run", "bench"])
def test_an_unsupported_model_is_explained(cli, command):
    Path("bad.onnx").write_bytes(unsupported())
    assert "Levitate" in cli.error(*command.split(), "bad.onnx")
    assert not Path("out.om").exists()


def test_a_flag_wins_over_the_environment(cli):
    one = {"DESPINA_THREADS": "1"}
    assert inspect(cli, "encoder.onnx", env=one)["threads"] == 1
    with_flag = inspect(cli, "encoder.onnx", "--threads", "2")["threads"]
    assert inspect(cli, "encoder.onnx", "--threads", "2", env=one)["threads"] == with_flag


def test_names_cannot_steer_the_terminal(cli):
    name = "\x1b]0;title\x07\n\u202eé"
    Path("m.onnx").write_bytes(identity(shape=[name], names=[(name, "y")]))
    for text in [cli.ok("inspect", "m.onnx"), cli.error("run", "m.onnx")]:
        assert "é" in text and not set(text) & set("\x1b\x07\u202e")
    assert inspect(cli, "m.onnx")["inputs"][0]["name"] == name


@pytest.mark.parametrize("command", ["compile -o out.om", "inspect", "run", "bench"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (encoder()[:1000], "bad.onnx"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "LFS"),
    ],
    ids=["missing", "empty", "truncated", "pointer"],
)
def test_a_bad_model_is_explained(cli, command, content, cause):
    if content is not None:
        Path("bad.onnx").write_bytes(content)
    assert cause in cli.error(*command.split(), "bad.onnx")
    assert not Path("out.om").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("compile encoder.onnx -o ./encoder.onnx", "the model itself"),
        ("compile encoder.onnx -o in", "not a regular file"),
        ("compile encoder.onnx -o absent/m.om", "absent/m.om"),
        ("compile encoder.onnx -o m.om --input-shape idz:1,2", "idz"),
        ("compile encoder.onnx -o m.om --input-shape ids:1,2,3", "ids"),
        ("compile encoder.onnx -o m.om --input-shape ids:-1,2", "--axis"),
        ("compile encoder.onnx -o m.om --axis btch=1", '{"batch", "tokens"}'),
        ("compile encoder.onnx -o m.om --precision f8", "f8"),
        ("run encoder.onnx --inputs in --memory-limit 1KiB", "limit"),
        ("inspect encoder.onnx --memory-limit plenty", "plenty"),
    ],
)
def test_a_wrong_option_is_explained(cli, arguments, cause):
    assert cause in cli.error(*arguments.split())
    assert Path("encoder.onnx").read_bytes() == encoder()


WRITERS = [
    ("compile encoder.onnx -o out/m.om", "out/m.om"),
    ("run encoder.onnx --inputs in --outputs out", "out/hidden.npy"),
]


@pytest.mark.parametrize(("arguments", "file"), WRITERS)
def test_a_special_file_is_never_replaced(cli, arguments, file):
    Path("out").mkdir()
    os.mkfifo(file)
    assert "not a regular file" in cli.error(*arguments.split())
    assert Path(file).is_fifo()


@pytest.mark.parametrize(("arguments", "file"), WRITERS)
def test_a_write_that_fails_leaves_the_old_file(cli, arguments, file):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (256, 256))

    Path("out").mkdir()
    Path(file).write_text("old")
    assert file in cli.error(*arguments.split(), preexec_fn=limit_file_size)
    assert {path: path.read_text() for path in Path("out").iterdir()} == {Path(file): "old"}


@pytest.mark.parametrize("command", ["compile", "inspect", "run", "bench"])
def test_help_has_an_example(cli, command):
    assert command in cli.ok("--help")
    assert f"  despina {command} " in cli.ok(command, "--help")
