"""The system's tools. A developer's machine may lack some; `.ci/run` installs them."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

# Threads that never end keep memory that valgrind calls "possibly lost".
VALGRIND = ["valgrind", "-q", "--error-exitcode=9", "--fair-sched=yes", "--leak-check=full"]
VALGRIND += ["--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


# The ways in which a program of AscendCL's is run.
every_mode = pytest.mark.parametrize(
    "mode", ["plain", "strict", pytest.param("valgrind", marks=needs("valgrind"))]
)


def c_compiler():
    return shlex.split(os.environ.get("CC", "cc"))


def exported_symbols(library):
    table = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return set(re.findall(r" \w (\w+)", table))
