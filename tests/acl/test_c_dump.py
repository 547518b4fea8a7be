"""Dumps, through `programs/dump.c`."""

import csv
import json
import re
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest
from dump_files import NAME, File, assert_all_close, every_tensor, read_files
from system_tools import every_mode

X = np.float32([[1, -2, 3, -4], [5, -6, 7, 0]])
GRAPHS = {
    "first": """own_name (float[2, 4] x) => (float[2, 2] y)
        <float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}>
        { [product] p = MatMul(x, w) [act] r = Relu(p) [last] y = Softmax(r) }""",
    # Its output takes more than one chunk.
    "second": """g (float[2, 4] x) => (float[40000, 2, 4] y)
        <int64[3] shape = {40000, 2, 4}> { [wide] y = Expand(x, shape) }""",
    "failing": """g (float[2, 4] x) => (float[2, 4] y)
        <float[2] table = {1, 2}> { i = Cast<to = 7>(x) [lookup] y = Gather(table, i) }""",
}


def parse(graph):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + graph)


@pytest.fixture
def dump(run, atc, tmp_path, monkeypatch):
    """Runs a scenario, with a configuration file for each further argument."""
    monkeypatch.chdir(tmp_path)
    Path("received").mkdir()
    for name, graph in GRAPHS.items():
        atc(parse(graph).SerializeToString(), name=name)

    def dump(scenario, *configurations, **options):
        for index, keys in enumerate(configurations):
            text = keys if isinstance(keys, bytes) else json.dumps({"dump": keys}).encode()
            Path(f"{index}.json").write_bytes(text)
        return run("dump", scenario, *(f"{i}.json" for i in range(len(configurations))), **options)

    return dump


def listing(paths):
    """The folders under that of the time, with the type and the name of each file's operator."""
    return ["/".join([*p.parts[-5:-1], *NAME.fullmatch(p.name).group(1, 2)]) for p in paths]


def listed(folder="out"):
    return listing(file.path for file in read_files(folder))


def check_values(files, model):
    tensors = {name: x for file in files for name, x in file.tensors.items()}
    assert_all_close(tensors, every_tensor(parse(GRAPHS[model]), {"x": X}))


def received(result):
    paths = [Path(line) for line in result.stdout.splitlines()]
    assert all(path.is_absolute() and not path.parent.exists() for path in paths)
    return listing(paths), [File(Path(f"received/{index}")) for index in range(len(paths))]


OUT = {"dump_path": "out"}
FIRST = ["0/first/1/0/Data/x", "0/first/1/0/MatMul_Relu/act", "0/first/1/0/Softmax/last"]
SECOND = ["0/second/2/0/Data/x", "0/second/2/0/Expand/wide"]


@every_mode
def test_two_models_with_two_settings(dump, mode):
    first = OUT | {"dump_mode": "all", "dump_list": [{"model_name": "first", "layer": ["product"]}]}
    second = {"dump_path": "other/deep", "dump_list": [{}]}
    dump("two_models_two_settings", first, second, mode=mode)
    assert (listed(), listed("other")) == (["0/first/1/0/MatMul/product"], SECOND)
    [file] = read_files("out")
    assert list(file.tensors) == ["x", "w", "p"] and re.fullmatch(r"\d{14}", file.path.parts[1])
    check_values([file], "first")
    check_values(read_files("other"), "second")


@every_mode
def test_only_the_first_execution(dump, mode):
    dump("only_the_first_execution", OUT | {"dump_list": [{"model_name": "own_name"}]}, mode=mode)
    assert listed() == FIRST
    check_values(read_files("out"), "first")


@every_mode
def test_one_model_to_a_callback(dump, mode):
    names, files = received(dump("one_model_to_a_callback", mode=mode))
    assert names == FIRST and not any(file.inputs for file in files)
    check_values(files, "first")


@every_mode
def test_two_models_to_a_callback(dump, mode):
    names, files = received(dump("two_models_to_a_callback", mode=mode))
    assert names == FIRST + SECOND
    check_values(files[3:], "second")


def test_settings_apply_to_a_callback_and_no_file_is_written(dump):
    names, _ = received(dump("one_model_to_a_callback", OUT | {"dump_list": [{"layer": ["last"]}]}))
    assert names == FIRST[2:] and not Path("out").exists()


@pytest.mark.parametrize(
    ("keys", "files"),
    [({"dump_list": [{}]}, FIRST), ({"dump_op_switch": "on"}, []), ({"dump_debug": "on"}, [])],
)
def test_a_dump_in_the_file_of_aclinit_rules_out_a_cycle(dump, keys, files):
    dump("configured_by_init", OUT | keys)
    assert listed() == files


def test_calls_out_of_order_fail_and_an_earlier_model_is_not_dumped(dump):
    assert "loaded already" in dump("out_of_order", OUT, mode="strict").stderr
    assert listed() == SECOND


@every_mode
def test_the_end_waits_for_queued_runs_of_a_model_from_memory(dump, mode):
    dump("from_memory_on_a_stream", OUT | {"dump_mode": "all", "dump_all_nodes": "on"}, mode=mode)
    files = read_files("out")
    assert [file.header.op_name for file in files] == ["x", "product", "act", "last"] * 2
    assert NAME.fullmatch(files[0].path.name)[4] != "0"
    check_values(files, "first")


@pytest.mark.parametrize(
    ("keys", "runs"),
    [
        (OUT | {"dump_step": "0|2"}, "02"),
        (OUT | {"dump_step": 1, "dump_mode": " ALL", "dump_level": "op"}, "1"),
        (OUT | {"dump_list": [], "dump_every": 2}, "02"),
        (b'\xef\xbb\xbf{"dump":\r\n{"dump_path": "out/"}}\r\n', "012"),
    ],
)
def test_settings_as_people_write_them(dump, keys, runs):
    assert dump("configure", keys).stdout == "0 "
    assert {file.path.parent.name for file in read_files("out")} == set(runs)


@pytest.mark.parametrize(
    ("keys", "answer"),
    [
        (b"{}", '100009 .* no key "dump"'),
        (b'{"dump": {"dump_path": "out",}}', "100006 .* line 1"),
        ([], "100009 .* dump: it must be an object"),
        ({}, "100009 .* dump_path: it is missing"),
        ({"dump_path": ""}, "100009 .* dump_path: "),
        (OUT | {"dump_mdoe": "all"}, '100009 .* "dump_mdoe"'),
        (OUT | {"dump_mode": "both"}, '100009 .* dump_mode: "both"'),
        (OUT | {"dump_step": "3-1"}, '100009 .* dump_step: "3-1"'),
        (OUT | {"dump_every": 0}, "100009 .* dump_every: "),
        (OUT | {"dump_md5": "on"}, "100009 .* dump_md5: "),
        (OUT | {"dump_scene": "all"}, '100009 .* dump_scene: "all"'),
        (OUT | {"dump_list": {}}, "100009 .* dump_list: it must be a list"),
        (OUT | {"dump_list": [{"layer": "act"}]}, "100009 .* layer: it must be a list"),
        (OUT | {"dump_list": [], "dump_op_switch": "off"}, "100009 .* dump_list: it is empty"),
        (OUT | {"dump_list": [{}], "dump_debug": "on"}, "100009 .* dump_debug: "),
        ({"dump_path": "first.om/out"}, "100004 aclmdlFinalizeDump: .* cannot make the folder"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_setting_is_named(dump, keys, answer):
    assert re.match(answer, dump("configure", keys).stdout)


def test_a_model_that_never_ran_is_warned_of(dump):
    result = dump("configure", OUT | {"dump_list": [{"model_name": "frist"}]})
    assert result.stderr == '[WARNING] no model named "frist" has run\n'


def test_a_failing_callback_is_reported_at_the_end(dump):
    dump("failing_callback")


def test_a_failing_models_inputs_are_kept_with_no_path(dump):
    dump("failing_model", {"dump_scene": "lite_exception"})
    assert listed("extra-info/data-dump") == ["0/failing/2/0/Gather/lookup"]
    [file] = read_files("extra-info")
    assert [x.tolist() for x in file.inputs] == [[1, 2], X.tolist()]


@every_mode
def test_single_operators(dump, mode):
    keys = {"dump_op_switch": "on", "dump_mode": "all", "dump_scene": "lite_exception"}
    dump("operators", OUT | keys, mode=mode)
    product, quotient, failed = read_files("out")
    assert re.fullmatch(r"out/\d+/0/InplaceMul\.aclnnInplaceMul_0\.0\.\d+\.\d+", str(product.path))
    np.testing.assert_array_equal([*product.inputs, *product.outputs], [X.T, X.T, X.T**2])
    np.testing.assert_array_equal(quotient.tensors["out"], np.where(X.T, 1, np.nan))
    assert failed.tensors["index"].tolist() == [0, 1, 2, 9] and "9" in failed.attributes["failure"]


def test_single_operators_statistics_share_one_table(dump):
    dump("operators", OUT | {"dump_op_switch": "on", "dump_data": "stats"})
    [path] = Path("out").glob("*/0/*")
    rows = [(r["Op Type"], r["Max Value"], r["NaN Count"]) for r in csv.DictReader(path.open())]
    assert rows == [("InplaceMul", "49.0", "0"), ("Div", "1.0", "1")]


def test_an_overflow_has_a_status_record_beside_it(dump):
    dump("operators", OUT | {"dump_debug": "on"})
    quotient, status = sorted(read_files("out"), key=lambda file: file.path.name)
    task, stream, time = NAME.fullmatch(quotient.path.name).group(3, 4, 5)
    assert quotient.path.name.startswith("Div.") and len(quotient.inputs) == 2
    assert status.path.name == f"Opdebug.Node_OpDebug.{task}.{stream}.{time}"
    [record] = status.outputs
    assert record.nbytes == 2048 and struct.unpack_from("<3Q", record, 1024)[2] != 0
    assert struct.unpack_from("<3Q", record, 256) == (65535, int(stream), int(task))
