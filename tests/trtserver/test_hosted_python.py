"""Python models, through `programs/python.cpp`."""

from messages_2020 import MODEL_LOADING
from system_tools import needs

pytestmark = needs("c++")


def test_two_servers_have_their_own_workers(run):
    run("python.cpp", "two_servers", "negate decoupled")


def test_a_worker_that_dies_is_replaced(run):
    run("python.cpp", "deaths", "negate")


def test_a_slow_load_holds_up_no_probe_or_request(run):
    status = run("python.cpp", "slow_loads", "add_sub negate").status("loading")
    assert status.model_status["negate"].version_status[1].ready_state == MODEL_LOADING


def test_a_call_to_another_model_is_traced(run):
    run("python.cpp", "calls", "relay negate")


def test_a_callback_may_end_its_worker(run):
    run("python.cpp", "reentry", "negate")
