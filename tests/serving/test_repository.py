"""Model repositories and `config.pbtxt`."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format
from serving_harness import (
    ADD_SUB,
    ECHO,
    LOOKUP,
    add_model,
    assert_same,
    expected_outputs,
    refusal,
    serve,
)
from tritonclient.grpc import model_config_pb2
from tritonclient.utils import InferenceServerException

FIXED = "g (float[2,3] x) => (float[2,3] y) { y = Relu(x) }"
SCALAR = "g (float x) => (float y) { y = Sqrt(x) }"
THREADS = 'parameters { key: "intra_op_thread_count" value { string_value: "%s" } }'
LISTED = """
input [ { name: "x" data_type: TYPE_FP32 dims: %s } ]
output [ { name: "y" data_type: TYPE_FP32 dims: %s } ]
"""


@pytest.fixture
def start(despina_bin, tmp_path):
    return lambda: serve(despina_bin, "--model-repository", tmp_path)


@pytest.mark.parametrize(
    ("graph", "config", "max_batch_size", "shape"),
    [
        (ECHO, None, 4, [-1, -1]),
        (ECHO, "", 4, [-1, -1]),
        (ECHO, "max_batch_size: 64", 64, [-1, -1]),
        (ECHO, 'input { name: "x" dims: [ 3 ] }', 4, [-1, 3]),
        (ECHO, 'input { name: "x" dims: [ -1, 3 ] }', 0, [-1, 3]),
        (ECHO, LISTED % ("[ 5, -1 ]", "[ 5, -1 ]"), 0, [5, -1]),
        (FIXED, None, 0, [2, 3]),
        (FIXED.replace("2,3", "1,3"), "max_batch_size: 1" + LISTED % (3, 3), 1, [-1, 3]),
        (ECHO, THREADS % -1, 4, [-1, -1]),
        (LOOKUP, None, 4, [-1, 1]),
        (SCALAR, None, 0, [1]),
    ],
)
def test_the_batch_axis(start, tmp_path, graph, config, max_batch_size, shape):
    add_model(tmp_path, "m", graph, config)
    with start() as server:
        assert server.request("/v2/models/m/config").json["max_batch_size"] == max_batch_size
        assert server.request("/v2/models/m").json["inputs"][0]["shape"] == shape


@pytest.mark.parametrize(
    ("graph", "config", "name", "sent", "seen", "returned"),
    [
        (SCALAR, None, "x", [1], [], [1]),
        (SCALAR, LISTED % (("[1] reshape { shape: [] }",) * 2), "x", [1], [], [1]),
        (SCALAR, LISTED % ("[1, 1]", "[1] reshape { shape: [1] }"), "x", [1, 1], [], [1]),
        (SCALAR, "max_batch_size: 4" + LISTED % (1, 1), "x", [1, 1], [], [1, 1]),
        (FIXED, LISTED % ("[6] reshape { shape: [2, 3] }", "[2, 3]"), "x", [6], [2, 3], [2, 3]),
        (
            ECHO,
            "max_batch_size: 2" + LISTED % ("[-1]", "[1, -1] reshape { shape: [-1] }"),
            "x",
            [2, 3],
            [2, 3],
            [2, 1, 3],
        ),
    ],
)
def test_reshape(start, tmp_path, graph, config, name, sent, seen, returned):
    """triton-inference-server/server#4820 is the second case: the model gets a true scalar."""
    add_model(tmp_path, "m", graph, config)
    x = np.arange(4, 4 + np.prod(sent), dtype=np.float32)
    expected = expected_outputs(graph, {name: x.reshape(seen)})["y"]
    with start() as server:
        found = server.infer("grpc", "m", {name: x.reshape(sent)})
    assert_same(found, {"y": expected.reshape(returned)})


def test_only_listed_outputs_are_served(start, tmp_path):
    add_model(tmp_path, "m", ADD_SUB, 'output { name: "difference" }' * 2)
    feeds = {"a": np.float32([[5, 6, 7, 8]]), "b": np.float32([[1, 1, 2, 3]])}
    with start() as server:
        found = server.infer("http", "m", feeds)
    assert_same(found, {"difference": expected_outputs(ADD_SUB, feeds)["difference"]})


def test_rows_beyond_the_batch_are_an_error_and_not_cut_off(start, tmp_path):
    """triton-inference-server/server#3833"""
    add_model(tmp_path, "m", "g (float[N,2] x) => (float[M,2] y) { y = Concat<axis=0>(x, x) }")
    with (
        start() as server,
        pytest.raises(InferenceServerException, match=r"'y' has shape \[2, 2\] for a batch of 1"),
    ):
        server.infer("http", "m", {"x": np.float32([[1, 2]])})


@pytest.mark.parametrize(
    ("policy", "versions"),
    [
        ("", ["10"]),
        ("version_policy { latest { num_versions: 2 } }", ["2", "10"]),
        ("version_policy { all {} }", ["1", "2", "10"]),
        ("version_policy { specific { versions: [2, 1] } }", ["1", "2"]),
    ],
)
def test_versions(start, tmp_path, policy, versions):
    for version in [1, 2, 10, "011", "old"]:
        add_model(tmp_path, "m", ECHO, policy, version)
    with start() as server:
        assert server.request("/v2/models/m").json["versions"] == versions


def test_a_named_version_that_has_no_folder_is_warned_about(start, tmp_path):
    add_model(tmp_path, "m", ECHO, "version_policy { specific { versions: [1, 2] } }")
    with start() as server:
        assert server.request("/v2/models/m").json["versions"] == ["1"]
        assert "version 2 of version_policy (it has no folder)" in server.warnings[0]


def test_the_forms_of_a_model_file(start, despina_bin, tmp_path):
    source = add_model(tmp_path, "compiled", ECHO)
    subprocess.run([despina_bin, "compile", source, "-o", source.with_suffix(".om")], check=True)
    source.unlink()
    renamed = add_model(tmp_path, "renamed", ECHO, 'default_model_filename: "été.onnx"')
    renamed.rename(renamed.with_name("été.onnx"))
    nested = add_model(tmp_path, "nested", ECHO)
    content = nested.read_bytes()
    nested.unlink()
    nested.mkdir()
    (nested / "model.onnx").write_bytes(content)
    x = np.float32([[1, 2]])
    with start() as server:
        for name in ["compiled", "renamed", "nested"]:
            assert_same(server.infer("http", name, {"x": x}), {"y": x})


def test_links_are_followed_and_clutter_is_passed_over(despina_bin, tmp_path):
    """triton-inference-server/server#3786"""
    real = tmp_path / "real"
    add_model(tmp_path / "elsewhere", "m", ECHO)
    for folder in [".ipynb_checkpoints", "__MACOSX", "../elsewhere/m/.ipynb_checkpoints"]:
        (real / folder).mkdir(parents=True)
    (real / "README.md").touch()
    (real / "m").symlink_to("../elsewhere/m")
    (tmp_path / "link").symlink_to(real)
    with serve(despina_bin, "--model-repository", tmp_path / "link") as server:
        assert server.request("/v2/models/m/ready").status == 200


EVERY_SETTING = (Path(__file__).parent / "every_setting.pbtxt").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "saved",
    [
        EVERY_SETTING.encode(),
        EVERY_SETTING.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        EVERY_SETTING.encode("cp1252"),
    ],
    ids=["clean", "notepad", "cp1252"],
)
def test_a_full_configuration_is_read_as_by_protobuf_and_warned_about_once(start, tmp_path, saved):
    add_model(tmp_path, "m", ECHO, saved)
    (tmp_path / "m/labels.txt").touch()
    with start() as server, server.client("grpc") as client:
        found, log = client.get_model_config("m").config, server.log
    expected = text_format.Parse(EVERY_SETTING, model_config_pb2.ModelConfig())
    expected.instance_group[0].kind = model_config_pb2.ModelInstanceGroup.KIND_CPU
    expected.instance_group[0].ClearField("gpus")
    assert found == expected
    (warning,) = re.findall("(?m)^W.*no effect: (.*)", log)
    assert warning.split(", ") == [
        "KIND_GPU (the model runs on the CPU)",
        "cc_model_filenames",
        "instance_group.gpus",
        "instance_group.rate_limiter (it needs --rate-limit=execution_count)",
        "optimization",
        "parameter 'execution_mode'",
        "repository agent 'relocation'",
        "response_cache (it needs --cache-config)",
    ]


def test_a_configuration_that_is_honoured_gets_no_warning(start, tmp_path):
    config = "max_batch_size: 8 instance_group { kind: KIND_CPU count: 1 }" + LISTED % (3, 3)
    add_model(tmp_path, "m", ECHO, config)
    with start() as server:
        assert server.warnings == []


BROKEN = [
    (ECHO, "\nmax_batch: 8", "config.pbtxt\": line 2: field 'max_batch' not found"),
    (ECHO, "#" * (5 << 20), "is over 4194304 bytes long"),
    (ECHO, 'name: "other"', "the name 'other', which must be that of its folder"),
    (ECHO, 'backend: "python"', "has no model.py"),
    (ECHO, 'platform: "pytorch_libtorch"', "not supported; export the model with torch.onnx"),
    (ECHO, 'backend: "vllm"', "'vllm' is not supported; the back ends are onnxruntime, python"),
    (ECHO, 'platform: "ensemble"', "an ensemble needs ensemble_scheduling"),
    (ECHO, 'sequence_batching { state { output_name: "s" } }', "state 's': it has no data_type"),
    (ECHO, "dynamic_batching { preferred_batch_size: 5 }", "has 5, but max_batch_size is 4"),
    (ECHO, "dynamic_batching { priority_levels: 2 }", "default_priority_level is 0"),
    (ECHO, 'output { name: "y" label_filename: "absent.txt" }', "absent.txt"),
    (ECHO, THREADS % "x", "not a count"),
    (ECHO, "max_batch_size: -1", "max_batch_size is -1"),
    (FIXED, "max_batch_size: 1", "no variable first axis to batch on"),
    (FIXED.replace("2,3", "1,3"), "max_batch_size: 8", "no variable first axis to batch on"),
    (ECHO, 'input { name: "z" }', "lists input 'z', but the model has 'x'"),
    (ECHO, 'output [{ name: "y" }, { name: "y" dims: 3 }]', "output 'y' is listed twice"),
    (
        ADD_SUB,
        'input { name: "a" dims: [-1, 4] } output { name: "difference" }',
        "does not list the model's input 'b'",
    ),
    (ECHO, 'input { name: "x" data_type: TYPE_INT8 }', "TYPE_INT8, but the model has TYPE_FP32"),
    (FIXED, LISTED % ("[2, 4]", "[2, 3]"), "the shape [2, 4], but the model has [2, 3]"),
    (ECHO, "max_batch_size: 2" + LISTED % ("[-1, -1]", "[-1]"), "dims leave out the first axis"),
    (ECHO, LISTED % ("[-2, 1]", "[1, 1]"), "below -1"),
    (FIXED, LISTED % ("[5] reshape { shape: [2, 3] }", "[2, 3]"), "differ in their elements"),
    (ECHO, 'default_model_filename: "../1/model.onnx"', "'../1/model.onnx' is outside"),
    (ECHO, 'default_model_filename: "absent.onnx"', "absent.onnx"),
    (ECHO, "version_policy { specific { versions: 2 } }", "version 2, which has no folder"),
    (ECHO, "version_policy { latest {} }", "selects no version"),
    (ECHO, "instance_group { count: 100000 }", "the limit is 1024"),
    (ECHO.replace("Identity(x)", "example.Unheard(x)"), None, "Unheard"),
]


def test_every_model_that_cannot_load_is_named_with_its_cause(despina_bin, tmp_path):
    causes = {f"m{index}": cause for index, (_, _, cause) in enumerate(BROKEN)}
    for name, (graph, config, _) in zip(causes, BROKEN, strict=True):
        add_model(tmp_path, name, graph, config)
    add_model(tmp_path, "good", ECHO)
    add_model(tmp_path, "cut", ADD_SUB).write_bytes(b"\x08\x08\x3a\x7f")
    add_model(tmp_path, "fileless", ECHO).unlink()
    (tmp_path / "stray").mkdir()
    causes |= {"cut": "model.onnx", "fileless": "no model.onnx", "stray": "no version folder"}
    parts = re.split(r"\n  model '(\w+)': ", refusal(despina_bin, "--model-repository", tmp_path))
    reported = dict(zip(parts[1::2], parts[2::2], strict=True))
    assert reported.keys() == causes.keys()
    assert {name: text for name, text in reported.items() if causes[name] not in text} == {}


def test_a_wrong_path(despina_bin, tmp_path):
    assert "holds no model" in refusal(despina_bin, "--model-repository", tmp_path)
    assert "cannot read the folder" in refusal(despina_bin, "--model-repository", tmp_path / "x")
    assert "use --model-repository" in refusal(despina_bin, tmp_path)
    assert "absent.onnx" in refusal(despina_bin, tmp_path / "absent.onnx")
