"""`atc`: its command line, and what it does to a model's inputs and outputs."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from sample_models import encoder, encoder_inputs, identity, serialize, unsupported

FLOAT = TensorProto.FLOAT


def convnet(shape=(1, 3, 8, 8), outputs=("scores",)):
    """Exported for one image, with a second input that has a batch axis too."""
    random = np.random.default_rng(2)
    return serialize(
        [
            helper.make_node("Conv", ["input:0", "kernel"], ["features"], "Conv_0", pads=[1] * 4),
            helper.make_node("Relu", ["features"], ["active"], "Relu_1"),
            helper.make_node("GlobalAveragePool", ["active"], ["pooled"], "Pool_2"),
            helper.make_node("Flatten", ["pooled"], ["flat"]),
            helper.make_node("Add", ["flat", "info"], ["scores"], "Add_4"),
        ],
        [("input:0", FLOAT, shape), ("info", FLOAT, [shape[0], 4])],
        [(name, FLOAT, [shape[0], 4] if name == "scores" else None) for name in outputs],
        {"kernel": random.standard_normal((4, 3, 3, 3), np.float32)},
    )


def images(batch=1, height=8, width=8):
    random = np.random.default_rng(3)
    return {
        "input:0": random.standard_normal((batch, 3, height, width), np.float32),
        "info": random.standard_normal((batch, 4), np.float32),
    }


def reference(inputs, outputs=("scores",)):
    model = convnet(("n", 3, "h", "w"), outputs) if "info" in inputs else encoder()
    return onnxruntime.InferenceSession(model).run(None, inputs)


def assert_same(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        # Both sum a few dozen float32 terms of about 1, in different orders.
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, strict=True)


def shapes(report, role="inputs"):
    return [tensor["shape"] for tensor in report[role]]


@pytest.mark.parametrize(
    "words",
    [
        ["--output=a/b/m.v1", "--input_shape=input:0:2,3,6,4;info:2,4"],
        ["--output", "a/b/m.v1", "--input_shape", " input:0 : 2, 3, 6, 4 ; info:2,4; "],
        ["--output=", "a/b/m.v1", "--input_shape", "=", "info:2,4;input:0:2,3,6,4", " "],
        ["-output=x", "-output=a/b/m.v1", "--input_shape_range=input:0:[2,3,6,4];info:[2,4]"],
        ["--input_fp16_nodes=", "--output=a/b/m.v1", "--input_shape=input:0:2,3,6,4;info:2,4"],
        ["--out_nodes", "", "--output=a/b/m.v1", "--input_shape=input:0:2,3,6,4;info:2,4"],
    ],
)
def test_flags_are_read_as_scripts_write_them(atc, words):
    Path("m.onnx").write_bytes(convnet())
    atc.ok("--model", "m.onnx", "--framework", "5", *words)
    Path("a/b/m.v1.om").rename("m.om")
    assert_same(atc.run(images(2, 6, 4)), reference(images(2, 6, 4)))


GEARS = {
    "batch": (
        ["--input_shape=input:0:-1,3,8,8;info:-1,4", "--dynamic_batch_size=1, 4,2"],
        {(1,): (1, 8, 8), (4,): (4, 8, 8), (2,): (2, 8, 8)},
    ),
    "image size": (
        ["--input_shape=input:0:1,3,-1,-1", "--dynamic_image_size=4,6;32,16;8,8"],
        {(4, 6): (1, 4, 6), (32, 16): (1, 32, 16), (8, 8): (1, 8, 8)},
    ),
    # The sizes follow the order of the flag, which is not the model's.
    "dims": (
        ["--input_shape=info:-1,4;input:0:-1,3,8,-1", "--dynamic_dims=1,1,5;3,3,20;2,2,8"],
        {(1, 1, 5): (1, 8, 5), (3, 3, 20): (3, 8, 20), (2, 2, 8): (2, 8, 8)},
    ),
}


@pytest.mark.parametrize("kind", GEARS)
def test_every_gear_runs_and_nothing_else_does(atc, cli, kind):
    flags, gears = GEARS[kind]
    report = atc.compile(convnet(), *flags)
    assert report["gears"] == {
        "kind": kind,
        "values": [list(values) for values in gears],
        "shapes": [[[n, 3, h, w], [n, 4]] for n, h, w in gears.values()],
    }
    for sizes in gears.values():
        assert_same(atc.run(images(*sizes)), reference(images(*sizes)))
    outside = images(3, 8, 8) if kind != "image size" else images(1, 4, 8)
    assert f"none of the model's {kind} gears" in cli.error("run", "m.om", *atc.feed(outside))
    assert kind in cli.ok("inspect", "m.om")
    timed = json.loads(cli.ok("bench", "m.om", "--json", "--runs=1"))
    assert timed["input_shapes"] == dict(zip(images(), report["gears"]["shapes"][0], strict=True))

    def fixed(n, h, w):
        flag = f"--input-shape=input:0:{n},3,{h},{w};info:{n},4"
        return json.loads(cli.ok("inspect", "m.om", "--json", flag))

    each = [fixed(*sizes) for sizes in gears.values()]
    assert report["work_size"] == max(gear["work_size"] for gear in each) > each[0]["work_size"]
    assert {gear["weight_size"] for gear in each} == {report["weight_size"]}


def test_inputs_that_are_not_listed_follow(atc):
    report = atc.compile(encoder(), "--input_shape=ids:-1,5", "--dynamic_batch_size=2,3")
    assert report["gears"]["shapes"] == [[[2, 5], [2, 5, 1]], [[3, 5], [3, 5, 1]]]
    assert shapes(report, "outputs") == [["gear0", 5, 16], ["gear0", 16]]
    assert_same(atc.run(encoder_inputs(3, 5)), reference(encoder_inputs(3, 5)))


@pytest.mark.parametrize(
    "flag",
    [
        "--input_shape=input:0:1~4,3,-1,8;info:1~4,4",
        "--input_shape_range=input:0:[1~4,3,-1,8];info:[1~4,4]",
    ],
)
def test_a_range_takes_what_is_inside_it(atc, cli, flag):
    report = atc.compile(convnet(), flag)
    assert report["inputs"][0]["range"] == [[1, 4], [3, 3], [0, None], [8, 8]]
    assert (report["work_size"], report["gears"]) == (None, None)
    assert "float32[1~4, 3, 0~, 8] NCHW" in cli.ok("inspect", "m.om")
    for sizes in [(1, 3), (4, 21)]:
        assert_same(atc.run(images(*sizes)), reference(images(*sizes)))
    for batch in [0, 5]:
        message = cli.error("run", "m.om", *atc.feed(images(batch)))
        assert f'"input:0" has the shape [{batch}, 3, 8, 8], outside its range [1~4,' in message
    assert "outside its range" in cli.error("inspect", "m.om", "--input-shape=info:9,4")


def test_gears_hold_for_a_model_that_cannot_be_planned(atc, cli):
    nodes = [helper.make_node("NonZero", ["x"], ["y"])]
    model = serialize(nodes, [("x", FLOAT, [1])], [("y", TensorProto.INT64, None)])
    result = atc.start(*atc.flags(model), "--input_shape=x:-1", "--dynamic_batch_size=2,3")
    assert result.returncode == 0 and b"cannot size this model" in result.stderr
    assert atc.run({"x": np.float32([1, 0, 2])})[0].tolist() == [[0, 2]]
    assert "batch gears, 2;3" in cli.error("run", "m.om", *atc.feed({"x": np.ones(4, "f4")}))


@pytest.mark.parametrize("last", ["Neg", "NonZero"])
def test_a_gear_that_cannot_run_is_found_at_compile_time(atc, last):
    nodes = [
        helper.make_node("Add", ["a", "b"], ["c"], "sum"),
        helper.make_node(last, ["c"], ["y"]),
    ]
    inputs = [("a", FLOAT, [None]), ("b", FLOAT, [None])]
    model = serialize(nodes, inputs, [("y", TensorProto.UNDEFINED, None)])
    assert 'gear [2, 3]: node "sum"' in atc.refusal(model, "--dynamic_dims=2,2;2,3")


@pytest.mark.parametrize("names", ["Relu_1:0; Conv_0 : 0;flat:0", "active;features;flat"])
def test_out_nodes_replace_the_outputs(atc, names):
    report = atc.compile(convnet(), f"--out_nodes={names}")
    tensors = ["active", "features", "flat"]
    assert [output["name"] for output in report["outputs"]] == tensors
    assert "Add" not in report["operators"]
    assert_same(atc.run(images()), reference(images(), tensors))


@pytest.mark.parametrize(
    ("flag", "dtypes"),
    [
        ("FP32", ["f4", "f4"]),
        ("FP16", ["f2", "f2"]),
        ("Relu_1:0:UINT8", ["u1", "f4"]),
        ("active:FP16;Add_4:0:INT8", ["f2", "i1"]),
    ],
)
def test_output_types_change_the_outputs_and_nothing_before_them(atc, flag, dtypes):
    model = convnet(outputs=["active", "scores"])
    atc.compile(model)
    plain = atc.run(images())
    assert_same(plain, reference(images(), ["active", "scores"]))
    report = atc.compile(model, f"--output_type={flag}")
    assert [output["name"] for output in report["outputs"]] == ["active", "scores"]
    for got, exact, dtype in zip(atc.run(images()), plain, dtypes, strict=True):
        np.testing.assert_array_equal(got, exact.astype(dtype), strict=True)


def test_an_input_can_arrive_as_float16(atc):
    report = atc.compile(convnet(), "--input_fp16_nodes=info")
    assert [tensor["dtype"] for tensor in report["inputs"]] == ["float32", "float16"]
    inputs = images()
    half = inputs["info"].astype("f2")
    assert_same(atc.run(inputs | {"info": half}), reference(inputs | {"info": half.astype("f4")}))


def test_types_are_converted_around_nested_graphs_too(atc):
    def branch(operator):
        result = helper.make_tensor_value_info(operator, FLOAT, None)
        return helper.make_graph(
            [helper.make_node(operator, ["x", "y"], [operator])], "b", [], [result]
        )

    nodes = [
        helper.make_node("Reciprocal", ["x"], ["y"]),
        helper.make_node("If", ["c"], ["z"], then_branch=branch("Sub"), else_branch=branch("Mul")),
    ]
    inputs = [("x", FLOAT, [2]), ("c", TensorProto.BOOL, [])]
    model = serialize(nodes, inputs, [("y", FLOAT, [2]), ("z", FLOAT, [2])])
    atc.compile(model, "--input_fp16_nodes=x", "--output_type=y:INT32")
    y, z = atc.run({"x": np.float16([0.25, 2]), "c": np.array(True)})
    assert (y.dtype, y.tolist(), z.tolist()) == ("i4", [4, 0], [-3.75, 1.5])


@pytest.mark.parametrize(
    ("flags", "formats"),
    [
        ([], ["NCHW", None]),
        (["--input_format=NHWC"], ["NHWC", None]),
        (["--input_format=ND"], [None] * 2),
    ],
)
def test_the_format_is_a_label(atc, flags, formats):
    report = atc.compile(convnet(), *flags)
    assert [tensor.get("format") for tensor in report["inputs"]] == formats
    assert shapes(report) == [[1, 3, 8, 8], [1, 4]]


def test_precision_and_tuning_flags_change_no_byte_and_say_so(atc):
    assert "precision: f32" in atc.ok(*atc.flags(convnet()))
    plain = Path("m.om").read_bytes()
    result = atc.start(
        *atc.flags(convnet()),
        *["--precision_mode=force_fp16", "--op_select_implmode", "high_performance", "--log=info"],
        *["--enable_small_channel", "1", "--keep_dtype=a.cfg", "--enable_compress_weight=false"],
    )
    assert result.returncode == 0 and Path("m.om").read_bytes() == plain
    for expected in [b"precision: f32", b"force_fp16", b"work size"]:
        assert expected in result.stdout
    assert b"--enable_small_channel has no effect" in result.stderr
    assert b"--keep_dtype has no effect" in result.stderr


def test_the_original_model_keeps_its_own_interface(atc, cli):
    atc.compile(
        encoder(), "--input_shape=ids:2,5", "--out_nodes=embed:0", "--save_original_model=true"
    )
    report = json.loads(cli.ok("inspect", "m_original.om", "--json"))
    assert shapes(report, "outputs") == [["batch", "tokens", 16], ["batch", 16]]


def test_modes_describe_and_check(atc):
    report = atc.compile(convnet(), *GEARS["batch"][0])
    atc.ok("--mode=1", "--om=m.om", "--json=reports/m.json")
    assert json.loads(Path("reports/m.json").read_text()) == report
    assert "1;4;2" in atc.ok("--mode=6", "--om=m.om")
    assert "is the model itself" in atc.error("--mode=1", "--om=m.om", "--json=m.om")
    assert "built in" in atc.error("--model=m.om", "--output=again")

    atc.ok("--mode=3", "--model=m.onnx", "--framework=5", "--output=unwritten")
    assert json.loads(Path("check_result.json").read_text())["runs"] is True
    assert not Path("unwritten.om").exists()


def test_the_check_report_lists_what_is_missing(atc):
    assert "Levitate" in atc.refusal(unsupported(), "--check_report=report.json")
    report = json.loads(Path("report.json").read_text())
    assert report["runs"] is False and "Levitate" in report["error"]
    assert [(item["what"], item["names"]) for item in report["missing"]] == [
        ("Levitate", ["odd_node"])
    ]


OPEN = "--input_shape=input:0:-1,3,8,8;info:-1,4"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--framework=0", "--weight=m.caffemodel"], "caffe2onnx"),
        (["--framework=1"], "mindspore.export"),
        (["--framework=3"], "tf2onnx"),
        (["--framework=7"], "ONNX is 5"),
        (["--singleop=ops.json"], "--singleop is not supported"),
        (["--is_input_adjust_hw_layout=false,true"], "NC1HWC0"),
        (["--enable_compress_weight"], "not compressed"),
        (["--input_shap=x:1"], "--input_shape"),
        (["--precision_mode=fp8"], "force_fp32"),
        (["--input_format=CHW"], "none of the formats"),
        (["--mode=5"], "possible values"),
        (["--mode=6"], "--om is missing"),
        (["--model=absent.onnx"], "absent.onnx"),
        (["--output=folder/"], "is a folder"),
        (["--input_shape=input:1,3,8,8"], 'its inputs are ["input:0", "info"]'),
        (["--input_shape=info:1,4,1"], "the model gives it 2 axes"),
        (["--input_shape=info:1,x"], '"x" is not the size'),
        (["--input_shape=info:-2"], "unknown number of axes"),
        (["--input_shape=info:4~1,4"], "4~1"),
        (["--input_shape=info:18446744073709551615,4"], "no axis can have"),
        (["--input_shape=info:1,4;info:2,4"], "two shapes"),
        (["--input_shape=input:0:1,5,8,8"], "Conv_0"),
        (["--dynamic_batch_size=1,2"], "no input has an open axis"),
        ([OPEN, "--dynamic_batch_size=1,2,1"], "gear 1 is given twice"),
        ([OPEN, "--dynamic_batch_size=0,2"], "zero"),
        ([OPEN, "--dynamic_batch_size=1,two"], '--dynamic_batch_size: "two"'),
        ([OPEN, "--dynamic_batch_size=" + ",".join(map(str, range(1, 102)))], "1 to 100"),
        ([OPEN, "--dynamic_batch_size=1,100000000000"], "memory limit"),
        ([OPEN, "--dynamic_image_size=4,4;8,8"], '"input:0" has 1 open'),
        ([OPEN, "--dynamic_dims=1,1;2"], "needs 2"),
        ([OPEN, "--dynamic_dims=1,1", "--dynamic_batch_size=1"], "cannot be used with"),
        (["--input_shape=info:1~4,4", "--dynamic_batch_size=1,2"], "either gears or ranges"),
        (["--out_nodes=Conv_9:0"], 'no node "Conv_9"'),
        (["--out_nodes=Conv_0:1"], "has no output 1"),
        (["--out_nodes=Conv_0"], '"Conv_0:0"'),
        (["--out_nodes=Conv_0:0;features"], "twice"),
        (["--output_type=FP64"], "none of the types"),
        (["--output_type=Conv_0:0:FP16"], "none of the outputs"),
        (["--input_fp16_nodes=absent"], 'no input "absent"'),
    ],
)
def test_mistakes_are_named(atc, flags, expected):
    assert expected in atc.refusal(convnet(), *flags)


def test_only_floating_point_inputs_arrive_as_float16(atc):
    assert '"x" is int64' in atc.refusal(identity("i8"), "--input_fp16_nodes=x")


def test_help_is_atc_s(atc):
    result = atc.start("--help")
    assert result.returncode == 0 and b"--dynamic_batch_size" in result.stdout
