"""Strings, sequences, maps, optionals and seeds, as ONNX Runtime's users pass and get them."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import despina


def model(graph):
    header = '<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 3]>\n'
    return onnx.parser.parse_model(header + graph).SerializeToString()


STRINGS = model("m (string[N] x) => (string[N] y) { y = Identity (x) }")
SEQUENCE = model("m (seq(float[]) x) => (seq(float[]) y) { y = SequenceErase (x) }")
OPTIONAL = model("m (optional(float[]) x) => (bool y) { y = OptionalHasElement (x) }")
MAPS = model("""m (map(string, float) x) => (seq(map(int64, float)) y) {
    row = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "é"]> (x)
    y = ai.onnx.ml.ZipMap <classlabels_int64s = [7, 9]> (row)
}""")


@pytest.mark.parametrize(
    ("source", "feed"),
    [
        (STRINGS, {"x": np.array(["a", "", "é 图"], object)}),
        (STRINGS, {"x": np.array(["a", "", "é 图"])}),
        (STRINGS, {"x": ["a", "b"]}),
        (SEQUENCE, {"x": [np.float32([1, 2]), np.float32([[3]]), np.float32([4])]}),
        (OPTIONAL, {"x": np.float32([1])}),
        (OPTIONAL, {"x": None}),
        (OPTIONAL, {}),
        (MAPS, {"x": {"é": 0.5, "other": 1.0}}),
    ],
)
def test_values_and_types_are_those_of_onnx_runtime(source, feed):
    ours, peer = despina.InferenceSession(source), onnxruntime.InferenceSession(source)
    assert repr(ours.run(None, feed)) == repr(peer.run(None, feed))
    types = [[arg.type for arg in s.get_inputs() + s.get_outputs()] for s in (ours, peer)]
    assert types[0] == types[1]


def test_bytes_are_read_as_utf8():
    (got,) = despina.InferenceSession(STRINGS).run(None, {"x": np.array(["é".encode()])})
    assert got.tolist() == ["é"]


@pytest.mark.parametrize(
    ("source", "value", "cause"),
    [
        (STRINGS, np.array([1.5]), "must hold strings or UTF-8 bytes, and has 1.5"),
        (STRINGS, np.array([b"\xff"]), "must hold strings or UTF-8 bytes"),
        (SEQUENCE, np.float32([1]), "needs a list"),
        (SEQUENCE, [np.int64([1])], "must be sequence of float32, not sequence of int64"),
        (SEQUENCE, [], "out of range"),
        (MAPS, [1, 2], "needs a dict"),
        (MAPS, {1: 1.0}, "must hold strings"),
    ],
)
def test_a_wrong_value_is_explained(source, value, cause):
    with pytest.raises(despina.InvalidArgument, match=cause):
        despina.InferenceSession(source).run(None, {"x": value})


def test_a_seed_repeats_a_sessions_numbers(monkeypatch):
    source = model("""m () => (float[9] y, float[9] z) {
        y = RandomNormal <shape = [9]> ()
        z = RandomNormal <shape = [9]> ()
    }""")

    def draws():
        session = despina.InferenceSession(source)
        return [tuple(array) for _ in range(2) for array in session.run(None, {})]

    monkeypatch.setattr("despina._environment._seed", None)
    assert draws() != draws()
    despina.set_seed(1)
    first = draws()
    assert first == draws() and len(set(first)) == 4
    despina.set_seed(2)
    assert first != draws()
