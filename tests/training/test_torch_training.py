"""Real training runs in PyTorch. `DESPINA_HEALTHY_STEPS` sets their length."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch_training import (
    HEALTHY_STEPS,
    Classifier,
    Trainer,
    checked_classifier,
    flip_exponent_bits,
)

from despina.silent_check import SilentDataCorruption, set_loss_scale

both_ways = pytest.mark.parametrize("how", ["wrapped", "protected"])


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@both_ways
@pytest.mark.parametrize("autocast", [None, torch.bfloat16, torch.float16], ids=str)
def test_healthy_steps_pass_and_a_finite_fault_stops_its_own(how, autocast, caplog):
    # The scale starts too high and grows often, so that steps overflow throughout.
    scaler = torch.amp.GradScaler(
        "cpu", 2.0**24, growth_interval=20, enabled=autocast is torch.half
    )
    set_loss_scale(scaler)
    trainer = Trainer(checked_classifier(how), autocast, scaler)
    losses = trainer.run(HEALTHY_STEPS)
    assert losses[-1] < losses[0] / 4
    assert not caplog.records
    if scaler.is_enabled():
        taken = next(iter(trainer.optimizer.state.values()))["step"]
        assert taken < HEALTHY_STEPS - 5
        # A fault in a step that overflows anyway would be skipped with it.
        scaler.update(scaler.get_scale() / 64)

    before, trainer.model.damage = trainer.weights(), flip_exponent_bits
    with pytest.raises(SilentDataCorruption, match="above the limit of 1000000") as stop:
        trainer.step()
    assert stop.value.alarms[0].step == HEALTHY_STEPS + (how == "wrapped")
    assert torch.equal(trainer.weights(), before)

    caplog.clear()
    trainer.model.damage = None
    trainer.run(3)
    assert not caplog.records


@both_ways
def test_a_fault_below_the_absolute_limit_is_caught_as_a_jump(how):
    trainer = Trainer(checked_classifier(how))
    trainer.run(20)
    trainer.model.damage = lambda gradient: gradient * (5e5 / gradient.norm())
    with pytest.raises(SilentDataCorruption, match="a jump from .* more than 100000 times"):
        trainer.step()


@both_ways
@pytest.mark.parametrize("level", "0123")
def test_no_level_changes_a_bit_of_healthy_training(how, level, monkeypatch):
    monkeypatch.setenv("NPU_ASD_ENABLE", level)
    checked, plain = Trainer(checked_classifier(how)), Trainer(Classifier())
    assert checked.run(15) == plain.run(15)
    assert torch.equal(checked.weights(), plain.weights())


@both_ways
def test_with_checking_off_a_fault_passes_in_silence(how, monkeypatch, caplog):
    monkeypatch.delenv("NPU_ASD_ENABLE")
    trainer = Trainer(checked_classifier(how))
    trainer.model.damage = flip_exponent_bits
    trainer.backward()
    assert trainer.model.embedding.weight.grad.abs().max() > 1e12
    assert not caplog.records


def test_two_gloo_ranks_stop_together(tmp_path):
    script = Path(__file__).with_name("ddp_ranks.py")
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, script, tmp_path / "store"]
    result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
