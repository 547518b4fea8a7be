"""Each test starts with checks that raise, at their default limits, and with no loss scale."""

import pytest

from despina.silent_check import set_loss_scale


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    monkeypatch.setenv("NPU_ASD_ENABLE", "2")
    monkeypatch.delenv("NPU_ASD_UPPER_THRESH", raising=False)
    monkeypatch.delenv("NPU_ASD_SIGMA_THRESH", raising=False)
    yield
    set_loss_scale(None)
