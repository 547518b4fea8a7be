"""What every end-to-end test shares. `cargo xtask test` builds the programs and runs them."""

import os
from pathlib import Path

import pytest

# ONNX Runtime, which supplies expected values, reads this when it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def despina_bin():
    """The path of the `despina` program under test."""
    if "DESPINA_BIN" not in os.environ:
        pytest.fail("set DESPINA_BIN to the despina program, or use `cargo xtask test`")
    return Path(os.environ["DESPINA_BIN"]).resolve(strict=True)
