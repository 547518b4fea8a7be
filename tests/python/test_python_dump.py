"""What a dump holds, through `InferenceSession.dump` and `read_dump`."""

import csv
import hashlib
import json
import os
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from dump_files import NAME, assert_all_close, assert_close, every_tensor, read_files, stored_model
from graphs import Graph, f32, floats, i64

import despina


def load(model, **options):
    return despina.InferenceSession(model.SerializeToString(), **options)


def parse(graph):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + graph)


def records_of(model, feeds, runs=1, **settings):
    session, records = load(model), []
    with session.dump(records.append, **settings):
        for _ in range(runs):
            session.run(None, feeds)
    return records


def tensors_of(records):
    return {name: x for r in records for name, x in (r.inputs | r.outputs).items()}


@pytest.mark.parametrize("name", ["convnet", "encoder", "wide"])
@pytest.mark.parametrize("all_nodes", [False, True])
def test_files_hold_the_models_own_tensors_and_the_answer_keeps_its_bits(name, all_nodes, tmp_path):
    model, feeds = stored_model(name)
    session, expected = load(model), every_tensor(model, feeds)
    [before] = session.run(None, feeds)
    with session.dump(tmp_path, mode="all", all_nodes=all_nodes) as dump:
        [during] = session.run(None, feeds)
    assert during.tobytes() == before.tobytes()

    files = read_files(tmp_path)
    assert {file.path.parent for file in files} == {dump.folder / f"0/{name}/1/0"}
    assert len(files) == dump.records == len(list(files[0].path.parent.iterdir()))
    assert_all_close({key: x for file in files for key, x in file.tensors.items()}, expected)
    records = list(despina.read_dump(tmp_path))
    assert_all_close(tensors_of(records), expected)
    assert any(record.unfused for record in records) == all_nodes
    if not all_nodes:
        assert records[-1].outputs["output"].tobytes() == during.tobytes()
        assert any(len(record.nodes) > 1 for record in records)


def test_all_nodes_gives_each_its_inputs_in_its_own_order():
    model, feeds = stored_model("convnet")
    records = {r.name: r for r in records_of(model, feeds, mode="all", all_nodes=True)}
    assert list(records) == ["image", *(node.name for node in model.graph.node)]
    for node in model.graph.node:
        record = records[node.name]
        found = record.operator, list(record.inputs), list(record.outputs)
        assert found == (node.op_type, node.input, node.output)


@pytest.mark.parametrize(("mode", "sides"), [("input", (True, False)), ("output", (False, True))])
def test_a_mode_keeps_one_side(mode, sides):
    records = records_of(*stored_model("convnet"), mode=mode)
    assert {(bool(r.inputs), bool(r.outputs)) for r in records} == {sides}


def test_a_layer_that_is_fused_away_comes_from_a_second_run():
    model, feeds = stored_model("convnet")
    layers = ["Conv_0", "GlobalAveragePool_11_out", "image"]
    records = records_of(model, feeds, layers=layers)
    found = {record.name: record.unfused for record in records}
    assert found == {"image": False, "GlobalAveragePool_11": False, "Conv_0": True}
    assert_all_close(tensors_of(records), every_tensor(model, feeds))


def test_a_layer_that_nothing_computes_is_warned_of():
    with pytest.warns(UserWarning, match='"Conv_99"'):
        assert records_of(*stored_model("convnet"), layers=["Conv_99"]) == []


def test_rows_that_the_run_leaves_out_are_dumped_whole():
    g = Graph()
    hidden = g.Relu(g.MatMul(g.input(floats(2, 9, 8)), floats(8, 8)))
    model = g.model(g.MatMul(g.Gather(hidden, i64(0), axis=1), floats(8, 3)))
    records = records_of(model, g.feeds, mode="all")
    assert_all_close(tensors_of(records), every_tensor(model, g.feeds))
    unfused = {record.name: record.unfused for record in records}
    assert unfused[hidden] and not unfused["MatMul_3"]


def test_a_node_of_many_steps_is_one_record():
    g = Graph()
    outputs = g.LSTM(
        g.input(floats(4, 2, 3)), floats(1, 20, 3), floats(1, 20, 5), hidden_size=5, outputs=3
    )
    model = g.model(*outputs)
    _, record = records_of(model, g.feeds, mode="all")
    assert (record.operator, list(record.inputs)) == ("LSTM", ["x0", "w0", "w1"])
    assert sorted(record.outputs) == outputs
    assert_all_close(record.outputs, every_tensor(model, g.feeds))


def test_nodes_of_one_name_stay_apart():
    model = parse("g (float[2] x) => (float[2] y) { [n] a = Exp(x) [n] y = Neg(a) }")
    assert [r.operator for r in records_of(model, {"x": f32([1, 2])})] == ["Data", "Exp", "Neg"]


def test_a_float16_model_has_its_own_names():
    g = Graph()
    x, w = floats(3, 4).astype("f2"), floats(4, 4).astype("f2")
    product = g.MatMul(g.input(x), w)
    tensors = tensors_of(records_of(g.model(g.Softmax(product)), g.feeds, mode="all"))
    assert list(tensors) == ["x0", "w0", product, "Softmax_1"]
    assert tensors["w0"].dtype == tensors["Softmax_1"].dtype == np.float16
    assert_close(tensors[product], x.astype("f4") @ w.astype("f4"))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4, "?"])
def test_every_type_comes_back(dtype, tmp_path):
    g, x = Graph(opset=21), np.arange(-3, 3).reshape(2, 3).astype(dtype)
    session, records = g.session(g.Transpose(g.input(x))), []
    with session.dump(tmp_path), session.dump(records.append, content="statistics"):
        session.run(None, g.feeds)
    [found] = list(despina.read_dump(tmp_path))[1].outputs.values()
    assert found.dtype == x.dtype and found.tobytes() == x.T.tobytes()
    assert records[0].statistics["x0"]["min"] == x.astype("f4").min()


LOOP = """g (float[2] x, int64 n) => (float[2] y) { [loop] y = Loop(n, "", x) <body = b
    (int64 i, bool go, float[2] a) => (bool on, float[2] twice)
    { on = Identity(go) [double] twice = Add(a, a) }> }"""


def test_each_turn_of_a_loop_is_dumped_and_then_its_result():
    records = records_of(parse(LOOP), {"x": f32([1, 2]), "n": i64(3)}, layers=["double", "loop"])
    found = [(r.name, *(x[0] for x in r.outputs.values())) for r in records]
    assert found == [("double", 2), ("double", 4), ("double", 8), ("loop", 8)]


def test_an_unfused_run_takes_no_random_numbers_from_the_answers():
    model = parse("""g (float[2, 2] x) => (float[2, 2] y)
        { r = RandomUniformLike<seed = 1.0>(x) p = MatMul(r, x) y = Relu(p) }""")
    plain, dumped, feeds = load(model), load(model), {"x": floats(2, 2)}
    with dumped.dump(lambda _: None, all_nodes=True):
        for _ in range(3):
            assert dumped.run(None, feeds)[0].tobytes() == plain.run(None, feeds)[0].tobytes()


def test_axes_of_one_name_and_two_sizes_are_dumped():
    model = parse("g (float[n] a, float[n] b) => (float[m] y) { y = Concat<axis = 0>(a, b) }")
    records = records_of(model, {"a": f32([1]), "b": f32([2, 3])}, all_nodes=True)
    assert records[-1].outputs["y"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("settings", "runs"),
    [({"steps": "1|3-4"}, {1, 3, 4}), ({"steps": [0, 5]}, {0, 5}), ({"every": 3}, {0, 3})],
)
def test_runs_are_chosen(settings, runs):
    assert {r.run for r in records_of(*stored_model("convnet"), runs=6, **settings)} == runs


def test_statistics_are_numpys(tmp_path):
    g = Graph()
    x = floats(1, 3, 40, 40)
    x[0, 0, 0, :4] = [np.nan, np.inf, -np.inf, 0]
    image = g.input(x)
    session = g.session(g.Conv(image, floats(5, 3, 1, 1)), g.Log(g.Neg(g.Abs(g.Exp(image)))))
    records = []
    with session.dump(tmp_path, content="statistics", md5=True), session.dump(records.append):
        session.run(None, g.feeds)
    [path] = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert path.name == "statistic.csv"
    rows, tensors = list(csv.DictReader(path.open())), tensors_of(records)
    assert [row["Tensor Name"] for row in rows] == list(tensors)
    for row, x in zip(rows, tensors.values(), strict=True):
        finite = x[np.isfinite(x)].astype("f8")
        counts = {"": x.size, "Negative Zero ": finite < 0, "Positive Zero ": finite > 0}
        counts |= {"Zero ": x == 0, "NaN ": np.isnan(x)}
        counts |= {"Negative Inf ": x == -np.inf, "Positive Inf ": x == np.inf}
        assert {k: int(row[f"{k}Count"]) for k in counts} == {
            k: np.sum(n) for k, n in counts.items()
        }
        assert row["MD5"] == hashlib.md5(x.tobytes()).hexdigest()
        assert (row["Data Size"], row["Shape"]) == (str(x.nbytes), str(x.shape).replace(" ", ""))
        values = [row[f"{kind} Value"] for kind in ["Max", "Min", "Avg", "L2"]]
        if finite.size:
            expected = [finite.max(), finite.min(), finite.mean(), np.linalg.norm(finite)]
            # Sums of a few hundred terms are made in float32.
            np.testing.assert_allclose(np.array(values, "f8"), expected, 1e-5, 1e-7)
        else:
            assert values == ["null", "null", "null", "0.0"]


def overflowing(scale):
    g = Graph()
    product = g.MatMul(g.Abs(g.input(floats(2, 4))), np.full((4, 3), scale, "f4"))
    return g, g.model(g.Neg(g.Relu(g.Add(product, f32([0, 0, 3e38])))))


@pytest.mark.parametrize(
    ("scale", "node"), [(3e38, "MatMul_1"), (5e37, "Add_2"), (np.nan, "MatMul_1")]
)
def test_overflow_names_the_node_inside_a_fused_step(scale, node):
    _, model = overflowing(scale)
    [record] = records_of(model, {"x0": np.ones((2, 4), "f4")}, content="overflow")
    assert (record.name, record.overflow, len(record.inputs)) == (node, True, 2)
    assert not np.isfinite(record.outputs[node]).all()


def test_overflow_is_silent_on_sound_runs_bad_inputs_and_masks():
    g, model = overflowing(1)
    assert records_of(model, g.feeds, content="overflow") == []
    assert records_of(model, {"x0": np.full((2, 4), np.inf, "f4")}, content="overflow") == []
    g = Graph()
    masked = g.Where(g.input(np.array([True, False])), g.input(floats(2)), f32(-np.inf))
    assert records_of(g.model(g.Softmax(masked)), g.feeds, content="overflow") == []


def test_overflow_names_the_softmax_of_a_row_that_is_all_masked():
    g = Graph()
    result = g.Softmax(g.Add(g.input(floats(2, 2)), f32([[0, -np.inf], [-np.inf, -np.inf]])))
    assert [r.name for r in records_of(g.model(result), g.feeds, content="overflow")] == [result]


def test_overflow_is_found_among_rows_that_the_run_picks():
    g = Graph()
    hidden = g.MatMul(g.input(np.ones((2, 9, 8), "f4")), np.full((8, 8), 1e38, "f4"))
    model = g.model(g.Neg(g.Gather(hidden, i64(0), axis=1)))
    assert [record.name for record in records_of(model, g.feeds, content="overflow")] == [hidden]


@pytest.mark.parametrize("content", ["failures", "statistics"])
@pytest.mark.parametrize("is_planned", [True, False])
def test_a_failing_operators_inputs_are_kept(content, is_planned, tmp_path):
    g = Graph()
    found = g.Gather(f32([10, 20]), g.Neg(g.input(i64([-7]))))
    session = g.session(found if is_planned else g.NonZero(found))
    with session.dump(tmp_path, content=content):
        with pytest.raises(despina.InvalidArgument, match="Gather_1") as caught:
            session.run(None, g.feeds)
        # A program may exit here.
        [record] = despina.read_dump(tmp_path)
    assert (record.name, record.failure) == (found, str(caught.value))
    assert [x.tolist() for x in record.inputs.values()] == [[10, 20], [7]]


NAMES = ["../../up", "/etc/passwd", "a b\\c.d\0e\nf", "=1+1", "图" * 200, "图" * 200 + "x"]


def test_no_name_leaves_the_folder_or_becomes_a_formula(tmp_path):
    g = Graph()
    model = g.model(*(g.Neg(g.input(floats(2))) for _ in NAMES))
    model.graph.name = "../.."
    for node, name in zip(model.graph.node, NAMES, strict=True):
        node.name = name
    session = load(model)
    with (
        session.dump(tmp_path / "a/b/c", layers=NAMES) as dump,
        session.dump(tmp_path / "a/b/c", layers=NAMES, content="statistics") as table,
    ):
        session.run(None, g.feeds)
    run, [path] = dump.folder / "0/_____/1/0", table.folder.rglob("*.csv")
    assert {file.parent for file in tmp_path.rglob("*") if file.is_file()} == {run, path.parent}
    assert [record.name for record in despina.read_dump(run)] == NAMES
    mapping = dict(csv.reader((run / "mapping.csv").open()))
    assert len(mapping) == 2 and all((run / digits).exists() for digits in mapping)
    assert all(NAME.fullmatch(name) for name in mapping.values())
    cells = [row["Op Name"] for row in csv.DictReader(path.open(newline=""))]
    assert cells == [f"'{name}" if name[0] == "=" else name for name in NAMES]


def test_trouble_is_raised_at_the_end_and_inference_goes_on(tmp_path):
    model, feeds = stored_model("convnet")
    session = load(model)
    (tmp_path / "file").touch()
    [expected] = session.run(None, feeds)
    dumps = session.dump(tmp_path / "file/dump"), session.dump(lambda _: 1 / 0)
    assert session.run(None, feeds)[0].tobytes() == expected.tobytes()
    with pytest.raises(despina.Fail, match=r"incomplete: cannot make the folder .*file/dump"):
        dumps[0].close()
    with pytest.raises(despina.Fail, match="the callback raised") as caught:
        dumps[1].close()
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_threads_share_a_dump_and_its_callback_may_run_the_model():
    model, feeds = stored_model("convnet")
    session, runs = load(model), []

    def receive(record):
        runs.append(record.run)
        session.run(None, feeds)
        with pytest.raises(despina.InvalidArgument, match="its own callback"):
            dump.close()

    with session.dump(receive, layers=["output"]) as dump:
        threads = [threading.Thread(target=session.run, args=(None, feeds)) for _ in range(8)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    assert sorted(runs) == list(range(dump.records)) == list(range(8))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_runs_without_the_dump(tmp_path):
    model, feeds = stored_model("convnet")
    session = load(model)
    with session.dump(tmp_path) as dump:
        if (child := os.fork()) == 0:
            os._exit(len(session.run(None, feeds)))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
    assert (dump.records, dump.folder) == (0, None)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"mode": "both"}, 'mode: "both"'),
        ({"content": "stats"}, 'content: "stats"'),
        ({"steps": "3-1"}, 'steps: "3-1"'),
        ({"layers": []}, "layers is empty"),
        ({"every": 0}, "every"),
        ({"md5": True}, "MD5"),
        ({"content": "overflow", "all_nodes": True}, "overflow"),
    ],
)
def test_a_bad_setting_is_named(settings, cause, tmp_path):
    with pytest.raises(despina.InvalidArgument, match=cause):
        load(stored_model("convnet")[0]).dump(tmp_path, **settings)


def test_profiling_writes_a_trace_with_a_span_for_each_run(tmp_path):
    model, feeds = stored_model("convnet")
    options = despina.SessionOptions(enable_profiling=True, profile_file_prefix=f"{tmp_path}/p")
    session = load(model, sess_options=options)
    for _ in range(2):
        session.run(None, feeds)
    events = json.loads(Path(session.end_profiling()).read_text())
    runs, steps = ([e for e in events if e.get("cat") == kind] for kind in ["run", "step"])
    assert len(runs) == 2 and "Conv_0" in steps[1]["args"]["nodes"]
    first = [step for step in steps if step["ts"] < runs[1]["ts"]]
    assert len(first) * 2 == len(steps) and sum(s["dur"] for s in first) <= runs[0]["dur"]
    assert session.end_profiling() == ""
