"""Stopping every rank of `DistributedDataParallel` for an alarm on one.

A rank that raised in the middle of its backward pass would leave the others waiting for its
gradients. So it holds its alarm, and the ranks vote once the pass has ended.
"""

from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from ._alarm import Alarm, SilentDataCorruption

# The first alarm since the last vote. Later ones are likely to be its consequences.
_held: Alarm | None = None
# The backward passes, each with a group, at whose end a vote is due.
_due: set[tuple[int, Any]] = set()


@dataclass(frozen=True)
class Ranks:
    """Those that share a backward pass."""

    group: Any
    device: torch.device
    # False under `no_sync`, where ranks need not keep in step.
    synchronises: bool

    def report(self, alarm: Alarm | None) -> None:
        """Called in the backward pass for each check, since healthy ranks must vote too."""
        global _held
        _held = _held or alarm
        vote = torch._C._current_graph_task_id(), self.group
        if self.synchronises and vote not in _due:
            _due.add(vote)
            # Queued twice over, it comes after DDP's own callback, which readies the next pass.
            queue = torch.autograd.Variable._execution_engine.queue_callback
            queue(lambda: queue(lambda: self._vote(vote)))

    def _vote(self, vote: tuple[int, Any]) -> None:
        global _held
        own, _held = _held, None
        _due.discard(vote)
        count = torch.tensor([own is not None], dtype=torch.int32, device=self.device)
        dist.all_reduce(count, group=self.group)
        if count.item():
            alarms: list[Alarm | None] = [None] * dist.get_world_size(self.group)
            dist.all_gather_object(alarms, own, group=self.group)
            raise SilentDataCorruption(*filter(None, alarms))


_latest: Ranks | None = None


def current_ranks() -> Ranks | None:
    """Those that run this forward pass together, if any do."""
    global _latest
    # Activation checkpointing runs a forward pass again inside the backward one, outside DDP's.
    if torch._C._current_graph_task_id() == -1:
        ddp = DistributedDataParallel._get_active_ddp_module()
        # A rank that has joined would answer DDP's collectives, but no vote.
        if ddp is None or ddp._join_config.enable:
            _latest = None
        else:
            _latest = Ranks(ddp.process_group, ddp.device, ddp.require_backward_grad_sync)
    return _latest


def own_rank() -> int | None:
    return int(dist.get_rank()) if dist.is_available() and dist.is_initialized() else None
