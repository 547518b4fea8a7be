"""What every end-to-end test shares. `cargo xtask test` builds the programs and runs them."""

import os
from pathlib import Path

import pytest

# ONNX Runtime, which supplies expected values, reads this when it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# No test may use a developer's cloud account or collector, or ask a cloud's metadata service.
for name in [
    name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "OTEL_"))
]:
    del os.environ[name]
NOWHERE = "127.0.0.1:9"
os.environ |= dict.fromkeys(["GCE_METADATA_HOST", "GCE_METADATA_IP"], NOWHERE)
for name in ["AWS_METADATA", "AWS", "AZURE_MSI", "AZURE_STORAGE", "IDENTITY", "OTEL_EXPORTER_OTLP"]:
    os.environ[f"{name}_ENDPOINT"] = f"http://{NOWHERE}"
os.environ |= {"GOOGLE_BASE_URL": f"http://{NOWHERE}", "GOOGLE_SKIP_SIGNATURE": "true"}
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def dist():
    """The install tree under test."""
    if "DESPINA_DIST" not in os.environ:
        pytest.fail("set DESPINA_DIST to what `cargo xtask dist` makes, or use `cargo xtask test`")
    return Path(os.environ["DESPINA_DIST"]).resolve(strict=True)


@pytest.fixture(scope="session")
def despina_bin(dist):
    return dist / "bin" / "despina"
