"""The `acl` package. A process starts the runtime only once, so each scenario has its own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from sample_models import COLORS

SCENARIOS = Path(__file__).with_name("pyacl_scenarios.py")
EXAMPLE = Path(__file__).parents[2] / "examples/acl/classify.py"


@pytest.fixture
def run(dist, tmp_path):
    """Runs a command as a user would: after set_env.sh."""

    def start(*command, status=0, **variables):
        shell = ["bash", "-c", '. "$0" && exec "$@"', dist / "set_env.sh", *command]
        variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | variables
        result = subprocess.run(
            shell, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=120
        )
        assert result.returncode == status, result.stderr
        return result

    return start


@pytest.mark.parametrize("name", re.findall(r"^def check_(\w+)", SCENARIOS.read_text(), re.M))
def test_scenario(run, name):
    # Strict mode holds streams back, so a scenario that passes has waited where it must.
    run(sys.executable, SCENARIOS, name, DESPINA_STRICT="1", DESPINA_DEVICES="2")


def test_the_example_runs_without_numpy(run):
    flags = ["--framework=5", "--output=colors", "--soc_version=Ascend310"]
    run("atc", f"--model={COLORS}", "--input_shape=rgb:1,3", *flags)
    # -S hides every installed package.
    color, value = run(
        sys.executable, "-S", EXAMPLE, "colors.om", "250", "160", "10"
    ).stdout.split()
    [want] = onnxruntime.InferenceSession(COLORS).run(None, {"rgb": np.float32([[250, 160, 10]])})
    # It prints three decimals.
    assert color == "orange" and float(value) == pytest.approx(want.max(), abs=6e-4)


def test_the_log_names_the_caller_and_formats_nothing(run):
    program = "import acl\ndef f(): acl.app_log(3, '100%s é'); acl.app_log(1, 'quiet')\nf()"
    result = run(sys.executable, "-c", program, ASCEND_GLOBAL_LOG_LEVEL="3")
    assert result.stderr == "[ERROR] <string>:2 f: 100%s é\n"


def test_a_program_that_fails_during_its_callbacks_just_exits(run):
    program = """if True:
        import threading, acl
        def poll(_):
            while True:
                acl.rt.process_report(10)
        def spin(entered):
            entered.set()
            for _ in range(2000):
                acl.get_version()
        acl.init(), acl.rt.set_device(0)
        entered, (thread, _) = threading.Event(), acl.util.start_thread(poll, [])
        acl.rt.subscribe_report(thread, 0)
        for _ in range(100):
            acl.rt.launch_callback(spin, entered, 1, 0)
        entered.wait()
        raise SystemExit(7)
    """
    assert run(sys.executable, "-c", program, status=7, DESPINA_STRICT="0").stderr == ""


def test_a_copy_outside_the_tree_says_what_is_wrong(run, dist, tmp_path):
    shutil.copytree(dist / "python/site-packages/acl", tmp_path / "acl")
    message = run(sys.executable, "-c", "import acl", status=1).stderr
    assert re.search("ImportError: .*libascendcl.*set_env.sh", message)
