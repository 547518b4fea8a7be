"""Faults that other servers have had, through `programs/faults.cpp`."""

import numpy as np
import onnx
import pytest
from messages_2020 import MODEL_READY
from serving_harness import add_model
from system_tools import needs
from trtserver_models import onnx_config

pytestmark = needs("c++")
# Valgrind has its own heap, and counts the memory of the threads that a fork leaves behind as lost.
without_valgrind = pytest.mark.parametrize("run", ["plain"], indirect=True)


def test_a_full_queue_and_a_timeout_do_not_wait_for_the_instance(run):
    run("faults.cpp", "queues", "impatient narrow")


def test_extra_rows_are_an_error_and_a_scalar_is_not(run):
    run("faults.cpp", "shapes", "doubling scalar")


def test_loads_unloads_requests_and_a_stop_race(run):
    status = run("faults.cpp", "races", "echo").status("status")
    assert status.model_status["echo"].version_status[1].ready_state == MODEL_READY


def test_hostile_headers(run):
    run("faults.cpp", "hostile_headers", "echo")


@without_valgrind
def test_a_large_tensor_in_many_chunks(run):
    run("faults.cpp", "large_tensors", "echo")


@without_valgrind
def test_memory_levels_off_over_200_loads(run, tmp_path):
    graph = "g (float[N,512] x) => (float[N,512] y) { y = MatMul(x, w) }"
    config = 'name: "heavy" ' + onnx_config(8, ["x FP32 [512]"], ["y FP32 [512]"])
    file = add_model(tmp_path / "models", "heavy", graph, config)
    model, weights = onnx.load(file), np.ones((512, 512), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, file)
    run("faults.cpp", "reloads")


@without_valgrind
def test_a_forked_child_is_refused_and_may_start_its_own_server(run):
    run("faults.cpp", "forks", "add_sub")
