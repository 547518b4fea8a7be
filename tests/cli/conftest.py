import os
import subprocess

import numpy as np
import pytest
from sample_models import encoder, encoder_inputs


class Cli:
    """Runs `despina` in the current folder."""

    def __init__(self, program):
        self.program = program

    def start(self, *arguments, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [self.program, *arguments]
        return subprocess.run(command, env=os.environ | (env or {}), timeout=120, **options)

    def ok(self, *arguments, **options):
        """Returns standard output."""
        result = self.start(*arguments, **options)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout.decode()

    def error(self, *arguments, **options):
        """Returns the message of a clean failure."""
        result = self.start(*arguments, **options)
        message = result.stderr.decode()
        assert result.returncode in (1, 2), message
        assert message.startswith("error: ") and not result.stdout
        return message


@pytest.fixture
def cli(despina_bin, tmp_path, monkeypatch):
    """Works in a folder that holds encoder.onnx, and its inputs under in/."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "encoder.onnx").write_bytes(encoder())
    (tmp_path / "in").mkdir()
    for name, array in encoder_inputs().items():
        np.save(f"in/{name}.npy", array)
    return Cli(despina_bin)
