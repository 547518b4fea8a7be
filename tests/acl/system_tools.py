"""Programs that a machine with only Rust, a C compiler and Python lacks. `.ci/run` installs them."""

import shutil

import pytest


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")
