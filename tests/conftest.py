"""What every end-to-end test shares. `cargo xtask test` builds the programs and runs them."""

import os
from pathlib import Path

import pytest

# ONNX Runtime, which supplies expected values, reads this when it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def dist():
    """The install tree under test."""
    if "DESPINA_DIST" not in os.environ:
        pytest.fail("set DESPINA_DIST to what `cargo xtask dist` makes, or use `cargo xtask test`")
    return Path(os.environ["DESPINA_DIST"]).resolve(strict=True)


@pytest.fixture(scope="session")
def despina_bin(dist):
    return dist / "bin" / "despina"
