"""One-dimensional convolutional networks with seeded weights, exported from PyTorch."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from .exporting import export, settle_norms
from .samples import SAMPLE_RATE, voice
from .store import Array, Feed

ANY_LENGTH = {0: "batch", 2: "time"}


class Residual(nn.Module):
    def __init__(self, body: Any, shortcut: Any) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, signal: Any) -> Any:
        return torch.relu(self.body(signal) + self.shortcut(signal))


class Causal(nn.Conv1d):
    """Pads both ends and cuts off the future, as temporal convolutional networks usually do."""

    def forward(self, signal: Any) -> Any:
        return super().forward(signal)[..., : -self.padding[0]]


def tcn(path: Path) -> list[Feed]:
    """Eight blocks of two causal convolutions, whose dilation doubles from block to block."""
    width = 128

    def block(channels: int, dilation: int) -> Any:
        options = {"kernel_size": 3, "dilation": dilation, "padding": 2 * dilation}
        first, second = Causal(channels, width, **options), Causal(width, width, **options)
        shortcut = nn.Identity() if channels == width else nn.Conv1d(channels, width, 1)
        return Residual(nn.Sequential(first, nn.ReLU(), second, nn.ReLU()), shortcut)

    torch.manual_seed(0)
    blocks = [block(width if level else 1, 2**level) for level in range(8)]
    model = nn.Sequential(*blocks, nn.Conv1d(width, 16, 1))
    samples = 5 * voice(1)[1000:]
    cases = [{"signal": samples[:2048].reshape(1, 1, -1)}]
    cases.append({"signal": samples[:1002].reshape(3, 1, -1)})
    export("torchscript", model, path, cases[1], [ANY_LENGTH])
    return cases


def log_spectra(batch: int, frames: int) -> Array:
    """The lowest 64 bands of a voice, every 10 ms."""
    hop = SAMPLE_RATE // 100
    windows = voice(batch * frames / 100 + 1)[: batch * frames * hop].reshape(batch, frames, hop)
    bands = np.log(np.abs(np.fft.rfft(windows * np.hanning(hop))[..., :64]) + 1e-3)
    return np.ascontiguousarray((bands - bands.mean()).transpose(0, 2, 1), np.float32)


def quartznet(path: Path) -> list[Feed]:
    """QuartzNet 5x5: long depthwise convolutions over time, each followed by a pointwise one."""

    def pointwise(channels: int, width: int) -> Any:
        return nn.Sequential(nn.Conv1d(channels, width, 1, bias=False), nn.BatchNorm1d(width))

    def separable(channels: int, width: int, taps: int, stride: int = 1, dilation: int = 1) -> Any:
        padding = taps // 2 * dilation
        over_time = nn.Conv1d(channels, channels, taps, stride, padding, dilation, channels, False)
        return nn.Sequential(over_time, pointwise(channels, width))

    def block(channels: int, width: int, taps: int) -> Any:
        body = [separable(channels, width, taps)]
        for _ in range(4):
            body += [nn.ReLU(), separable(width, width, taps)]
        return Residual(nn.Sequential(*body), pointwise(channels, width))

    torch.manual_seed(0)
    sizes = [(256, 256, 33), (256, 256, 39), (256, 512, 51), (512, 512, 63), (512, 512, 75)]
    model = nn.Sequential(
        separable(64, 256, 33, stride=2),
        nn.ReLU(),
        *(block(*size) for size in sizes),
        separable(512, 512, 87, dilation=2),
        nn.ReLU(),
        pointwise(512, 1024),
        nn.ReLU(),
        nn.Conv1d(1024, 29, 1),
    )
    cases = [{"spectra": log_spectra(*shape)} for shape in [(1, 1000), (2, 137)]]
    settle_norms(model, lambda model: model(torch.from_numpy(cases[0]["spectra"])))

    def letters(spectra: Any) -> Any:
        return model(spectra).transpose(1, 2).log_softmax(-1)

    export("dynamo", model, path, cases[1], [ANY_LENGTH], letters)
    return cases
