"""Builds and runs C programs against the install tree."""

import functools
import os
import subprocess
from pathlib import Path

import pytest
from system_tools import VALGRIND, c_compiler

PROGRAMS = Path(__file__).parent / "programs"
MODES = {"plain": ([], "0"), "strict": ([], "1"), "valgrind": (VALGRIND, "0")}


@pytest.fixture(scope="session")
def build_c(dist, tmp_path_factory):
    """Gives the program that a C file makes."""

    @functools.cache
    def build(source):
        program = tmp_path_factory.mktemp("c") / source.stem
        flags = ["-std=c11", "-g", "-Wall", "-Werror", "-pthread", f"-I{dist}/include"]
        library = [f"-L{dist}/lib64", f"-Wl,-rpath,{dist}/lib64", "-lascendcl", "-lm"]
        subprocess.check_call([*c_compiler(), *flags, source, "-o", program, *library])
        return program

    return build


@pytest.fixture(scope="session")
def run(build_c):
    def run(program, *arguments, mode="plain", **variables):
        wrapper, strict = MODES[mode]
        command = [*wrapper, build_c(PROGRAMS / f"{program}.c"), *arguments]
        variables = os.environ | {"DESPINA_STRICT": strict} | variables
        result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        return result

    return run


@pytest.fixture
def atc(dist, tmp_path):
    def atc(model, *flags, name="model"):
        (tmp_path / f"{name}.onnx").write_bytes(model)
        files = [f"--model={tmp_path}/{name}.onnx", f"--output={tmp_path}/{name}"]
        subprocess.check_output([dist / "bin/atc", "--framework=5", *files, *flags])
        return tmp_path / f"{name}.om"

    return atc
