import importlib.metadata
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sample_models import COLORS, assert_matches_onnxruntime, encoder, encoder_inputs, unsupported

import despina

# Wide enough for the engine to spread a run over its threads.
MODEL, INPUTS = encoder(256), encoder_inputs(4, 64)


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview])
def test_a_compiled_model_loads_from_a_path_and_from_memory(despina_bin, tmp_path, wrap):
    compiled, inputs = tmp_path / "colors.om", {"rgb": np.float32([[250, 160, 10]])}
    subprocess.run([despina_bin, "compile", COLORS, "-o", compiled], check=True)
    for source in [str(compiled), wrap(compiled.read_bytes())]:
        assert_matches_onnxruntime(
            despina.InferenceSession(source).run(None, inputs), COLORS, inputs
        )


@pytest.mark.parametrize(
    ("arguments", "exception", "cause"),
    [
        ({"path_or_bytes": unsupported()}, despina.Unsupported, "Levitate"),
        ({"path_or_bytes": b""}, despina.InvalidGraph, "empty"),
        ({"path_or_bytes": "absent.onnx"}, FileNotFoundError, "absent.onnx"),
        ({"path_or_bytes": COLORS.parent}, despina.Error, "colors"),
        ({"precision": "f8"}, despina.InvalidArgument, "f8"),
        ({"threads": -1}, despina.InvalidArgument, "threads"),
        ({"check": "all"}, despina.InvalidArgument, "off, watch or verify"),
        ({"sess_options": ["CPUExecutionProvider"]}, TypeError, "SessionOptions"),
        ({"providers": [3]}, ValueError, "provider"),
    ],
)
def test_a_wrong_argument_is_explained(arguments, exception, cause):
    with pytest.raises(exception, match=cause):
        despina.InferenceSession(**{"path_or_bytes": COLORS} | arguments)


@pytest.mark.parametrize(("option", "value"), [("optimized_model_filepath", "m.onnx")])
def test_a_file_that_will_not_be_written_is_warned_of(option, value):
    with pytest.warns(UserWarning, match=option) as caught:
        despina.InferenceSession(COLORS, despina.SessionOptions(**{option: value}))
    assert caught[0].filename == __file__


def test_threads_share_a_session_and_get_the_same_bits():
    session = despina.InferenceSession(MODEL, threads=2)
    alone = despina.InferenceSession(MODEL, threads=1)
    feeds = [encoder_inputs(1 + index % 3, 10 + index) for index in range(24)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: session.run(["pooled"], feed)[0], feeds))
    for feed, result in zip(feeds, results, strict=True):
        assert result.tobytes() == alone.run(["pooled"], feed)[0].tobytes()


def test_a_run_lets_other_threads_in():
    session, go, entered = despina.InferenceSession(MODEL), threading.Lock(), []
    session.run(None, INPUTS)
    go.acquire()
    other = threading.Thread(target=lambda: entered.append(go.acquire()))
    interval = sys.getswitchinterval()
    # With no forced switches, the other thread moves only when this one gives up the GIL.
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.release()
        for _ in range(10_000):
            session.run(None, INPUTS)
            if entered:
                break
        assert entered
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_in_the_middle_of_runs_gets_right_answers():
    session, stop = despina.InferenceSession(MODEL, threads=2), threading.Event()
    expected = session.run(None, INPUTS)
    assert_matches_onnxruntime(expected, MODEL, INPUTS)

    def keep_busy():
        tokens = 0
        while not stop.is_set():
            tokens = tokens % 200 + 1
            session.run(None, {name: array[:, :tokens] for name, array in INPUTS.items()})

    def child():
        for each in [session, despina.InferenceSession(MODEL, threads=2)]:
            assert all(map(np.array_equal, each.run(None, INPUTS), expected))

    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        for _ in range(10):
            process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
            process.start()
            process.join(timeout=60)
            process.kill()
            assert process.exitcode == 0
    finally:
        stop.set()
        busy.join()


def test_loading_a_model_imports_no_other_package():
    script = f"""
import sys, numpy
before = set(sys.modules)
import despina
despina.InferenceSession({str(COLORS)!r}).run(None, {{"rgb": [[1, 2, 3]]}})
packages = {{name.split(".")[0] for name in set(sys.modules) - before}}
print(*packages - sys.stdlib_module_names - {{"numpy"}})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "despina\n"


def test_the_wheel_is_typed_and_serves_every_python():
    wheel = importlib.metadata.distribution("despina")
    assert wheel.version == despina.__version__
    assert "cp310-abi3" in wheel.read_text("WHEEL")
    assert {"despina/py.typed", "despina/_native.pyi"} <= set(map(str, wheel.files))


def test_the_stub_matches_the_native_module(tmp_path):
    command = [sys.executable, "-m", "mypy.stubtest", "despina._native"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
