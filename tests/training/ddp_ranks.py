"""Trains on two ranks, of which the second has the faults: `ddp_ranks.py STORE_FILE`."""

import datetime
import socket
import sys

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint
from torch_training import (
    HEALTHY_STEPS,
    Classifier,
    Trainer,
    checked_classifier,
    flip_exponent_bits,
)

from despina.silent_check import SilentDataCorruption, protect


class Recomputed(torch.nn.LayerNorm):
    def __init__(self, width):
        super().__init__(width)
        self.inner = torch.nn.LayerNorm(width)

    def forward(self, x):
        return checkpoint(self.inner, super().forward(x), use_reentrant=True)


def start(model, steps):
    trainer = Trainer(DistributedDataParallel(model), seed=dist.get_rank())
    losses = trainer.run(steps)
    assert losses[-1] < losses[0]
    model.damage = flip_exponent_bits if dist.get_rank() == 1 else None
    return trainer


def expect_stop(trainer):
    before = trainer.weights()
    with pytest.raises(SilentDataCorruption, match=f"rank 1, host {socket.gethostname()}") as stop:
        trainer.step()
    assert [alarm.rank for alarm in stop.value.alarms] == [1]
    assert torch.equal(trainer.weights(), before)
    return stop.value.alarms[0]


def every_rank_stops_and_can_go_on(how):
    model = checked_classifier(how)
    trainer = start(model, HEALTHY_STEPS)
    # The specification's class counts a step before its gradient comes.
    assert expect_stop(trainer).step == HEALTHY_STEPS + (how == "wrapped")
    model.damage = None
    trainer.run(3)
    weights = [trainer.weights(), trainer.weights()]
    dist.all_gather(weights, trainer.weights())
    assert torch.equal(*weights)


def an_alarm_under_no_sync_waits_for_the_next_shared_pass():
    model = checked_classifier("protected")
    trainer = start(model, 20)
    with trainer.model.no_sync():
        for _ in range(1 + dist.get_rank()):
            trainer.backward()
    model.damage = None
    assert expect_stop(trainer).step == 20


def a_recomputed_norm_stops_every_rank():
    trainer = start(protect(Classifier(Recomputed)), 20)
    assert expect_stop(trainer).site == "norm.inner.input"


def run_rank(rank, store):
    patience = datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", f"file://{store}", patience, world_size=2, rank=rank)
    every_rank_stops_and_can_go_on("wrapped")
    every_rank_stops_and_can_go_on("protected")
    an_alarm_under_no_sync_waits_for_the_next_shared_pass()
    a_recomputed_norm_stops_every_rank()
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.set_num_threads(1)
    # PyTorch's imports take longer than the training, so they are done once, before a fork.
    Trainer(checked_classifier("wrapped"))
    torch.multiprocessing.start_processes(run_rank, (sys.argv[1],), 2, start_method="fork")
