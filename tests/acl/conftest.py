"""Builds and runs C programs against the install tree."""

import functools
import subprocess

import pytest
from system_tools import c_compiler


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
