"""Text models, exported from PyTorch."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from .exporting import BATCH, SEQUENCE, Exporter, export
from .samples import tokens
from .store import Array, Feed


def decoder_with_cache(repo: str, exporter: Exporter, path: Path) -> list[Feed]:
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(repo, dtype=torch.float32).eval()
    config, layers = model.config, range(model.config.num_hidden_layers)
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    depth = config.hidden_size // config.num_attention_heads
    names = [f"past_{layer}_{part}" for layer in layers for part in ("key", "value")]

    def step(ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache()
        for layer in layers:
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)[0]
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    def feed(ids: Array, past: list[Array]) -> Feed:
        seen = past[0].shape[2]
        positions = np.tile(np.arange(seen + ids.shape[1]), (len(ids), 1))
        inputs = {"ids": ids, "mask": np.ones_like(positions), "positions": positions[:, seen:]}
        return inputs | dict(zip(names, past, strict=True))

    def case(batch: int, seen: int, new: int) -> Feed:
        ids = tokens(repo, batch, seen + new)["input_ids"]
        past = [np.zeros((batch, heads, 0, depth), np.float32)] * len(names)
        if seen:
            with torch.no_grad():
                _, *present = step(*map(torch.from_numpy, feed(ids[:, :seen], past).values()))
            past = [part.numpy() for part in present]
        return feed(ids[:, seen:], past)

    axes = [SEQUENCE, {0: "batch", 1: "total"}, SEQUENCE] + [{0: "batch", 2: "past"}] * len(names)
    cases = [case(1, 127, 1), case(1, 0, 24), case(2, 9, 3)]
    export(exporter, model, path, cases[2], axes, step)
    return cases


def gpt2(path: Path) -> list[Feed]:
    return decoder_with_cache("distilbert/distilgpt2", "torchscript", path)


def smollm2(path: Path) -> list[Feed]:
    return decoder_with_cache("HuggingFaceTB/SmolLM2-135M-Instruct", "dynamo", path)


def masked_tokens(repo: str, *shapes: tuple[int, int]) -> list[Feed]:
    cases = [tokens(repo, *shape) for shape in shapes]
    return [{name: case[name] for name in ("input_ids", "attention_mask")} for case in cases]


def export_masked(exporter: Exporter, model: Any, path: Path, cases: list[Feed]) -> list[Feed]:
    """Keeps the model's main output. The last case, a padded batch, is the example."""

    def call(ids: Any, mask: Any) -> Any:
        return model(input_ids=ids, attention_mask=mask)[0]

    export(exporter, model, path, cases[-1], [SEQUENCE] * 2, call)
    return cases


def distilgpt2(path: Path) -> list[Feed]:
    import transformers

    repo = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(repo, use_cache=False)
    return export_masked("torchscript", model, path, masked_tokens(repo, (1, 64), (3, 23)))


def distilbert(path: Path) -> list[Feed]:
    import transformers

    base = "distilbert/distilbert-base-uncased"
    repo = f"{base}-finetuned-sst-2-english"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(repo)
    return export_masked("torchscript", model, path, masked_tokens(base, (1, 128), (3, 37)))


def t5(exporter: Exporter, length: int, path: Path) -> list[Feed]:
    import transformers

    repo = "google-t5/t5-small"
    model = transformers.T5EncoderModel.from_pretrained(repo)
    return export_masked(exporter, model, path, masked_tokens(repo, (1, length), (3, 37)))


def t5_encoder(path: Path) -> list[Feed]:
    return t5("dynamo", 128, path)


def t5_long(path: Path) -> list[Feed]:
    return t5("torchscript", 640, path)


def e5_long(path: Path) -> list[Feed]:
    import transformers

    repo = "intfloat/e5-small-v2"
    model = transformers.AutoModel.from_pretrained(repo)
    return export_masked("dynamo", model, path, masked_tokens(repo, (1, 512), (3, 37)))


def reranker(path: Path) -> list[Feed]:
    import transformers

    repo = "cross-encoder/ms-marco-MiniLM-L6-v2"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(repo)
    cases = [tokens(repo, *shape) for shape in [(4, 64), (3, 37)]]
    export("dynamo", model, path, cases[1], [SEQUENCE] * 3, lambda *inputs: model(*inputs)[0])
    return cases


def tagger(recurrence: Any, exporter: Exporter, path: Path, axes: dict[int, str]) -> list[Feed]:
    words, width = 5000, recurrence.hidden_size * (1 + recurrence.bidirectional)
    embed, tag = torch.nn.Embedding(words, recurrence.input_size), torch.nn.Linear(width, 17)

    def call(ids: Any) -> Any:
        return tag(recurrence(embed(ids))[0]).log_softmax(-1)

    random = np.random.default_rng(0)
    shapes = [(1, 64), (5, 23 if 1 in axes else 64)]
    cases = [{"ids": random.integers(words, size=shape)} for shape in shapes]
    export(exporter, torch.nn.ModuleList([embed, recurrence, tag]), path, cases[1], [axes], call)
    return cases


def lstm(path: Path) -> list[Feed]:
    torch.manual_seed(0)
    recurrence = torch.nn.LSTM(128, 256, num_layers=2, bidirectional=True, batch_first=True)
    return tagger(recurrence, "torchscript", path, SEQUENCE)


def gru(path: Path) -> list[Feed]:
    torch.manual_seed(0)
    return tagger(torch.nn.GRU(128, 256, batch_first=True), "dynamo", path, BATCH)
