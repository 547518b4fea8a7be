"""Compares `/v1/embeddings` with sentence-transformers on real models, in values and in speed.

Needs `pip install -r bench/requirements.txt`. Models without an ONNX file on the Hub are exported.
"""

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import numpy as np
import openai
import torch
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
EXPORTED = [
    "sentence-transformers/all-mpnet-base-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
SENTENCE = "Bees find their way home by the angle of the sun, even when clouds hide it. "
TEXTS = [
    "The ferry leaves at seven.",
    "",
    "  spaces before, and a line after\r\n",
    "Où est la BIBLIOTHÈQUE ? Große Straße, İstanbul, ΟΔΟΣ",
    "渡轮七点出发。フェリーは七時に出ます。 페리는 일곱 시에 떠납니다",
    "تغادر العبّارة في السابعة 👩‍👩‍👧 ﬁ ½ \u200b\x00",
    "[CLS] special [MASK] tokens </s> <mask> in the text [SEP]",
    "x" * 5000,
    "长文没有空格" * 3000,
    *(SENTENCE * count for count in [1, 3, 7, 8, 14, 15, 25, 40, 5000]),
]
# Relative to a vector's length. The sums of up to 12 layers differ in order only.
TOLERANCE = 1e-5
ROUNDS = 3


class Network(torch.nn.Module):  # type: ignore[misc]
    """Names the arguments, whose order differs between architectures."""

    def __init__(self, network: Any, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, *inputs: Any) -> Any:
        return self.network(**dict(zip(self.names, inputs, strict=True))).last_hidden_state


def export(model: Any, folder: Path) -> Path:
    """Adds the network alone, as `onnx/model.onnx`, to the settings in `folder`."""
    file = folder / "onnx" / "model.onnx"
    file.parent.mkdir()
    sample = model.tokenizer(
        ["one text", "another, longer text"], padding=True, return_tensors="pt"
    )
    axes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=512)}
    torch.onnx.export(
        Network(model[0].auto_model, list(sample)).eval(),
        tuple(sample.values()),
        file,
        input_names=list(sample),
        output_names=["last_hidden_state"],
        dynamic_shapes=((axes,) * len(sample),),
        verbose=False,
    )
    return file


def rebuilt(folder: Path) -> Any:
    """MiniLM with what published models seldom have, saved in the library's current format."""
    torch.manual_seed(0)
    pooling = Pooling(384, ("cls", "max", "weightedmean", "lasttoken"), include_prompt=False)
    modules = [SentenceTransformer(MINILM)[0], pooling, Dense(4 * 384, 100), Normalize()]
    prompts = {"prompts": {"query": "Find a passage: "}, "default_prompt_name": "query"}
    SentenceTransformer(modules=modules, **prompts).save(str(folder), create_model_card=False)
    return SentenceTransformer(str(folder))


def cases(scratch: Path) -> Iterator[tuple[str, str | Path, Any]]:
    """A name, what Despina serves, and the reference."""
    yield "Xenova/all-MiniLM-L6-v2", "hf://Xenova/all-MiniLM-L6-v2", SentenceTransformer(MINILM)
    for name in EXPORTED:
        settings = snapshot_download(name, allow_patterns="*.json")
        weights = shutil.ignore_patterns("*.safetensors", "onnx")
        folder = shutil.copytree(settings, scratch / name, ignore=weights)
        model = SentenceTransformer(name)
        yield name, export(model, folder), model
    model = rebuilt(scratch / "rebuilt")
    yield "MiniLM with a prompt, four poolings and Dense", export(model, scratch / "rebuilt"), model


@contextlib.contextmanager
def served(program: Path, source: str | Path) -> Iterator[Callable[[list[str]], NDArray[Any]]]:
    ports = [f"--{door}-port=0" for door in ["http", "grpc", "metrics"]]
    command = [program, "serve", source, *ports]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            example = process.stdout.readline() if process.stdout else ""
            url = re.search(r"(http://\S+/v1)/embeddings", example)
            if url is None:
                raise RuntimeError(f"{source} is not served for embeddings")
            client = openai.OpenAI(base_url=url[1], api_key="unused")
            name = next(iter(client.models.list())).id
            yield lambda texts: np.array(
                [item.embedding for item in client.embeddings.create(model=name, input=texts).data]
            )
        finally:
            process.terminate()


def texts_per_second(*embedders: Callable[[list[str]], Any]) -> list[float]:
    """The best of interleaved rounds, on one call with texts of 1 to 80 words."""
    texts = [" ".join((SENTENCE.split() * 5)[: 1 + index % 80]) for index in range(160)]
    best = [0.0] * len(embedders)
    for _ in range(ROUNDS):
        for index, embed in enumerate(embedders):
            start = time.perf_counter()
            embed(texts)
            best[index] = max(best[index], len(texts) / (time.perf_counter() - start))
    return best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("target/dist/bin/despina"))
    parser.add_argument("--speed", action="store_true", help="also time both")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # The exporter prints pages of them.
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        for name, source, reference in cases(Path(scratch)):
            with served(arguments.program, source) as embed:
                ours, theirs = embed(TEXTS), reference.encode(TEXTS, batch_size=1)
                errors = np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)
                line = f"{name}: differs by {errors.max():.1e}, on text {errors.argmax()}"
                if arguments.speed:
                    speeds = texts_per_second(embed, reference.encode)
                    line += "; {:.0f} texts a second against {:.0f}".format(*speeds)
            print(line, flush=True)
            worst = np.max([worst, errors.max()])
    return 0 if worst <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
