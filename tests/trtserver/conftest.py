"""Builds the programs in `programs/` against the install tree, and runs their scenarios.

With TRTSERVER_HEADER set to the path of another trtserver.h, such as NVIDIA's, they are all built
as C++ against that one.
"""

import functools
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from messages_2020 import decode
from system_tools import VALGRIND, c_compiler, needs
from trtserver_models import add_models

PROGRAMS = Path(__file__).parent / "programs"
C, CXX = [*c_compiler(), "-std=c99"], ["c++", "-xc++", "-std=c++14"]


@dataclass
class Outcome:
    shown: dict
    log: str

    def status(self, label):
        return decode("ServerStatus", self.shown[label])

    def header(self, label):
        return decode("InferResponseHeader", self.shown[label])


@pytest.fixture(scope="session")
def build(dist, tmp_path_factory):
    include, other_header = dist / "include", os.environ.get("TRTSERVER_HEADER")
    if other_header:
        include = tmp_path_factory.mktemp("include")
        shutil.copyfile(other_header, include / "trtserver.h")

    @functools.cache
    def build(name):
        source = PROGRAMS / name
        program = tmp_path_factory.mktemp("program") / source.stem
        compiler = CXX if other_header or source.suffix == ".cpp" else C
        flags = ["-g1", "-Wall", "-Wextra", "-pedantic", "-Werror", "-pthread", f"-I{include}"]
        library = [f"-L{dist}/lib64", f"-Wl,-rpath,{dist}/lib64", "-ltrtserver", "-lrt"]
        subprocess.check_call([*compiler, *flags, source, "-o", program, *library])
        return program

    return build


@pytest.fixture(params=["plain", pytest.param("valgrind", marks=needs("valgrind"))])
def run(request, build, tmp_path):
    """Runs a scenario in `tmp_path`, after it adds `models` to the repository there."""

    def run(program, scenario, models="", **variables):
        add_models(tmp_path / "models", *models.split())
        command = [*(VALGRIND if request.param == "valgrind" else []), build(program), scenario]
        variables = os.environ | {"DESPINA_PYTHON": sys.executable} | variables
        done = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, encoding="utf-8", timeout=300
        )
        assert done.returncode == 0 and "panicked" not in done.stderr, done.stderr
        lines = (line.split(" ") for line in done.stdout.splitlines())
        return Outcome({label: bytes.fromhex(data) for label, data in lines}, done.stderr)

    return run
