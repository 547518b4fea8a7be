"""The headers, the libraries, and the ways in which builds find them."""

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

EXAMPLES = Path(__file__).parents[2] / "examples/acl"


def every_header(dist):
    headers = sorted((dist / "include").rglob("*.h"))
    return "".join(f"#include <{path.relative_to(dist / 'include')}>\n" for path in headers)


@pytest.mark.parametrize(
    "language",
    [["cc", "-xc", "-std=c99"], pytest.param(["c++", "-xc++", "-std=c++11"], marks=needs("c++"))],
)
def test_headers_compile(dist, language):
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", f"-I{dist}/include", "-"]
    subprocess.run([*language, *flags], input=every_header(dist) * 2, text=True, check=True)


def test_the_library_exports_what_the_headers_declare(dist):
    preprocess = ["cc", "-E", "-P", f"-I{dist}/include", "-"]
    text = subprocess.check_output(preprocess, input=every_header(dist), text=True)
    declared = set(re.findall(r"\b([aA]cl\w+)\(", text)) - {"aclAppLog"}
    assert exported_symbols(dist / "lib64/libascendcl.so") == declared


BUILDS = {
    "pkg-config": 'eval "cc $SOURCE/run_model.c -o run_model '
    '$(pkg-config --cflags --libs ascendcl)"',
    "cmake": f'{cmake.CMAKE_BIN_DIR}/cmake "$SOURCE" && {cmake.CMAKE_BIN_DIR}/cmake --build .',
    "samples": 'cc "$SOURCE/run_model.c" -o run_model -I"$DDK_PATH/runtime/include" '
    '-L"$NPU_HOST_LIB" -lascendcl -lacl_cblas -lacl_dvpp',
    "toolkit": 'c++ -xc++ "$SOURCE/run_model.c" -o run_model '
    '-I"$ASCEND_TOOLKIT_HOME/acllib/include" -L"$ASCEND_TOOLKIT_HOME/lib64" '
    "-lnnopbase -lopapi -lacl_op_compiler",
}


@pytest.fixture(scope="module")
def moved(dist, tmp_path_factory):
    return shutil.copytree(dist, tmp_path_factory.mktemp("moved") / "my tools", symlinks=True)


@pytest.mark.parametrize(
    "build",
    [
        pytest.param("pkg-config", marks=needs("pkg-config")),
        pytest.param("cmake", marks=needs("make")),
        pytest.param("toolkit", marks=needs("c++")),
        "samples",
    ],
)
def test_the_example_builds_against_a_tree_that_was_moved(moved, tmp_path, build):
    peer = onnxruntime.InferenceSession(COLORS)
    name, color = peer.get_inputs()[0].name, np.float32([[0.1, 0.2, 0.9]])
    color.tofile(tmp_path / "input.bin")
    script = f"""set -eu; . "$1/set_env.sh"; SOURCE=$2; {BUILDS[build]}
        atc --framework=5 --model="$3" --output=colors --input_shape={name}:1,3
        ./run_model colors.om input.bin"""
    command = ["bash", "-c", script, "bash", moved, EXAMPLES, COLORS]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert f"largest: element {peer.run(None, {name: color})[0].argmax()}," in printed
