"""Programs that a developer's machine may lack. `.ci/run` installs them."""

import shutil

import pytest


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")
