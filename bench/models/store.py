"""A model's folder: `model.onnx`, and `case_K/inputs/NAME.npy` as `despina bench` reads them."""

import importlib
import logging
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]
MODEL = "model.onnx"


def make(maker: str, folder: Path) -> None:
    """Calls `module.function`, which writes a model and returns its cases' inputs.

    The folder appears only once it is complete.
    """
    warnings.simplefilter("ignore")  # The exporters print pages of them.
    logging.disable(logging.WARNING)
    module, function = maker.split(".")
    write = getattr(importlib.import_module(f".{module}", __package__), function)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial", dir=folder.parent) as temporary:
        staging = Path(temporary) / folder.name
        staging.mkdir()
        for index, feed in enumerate(write(staging / MODEL)):
            inputs = staging / f"case_{index}" / "inputs"
            inputs.mkdir(parents=True)
            for name, array in feed.items():
                np.save(inputs / f"{name}.npy", array)
        staging.rename(folder)


def read_feeds(folder: Path) -> list[Feed]:
    cases = [sorted(case.glob("*.npy")) for case in sorted(folder.glob("case_*/inputs"))]
    return [{file.stem: read_array(file) for file in files} for files in cases]


def read_array(file: Path) -> Array:
    array: Array = np.load(file)
    return array.astype(object) if array.dtype.kind == "U" else array
