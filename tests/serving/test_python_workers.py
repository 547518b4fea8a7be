"""The processes of Python models: their environments, their deaths and their ends."""

import json
import os
import re
import signal
import subprocess
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from python_models import DECOUPLED, add_python_model, is_running, serve_python, stream, tensors
from serving_harness import PATIENCE, refusal, serve, wait_until
from tritonclient.utils import InferenceServerException

# Gives its process id, unless x chooses a way to die. Files in its folder steer the rest.
MORTAL = """
    def initialize(self, args):
        if note("broken").exists():
            raise OSError("the weights are gone")

    def run(self, request):
        [lambda: None, lambda: os._exit(3), lambda: sys.exit(0), os.abort][x_of(request).item()]()
        return answer([os.getpid()])

    def is_ready(self):
        wait_for(lambda: not note("hang").exists())
        return not note("unready").exists()

    def finalize(self):
        note(f"finalized-{os.getpid()}").touch()
"""
# Starts a child, and then holds the GIL for ever.
STUCK = """
    def run(self, request):
        import ctypes, subprocess

        child = subprocess.Popen(["sleep", "600"])
        note("partial").write_text(json.dumps([os.getpid(), child.pid]))
        note("partial").rename(note("processes"))
        while True:
            ctypes.PyDLL(None).sleep(600)
"""
LATE = """
    def execute(self, requests):
        sender = requests[0].get_response_sender()
        sender.send(answer([1]))
        threading.Thread(target=self.finish, args=[sender]).start()

    def finish(self, sender):
        wait_for(note("go").exists)
        sender.send(answer([int(note("finalized").exists())]), FINAL)

    def finalize(self):
        note("finalized").touch()
"""
UNENDING = """
    def run(self, request):
        return answer([os.getpid()])

    def finalize(self):
        time.sleep(600)
"""
# Times its calls out with an alarm, ever later, until one is cut off as it is being sent.
ALARMED = """
    def run(self, request):
        import signal

        def ring(*_):
            raise TimeoutError

        signal.signal(signal.SIGALRM, ring)
        large = call("absent", np.ones(1 << 23, np.int64))
        for step in range(x_of(request).item()):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.001 * (step + 1))
                large.exec()
                signal.setitimer(signal.ITIMER_REAL, 0)
            except TimeoutError:
                call("absent", [1]).exec()
        return answer([1])
"""
POOL = """
    def run(self, request):
        import multiprocessing

        totals = []
        for method in ["fork", "spawn"]:
            with multiprocessing.get_context(method).Pool(1) as pool:
                totals += pool.map(self.total, [x_of(request)])
        return answer(totals)

    @staticmethod
    def total(x):
        return x.sum()
"""
WHERE = """
    def run(self, request):
        import only_here

        return answer_json(sys.prefix)
"""
EXPLICIT = ["--model-control-mode=explicit", "--load-model=*"]


def ask(server, x=0, model="m", **options):
    return server.infer("grpc", model, {"x": np.int64([x])}, **options)["y"].item()


def is_ready(server):
    return server.request("/v2/models/m/ready").status == 200


def test_a_worker_that_dies_is_replaced(despina_bin, tmp_path):
    """triton-inference-server/server#8604"""
    add_python_model(tmp_path, "m", MORTAL)
    with serve_python(despina_bin, tmp_path) as server:
        workers = [ask(server)]
        for way, ending in [(1, "exit status: 3"), (2, "exit status: 0"), (3, "SIGABRT")]:
            with pytest.raises(InferenceServerException, match=f"process ended.*{ending}"):
                ask(server, way)
            workers.append(ask(server))
            assert is_ready(server)
        os.kill(workers[-1], signal.SIGKILL)
        wait_until(lambda: "SIGKILL" in server.log)
        assert len({*workers, ask(server)}) == 5
        assert not any(Path(f"/proc/{worker}").exists() for worker in workers)


def test_a_message_that_an_exception_cuts_off_ends_the_worker(despina_bin, tmp_path):
    add_python_model(tmp_path, "m", ALARMED)
    with serve_python(despina_bin, tmp_path) as server:
        with pytest.raises(InferenceServerException, match="process ended"):
            ask(server, 1000, client_timeout=PATIENCE)
        assert "TimeoutError cut off a message" in server.log
        assert ask(server, 0) == 1


def test_a_model_that_cannot_restart_is_unready_until_it_can(despina_bin, tmp_path):
    """triton-inference-server/server#8604"""
    broken = add_python_model(tmp_path, "m", MORTAL) / "broken"
    with serve_python(despina_bin, tmp_path) as server:
        broken.touch()
        with pytest.raises(InferenceServerException, match="process ended"):
            ask(server, 1)
        assert not is_ready(server) and server.request("/v2/health/ready").status != 200
        with pytest.raises(InferenceServerException, match="UNAVAILABLE.*could not be restarted"):
            ask(server)
        assert "the weights are gone" in server.log
        broken.unlink()
        wait_until(lambda: is_ready(server))
        assert is_running(ask(server))


def test_the_other_instances_serve_while_one_is_down(despina_bin, tmp_path):
    folder = add_python_model(tmp_path, "m", MORTAL, "instance_group { count: 2 }" + tensors())
    with serve_python(despina_bin, tmp_path) as server, ThreadPoolExecutor(4) as pool:
        (folder / "broken").touch()
        with pytest.raises(InferenceServerException, match="process ended"):
            ask(server, 1)
        assert len(set(pool.map(lambda _: ask(server), range(40)))) == 1
        assert is_ready(server)


def test_a_sequence_does_not_go_on_in_a_new_process(despina_bin, tmp_path):
    config = f"sequence_batching {{ max_sequence_idle_microseconds: {PATIENCE}000000 }}"
    add_python_model(tmp_path, "m", MORTAL, config + tensors())
    with serve_python(despina_bin, tmp_path) as server:
        os.kill(ask(server, sequence_id=1, sequence_start=True), signal.SIGKILL)
        wait_until(lambda: "SIGKILL" in server.log)
        with pytest.raises(InferenceServerException, match="sequence 1 was lost"):
            ask(server, sequence_id=1)
        worker = ask(server, sequence_id=1, sequence_start=True)
        assert ask(server, sequence_id=1, sequence_end=True) == worker


def test_state_that_the_server_keeps_outlives_a_process(despina_bin, tmp_path):
    total = """
        def run(self, request):
            state = pb_utils.get_input_tensor_by_name(request, "old").as_numpy() + x_of(request)
            outputs = {"new": state, "y": np.append(state, os.getpid())}
            return pb_utils.InferenceResponse([pb_utils.Tensor(*pair) for pair in outputs.items()])
    """
    config = f"""sequence_batching {{ max_sequence_idle_microseconds: {PATIENCE}000000 state {{
        input_name: "old" output_name: "new" data_type: TYPE_INT64 dims: [1]
        initial_state {{ name: "zero" data_type: TYPE_INT64 dims: [1] zero_data: true }} }} }}"""
    add_python_model(tmp_path, "m", total, config + tensors())
    x = {"x": np.int64([5])}
    with serve_python(despina_bin, tmp_path) as server:
        first, worker = server.infer("grpc", "m", x, sequence_id=1, sequence_start=True)["y"]
        os.kill(worker, signal.SIGKILL)
        wait_until(lambda: "SIGKILL" in server.log)
        assert (first, server.infer("grpc", "m", x, sequence_id=1)["y"][0]) == (5, 10)


def test_the_models_is_ready_decides_its_readiness(despina_bin, tmp_path):
    folder = add_python_model(tmp_path, "m", MORTAL)
    (folder / "unready").touch()
    with serve_python(despina_bin, tmp_path) as server:
        assert not is_ready(server)
        (folder / "unready").unlink()
        wait_until(lambda: is_ready(server))
        (folder / "hang").touch()
        wait_until(lambda: not is_ready(server))
        (folder / "hang").unlink()
        wait_until(lambda: is_ready(server))


def test_a_model_may_use_the_name_is_ready_for_something_else(despina_bin, tmp_path):
    members = {"flag": "is_ready = False", "helper": "def is_ready(self, sequence): return False"}
    for name, member in members.items():
        add_python_model(tmp_path, name, member)
    with serve_python(despina_bin, tmp_path) as server:
        assert server.request("/v2/health/ready").status == 200


def test_two_servers_start_together_on_one_repository(despina_bin, tmp_path):
    """triton-inference-server/server#4145"""
    add_python_model(tmp_path, "m", MORTAL)
    both_up = threading.Barrier(2, timeout=PATIENCE)

    def parents_of_workers(_):
        with serve_python(despina_bin, tmp_path) as server:
            both_up.wait()
            status = Path(f"/proc/{ask(server)}/status").read_text()
            return f"PPid:\t{server.process.pid}\n" in status

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(parents_of_workers, range(2))) == [True, True]


def test_a_stuck_worker_and_its_child_die_with_a_killed_server(despina_bin, tmp_path):
    note = add_python_model(tmp_path, "m", STUCK) / "processes"
    with serve_python(despina_bin, tmp_path) as server, stream(server) as talk:
        talk.send("m", np.int64([0]))
        wait_until(note.exists)
        processes = json.loads(note.read_text())
        assert all(map(is_running, processes))
        server.process.kill()
        wait_until(lambda: not any(map(is_running, processes)))


def test_a_reload_and_a_stop_finalize_and_leave_nothing_behind(despina_bin, tmp_path):
    folder = add_python_model(tmp_path / "models", "m", MORTAL)
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    env = os.environ | {"TMPDIR": str(scratch)}
    with serve_python(despina_bin, folder.parent, env=env) as killed:
        pass
    killed.process.wait()
    (abandoned,) = scratch.iterdir()
    with serve_python(despina_bin, folder.parent, *EXPLICIT, env=env) as server:
        assert not abandoned.exists()
        first = ask(server)
        assert server.request("/v2/repository/models/m/load", b"").status == 200
        second = ask(server)
        wait_until(lambda: not is_running(first))
        # A service manager signals every process of the service.
        os.kill(second, signal.SIGTERM)
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
    assert {note.name for note in folder.glob("final*")} == {
        f"finalized-{n}" for n in [first, second]
    }
    assert not is_running(second) and list(scratch.iterdir()) == []


def test_an_unload_waits_for_responses_that_are_owed(despina_bin, tmp_path):
    folder = add_python_model(tmp_path, "m", LATE, DECOUPLED + tensors())
    with serve_python(despina_bin, tmp_path, *EXPLICIT) as server, stream(server) as talk:
        talk.send("m", np.int64([0]))
        talk.receive()
        assert server.request("/v2/repository/models/m/unload", b"").status == 200
        (folder / "go").touch()
        assert talk.rest() == {"": [[0]]}
        wait_until((folder / "finalized").exists)


def test_a_finalize_that_never_returns_is_cut_short(despina_bin, tmp_path):
    for name in ["unloaded", "stopped"]:
        add_python_model(tmp_path, name, UNENDING)
    with serve_python(despina_bin, tmp_path, *EXPLICIT, "--exit-timeout-secs=1") as server:
        unloaded, stopped = ask(server, model="unloaded"), ask(server, model="stopped")
        assert server.request("/v2/repository/models/unloaded/unload", b"").status == 200
        wait_until(lambda: "finalize: it did not return within 30s" in server.log)
        assert not is_running(unloaded) and is_running(stopped)
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
        assert "'stopped' version 1: finalize" not in server.log
    wait_until(lambda: not is_running(stopped))


def test_a_model_may_use_multiprocessing(despina_bin, tmp_path):
    add_python_model(tmp_path, "m", POOL)
    with serve_python(despina_bin, tmp_path) as server:
        assert server.infer("http", "m", {"x": np.int64([1, 2])})["y"].tolist() == [3, 3]


def environment_at(path):
    return f'parameters {{ key: "EXECUTION_ENV_PATH" value {{ string_value: "{path}" }} }}'


def make_environment(path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", path], check=True)
    return next(path.glob("lib/python*/site-packages"))


def test_a_model_runs_in_its_own_environment(despina_bin, tmp_path):
    root, environment = tmp_path / "models", tmp_path / "my env"
    packages = make_environment(environment)
    (packages / "only_here.py").touch()
    (environment / "etc/conda/activate.d").mkdir(parents=True)
    (environment / "etc/conda/activate.d/gdal.sh").touch()
    (packages / "numpy.pth").write_text(str(Path(np.__file__).parent.parent))
    paths = {
        "folder": environment,
        "archive": "$$TRITON_MODEL_DIRECTORY/env.tar.gz",
        "plain": "$$TRITON_MODEL_DIRECTORY/env.tar",
        "sharing": "$$TRITON_MODEL_DIRECTORY/../archive/env.tar.gz",
    }
    for name, path in paths.items():
        add_python_model(root, name, WHERE, environment_at(path) + tensors(y="STRING"))
    for file, mode in [("archive/env.tar.gz", "w:gz"), ("plain/env.tar", "w")]:
        with tarfile.open(root / file, mode) as archive:
            archive.add(environment, ".")
    with serve(despina_bin, "--model-repository", root, "--python", "/absent") as server:
        folder, archive, plain, sharing = (json.loads(ask(server, model=name)) for name in paths)
        assert folder == str(environment) and archive == sharing
        assert len({folder, archive, plain}) == 3
        warned = [line for line in server.warnings if "are not run ('gdal.sh')" in line]
        assert len(warned) == len(paths)
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
    assert not Path(archive).exists() and not Path(plain).exists()


def test_each_failure_to_load_names_its_cause(despina_bin, tmp_path):
    root = tmp_path / "models"
    make_environment(tmp_path / "bare")
    (tmp_path / "damaged.tar.gz").write_bytes(b"\x1f\x8b nothing like an archive")
    conflict = """
        @staticmethod
        def auto_complete_config(config):
            config.add_input({"name": "x", "data_type": "TYPE_FP32", "dims": [-1]})
    """
    cases = {
        "syntax": ("def (", "", r'model.py", line \d+.*SyntaxError'),
        "imports": ("import not_installed", "", "No module named 'not_installed'"),
        "raises": ("def initialize(self, args): args['nope']", "", "initialize.*KeyError: 'nope'"),
        "exits": ("def initialize(self, args): os._exit(9)", "", "initialize.*exit status: 9"),
        "conflict": (conflict, "", "TYPE_INT64 for 'data_type' of input 'x'"),
        "absent": ("", environment_at(tmp_path / "absent"), "EXECUTION_ENV_PATH.*No such file"),
        "damaged": ("", environment_at(tmp_path / "damaged.tar.gz"), "cannot unpack"),
        "empty": ("", environment_at(root), "no bin/python3"),
        "bare": ("", environment_at(tmp_path / "bare"), "cannot import NumPy"),
    }
    for name, (methods, config, _) in cases.items():
        add_python_model(root, name, methods, config + tensors())
    with serve_python(despina_bin, root, "--exit-on-error=false") as server:
        index = server.request("/v2/repository/index", b"").json
    assert len(index) == len(cases)
    for row in index:
        assert re.search(cases[row["name"]][2], row["reason"], re.DOTALL), row


def test_a_missing_interpreter_is_refused_with_advice(despina_bin, tmp_path):
    add_python_model(tmp_path, "m", MORTAL)
    message = refusal(despina_bin, "--model-repository", tmp_path, "--python", "/absent/python")
    assert "/absent/python" in message and "--python or EXECUTION_ENV_PATH" in message
