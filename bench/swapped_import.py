"""Runs fastembed, a library written for ONNX Runtime, with only that import swapped for Despina.

Needs `pip install fastembed`. Each engine has a process of its own, and their results are compared.
"""

import importlib
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import numpy as np
from numpy.typing import NDArray

EMBEDDER = "Xenova/all-MiniLM-L6-v2"
TEXTS = [
    "The ferry leaves at seven.",
    "",
    "Bees find their way home by the angle of the sun, even when clouds hide it.",
    "Où est la bibliothèque ?",
    "A long report, which the tokeniser has to cut short. " * 60,
]
# The embeddings have length 1, and their sums differ in order only.
TOLERANCE = 1e-5


def embed(engine: str) -> NDArray[Any]:
    runtime = importlib.import_module(engine)
    sys.modules["onnxruntime"] = runtime  # The swap.

    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(
        EMBEDDER, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=EMBEDDER), dim=384
    )
    embedder = TextEmbedding(EMBEDDER, threads=2)
    if not isinstance(embedder.model.model, runtime.InferenceSession):
        raise RuntimeError(f"fastembed did not use {engine}")
    return np.stack([*embedder.embed(TEXTS, batch_size=2), *embedder.query_embed(TEXTS[0])])


def main() -> int:
    embeddings = []
    for engine in ["despina", "onnxruntime"]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            embeddings.append(process.submit(embed, engine).result())
    ours, theirs = embeddings
    difference = np.abs(ours - theirs).max()
    print(f"{len(ours)} embeddings differ from ONNX Runtime's by at most {difference:.1e}")
    return 0 if difference <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
