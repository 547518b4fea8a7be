"""A tiny classifier that learns, and whose gradient can be damaged."""

import os

import torch
from torch import nn

from despina.silent_check import ASDBase, protect

HEALTHY_STEPS = int(os.environ.get("DESPINA_HEALTHY_STEPS", "200"))
WORDS, LENGTH, WIDTH, CLASSES = 20, 4, 16, 4


class LayerNormASD(ASDBase):
    """The twin of the specification's example."""

    def __init__(self, *args, **kwargs):
        super().__init__(nn.LayerNorm, *args, **kwargs)
        self.pre_val, self.min_val, self.max_val, self.cnt = self.generate_params()

    def __call__(self, input_x):
        if self.enable_check:
            input_x = self.check_op(
                input_x, self.pre_val, self.min_val, self.max_val, self.cnt, None
            )
            self.cnt += 1
        return self.op(input_x)


def flip_exponent_bits(gradient):
    """Makes the largest element below 1 larger by 2^64, with two bits of its exponent."""
    damaged = gradient.clone(memory_format=torch.contiguous_format)
    values = damaged.view(-1)
    index = values.abs().masked_fill(values.abs() >= 1, 0).argmax()
    values.view(torch.int32)[index] ^= 0b11 << 29
    assert damaged.isfinite().all()
    return damaged


class Classifier(nn.Module):
    def __init__(self, norm=nn.LayerNorm):
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.norm = norm(LENGTH * WIDTH)
        self.head = nn.Sequential(
            nn.Linear(LENGTH * WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, CLASSES)
        )
        self.damage = None

    def forward(self, words):
        hidden = self.norm(self.embedding(words).flatten(1))
        if self.damage:
            hidden.register_hook(self.damage)
        return self.head(hidden)


def checked_classifier(how):
    return Classifier(LayerNormASD) if how == "wrapped" else protect(Classifier())


class Trainer:
    def __init__(self, model, autocast=None, scaler=None, seed=0):
        self.model, self.autocast = model, autocast
        self.scaler = scaler or torch.amp.GradScaler("cpu", enabled=False)
        self.optimizer = torch.optim.Adam(model.parameters(), 3e-3)
        self.random = torch.Generator().manual_seed(seed)

    def backward(self):
        words = torch.randint(WORDS, (16, LENGTH), generator=self.random)
        with torch.autocast("cpu", self.autocast, enabled=self.autocast is not None):
            loss = nn.functional.cross_entropy(self.model(words), words[:, 0] % CLASSES)
        self.scaler.scale(loss).backward()
        return loss.item()

    def step(self):
        self.optimizer.zero_grad()
        loss = self.backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss

    def run(self, steps):
        return [self.step() for _ in range(steps)]

    def weights(self):
        return torch.cat([weight.detach().flatten() for weight in self.model.parameters()])
