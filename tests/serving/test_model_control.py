"""Several repositories, and models that come, change and go while the server runs."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from scheduling_tools import Probe, arrays, calling, error_of, item
from serving_harness import add_model, model_bytes, refusal, wait_until
from tritonclient.utils import InferenceServerException

EXPLICIT = "--model-control-mode=explicit"
POLL = ["--model-control-mode=poll", "--repository-poll-secs=1"]
ZERO = {"x": np.float32([[0]])}


def adding(number):
    return f"g (float[N,1] x) => (float[N,1] y) <float k = {{{number}}}> {{ y = Add(x, k) }}"


@pytest.fixture
def models(tmp_path):
    (tmp_path / "models").mkdir()
    return tmp_path / "models"


@pytest.fixture
def start(despina_bin, models):
    return lambda *flags: calling(despina_bin, models, *flags)


def answer(caller, model="m", version=""):
    return caller.infer(model, ZERO, version=version)["y"].item()


def control(caller, action, model="m"):
    return caller.server.request(f"/v2/repository/models/{model}/{action}", {})


def index(caller):
    rows = caller.server.request("/v2/repository/index", {}).json
    return [" ".join(filter(None, map(row.get, ["name", "version", "state"]))) for row in rows]


def is_ready(caller):
    return caller.server.request("/v2/health/ready").status == 200


def test_several_repositories(start, despina_bin, models, tmp_path):
    add_model(models, "a", adding(1))
    add_model(tmp_path / "more", "b", adding(2))
    more = f"--model-repository={tmp_path / 'more'}"
    with start(more, more) as caller:
        assert [answer(caller, name) for name in "ab"] == [1, 2]
    add_model(tmp_path / "more", "a", adding(3))
    assert "several repositories" in refusal(despina_bin, f"--model-repository={models}", more)
    with start(more, "--exit-on-error=false") as caller:
        assert index(caller) == ["a UNAVAILABLE", "b 1 READY"]


def test_with_namespacing_an_ensemble_takes_its_own_repositorys_step(start, models, tmp_path):
    for number, root in enumerate([models, tmp_path / "more"]):
        add_model(root, "step", adding(number))
        (root / f"e{number}").mkdir()
        (root / f"e{number}/config.pbtxt").write_text(
            """platform: "ensemble" max_batch_size: 1
            input { name: "x" data_type: TYPE_FP32 dims: 1 }
            output { name: "y" data_type: TYPE_FP32 dims: 1 }
            ensemble_scheduling { step { model_name: "step" model_version: -1
                input_map { key: "x" value: "x" } output_map { key: "y" value: "y" } } }"""
        )
    with start(f"--model-repository={tmp_path / 'more'}", "--model-namespacing=true") as caller:
        assert [answer(caller, name) for name in ["e0", "e1"]] == [0, 1]
        assert "several repositories have a model 'step'" in error_of(caller.send("step", ZERO))


@pytest.mark.parametrize(("strict", "ready"), [("true", False), ("false", True)])
def test_a_broken_model_need_not_stop_the_others(start, models, strict, ready):
    add_model(models, "m", adding(1))
    add_model(models, "broken", adding(1)).write_bytes(b"not a model")
    with start("--exit-on-error=false", f"--strict-readiness={strict}") as caller:
        assert (answer(caller), is_ready(caller)) == (1, ready)
        assert index(caller) == ["broken 1 UNAVAILABLE", "m 1 READY"]


def test_startup_models(start, despina_bin, models):
    for name in "ab":
        add_model(models, name, adding(1))
    for names, expected in [
        ("", ["a", "b"]),
        ("b", ["a", "b 1 READY"]),
        ("*", ["a 1 READY", "b 1 READY"]),
    ]:
        with start(EXPLICIT, *(f"--load-model={name}" for name in names)) as caller:
            assert (index(caller), is_ready(caller)) == (expected, True)
    flags = [f"--model-repository={models}", EXPLICIT, "--load-model=c"]
    assert "no repository has a model 'c'" in refusal(despina_bin, *flags)


def test_polling_follows_additions_changes_mistakes_and_removals(start, models):
    file = add_model(models, "m", adding(1))
    add_model(models, "steady", adding(1))
    with start(*POLL) as caller:
        add_model(models, "new", adding(5))
        file.write_bytes(model_bytes(adding(2)))
        wait_until(lambda: answer(caller) == 2 and "new 1 READY" in index(caller))
        broken = add_model(models, "m", adding(3), version=2)
        broken.write_bytes(model_bytes(adding(3))[:-20])
        shutil.rmtree(models / "new")
        wait_until(lambda: {"m 2 UNAVAILABLE", "new 1 UNAVAILABLE"} <= set(index(caller)))
        assert (answer(caller), is_ready(caller)) == (2, True)
        broken.write_bytes(model_bytes(adding(3)))
        wait_until(lambda: answer(caller) == 3)
        assert index(caller) == [
            "m 1 UNAVAILABLE",
            "m 2 READY",
            "new 1 UNAVAILABLE",
            "steady 1 READY",
        ]
        assert caller.server.log.count("loaded model 'steady'") == 1


def test_polling_follows_a_swapped_link_and_outlives_a_missing_repository(start, models, tmp_path):
    for number in [1, 2]:
        add_model(tmp_path / f"release{number}", "m", adding(number))
    (models / "m").symlink_to(tmp_path / "release1/m")
    with start(*POLL) as caller:
        models.rename(tmp_path / "away")
        wait_until(lambda: "cannot read the folder" in caller.server.log)
        assert answer(caller) == 1
        (tmp_path / "away/m").unlink()
        (tmp_path / "away/m").symlink_to(tmp_path / "release2/m")
        (tmp_path / "away").rename(models)
        wait_until(lambda: answer(caller) == 2)


def test_a_new_version_leaves_the_others_loaded(start, models):
    add_model(models, "m", adding(1), "version_policy { all {} }")
    with start(EXPLICIT, "--load-model=m") as caller:
        add_model(models, "m", adding(2), version=2)
        control(caller, "load")
        assert [answer(caller, version=version) for version in ["1", "2", ""]] == [1, 2, 2]
        assert caller.server.log.count("loaded model 'm' version 1") == 1
        control(caller, "load")
        assert caller.server.log.count("loaded model 'm' version 1") == 2


def test_a_failed_reload_leaves_the_old_model_serving(start, models):
    add_model(models, "m", adding(1))
    with start(EXPLICIT, "--load-model=m") as caller:
        (models / "m/config.pbtxt").write_text("\n\nmax_batch: 3")
        reply = control(caller, "load")
        assert (reply.status, "line 3" in reply.json["error"]) == (400, True)
        assert (answer(caller), is_ready(caller), index(caller)) == (1, True, ["m 1 READY"])


def test_unloading_a_model_that_failed_makes_the_server_ready_again(start, models):
    add_model(models, "m", adding(1)).write_bytes(b"not a model")
    with start(EXPLICIT) as caller:
        assert (control(caller, "load", "absent").status, is_ready(caller)) == (400, True)
        assert (control(caller, "load").status, is_ready(caller)) == (400, False)
        assert (control(caller, "unload").status, is_ready(caller)) == (200, True)


def test_reloads_under_load_lose_no_request(start, models):
    add_model(models, "m", adding(1))
    done = threading.Event()
    with start(EXPLICIT, "--load-model=m") as caller, ThreadPoolExecutor(4) as pool:

        def keep_asking():
            answers = [answer(caller)]
            while not done.is_set():
                answers.append(answer(caller))
            return answers

        clients = [pool.submit(keep_asking) for _ in range(4)]
        try:
            for version in range(2, 102):
                add_model(models, "m", adding(version), version=version)
                assert control(caller, "load").status == 200
                assert answer(caller) == version
        finally:
            done.set()
        for answers in (client.result() for client in clients):
            assert answers == sorted(answers)


def test_accepted_requests_outlive_an_unload(start, models):
    probe = Probe(models, "m", "max_batch_size: 1")
    with start(EXPLICIT, "--load-model=m") as caller:
        calls = [probe.occupy(caller), caller.queue("m", item(2))]
        assert control(caller, "unload").status == 200
        assert error_of(caller.send("m", item(3))).startswith("NOT_FOUND")
        probe.release()
        assert [arrays(call)["y"].item() for call in calls] == [-1, 2]


def test_the_last_of_many_loads_and_unloads_decides(start, models):
    """triton-inference-server/server#4844"""
    add_model(models, "m", adding(1))
    with start(EXPLICIT) as caller, ThreadPoolExecutor(6) as pool:

        def act(action):
            if action == "infer":
                error = caller.send("m", ZERO).exception()
                return error is None or error.code().name == "NOT_FOUND"
            return control(caller, action).status == 200

        for last, state in [("load", "m 1 READY"), ("unload", "m 1 UNAVAILABLE")]:
            assert all(pool.map(act, ["unload", "load", "infer"] * 40))
            assert (act(last), index(caller)) == (True, [state])


def test_an_unloaded_model_leaves_no_thread_file_or_mapping(start, models):
    """triton-inference-server/server#4966. `bench/serving.py` measures the memory itself."""
    add_model(models, "m", adding(1), "instance_group { count: 3 }")
    with start(EXPLICIT) as caller:
        process = models.joinpath("/proc", str(caller.server.process.pid))

        def leftovers():
            names = []
            for name in process.glob("task/*/comm"):
                try:
                    names.append(name.read_text())
                except OSError:
                    continue
            return names.count("despina-model\n") + (process / "maps").read_text().count(
                str(models)
            )

        for _ in range(200):
            control(caller, "load")
            assert answer(caller) == 1
            control(caller, "unload")
        wait_until(lambda: leftovers() == 0)
        control(caller, "load")
        wait_until(lambda: leftovers() >= 3)


def test_a_file_that_is_overwritten_while_it_is_served_changes_no_answer(start, models):
    graph = "g (float[N,1] x, float[1,M] w) => (float[N,M] y) { y = Add(x, w) }"
    model = onnx.load_from_string(model_bytes(graph))
    weights = np.arange(1 << 18, dtype=np.float32)[None]
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    del model.graph.input[1]
    file = add_model(models, "m", adding(1))
    onnx.save(model, file)
    with start() as caller:
        file.write_bytes(b"")
        for rows in [1, 3]:
            found = caller.infer("m", {"x": np.zeros((rows, 1), np.float32)})["y"]
            np.testing.assert_array_equal(found, weights.repeat(rows, 0))


def test_a_load_may_bring_its_configuration_and_files(start, models):
    add_model(models, "m", adding(1), "max_batch_size: 2")
    with start(EXPLICIT) as caller, caller.server.client("grpc") as client:

        def batch_limit(model):
            return client.get_model_config(model).config.max_batch_size

        client.load_model("m", config='{"max_batch_size": 16}')
        assert batch_limit("m") == 16
        client.load_model("m", config=json.dumps(caller.server.request("/v2/models/m/config").json))
        assert (batch_limit("m"), caller.server.warnings) == (16, [])
        client.load_model("m")
        assert batch_limit("m") == 2
        client.load_model("sent", config="{}", files={"file:3/model.onnx": model_bytes(adding(7))})
        client.load_model("sent", config='{"maxBatchSize": 9}')
        assert (answer(caller, "sent", "3"), batch_limit("sent")) == (7, 9)
    assert [path.name for path in models.iterdir()] == ["m"]


def test_a_load_call_reaches_no_file_outside_the_model(start, models, tmp_path):
    file = add_model(models, "m", adding(1))
    outside = add_model(tmp_path, "outside", adding(2))
    (models / "m/link.txt").symlink_to(outside)
    (file.parent / "link.onnx").symlink_to(outside)
    with start(EXPLICIT) as caller, caller.server.client("grpc") as client:
        labels = [
            {"output": [{"name": "y", "label_filename": name}]}
            for name in [str(outside), "../m/1", "link.txt"]
        ]
        files = [
            {"default_model_filename": name}
            for name in [str(outside), "../../../outside/1/model.onnx", "link.onnx"]
        ]
        for config in labels + files:
            with pytest.raises(InferenceServerException, match="outside"):
                client.load_model("m", config=json.dumps(config))
        for name in ["file:../escaped", f"file:{tmp_path}/escaped", "file:1/../../escaped"]:
            with pytest.raises(InferenceServerException, match="outside the model's folder"):
                client.load_model("sent", config="{}", files={name: b"x"})
        for name in ["../outside", str(outside.parents[1]), "..", "", "m/1"]:
            with pytest.raises(InferenceServerException, match="is not a model's name"):
                client.load_model(name)
    assert not (tmp_path / "escaped").exists()
