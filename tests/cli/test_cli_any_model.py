"""`run` and `bench` with strings, containers, randomness and shapes that depend on data."""

import json
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

TEXT = "g (string[N,M] x) => (string[N,M] y) { y = StringConcat(x, x) }"
FIND = "g (float[N] x) => (int64[1,K] y) { y = NonZero(x) }"
WORDS = np.array([["", "é 图像", "a"], ["🙂", "nul\0in", "z"]])


def write(graph, **inputs):
    header = '<ir_version: 9, opset_import: ["": 20, "ai.onnx.ml": 3]>'
    onnx.save(onnx.parser.parse_model(header + graph), "m.onnx")
    for name, array in inputs.items():
        np.save(f"in/{name}.npy", array)


def run(cli, *flags):
    cli.ok("run", "m.onnx", "--inputs", "in", "--outputs", "out", *flags)
    return {file.stem: np.load(file).tolist() for file in Path("out").iterdir()}


@pytest.mark.parametrize(
    "stored",
    [WORDS, WORDS.astype(">U9"), np.asfortranarray(WORDS), np.char.encode(WORDS, "utf-8")],
    ids=["unicode", "big-endian", "fortran", "bytes"],
)
def test_strings(cli, stored):
    write(TEXT, x=stored)
    assert run(cli) == {"y": np.char.add(WORDS, WORDS).tolist()}


def test_strings_are_shown_quoted(cli):
    write(TEXT, x=[["a", "\x1b"]])
    assert (
        cli.ok("run", "m.onnx", "--inputs", "in") == 'y  string[1, 2]  ["aa", "\\u{1b}\\u{1b}"]\n'
    )


def test_a_shape_that_depends_on_data(cli):
    write(FIND, x=np.float32([0, 3, 0, 1]))
    assert run(cli) == {"y": [[1, 3]]}


def test_a_sequence_is_a_file_for_each_item(cli):
    write("g (float[N] x) => (seq(float[1]) y) { y = SplitToSequence(x) }", x=np.float32([5, 6]))
    assert run(cli) == {"y%item0": [5], "y%item1": [6]}


def test_a_classifiers_maps_are_keys_and_rows(cli):
    zip_map = 'y = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(x)'
    rows = [[0.25, 0.75], [1, 0], [0.5, 0.5]]
    write(f"g (float[N,2] x) => (seq(map(string, float)) y) {{ {zip_map} }}", x=np.float32(rows))
    assert run(cli) == {"y%keys": ["no", "yes"], "y%values": rows}


def test_an_optional_input_needs_no_file(cli):
    graph = "g (optional(float[1]) x) => (bool y) { y = OptionalHasElement(x) }"
    write(graph)
    assert run(cli) == {"y": False}
    write(graph, x=np.float32([1]))
    assert run(cli) == {"y": True}


@pytest.mark.parametrize("command", ["run", "bench"])
def test_a_sequence_as_an_input_is_refused(cli, command):
    write("g (seq(float[1]) x) => (int64 y) { y = SequenceLength(x) }")
    assert 'input "x" takes a sequence of float32' in cli.error(command, "m.onnx")


def test_a_seed_repeats_the_numbers(cli):
    write("g (float[N] x) => (float[N] y) { y = RandomUniformLike(x) }", x=np.zeros(8, "f4"))
    assert run(cli, "--seed=1") == run(cli, "--seed=1") != run(cli, "--seed=2")
    assert run(cli) != run(cli)


def test_the_profile_counts_every_turn_of_a_loop(cli):
    write(
        """g (int64 turns, float[N,4] x, float[4,4] w) => (float[K,4] y) {
            y = Loop(turns, , x) <body = body (int64 i, bool go, float[K,4] rows)
                    => (bool again, float[L,4] more) {
                again = Identity(go)
                product = MatMul(rows, w)
                more = Concat <axis = 0> (rows, product)
            }>
        }""",
        turns=np.int64(3),
        x=np.ones((1, 4), "f4"),
        w=np.ones((4, 4), "f4"),
    )
    report = json.loads(cli.ok("bench", "m.onnx", "--inputs=in", "--runs=2", "--profile", "--json"))
    [product] = (step for step in report["steps"] if step["operator"] == "MatMul")
    assert product["flops"] == 2 * (1 + 2 + 4) * 4 * 4


@pytest.mark.parametrize("graph", [TEXT, FIND], ids=["strings", "data"])
def test_bench_without_a_plan(cli, graph):
    write(graph)
    report = json.loads(cli.ok("bench", "m.onnx", "--runs=2", "--profile", "--json"))
    assert (report["runs"], report["work_size"], len(report["steps"])) == (2, None, 1)
    assert "depends on the run" in cli.ok("bench", "m.onnx", "--runs=1")
