"""What the install tree has for programs that embed the server."""

import re
import shutil
import subprocess
from pathlib import Path

import cmake
import numpy as np
import onnxruntime
import pytest
from sample_models import COLORS
from system_tools import exported_symbols, needs

ROOT = Path(__file__).parents[2]
CMAKE = f"{cmake.CMAKE_BIN_DIR}/cmake"
BUILDS = {
    "pkg-config": 'eval "cc -Wall -Werror $SOURCE/infer.c -o infer -pthread '
    '$(pkg-config --cflags --libs trtserver)"',
    "make": f'{CMAKE} "$SOURCE" >&2 && {CMAKE} --build . >&2',
}


def functions(text):
    return set(re.findall(r"\b(TRTSERVER_[A-Z][a-z][A-Za-z0-9]*)\(", text))


def test_each_function_is_declared_exported_and_called(dist, build):
    declared = functions((dist / "include/trtserver.h").read_text())
    assert len(declared) == 81
    assert exported_symbols(dist / "lib64/libtrtserver.so") == declared
    programs = map(build, ["server.c", "requests.cpp", "callbacks.cpp"])
    imports = subprocess.check_output(["nm", "-D", "--undefined-only", *programs], text=True)
    assert set(re.findall(r"TRTSERVER_\w+", imports)) == declared


def test_the_header_is_also_where_old_programs_look(dist):
    assert (dist / "include/src/core/trtserver.h").samefile(dist / "include/trtserver.h")


def test_the_schema_comes_with_what_it_imports(dist):
    schema = dist / "share/trtserver/trtserver.proto"
    [imported] = re.findall(r'import "(.*)";', schema.read_text())
    assert "message ModelConfig {" in schema.with_name(imported).read_text()


@pytest.mark.parametrize("tool", [pytest.param(tool, marks=needs(tool)) for tool in BUILDS])
def test_the_example_builds_against_a_tree_that_was_moved(dist, tmp_path, tool):
    left_out = shutil.ignore_patterns("bin", "libascendcl.*")
    moved = shutil.copytree(dist, tmp_path / "my tools", symlinks=True, ignore=left_out)
    script = f"""set -eu; . "$1/set_env.sh"; SOURCE=$2/trtserver; {BUILDS[tool]}
        ./infer "$2/models" 250 160 10"""
    command = ["bash", "-c", script, "bash", moved, ROOT / "examples"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=300)
    [expected] = onnxruntime.InferenceSession(COLORS).run(None, {"rgb": [[250, 160, 10]]})
    # It prints six decimals.
    np.testing.assert_allclose(np.float32(printed.split()), expected[0], atol=2e-6)
