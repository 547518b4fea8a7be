"""Sequence batching: slots, control inputs and implicit state."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scheduling_tools import FOREVER, Probe, arrays, calling, error_of, item, tensors, write_config
from serving_harness import PATIENCE, add_model, assert_same, wait_until

# An index past the table makes a request fail.
SUM = """g (int32[N,1] x, int32[N,1] before) => (int32[N,1] y, int32[N,1] after)
    <int32[2] table = {0, 0}, int32 thousand = {1000}> {
    index = Div(x, thousand)
    zero = Gather(table, index)
    term = Add(x, zero)
    after = Add(before, term)
    y = Identity(after)
}"""
STRATEGIES = [
    "direct {}",
    "oldest { max_candidate_sequences: 2 }",
    # A sequence that waits for a slot must not hold back the answers of those that have one.
    "oldest { max_candidate_sequences: 2 preserve_ordering: true }",
]


def summing(strategy="", idle=FOREVER, initial="", instances=1):
    return f"""max_batch_size: 2 instance_group {{ count: {instances} }}
        sequence_batching {{ max_sequence_idle_microseconds: {idle} {strategy}
            state {{ input_name: "before" output_name: "after" data_type: TYPE_INT32 dims: 1
                     {initial} }} }}"""


@pytest.fixture
def start(despina_bin, tmp_path):
    return lambda *flags: calling(despina_bin, tmp_path, *flags)


def place(sequence, flags=""):
    return {"sequence_id": sequence, "sequence_start": "S" in flags, "sequence_end": "E" in flags}


def add(caller, sequence, value, flags=""):
    return caller.infer("m", item(value), **place(sequence, flags))["y"].item()


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_more_sequences_than_slots_each_keep_their_own_state(start, tmp_path, strategy):
    add_model(tmp_path, "m", SUM, summing(strategy, instances=2))
    values = np.random.default_rng(0).integers(0, 1000, (12, 15)).tolist()
    flags = ["S", *[""] * 13, "E"]
    with start() as caller, ThreadPoolExecutor(12) as pool:

        def run(n):
            sequence = n + 1 if n % 2 else f"text {n}"
            return [add(caller, sequence, *step) for step in zip(values[n], flags, strict=True)]

        assert list(pool.map(run, range(12))) == np.cumsum(values, axis=1).tolist()
        assert [o["name"] for o in caller.server.request("/v2/models/m").json["outputs"]] == ["y"]


def test_mistakes(start, tmp_path):
    add_model(tmp_path, "m", SUM, summing())
    with start() as caller:
        add(caller, 5, 1, "SE")
        for feeds, options, cause in [
            (item(1), {}, "must specify a non-zero or non-empty correlation ID"),
            (item(1), place("", "S"), "must specify a non-zero or non-empty correlation ID"),
            (item(1), place(4), "must specify the START flag"),
            (item(1), place(5), "must specify the START flag"),
            (item(1, rows=2), place(6, "S"), "a batch of 1, not 2"),
            (item(1) | {"before": item(1)["x"]}, place(6, "S"), "no input 'before'"),
        ]:
            error = error_of(caller.send("m", feeds, **options))
            assert error.startswith("INVALID_ARGUMENT")
            assert cause in error


def test_a_new_start_begins_afresh_and_a_failure_leaves_the_state(start, tmp_path):
    add_model(tmp_path, "m", SUM, summing())
    with start() as caller:
        assert [add(caller, 1, 5, "S"), add(caller, 1, 6), add(caller, 1, 7, "S")] == [5, 11, 7]
        assert error_of(caller.send("m", item(9000), **place(1))).startswith("INVALID_ARGUMENT")
        assert add(caller, 1, 1, "E") == 8


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_sequence_waits_for_a_slot_or_its_timeout(start, tmp_path, strategy):
    add_model(tmp_path, "m", SUM, summing(strategy))
    with start("--max-sequences=4") as caller:
        assert [add(caller, n, n, "S") for n in [1, 2]] == [1, 2]
        waiting = [caller.queue("m", item(30), **place(3, flags)) for flags in ["S", "E"]]
        impatient = caller.send("m", item(4), **place(4, "S"), timeout=1000)
        assert error_of(impatient).startswith("UNAVAILABLE: Request timeout expired")
        waiting.append(caller.queue("m", item(50), **place(5, "SE")))
        assert "4 sequences, which is the limit" in error_of(
            caller.send("m", item(6), **place(6, "S"))
        )
        assert add(caller, 1, 1, "E") == 2
        assert [arrays(call)["y"].item() for call in waiting] == [30, 60, 50]


def test_an_idle_sequence_loses_its_slot(start, tmp_path):
    add_model(tmp_path, "m", SUM, summing(idle=50_000))
    with start() as caller:
        assert [add(caller, n, n, "S") for n in range(1, 6)] == [1, 2, 3, 4, 5]
        assert "was idle for over 50ms" in error_of(caller.send("m", item(1), **place(1)))


def test_a_sequence_that_is_cancelled_and_idle_frees_its_slot_once(start, tmp_path):
    """triton-inference-server/server#7117"""
    config = "max_batch_size: 1 sequence_batching { max_sequence_idle_microseconds: 100000 }"
    probe = Probe(tmp_path, "m", config)
    with start() as caller:
        probe.occupy(caller, **place(1, "S")).cancel()
        probe.release()
        # This one has the slot until it has been idle, by when the first has been idle too.
        add(caller, 2, 2, "S")
        holder = probe.occupy(caller, -3, **place(3, "S"))
        ending = caller.queue("m", item(3), **place(3, "E"))
        others = [caller.queue("m", item(n), **place(n, flag)) for flag in "SE" for n in [4, 5]]
        probe.release(-3)
        for call in [holder, ending, *others]:
            arrays(call)
        assert probe.batches == [[-1], [2], [-3], [3], [4], [4], [5], [5]]


def test_states_are_paired_as_configured(start, tmp_path):
    """triton-inference-server/server#8586"""
    graph = """g (int32[N,1] x, int32[N,1] a_in, int32[N,1] b_in)
        => (int32[N,2] seen, int32[N,1] a_out, int32[N,1] z_out) {
        seen = Concat<axis=1>(a_in, b_in)
        z_out = Identity(x)
        a_out = Neg(x)
    }"""
    state = 'state {{ input_name: "{}" output_name: "{}" data_type: TYPE_INT32 dims: 1 }}'.format
    sequences = f"max_sequence_idle_microseconds: {FOREVER}"
    config = (
        f"sequence_batching {{ {sequences} {state('a_in', 'z_out')} {state('b_in', 'a_out')} }}"
    )
    add_model(tmp_path, "m", graph, config)
    with start() as caller:
        assert caller.infer("m", item(7), **place(1, "S"))["seen"].tolist() == [[0, 0]]
        assert caller.infer("m", item(0), **place(1, "E"))["seen"].tolist() == [[7, -7]]


def test_an_initial_state_from_a_file_and_a_state_that_clients_may_read(start, tmp_path):
    initial = 'initial_state { data_type: TYPE_INT32 dims: 1 data_file: "hundred" }'
    add_model(tmp_path, "m", SUM, summing(initial=initial) + 'output { name: "after" }')
    (tmp_path / "m/initial_state").mkdir()
    (tmp_path / "m/initial_state/hundred").write_bytes(np.int32(100).tobytes())
    with start() as caller:
        found = [caller.infer("m", item(1), **place(1, flags)) for flags in ["S", "E", "SE"]]
    assert [outputs["after"].item() for outputs in found] == [101, 102, 101]


def test_a_state_may_grow(start, tmp_path):
    graph = """g (int32[N,1] x, int32[N,L] before) => (int32[N,M] y, int32[N,M] after) {
        after = Concat<axis=1>(before, x)
        y = Identity(after)
    }"""
    add_model(tmp_path, "m", graph, summing().replace("dims: 1", "dims: -1"))
    with start() as caller:
        for sequence, value, flags in [(1, 5, "S"), (1, 6, ""), (2, 7, "S")]:
            caller.infer("m", item(value), **place(sequence, flags))
        calls = [caller.send("m", item(9), **place(sequence, "E")) for sequence in [1, 2]]
        assert [arrays(call)["y"].tolist() for call in calls] == [[[0, 5, 6, 9]], [[0, 7, 9]]]


CONTROLS = """g (int32[N,1] x, float[N,1] start, int32[N] end, bool[N,1] ready, uint64[N,1] id)
    => (float[N,1] o_start, int32[N] o_end, uint64[N,1] o_id, bool[N,K] all_ready) {
    o_start = Identity(start)
    o_end = Identity(end)
    o_id = Identity(id)
    row = Transpose(ready)
    size = Shape(x)
    all_ready = Expand(row, size)
}"""


def test_control_inputs_and_the_rows_of_the_direct_strategy(start, tmp_path):
    controls = {
        "start": "START fp32_false_true: [0.5, 2]",
        "end": "END int32_false_true: [7, 8]",
        "ready": "READY bool_false_true: [false, true]",
        "id": "CORRID data_type: TYPE_UINT64",
    }
    inputs = "".join(
        f'control_input {{ name: "{name}" control {{ kind: CONTROL_SEQUENCE_{control} }} }}'
        for name, control in controls.items()
    )
    sequences = f"sequence_batching {{ max_sequence_idle_microseconds: {FOREVER} {inputs} }}"
    add_model(
        tmp_path, "m", CONTROLS, f"max_batch_size: 3 instance_group {{ count: 1 }} {sequences}"
    )
    with start() as caller:
        for sequence, flags, start_value, end_value, rows in [
            (11, "S", 2, 7, [True]),
            (2**40, "S", 2, 7, [False, True]),
            (11, "E", 0.5, 8, [True]),
            (2**40, "", 0.5, 7, [False, True]),
        ]:
            expected = {
                "o_start": np.float32([[start_value]]),
                "o_end": np.int32([[end_value]]),
                "o_id": np.uint64([[sequence]]),
                "all_ready": np.bool_([rows]),
            }
            assert_same(caller.infer("m", item(0), **place(sequence, flags)), expected)
        assert "does not fit" in error_of(caller.send("m", item(0), **place("text", "S")))


def test_the_oldest_strategy_never_batches_a_sequence_with_itself(start, tmp_path):
    oldest = f"max_sequence_idle_microseconds: {FOREVER} oldest {{ max_candidate_sequences: 4 }}"
    probe = Probe(tmp_path, "m", f"max_batch_size: 3 sequence_batching {{ {oldest} }}")
    with start() as caller:
        calls = [probe.occupy(caller, **place(9, "SE"))]
        for value, flags in [(10, "S"), (11, ""), (20, "S"), (12, "E"), (30, "SE"), (21, "E")]:
            calls.append(caller.queue("m", item(value), **place(value // 10, flags)))
        probe.release()
        for call in calls:
            arrays(call)
    assert probe.batches == [[-1], [10, 20, 30], [11, 21], [12]]


def test_a_state_that_is_listed_as_an_input_is_still_the_servers(start, tmp_path):
    add_model(tmp_path, "m", SUM, summing() + tensors("input", "INT32", 1, "x", "before"))
    with start() as caller:
        assert add(caller, 1, 5, "S") == 5
        assert caller.infer("m", item(1) | {"before": item(70)["x"]}, **place(1))["y"].item() == 6


def test_a_sequence_ends_on_the_model_that_it_began_on(start, tmp_path):
    add_model(tmp_path, "m", SUM, summing())
    with start("--model-control-mode=explicit", "--load-model=m") as caller:
        assert add(caller, 1, 5, "S") == 5
        for version in [2, 3]:
            add_model(tmp_path, "m", SUM.replace("Add(before", "Sub(before"), version=version)
            assert caller.server.request("/v2/repository/models/m/load", {}).status == 200
        assert [add(caller, 1, 1), add(caller, 2, 1, "S"), add(caller, 1, 1, "E")] == [6, -1, 7]


def test_a_stop_waits_for_open_sequences(start, tmp_path):
    add_model(tmp_path, "m", SUM, summing())
    with start() as caller:
        add(caller, 1, 5, "S")
        caller.server.process.terminate()
        wait_until(lambda: caller.server.request("/v2/health/ready").status == 503)
        assert error_of(caller.send("m", item(1), **place(2, "S"))).startswith("UNAVAILABLE")
        assert add(caller, 1, 1, "E") == 6
        assert caller.server.process.wait(PATIENCE) == 0


def test_a_sequence_passes_through_an_ensemble(start, tmp_path):
    add_model(tmp_path, "inner", SUM, summing())
    (tmp_path / "m").mkdir()
    (tmp_path / "m/config.pbtxt").write_text(
        'platform: "ensemble" max_batch_size: 1 response_cache { enable: true }'
        + tensors("input", "INT32", 1, "x")
        + tensors("output", "INT32", 1, "y")
        + """ensemble_scheduling { step { model_name: "inner" model_version: -1
            input_map { key: "x" value: "x" } output_map { key: "y" value: "y" } } }"""
    )
    with start("--cache-config=local,size=100000") as caller:
        assert [add(caller, 1, 2, flags) for flags in ["S", "", "", "E"]] == [2, 4, 6, 8]


def test_a_sequence_keeps_its_order_through_a_step_that_has_no_state(start, tmp_path):
    add_model(tmp_path, "inner", SUM, summing())
    probe = Probe(tmp_path, "first", "max_batch_size: 1 instance_group { count: 2 }")
    write_config(
        tmp_path,
        "m",
        'platform: "ensemble" max_batch_size: 1 '
        + tensors("input", "INT32", 1, "x")
        + tensors("output", "INT32", 1, "y")
        + """ensemble_scheduling { step [
            { model_name: "first" model_version: -1
              input_map { key: "x" value: "x" } output_map { key: "y" value: "t" } },
            { model_name: "inner" model_version: -1
              input_map { key: "x" value: "t" } output_map { key: "y" value: "y" } } ] }""",
    )
    with start() as caller:
        calls = [caller.send("m", item(-1), **place(1, "S"))]
        wait_until(lambda: probe.batches)
        calls.append(caller.send("m", item(10), **place(1, "E")))
        wait_until(lambda: caller.server.metric("request_success", "first") == 1)
        assert add(caller, 2, 7, "SE") == 7
        probe.release()
        assert [arrays(call)["y"].item() for call in calls] == [-1, 9]
