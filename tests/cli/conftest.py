import json
import os
import subprocess
from pathlib import Path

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


class Atc(Cli):
    """Runs the same program under the name `atc`."""

    def __init__(self, program, cli):
        super().__init__(program)
        self.despina = cli

    def ok(self, *arguments, **options):
        output = super().ok(*arguments, **options)
        assert output.endswith("\nATC run success\n")
        return output

    def error(self, *arguments, **options):
        result = self.start(*arguments, **options)
        message = result.stderr.decode()
        assert result.returncode in (1, 2) and "error: " in message, message
        assert result.stdout == b"ATC run failed\n"
        return message

    @staticmethod
    def flags(model):
        """Those that compile a model's bytes to m.om."""
        Path("m.onnx").write_bytes(model)
        return ["--model=m.onnx", "--framework=5", "--output=m", "--soc_version=Ascend310"]

    def compile(self, model, *flags):
        """Returns what `despina inspect` says of the file."""
        self.ok(*self.flags(model), *flags)
        return json.loads(self.despina.ok("inspect", "m.om", "--json"))

    def refusal(self, model, *flags):
        message = self.error(*self.flags(model), *flags)
        assert not Path("m.om").exists()
        return message

    @staticmethod
    def feed(inputs):
        for index, array in enumerate(inputs.values()):
            np.save(f"{index}.npy", array)
        return [f"--input={name}={index}.npy" for index, name in enumerate(inputs)]

    def run(self, inputs):
        """Returns the outputs of m.om, in its order."""
        lines = self.despina.ok("run", "m.om", "--outputs=out", *self.feed(inputs)).splitlines()
        return [np.load(line.split()[-1]) for line in lines]


@pytest.fixture
def atc(dist, cli):
    return Atc(dist / "bin" / "atc", cli)
