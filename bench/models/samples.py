"""Inputs like those that the models were made for."""

import numpy as np
import skimage.data
import tokenizers
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

from .store import Array, Feed

SENTENCES = [
    "The ferry leaves at seven, unless the fog has not lifted by then.",
    "Could you tell me which platform the night train goes from?",
    "Bees find their way home by the angle of the sun, even when clouds hide it.",
    "The library will be closed on Monday while the roof is repaired.",
    "He planted four rows of beans and lost three of them to the rabbits.",
    "Prices rose by two percent last year, a little less than the bank had expected.",
]
SAMPLE_RATE = 16_000


def tokens(repo: str, batch: int, length: int) -> Feed:
    """Prose as a BERT takes it. The first row is full, and later rows have more padding."""
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(repo, "tokenizer.json"))
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length)
    texts = [" ".join(SENTENCES * 8)] + [" ".join(SENTENCES[-row:]) for row in range(1, batch)]
    rows = tokenizer.encode_batch(texts)
    return {
        "input_ids": np.array([row.ids for row in rows], np.int64),
        "attention_mask": np.array([row.attention_mask for row in rows], np.int64),
        "token_type_ids": np.array([row.type_ids for row in rows], np.int64),
    }


def picture(name: str, height: int, width: int) -> Array:
    """One of scikit-image's pictures, as channels of values from 0 to 1."""
    image = Image.fromarray(getattr(skimage.data, name)()).convert("RGB")
    pixels = np.asarray(ImageOps.fit(image, (width, height))) / 255
    return np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32)


def photos(batch: int, height: int = 224, width: int = 224) -> Array:
    """Up to four photographs, normalised as for ImageNet."""
    names = ["astronaut", "chelsea", "coffee", "rocket"][:batch]
    mean, deviation = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))
    pixels = np.stack([picture(name, height, width) for name in names])
    return np.asarray((pixels - mean) / deviation, np.float32)


def voice(seconds: float) -> Array:
    """Syllables of a buzz with a wandering pitch, over a little noise."""
    time = np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    phase = 2 * np.pi * (130 * time + 4 * np.sin(5 * time))
    buzz = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 24))
    noise = np.random.default_rng(0).normal(size=time.size)
    return np.asarray(0.2 * buzz * np.sin(11 * time) ** 2 + 0.003 * noise, np.float32)
