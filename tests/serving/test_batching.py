"""Dynamic batching of ONNX models: what is joined is split again, and ragged inputs."""

import numpy as np
import pytest
from scheduling_tools import arrays, batches_of, calling, error_of, tensors
from serving_harness import ADD_SUB, ECHO, LOOKUP, NETWORK, add_model, assert_same, expected_outputs

RAGGED = """g (float[T] x, int32[A] counts, float[B] totals, int32[C] starts, int32[D] longest,
               int32[E,F] shapes, int32[G] flat) => (float[T] doubled, int64[R,L] report) {
    doubled = Add(x, x)
    length = Shape(longest)
    shapes_shape = Shape(shapes)
    any = Constant<value = int64[1] {-1}>()
    shapes_flat = Reshape(shapes, any)
    totals_int = Cast<to=6>(totals)
    lists = Concat<axis=0>(counts, totals_int, starts, shapes_flat, flat)
    wide = Cast<to=7>(lists)
    row = Concat<axis=0>(wide, length, shapes_shape)
    rows = Shape<end=1>(shapes)
    one = Constant<value = int64[1] {1}>()
    size = Concat<axis=0>(rows, one)
    report = Expand(row, size)
}"""
HELPERS = [
    ("counts", "ELEMENT_COUNT", "INT32"),
    ("totals", "ACCUMULATED_ELEMENT_COUNT", "FP32"),
    ("starts", "ACCUMULATED_ELEMENT_COUNT_WITH_ZERO", "INT32"),
    ("longest", "MAX_ELEMENT_COUNT_AS_SHAPE", "INT32"),
    ("shapes", "ITEM_SHAPE", "INT32"),
    ("flat", "ITEM_SHAPE_FLATTEN", "INT32"),
]
RAGGED_CONFIG = (
    batches_of(3)
    + tensors("input", "FP32", "[-1]", "x", extra="allow_ragged_batch: true")
    + tensors("output", "FP32", "[-1]", "doubled")
    + tensors("output", "INT64", "[-1]", "report")
    + 'batch_output { target_name: "doubled" source_input: "x" }'
    + "".join(
        f'batch_input {{ target_name: "{name}" kind: BATCH_{kind} data_type: TYPE_{datatype} '
        'source_input: "x" }'
        for name, kind, datatype in HELPERS
    )
)
# Right for one row alone, as many an exported model is though its first axis is open.
ONE_ROW = """g (float[N,2] x) => (float[N,2] y) <int64[1] first = {0}> {
    row = ReduceSum(x, first)
    same = Equal(row, row)
    flags = Squeeze(same, first)
    ones = Cast<to = 7>(flags)
    y = Tile(row, ones)
}"""

SCALED = "g (float[N,1] x, float factor) => (float[N,1] y) { y = Mul(x, factor) }"


@pytest.fixture(scope="module")
def caller(despina_bin, tmp_path_factory):
    repository = tmp_path_factory.mktemp("batching")
    add_model(repository, "network", NETWORK, batches_of(6))
    add_model(repository, "add_sub", ADD_SUB, batches_of(2))
    add_model(repository, "lookup", LOOKUP, batches_of(3))
    add_model(repository, "echo", ECHO, batches_of(2))
    add_model(repository, "text", ECHO.replace("float", "string"), batches_of(3))
    add_model(repository, "ragged", RAGGED, RAGGED_CONFIG)
    add_model(repository, "one_row", ONE_ROW, batches_of(2))
    add_model(repository, "scaled", SCALED, batches_of(2))
    delayed = "max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: 20000 }"
    add_model(repository, "delayed", ECHO, delayed)
    with calling(despina_bin, repository) as running:
        yield running


def test_requests_share_one_run_and_get_their_own_rows(caller):
    random = np.random.default_rng(0)
    feeds = [{"image": random.normal(size=(n, 1, 5, 7)).astype(np.float32)} for n in [1, 3, 2]]
    calls = [caller.send("network", feed) for feed in feeds]
    for call, feed in zip(calls, feeds, strict=True):
        # The order of a sum differs between the two engines.
        expected = expected_outputs(NETWORK, feed)["scores"]
        np.testing.assert_allclose(arrays(call)["scores"], expected, atol=1e-6, strict=True)
    statistics = caller.statistics("network")
    assert (statistics["execution_count"], statistics["inference_count"]) == (1, 6)
    assert [batch["batch_size"] for batch in statistics["batch_stats"]] == [6]


def test_batch_mates_may_ask_for_different_outputs(caller):
    feeds = {"a": np.float32([[5, 6, 7, 8]]), "b": np.float32([[1, 1, 2, 3]])}
    calls = {name: caller.send("add_sub", feeds, outputs=[name]) for name in ["difference", "sum"]}
    for name, call in calls.items():
        assert_same(arrays(call), {name: expected_outputs(ADD_SUB, feeds)[name]})


def test_strings_are_joined_and_split(caller):
    texts = [
        np.array([[b"", "é".encode()], [b"abc", b"d"]], object),
        np.array([[b"x", b""]], object),
    ]
    calls = [caller.send("text", {"x": x}) for x in texts]
    for call, x in zip(calls, texts, strict=True):
        assert_same(arrays(call), {"y": x})


def test_one_bad_request_does_not_fail_its_batch_mates(caller):
    first, bad, last = [caller.send("lookup", {"index": np.int64([[n]])}) for n in [0, 99, 2]]
    assert error_of(bad).startswith("INVALID_ARGUMENT")
    assert [arrays(call)["value"].item() for call in [first, last]] == [10, 30]


def test_a_model_that_is_wrong_for_a_batch_answers_each_request_alone(caller):
    rows = [np.float32([[1, 2]]), np.float32([[3, 4]])]
    for call, x in [(caller.send("one_row", {"x": x}), x) for x in rows]:
        assert_same(arrays(call), {"y": x})


def test_a_scalar_input_has_one_value_for_a_run(caller):
    for factors in [[3, 3], [3, 5]]:
        feeds = [{"x": np.float32([[7]]), "factor": np.float32([[n]])} for n in factors]
        calls = [caller.send("scaled", feed) for feed in feeds]
        assert [arrays(call)["y"].item() for call in calls] == [7 * n for n in factors]
    mixed = {"x": np.float32([[7], [7]]), "factor": np.float32([[3], [5]])}
    assert "one value of input 'factor'" in error_of(caller.send("scaled", mixed))


def test_another_shape_closes_the_batch(caller):
    short, long = np.float32([[1]]), np.float32([[2, 3]])
    first = caller.queue("echo", {"x": short})
    others = [caller.send("echo", {"x": long})]
    assert_same(arrays(first), {"y": short})
    others.append(caller.send("echo", {"x": long + 2}))
    assert [arrays(call)["y"].tolist() for call in others] == [[[2, 3]], [[4, 5]]]
    assert caller.statistics("echo")["execution_count"] == 2


def test_a_batch_that_does_not_fill_runs_after_the_delay(caller):
    assert_same(caller.infer("delayed", {"x": np.float32([[1]])}), {"y": np.float32([[1]])})
    assert caller.statistics("delayed")["inference_stats"]["queue"]["ns"] >= 20_000_000


def test_ragged_inputs_and_their_helper_tensors(caller):
    inputs = [np.arange(n, dtype=np.float32)[None] + 10 * n for n in [3, 5, 1]]
    calls = [caller.queue("ragged", {"x": x}) for x in inputs[:2]]
    calls.append(caller.send("ragged", {"x": inputs[2]}))
    counts, totals = [3, 5, 1], [3, 8, 9]
    report = np.int64([[*counts, *totals, 0, *totals, *counts, *counts, 5, 3, 1]])
    for call, x in zip(calls, inputs, strict=True):
        assert_same(arrays(call), {"doubled": 2 * x, "report": report})
