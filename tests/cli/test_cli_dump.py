"""`despina run --dump`, `despina dump`, and `despina bench --trace`."""

import json
import resource
import signal
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest
from dump_files import assert_all_close, every_tensor, read_files, write_npu_file
from sample_models import encoder_inputs

RUN = ["run", "encoder.onnx", "--inputs=in", "--outputs=out", "--dump=dumps"]


def expected():
    return every_tensor(onnx.load("encoder.onnx"), encoder_inputs())


@pytest.mark.parametrize("model", ["encoder.onnx", "encoder.om"])
def test_a_dump_is_shown_and_converted(cli, model):
    cli.ok("compile", "encoder.onnx", "-o", "encoder.om")
    cli.ok("run", model, *RUN[2:], "--dump-mode=all", "--dump-all-nodes")
    assert all(file.path.match("dumps/*/0/encoder/1/0/*") for file in read_files("dumps"))
    cli.ok("dump", "convert", "dumps", "-o", "arrays")
    arrays, wanted = {path.stem: np.load(path) for path in Path("arrays").iterdir()}, expected()
    assert arrays.keys() == wanted.keys()
    assert_all_close(arrays, wanted)

    [line] = [
        line for line in cli.ok("dump", "show", "dumps").splitlines() if "out product" in line
    ]
    numbers = [f"{reduce(arrays['product']):.4f}" for reduce in [np.min, np.max, np.mean]]
    assert line.split()[1:6] == [*numbers, "MatMul", "project"]
    last = json.loads(cli.ok("dump", "show", "dumps", "--json"))[-1]
    assert (last["name"], last["outputs"][0]["max"]) == ("pool", arrays["pooled"].max())


def test_two_dumps_in_one_second_keep_apart(cli):
    for _ in range(3):
        cli.ok(*RUN, "--dump-layer=pool")
    assert len(cli.ok("dump", "convert", "dumps", "-o", "arrays").splitlines()) == 3
    assert len(list(Path("arrays").glob("*/0/encoder/1/0/pooled.npy"))) == 3


def test_a_failing_run_leaves_its_operators_inputs(cli):
    np.save("in/ids.npy", encoder_inputs()["ids"] + 100)
    result = cli.start(*RUN, "--dump-content=failures")
    assert result.returncode == 1 and b"dumped to" in result.stderr
    shown = cli.ok("dump", "show", "dumps")
    assert "in ids" in shown and 'node "embed" (Gather)' in shown


@pytest.mark.parametrize("content", ["tensors", "statistics"])
def test_a_full_disk_costs_no_answer_and_leaves_no_half_file(cli, content):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (800, 800))

    flags = ["--dump-mode=all", f"--dump-content={content}"]
    result = cli.start(*RUN, *flags, preexec_fn=limit_files)
    assert result.returncode == 1 and b"the dump is incomplete: cannot write" in result.stderr
    assert_all_close({"pooled": np.load("out/pooled.npy")}, expected())
    left = {path for path in Path("dumps").rglob("*") if path.is_file()}
    assert left == {file.path for file in read_files("dumps")}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-1], "its header describes"),
        (lambda data: data + b"\n", "its header describes"),
        (lambda data: data[:20], "cut short or damaged"),
        (lambda data: b"", "cut short or damaged"),
        (lambda data: b"\xff" * 8 + data[8:], "cut short or damaged"),
        (lambda data: data.replace(b"despina\x12\x011", b"despina\x12\x012"), "later Despina"),
    ],
)
def test_a_damaged_file_is_named(cli, spoil, cause):
    cli.ok(*RUN)
    path = read_files("dumps")[-1].path
    path.write_bytes(spoil(path.read_bytes()))
    message = cli.error("dump", "show", "dumps")
    assert path.name in message and cause in message


def test_an_npus_files_are_read(cli):
    values = np.arange(6, dtype="f2").reshape(2, 3)
    write_npu_file(Path("npu/Relu.act.7.1.1700000000000001"), [values])
    write_npu_file(Path("npu/Conv2D.conv.6.1.1700000000000000"), [values], format=3)
    result = cli.start("dump", "convert", "npu", "-o", "arrays")
    assert b"output 0: its format, 3, is an NPU's own" in result.stderr
    np.testing.assert_array_equal(np.load("arrays/act.0.1700000000000001.npy"), values)


def test_mistakes_are_named(cli):
    assert b'layer "nothing"' in cli.start(*RUN, "--dump-layer=nothing").stderr
    assert "--dump <DIR>" in cli.error("run", "encoder.onnx", "--dump-all-nodes")
    assert "no dump files" in cli.error("dump", "show", "in")


def test_a_trace_has_the_steps_of_the_profile(cli):
    flags = ["--inputs=in", "--runs=3", "--profile", "--json", "--trace=trace.json"]
    profile = json.loads(cli.ok("bench", "encoder.onnx", *flags))["steps"]
    events = [e for e in json.loads(Path("trace.json").read_text()) if e.get("cat") == "step"]
    assert [event["name"] for event in events] == [step["operator"] for step in profile] * 3
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-3 for a, b in pairwise(events))
