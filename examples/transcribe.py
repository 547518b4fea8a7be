"""Turns English speech in a WAV file into text, with wav2vec2 run by Despina.

    pip install . scipy soundfile torch transformers onnxscript
    python examples/transcribe.py speech.wav

The first run downloads the model (380 MB) and exports it to ONNX, which is all that needs the last
three packages.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray
from scipy.signal import resample_poly

import despina

MODEL = "facebook/wav2vec2-base-960h"
RATE = 16_000
# The model makes a frame of each WINDOW samples, and starts one every HOP.
WINDOW, HOP = 400, 320
# Attention costs the square of the length, so long speech goes in pieces with context each side.
PIECE, CONTEXT = 20 * RATE, 2 * RATE
BLANKS = ("<pad>", "[PAD]")


def read_speech(path: Path) -> NDArray[np.float32]:
    """One channel at the model's rate."""
    with path.open("rb") as file:
        channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
    return np.asarray(resample_poly(channels.mean(axis=1), RATE, rate), np.float32)


def exported_model() -> Path:
    """The cached ONNX file. Its folder appears whole or not at all."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "despina"
    folder = cache / Path(MODEL).name
    if not folder.exists():
        print(f"Exporting {MODEL} to {folder}", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as staging:
            export(Path(staging) / "model")
            (Path(staging) / "model").rename(folder)
    return folder / "model.onnx"


def export(folder: Path) -> None:
    import torch
    from transformers import Wav2Vec2CTCTokenizer, Wav2Vec2ForCTC

    folder.mkdir()
    vocabulary = Wav2Vec2CTCTokenizer.from_pretrained(MODEL).get_vocab()
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    torch.onnx.export(
        Wav2Vec2ForCTC.from_pretrained(MODEL).eval(),
        (torch.zeros(1, RATE),),
        folder / "model.onnx",
        dynamic_shapes=[{1: torch.export.Dim.DYNAMIC}],
        verbose=False,
    )


def best_classes(session: despina.InferenceSession, speech: NDArray[np.float32]) -> Iterator[int]:
    """The likeliest class of each frame."""
    for start in range(0, len(speech) - WINDOW + 1, PIECE):
        before = min(start, CONTEXT)
        piece = speech[start - before : start + PIECE + CONTEXT]
        piece = (piece - piece.mean()) / np.sqrt(piece.var() + 1e-7)
        logits = session.run(None, {session.get_inputs()[0].name: np.float32(piece[None])})[0]
        yield from logits[0, before // HOP : (before + PIECE) // HOP].argmax(axis=1).tolist()


def greedy_decode(classes: Iterator[int], vocabulary: dict[str, int]) -> str:
    """Merges each run of one class, and then drops the blanks, which keep double letters apart."""
    tokens = {index: token for token, index in vocabulary.items() if token not in BLANKS}
    text = "".join(tokens.get(index, "") for index, _ in groupby(classes))
    return " ".join(text.replace("|", " ").split())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("wav", type=Path, help="at any rate and depth, with any channels")
    parser.add_argument("--model", type=Path, help="an ONNX file, with its vocab.json beside it")
    args = parser.parse_args()
    try:
        speech = read_speech(args.wav)
        model = args.model or exported_model()
        session = despina.InferenceSession(model)
        vocabulary = json.loads(model.with_name("vocab.json").read_bytes())
        print(greedy_decode(best_classes(session, speech), vocabulary))
    except soundfile.LibsndfileError as error:
        sys.exit(f"cannot read {args.wav} as sound: {error.error_string}")
    except (OSError, despina.Error) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
