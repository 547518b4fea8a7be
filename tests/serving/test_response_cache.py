"""The response cache."""

import numpy as np
import pytest
from scheduling_tools import calling, error_of
from serving_harness import ADD_SUB, ECHO, LOOKUP, add_model, assert_same, model_bytes

CACHED = "response_cache { enable: true }"
X = np.float32([[1, 2, 3, 4]])


@pytest.fixture
def start(despina_bin, tmp_path):
    return lambda *flags, size=1 << 20: calling(
        despina_bin, tmp_path, f"--cache-config=local,size={size}", *flags
    )


def counts(caller, model="m"):
    """Hits, misses and runs."""
    statistics = caller.statistics(model)
    hits, misses = (statistics["inference_stats"][f"cache_{k}"]["count"] for k in ["hit", "miss"])
    return hits, misses, statistics["execution_count"]


def test_a_repeated_request_does_not_run_and_only_where_that_is_asked_for(start, tmp_path):
    add_model(tmp_path, "m", ECHO, CACHED)
    add_model(tmp_path, "uncached", ECHO)
    with start() as caller:
        for model in ["m", "uncached"] * 3:
            assert_same(caller.infer(model, {"x": X}), {"y": X})
        assert (counts(caller), counts(caller, "uncached")) == ((2, 1, 1), (0, 0, 3))


def test_the_same_bytes_in_another_shape_or_for_other_outputs_are_another_request(start, tmp_path):
    add_model(tmp_path, "m", ECHO, CACHED)
    add_model(tmp_path, "two", ADD_SUB, CACHED)
    with start() as caller:
        for x in [X, X.reshape(2, 2), X.reshape(4, 1)]:
            assert_same(caller.infer("m", {"x": x}), {"y": x})
        for feeds in [{"a": X, "b": 3 * X}, {"b": X, "a": 3 * X}, {"a": 3 * X, "b": X}]:
            expected = {"sum": 4 * X, "difference": feeds["a"] - feeds["b"]}
            for name, y in expected.items():
                assert_same(caller.infer("two", feeds, outputs=[name]), {name: y})
        assert (counts(caller), counts(caller, "two")) == ((0, 3, 3), (2, 4, 4))


def test_a_failure_is_not_stored(start, tmp_path):
    add_model(tmp_path, "m", LOOKUP, CACHED)
    with start() as caller:
        for _ in range(2):
            error_of(caller.send("m", {"index": np.int64([[9]])}))
        assert caller.server.metric("request_failure", "m", "BACKEND") == 2


def test_the_least_recently_used_answer_goes_first(start, tmp_path):
    add_model(tmp_path, "m", ECHO, CACHED)
    with start(size=25_000) as caller:
        hits = []
        for value, length in [
            (1, 2500),
            (2, 2500),
            (1, 2500),
            (3, 2500),
            (4, 9000),
            (1, 2500),
            (2, 2500),
        ]:
            caller.infer("m", {"x": np.full((1, length), value, np.float32)})
            hits.append(counts(caller)[0])
    assert hits == [0, 0, 1, 1, 1, 2, 2]


def test_a_reload_forgets_the_old_answers(start, tmp_path):
    file = add_model(tmp_path, "m", ECHO, CACHED)
    with start("--model-control-mode=explicit", "--load-model=m") as caller:
        caller.infer("m", {"x": X})
        file.write_bytes(model_bytes(ECHO.replace("Identity", "Neg")))
        caller.server.request("/v2/repository/models/m/load", {})
        assert_same(caller.infer("m", {"x": X}), {"y": -X})
