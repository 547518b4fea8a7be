"""`despina serve --check`, and the parameter `check`."""

import numpy as np
import pytest
from monitoring_tools import Scrape, add_config
from serving_harness import json_input, refusal, serve, wait_until
from weight_faults import X, damage, factors, scaling

CHECK = 'parameters { key: "check" value { string_value: "%s" } }'
REQUEST = {"inputs": [json_input("x0", X)]}


def add_scaling(repository, config=""):
    add_config(repository, "m", 'backend: "onnxruntime" ' + config)
    file = repository / "m/1/model.onnx"
    file.write_bytes(scaling())
    return file


def is_right(server):
    [answer] = server.infer("http", "m", {"x0": X}).values()
    return np.array_equal(answer[0], -factors())


@pytest.mark.parametrize(
    ("config", "flags", "env"),
    [
        (CHECK % "verify", ["--check=off"], {}),
        ("", ["--check=verify"], {"DESPINA_CHECK": "off"}),
        ("", [], {"DESPINA_CHECK": "verify"}),
    ],
)
def test_damaged_weights_are_restored_and_reported(despina_bin, tmp_path, config, flags, env):
    add_scaling(tmp_path, config)
    with serve(despina_bin, "--model-repository", tmp_path, *flags, env=env) as server:
        damage(server.process)
        assert is_right(server) and is_right(server)
        wait_until(lambda: "the weights were restored" in server.log)
        assert "model 'm' version 1: weights changed in memory" in server.log
        labels = {"model": "m", "operator": "Mul", "symptom": "weights", "outcome": "repaired"}
        assert Scrape(server).value("despina_integrity_alarms", **labels) == 1


def test_the_scrubber_finds_what_watching_cannot_see(despina_bin, tmp_path):
    add_scaling(tmp_path)
    with serve(despina_bin, "--model-repository", tmp_path, "--check=watch") as server:
        damage(server.process)
        wait_until(lambda: is_right(server))
        wait_until(lambda: "the weights were restored" in server.log)


def test_without_a_check_the_damage_shows(despina_bin, tmp_path):
    add_scaling(tmp_path)
    with serve(despina_bin, "--model-repository", tmp_path) as server:
        damage(server.process)
        assert not is_right(server)


def test_a_server_that_cannot_recover_is_not_ready(despina_bin, tmp_path):
    file = add_scaling(tmp_path)
    with serve(despina_bin, "--model-repository", tmp_path, "--check=verify") as server:
        damage(server.process)
        with file.open("r+b") as overwritten:
            overwritten.write(scaling(seed=1))
        reply = server.request("/v2/models/m/infer", REQUEST)
        assert reply.status == 500 and "cannot restore" in reply.json["error"]
        assert server.request("/v2/health/ready").status != 200
        assert server.request("/v2/models/m/ready").status != 200
        assert server.request("/v2/health/live").status == 200


def test_an_unknown_check_is_refused(despina_bin, tmp_path):
    add_scaling(tmp_path, CHECK % "on")
    assert 'off, watch or verify, not "on"' in refusal(despina_bin, "--model-repository", tmp_path)
