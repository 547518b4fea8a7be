"""What a configuration adds to its model: labels, warm-up, checksums and other configurations."""

import hashlib
import os
from pathlib import Path

import numpy as np
import pytest
from scheduling_tools import Probe, calling, tensors, write_config
from serving_harness import ECHO, LOOKUP, add_model, assert_same, json_input, refusal

LABELLED = 'output { name: "y" label_filename: "labels.txt" }'
LABELS = "café\n\ntabby, tabby cat\n"


@pytest.fixture
def start(despina_bin, tmp_path):
    return lambda *flags: calling(despina_bin, tmp_path, *flags)


@pytest.fixture
def refused(despina_bin, tmp_path):
    return lambda *flags: refusal(despina_bin, "--model-repository", tmp_path, *flags)


def labels_of(caller, model="m"):
    outputs = [{"name": "y", "parameters": {"classification": 4}}]
    body = {"inputs": [json_input("x", np.float32([[4, 3, 2, 1]]))], "outputs": outputs}
    classes = caller.server.request(f"/v2/models/{model}/infer", body).json["outputs"][0]["data"]
    return [text.split(":", 2)[2:] for text in classes]


def test_labels_however_they_were_saved(start, tmp_path):
    files = [
        LABELS.encode(),
        LABELS.rstrip().encode(),
        LABELS.replace("é\n", "é \t\n").encode(),
        LABELS.replace("\n", "\r\n").encode("utf-8-sig"),
        LABELS.replace("\n", "\r").encode(),
        LABELS.encode("utf-16"),
    ]
    for index, content in enumerate(files):
        add_model(tmp_path, f"m{index}", ECHO, LABELLED)
        (tmp_path / f"m{index}/labels.txt").write_bytes(content)
    with start() as caller:
        for index in range(len(files)):
            assert labels_of(caller, f"m{index}") == [["café"], [], ["tabby, tabby cat"], []]


def test_labels_in_an_encoding_that_cannot_be_told_are_refused(refused, tmp_path):
    add_model(tmp_path, "m", ECHO, LABELLED)
    (tmp_path / "m/labels.txt").write_bytes(LABELS.encode("cp1252"))
    assert 'labels.txt" is not UTF-8' in refused()


def test_a_repository_whose_real_path_is_out_of_reach(despina_bin, tmp_path):
    """kserve/kserve#4753. The link opens, but names a folder that has been removed."""
    add_model(tmp_path / "models", "m", ECHO, LABELLED)
    (tmp_path / "models/m/labels.txt").write_text(LABELS, encoding="utf-8")
    (tmp_path / "gone").mkdir()
    handle = os.open(tmp_path / "gone", os.O_RDONLY)
    (tmp_path / "gone").rmdir()
    (tmp_path / "link").symlink_to(f"/proc/{os.getpid()}/fd/{handle}/../models")
    with pytest.raises(FileNotFoundError):
        (tmp_path / "link").resolve(strict=True)
    with calling(despina_bin, tmp_path / "link") as caller:
        assert labels_of(caller)[0] == ["café"]
    os.close(handle)


def test_a_repository_in_the_hugging_face_cache(despina_bin, tmp_path):
    add_model(tmp_path / "snapshot", "m", ECHO, LABELLED)
    (tmp_path / "snapshot/m/labels.txt").write_text(LABELS, encoding="utf-8")
    (tmp_path / "blobs").mkdir()
    for index, file in enumerate([path for path in tmp_path.rglob("*") if path.is_file()]):
        file.symlink_to(file.rename(tmp_path / f"blobs/{index}"))
    with calling(despina_bin, tmp_path / "snapshot") as caller:
        assert labels_of(caller)[0] == ["café"]


def sample(name, datatype, data, settings="batch_size: 1"):
    value = f"data_type: TYPE_{datatype} dims: 1 {data}"
    return f'model_warmup {{ name: "s" {settings} inputs {{ key: "{name}" value {{ {value} }} }} }}'


def test_every_instance_warms_up_before_the_model_is_ready(start, tmp_path):
    samples = sample("x", "INT32", "zero_data: true", "batch_size: 3 count: 2")
    samples += sample("x", "INT32", 'input_data_file: "seven"')
    probe = Probe(tmp_path, "m", f"max_batch_size: 4 instance_group {{ count: 2 }} {samples}")
    (tmp_path / "m/warmup").mkdir()
    (tmp_path / "m/warmup/seven").write_bytes(np.int32(7).tobytes())
    with start() as caller:
        assert probe.batches == [[0, 0, 0]] * 4 + [[7]] * 2
        assert caller.statistics("m")["inference_count"] == 0


def test_a_warm_up_that_fails_stops_the_load(start, refused, tmp_path):
    add_model(tmp_path, "m", LOOKUP, sample("index", "INT64", "random_data: true", "batch_size: 4"))
    with start() as caller:
        assert caller.infer("m", {"index": np.int64([[1]])})["value"].item() == 20
    (tmp_path / "m/warmup").mkdir()
    write_config(tmp_path, "m", sample("index", "INT64", 'input_data_file: "data"'))
    for content, cause in [(np.int64(9).tobytes(), "Gather"), (b"abc", "has 3 bytes of data")]:
        (tmp_path / "m/warmup/data").write_bytes(content)
        assert all(part in refused() for part in ["model_warmup 's'", cause])


def test_checksums(start, refused, tmp_path):
    file = add_model(tmp_path, "m", ECHO)
    digest = hashlib.md5(file.read_bytes()).hexdigest()
    parameters = f'parameters {{ key: "MD5:1/model.onnx" value: "{digest}" }}'
    write_config(
        tmp_path, "m", f'model_repository_agents {{ agents {{ name: "checksum" {parameters} }} }}'
    )
    with start() as caller:
        assert caller.server.warnings == []
    file.write_bytes(file.read_bytes() + b"\0")
    assert f"the MD5 checksum of '1/model.onnx' is not '{digest}'" in refused()


def test_a_named_configuration_is_preferred_where_there_is_one(start, tmp_path):
    for name in "ab":
        add_model(tmp_path, name, ECHO, "max_batch_size: 2")
    (tmp_path / "a/configs").mkdir()
    (tmp_path / "a/configs/large.pbtxt").write_text("max_batch_size: 64")
    with start("--model-config-name=large") as caller:
        configs = [caller.server.request(f"/v2/models/{name}/config").json for name in "ab"]
    assert [config["max_batch_size"] for config in configs] == [64, 2]


def test_without_completion_a_configuration_must_be_whole(start, refused, tmp_path):
    add_model(tmp_path, "m", ECHO)
    assert "does not list the model's input 'x'" in refused("--disable-auto-complete-config")
    lists = tensors("input", "FP32", "[-1, 2]", "x") + tensors("output", "FP32", "[-1, 2]", "y")
    write_config(tmp_path, "m", lists)
    with start("--disable-auto-complete-config") as caller:
        assert caller.infer("m", {"x": np.float32([[1, 2]])})["y"].tolist() == [[1, 2]]


def test_the_identity_back_end_and_an_optional_input(start, tmp_path):
    config = 'backend: "identity"' + tensors("output", "STRING", -1, "OUTPUT0", "OUTPUT1")
    config += tensors("input", "STRING", -1, "INPUT1", "INPUT0", extra="optional: true")
    write_config(tmp_path, "m", config)
    a, b = np.array([b"\xff\0", b""], object), np.array([b"b"], object)
    with start() as caller:
        assert_same(caller.infer("m", {"INPUT0": a, "INPUT1": b}), {"OUTPUT0": a, "OUTPUT1": b})
        assert_same(caller.infer("m", {"INPUT1": b}), {"OUTPUT1": b})


@pytest.mark.parametrize(("count", "has_pool"), [(1, False), (2, len(os.sched_getaffinity(0)) > 1)])
def test_a_models_thread_count_limits_its_share_of_the_cores(start, tmp_path, count, has_pool):
    graph = "g (float[N,N] x) => (float[N,N] y) { y = MatMul(x, x) }"
    threads = f'key: "intra_op_thread_count" value {{ string_value: "{count}" }}'
    add_model(
        tmp_path, "m", graph, f'input {{ name: "x" dims: [-1, -1] }} parameters {{ {threads} }}'
    )
    with start() as caller:
        assert caller.infer("m", {"x": np.ones((500, 500), np.float32)})["y"].min() == 500
        tasks = Path(f"/proc/{caller.server.process.pid}/task").glob("*/comm")
        assert any("despina-compute" in name.read_text() for name in tasks) == has_pool
