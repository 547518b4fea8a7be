"""`--fallback onnxruntime`: ONNX Runtime serves what the engine refuses."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from refused_models import FALLBACK, HEADER, INVERSE, LIBRARY, UNKNOWN, add_refused
from serving_harness import (
    ECHO,
    ELEMENT_TYPES,
    add_model,
    assert_same,
    http_request,
    refusal,
    serve,
)
from text_models import (
    TEXTS,
    TOKENIZER,
    USUAL_SETTINGS,
    assert_close,
    embed,
    network,
    usual_vector,
    write_files,
)
from tritonclient.utils import InferenceServerException

MATRICES = np.random.default_rng(0).normal(size=(4, 1, 3, 3)).astype(np.float32) + 4 * np.eye(3)
FEEDS = {"x": np.float32(MATRICES[0])}
TYPES = ELEMENT_TYPES | {"BYTES": ("string", object)}
EVERY_TYPE = (
    "g (float[3,3] x, {}) => (float[3,3] y, {}) {{ y = com.microsoft.Inverse(x) {} }}".format(
        ", ".join(f"{kind}[N] in_{name}" for name, (kind, _) in TYPES.items()),
        ", ".join(f"{kind}[N] out_{name}" for name, (kind, _) in TYPES.items()),
        " ".join(f"out_{name} = Identity(in_{name})" for name in TYPES),
    )
)
LOOKUP = """g (int64[N,1] index) => (float[N,1] y) <float[2,1,1] table = {2, 4}> {
    row = Gather(table, index)
    inverse = com.microsoft.Inverse(row)
    y = Flatten(inverse)
}"""
SCALED = """g (float[3,3] x, float scale) => (float[3,3] y, float total) {
    inverse = com.microsoft.Inverse(x)
    y = Mul(inverse, scale)
    total = ReduceSum<keepdims = 0>(y)
}"""
UNRANKED = "g (float[] x) => (float[] y) { y = com.microsoft.Inverse(x) }"
UNRANKED_CONFIG = """input { name: "x" data_type: TYPE_FP32 dims: [1, 3, 3] }
    output { name: "y" data_type: TYPE_FP32 dims: [1, 3, 3] }"""
# Gives the inverse of a running sum.
RUNNING = """g (float[N,1,1] x, float[N,1,1] old) => (float[N,1,1] y, float[N,1,1] new) {
    new = Add(old, x)
    y = com.microsoft.Inverse(new)
}"""
RUNNING_CONFIG = """max_batch_size: 2
    input { name: "x" data_type: TYPE_FP32 dims: [1, 1] }
    output { name: "y" data_type: TYPE_FP32 dims: [1, 1] }
    sequence_batching { max_sequence_idle_microseconds: 600000000
        state { input_name: "old" output_name: "new" data_type: TYPE_FP32 dims: [1, 1] } }"""
PIPELINE = """platform: "ensemble"
    input { name: "x" data_type: TYPE_FP32 dims: [1, 3, 3] }
    output { name: "y" data_type: TYPE_FP32 dims: [1, 3, 3] }
    ensemble_scheduling { step [
        { model_name: "inverse" model_version: -1
          input_map { key: "x" value: "x" } output_map { key: "y" value: "inverted" } },
        { model_name: "negate" model_version: -1
          input_map { key: "x" value: "inverted" } output_map { key: "y" value: "y" } }
    ] }"""
GATHERS = "max_batch_size: {} dynamic_batching {{ max_queue_delay_microseconds: 600000000 }}"


def assert_inverse(found, matrix):
    np.testing.assert_allclose(found, np.linalg.inv(np.float64(matrix)), atol=1e-6)


def refused_network():
    """Its first table goes through an inverse and back, as a stack of 1 by 1 matrices."""
    model = onnx.load_from_string(network())
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    detour = onnx.parser.parse_graph("""g (float[] table) => (float[] words) {
        axes = Constant<value_ints = [2, 3]>()
        stack = Unsqueeze(table, axes)
        there = com.microsoft.Inverse(stack)
        back = com.microsoft.Inverse(there)
        words = Squeeze(back, axes)
    }""")
    model.graph.initializer[0].name = "table"
    nodes = [*detour.node, *model.graph.node]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model.SerializeToString()


@pytest.fixture(scope="module")
def server(despina_bin, tmp_path_factory):
    repository = tmp_path_factory.mktemp("fallback")
    add_model(repository, "echo", ECHO)
    add_refused(repository, "inverse", INVERSE)
    add_refused(repository, "gathers", INVERSE, GATHERS.format(4))
    add_refused(repository, "instances", INVERSE, "instance_group { count: 3 }")
    add_refused(repository, "types", EVERY_TYPE)
    add_refused(repository, "lookup", LOOKUP, GATHERS.format(2))
    add_refused(repository, "running", RUNNING, RUNNING_CONFIG)
    add_model(repository, "negate", "g (float[N,3,3] x) => (float[N,3,3] y) { y = Neg(x) }")
    write_files(repository / "pipeline", {"config.pbtxt": PIPELINE})
    add_refused(repository, "scaled", SCALED)
    add_refused(repository, "unranked", UNRANKED, UNRANKED_CONFIG)
    files = {"1/model.onnx": refused_network(), "tokenizer.json": TOKENIZER.to_str()}
    write_files(repository / "text", USUAL_SETTINGS | files)
    with serve(despina_bin, "--model-repository", repository, *FALLBACK) as running:
        yield running


@pytest.fixture
def repository(tmp_path):
    add_refused(tmp_path / "models", "inverse", INVERSE)
    return ["--model-repository", tmp_path / "models"]


@pytest.mark.parametrize("door", ["json", "http", "grpc"])
@pytest.mark.parametrize("model", ["inverse", "unranked"])
def test_a_refused_model_is_served(server, door, model):
    assert_inverse(server.infer(door, model, FEEDS)["y"], FEEDS["x"])


def test_the_log_and_a_metric_name_the_models_that_fell_back(server):
    [warning] = [line for line in server.warnings if "'inverse'" in line]
    assert "ONNX Runtime serves it" in warning and "Inverse" in warning
    assert not any("'echo'" in line for line in server.warnings)
    lines = http_request(server.metrics, "/metrics").body.decode().splitlines()
    fell_back = [line for line in lines if line.startswith("despina_model_fallback{")]
    fell_back = [line for line in fell_back if line.endswith(" 1")]
    assert any('"inverse"' in line for line in fell_back)
    assert not any('"echo"' in line for line in fell_back)


def test_the_configuration_is_completed_from_the_graph(server):
    config = server.request("/v2/models/inverse/config").json
    assert (config["max_batch_size"], config["input"][0]["dims"]) == (4, [3, 3])


@pytest.mark.parametrize("count", [0, 3])
def test_every_type_passes_through(server, count):
    values = {name: np.array([1, 0, 100][:count]).astype(kind) for name, (_, kind) in TYPES.items()}
    values["BYTES"] = np.array([b"", "渡轮".encode(), b"a b"][:count], object)
    feeds = {f"in_{name}": array for name, array in values.items()} | {"x": FEEDS["x"][0]}
    outputs = server.infer("grpc", "types", feeds)
    del outputs["y"]
    assert_same(outputs, {f"out_{name}": array for name, array in values.items()})


def test_scalars_go_as_one_element(server):
    outputs = server.infer("http", "scaled", {"x": FEEDS["x"][0], "scale": np.float32([2])})
    assert_inverse(outputs["y"] / 2, FEEDS["x"][0])
    np.testing.assert_allclose(outputs["total"], [outputs["y"].sum()], rtol=1e-5)


@pytest.mark.parametrize("model", ["gathers", "instances"])
def test_concurrent_requests_get_their_own_answers(server, model):
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda x: server.infer("grpc", model, {"x": np.float32(x)}), MATRICES)
        assert_inverse([reply["y"] for reply in replies], MATRICES)
    if model == "gathers":
        assert server.metric("exec_count", model) == 1


def test_a_bad_request_does_not_fail_its_batch_mate(server):
    with ThreadPoolExecutor(2) as pool:
        good, bad = (
            pool.submit(server.infer, "http", "lookup", {"index": np.int64([[index]])})
            for index in [1, 7]
        )
        assert good.result()["y"].tolist() == [[0.25]]
        with pytest.raises(InferenceServerException, match="ONNX Runtime.*out of") as error:
            bad.result()
    assert error.value.status() == "400"


def test_each_sequence_keeps_its_own_state(server):
    def step(sequence, value, **flags):
        x = np.full((1, 1, 1), value, np.float32)
        return server.infer("grpc", "running", {"x": x}, sequence_id=sequence, **flags)["y"].item()

    found = [step(1, 1, sequence_start=True), step(2, 8, sequence_start=True), step(1, 3)]
    found += [step(2, 8, sequence_end=True), step(1, 4, sequence_end=True)]
    assert found == [1, 1 / 8, 1 / 4, 1 / 16, 1 / 8]


def test_an_ensemble_joins_a_refused_model_to_one_on_the_engine(server):
    assert_inverse(-server.infer("http", "pipeline", FEEDS)["y"], FEEDS["x"])


def test_a_refused_model_makes_embeddings(server):
    assert any("'text': ONNX Runtime serves it" in line for line in server.warnings)
    assert_close(embed(server, "text", TEXTS), [usual_vector(text) for text in TEXTS])


def test_without_the_flag_the_refusal_names_it(despina_bin, repository):
    message = refusal(despina_bin, *repository)
    assert "Inverse" in message and "--fallback onnxruntime" in message


def test_a_model_that_both_refuse_has_both_reasons(despina_bin, tmp_path):
    add_refused(tmp_path, "unknown", UNKNOWN)
    message = refusal(despina_bin, "--model-repository", tmp_path, *FALLBACK)
    assert "not supported" in message and "ONNX Runtime cannot load it" in message


def test_a_damaged_file_is_not_passed_on(despina_bin, tmp_path):
    add_model(tmp_path, "damaged", ECHO).write_bytes(b"not a model")
    assert "ONNX Runtime" not in refusal(despina_bin, "--model-repository", tmp_path, *FALLBACK)


@pytest.mark.parametrize("place", ["library path", "package"])
def test_the_library_is_looked_for(despina_bin, repository, tmp_path, place):
    link = tmp_path / "libonnxruntime.so.1"
    link.symlink_to(LIBRARY)
    env = {"LD_LIBRARY_PATH": str(tmp_path)} if place == "library path" else {}
    python = sys.executable if place == "package" else tmp_path / "no-python"
    flags = ["--fallback", "onnxruntime", "--python", python]
    with serve(despina_bin, *repository, *flags, env=env) as server:
        assert_inverse(server.infer("grpc", "inverse", FEEDS)["y"], FEEDS["x"])


def test_a_library_that_cannot_be_used_is_named(despina_bin, repository, tmp_path):
    (tmp_path / "empty.so").touch()
    for name in ["empty.so", "absent.so"]:
        flags = ["--fallback=onnxruntime", "--onnxruntime-library", tmp_path / name]
        message = refusal(despina_bin, *repository, *flags)
        assert name in message and "Inverse" in message


def test_the_library_is_not_needed_until_a_model_is_refused(despina_bin, tmp_path):
    add_model(tmp_path, "echo", ECHO)
    flags = ["--fallback=onnxruntime", "--onnxruntime-library", tmp_path / "absent.so"]
    with serve(despina_bin, "--model-repository", tmp_path, *flags) as server:
        assert server.request("/v2/health/ready").status == 200


def test_no_thread_leaves_the_allowed_cores(despina_bin, repository):
    """microsoft/onnxruntime#7207: by default it pins a thread to each of the host's cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        with serve(despina_bin, *repository, *FALLBACK) as server:
            server.infer("http", "inverse", FEEDS)
            for thread in Path(f"/proc/{server.process.pid}/task").iterdir():
                assert os.sched_getaffinity(int(thread.name)) == {min(allowed)}
    finally:
        os.sched_setaffinity(0, allowed)


def test_a_model_and_its_data_may_be_links_to_blobs(despina_bin, tmp_path):
    """microsoft/onnxruntime#27353: the Hugging Face cache's layout."""
    model = onnx.parser.parse_model(HEADER + LOOKUP)
    model.graph.initializer[0].CopyFrom(
        onnx.numpy_helper.from_array(np.float32([[[2]], [[4]]]), "table")
    )
    snapshot, blobs = tmp_path / "snapshot", tmp_path / "blobs"
    snapshot.mkdir()
    blobs.mkdir()
    external = {"save_as_external_data": True, "location": "model.onnx_data", "size_threshold": 0}
    onnx.save(model, snapshot / "model.onnx", **external)
    for index, file in enumerate(list(snapshot.iterdir())):
        file.symlink_to(file.rename(blobs / str(index)))
    with serve(despina_bin, snapshot / "model.onnx", *FALLBACK) as server:
        assert server.infer("grpc", "model", {"index": np.int64([[1]])})["y"].tolist() == [[0.25]]
