"""Builds and runs C programs against the install tree."""

import functools
import os
import shlex
import subprocess

import pytest


@pytest.fixture(scope="session")
def build_c(dist, tmp_path_factory):
    """Gives the program that a C file makes."""

    @functools.cache
    def build(source):
        program = tmp_path_factory.mktemp("c") / source.stem
        flags = ["-std=c11", "-g", "-Wall", "-Werror", "-pthread", f"-I{dist}/include"]
        library = [f"-L{dist}/lib64", f"-Wl,-rpath,{dist}/lib64", "-lascendcl", "-lm"]
        compiler = shlex.split(os.environ.get("CC", "cc"))
        subprocess.check_call([*compiler, *flags, source, "-o", program, *library])
        return program

    return build
