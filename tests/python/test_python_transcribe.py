"""examples/transcribe.py, with a model small enough to know by heart: it spells out loudness."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
from onnx import numpy_helper

import despina

SCRIPT = Path(__file__).parents[2] / "examples" / "transcribe.py"
VOCABULARY = {"<pad>": 0, "|": 1, "A": 2, "L": 3}


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(SCRIPT))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Has wav2vec2's frames. A frame's class is the nearest of four levels to its mean."""
    levels = np.float32([-3, -1, 1, 3]) / np.sqrt(np.float32(5))
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        levels (float[1, samples] speech) => (float[1, frames, 4] logits) <int64[1] one = {1}> {
            channel = Unsqueeze(speech, one)
            scores = Conv<strides = [320]>(channel, weights, bias)
            logits = Transpose<perm = [0, 2, 1]>(scores)
        }""")
    weights = np.broadcast_to(levels[:, None, None] / 400, (4, 1, 400))
    for name, array in {"weights": weights, "bias": -(levels**2) / 2}.items():
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    folder = tmp_path_factory.mktemp("levels")
    onnx.save(model, folder / "model.onnx")
    (folder / "vocab.json").write_text(json.dumps(VOCABULARY), encoding="utf-8-sig")
    return folder / "model.onnx"


def spoken(classes, rate):
    """A tenth of a second for each class."""
    return np.repeat(np.float32(classes) * 0.4 - 0.6, rate // 10)


def run(*arguments):
    return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("classes", "text"),
    [
        ([2, 2, 3, 3, 3], "AL"),
        ([0, 2, 3, 0, 0, 3, 0], "ALL"),
        ([1, 2, 1, 0, 1, 3, 1], "A L"),
        ([0, 0], ""),
        ([], ""),
    ],
)
def test_the_decoder_merges_runs_before_it_drops_blanks(example, classes, text):
    assert example["greedy_decode"](iter(classes), VOCABULARY) == text


@pytest.mark.parametrize(
    ("rate", "channels", "depth"),
    [(16000, 1, "PCM_16"), (8000, 1, "PCM_U8"), (44100, 2, "PCM_24"), (48000, 6, "FLOAT")],
)
def test_every_kind_of_wav_file_gives_the_same_speech(example, tmp_path, rate, channels, depth):
    def tone(rate):
        return 0.1 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)

    # All the sound is in the last channel.
    samples = np.zeros((rate, channels))
    samples[:, -1] = tone(rate) * channels
    soundfile.write(tmp_path / "tone.wav", samples, rate, depth)
    speech = example["read_speech"](tmp_path / "tone.wav")
    # 8 bits have steps of 1/128, and the filter rings at the ends.
    np.testing.assert_allclose(speech[50:-50], tone(16000)[50:-50], atol=1.5 / 128)


def test_pieces_of_long_speech_join_without_a_frame_lost_or_doubled(example, model):
    classes = np.tile([0, 2, 1, 3], 115)
    got = example["best_classes"](despina.InferenceSession(model), spoken(classes, 16000))
    got = np.array([*got, -1]).reshape(-1, 5)
    # The fifth frame of each tenth of a second reaches into the next.
    np.testing.assert_array_equal(got[:, :4], classes[:, None].repeat(4, axis=1))


def test_speech_shorter_than_a_frame_has_none(example, model):
    session = despina.InferenceSession(model)
    assert list(example["best_classes"](session, np.zeros(399, np.float32))) == []


def test_the_program_prints_the_text(model, tmp_path):
    soundfile.write(tmp_path / "a.wav", spoken([0, 1, 2, 3, 3, 2, 1, 0], 22050), 22050)
    result = run(tmp_path / "a.wav", "--model", model)
    assert (result.returncode, result.stdout) == (0, "ALA\n"), result.stderr


def test_a_file_that_is_no_sound_is_named(model):
    result = run(model, "--model", model)
    assert result.returncode == 1
    assert result.stderr.startswith(f"cannot read {model} as sound")
