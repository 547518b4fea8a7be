"""Bits flipped in the caller's weight memory, through `programs/flips.c`."""

from pathlib import Path

import numpy as np
import pytest

MODELS = Path(__file__).parents[2] / "crates/despina/tests/models"


@pytest.mark.parametrize(("model", "names"), [("encoder", ["ids", "mask"]), ("convnet", ["image"])])
def test_verify_gives_no_harmful_answer_and_fails_no_call(run, atc, tmp_path, model, names):
    feed = {name: np.load(MODELS / f"{model}.{name}.npy") for name in names}
    shapes = ";".join(f"{name}:{','.join(map(str, x.shape))}" for name, x in feed.items())
    compiled = atc((MODELS / f"{model}.onnx").read_bytes(), f"--input_shape={shapes}")
    for name, x in feed.items():
        x.tofile(tmp_path / name)
    arguments = ["flips", compiled, "500", *(tmp_path / name for name in names)]
    checked = run(*arguments, DESPINA_CHECK="verify")
    assert int(checked.stdout) == 0 and "the weights were restored" in checked.stderr
    assert int(run(*arguments, DESPINA_CHECK="off").stdout) > 400
