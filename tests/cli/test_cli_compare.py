"""`despina compare`."""

import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import scipy.stats
from dump_files import MODELS, every_tensor, stored_model, write_npu_file
from graphs import Graph, f32, floats, i64
from onnxruntime import quantization
from playwright.sync_api import sync_playwright
from system_tools import needs

DIFFERS = 3
CONVNET, ENCODER = (str(MODELS / f"{name}.onnx") for name in ["convnet", "encoder"])


@pytest.fixture
def compare(cli):
    """Gives the JSON report, with the printed one as `text`."""

    def run(*arguments):
        result = cli.start("compare", *arguments, "--json=report.json", "--python", sys.executable)
        assert result.returncode in (0, DIFFERS), result.stderr.decode()
        report = json.loads(Path("report.json").read_text())
        assert (result.returncode == 0) == (report["verdict"] == "agree")
        return report | {"text": result.stdout.decode()}

    return run


def save(arrays, folder):
    Path(folder).mkdir(exist_ok=True)
    for name, array in arrays.items():
        np.save(f"{folder}/{name}.npy", array)
    return folder


def csv_rows():
    return csv.DictReader(Path("report.csv").read_text().splitlines())


def altered(model, name, factor, path="altered.onnx"):
    """Saves a model in which a node called `fault` scales the output of node `name`."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    [(index, node)] = [(i, n) for i, n in enumerate(model.graph.node) if n.name == name]
    fault = onnx.helper.make_node("Mul", ["sound", "factor"], [node.output[0]], "fault")
    node.output[0] = "sound"
    model.graph.node.insert(index + 1, fault)
    model.graph.initializer.append(onnx.numpy_helper.from_array(f32(factor), "factor"))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("model", [CONVNET, ENCODER])
@pytest.mark.parametrize("flags", [[], ["--no-fusion"], ["--against=plain"]])
def test_sound_runs_agree_on_made_up_inputs(compare, model, flags):
    report = compare(model, *flags)
    assert report["verdict"] == "agree" and len(report["tensors"]) > 5
    assert "made up" in report["inputs"] and report["tensors"][-1]["tensor"] == "output"
    causes = {one["cause"] for one in report["unmatched"]}
    assert causes <= {"the subject fuses it away", "the subject lacks it"}


@pytest.mark.parametrize("name", ["convnet", "encoder"])
def test_each_operator_is_named_when_it_is_a_thousandth_off(cli, compare, name):
    model, feeds = stored_model(name)
    save(feeds, "feeds")
    flags = ["--inputs=feeds", "--dump-all-nodes"]
    cli.ok("run", MODELS / f"{name}.onnx", *flags, "--dump=sound")
    rows = compare("sound", "sound")["tensors"]
    for node in [r["name"] for r in rows if r["type"] == "float32" and r["nodes"]][::2]:
        report = compare(altered(model, node, 1.001), "sound")
        assert (report["verdict"], report["first"]["other_nodes"]) == ("jump", [node])
        assert 'jumps at node "fault" (Mul)' in report["text"]


def test_a_changed_weight_is_found_between_two_fused_dumps(cli, compare):
    model, feeds = stored_model("convnet")
    node = [node for node in model.graph.node if node.op_type == "Conv"][1]
    [weights] = [w for w in model.graph.initializer if w.name == node.input[1]]
    array = onnx.numpy_helper.to_array(weights).copy()
    array.flat[0] += 0.05
    weights.CopyFrom(onnx.numpy_helper.from_array(array, weights.name))
    onnx.save(model, "changed.onnx")
    for source, dump in [("changed.onnx", "today"), (CONVNET, "yesterday")]:
        cli.ok("run", source, "--inputs", save(feeds, "feeds"), "--dump", dump)
    assert node.name in compare("today", "yesterday")["first"]["nodes"]
    assert compare("changed.onnx", CONVNET, "--against=onnxruntime")["first"]["name"] == node.name


def test_bf16_drifts_and_a_fault_under_it_still_jumps(compare):
    report = compare(CONVNET, "--precision=bf16", "--against=f32")
    assert (report["verdict"], report["rounding"]) == ("drift", "bf16")
    assert compare(CONVNET, "--against=bf16", "--tolerance=0.05")["verdict"] == "agree"
    faulty = altered(stored_model("convnet")[0], "Relu_10", 1.3)
    report = compare(faulty, CONVNET, "--precision=bf16", "--against=f32")
    assert report["first"]["name"] == "fault" and "Before that it drifts" in report["text"]


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_quantised_copy_drifts_from_its_original(cli, compare, form):
    g, random = Graph(opset=17), np.random.default_rng(0)
    x = g.input(random.random((1, 3, 8, 8), "f4"))
    for channels in [3, 8]:
        x = g.Relu(g.Conv(x, random.standard_normal((8, channels, 3, 3), "f4"), pads=[1] * 4))
    ones = np.ones(8, "f4")
    x = g.Relu(g.BatchNormalization(x, ones, -9 * ones, ones, ones))
    model = g.model(g.Conv(x, random.standard_normal((4, 8, 1, 1), "f4")))
    onnx.save(onnx.shape_inference.infer_shapes(model), "original.onnx")

    class Reader(quantization.CalibrationDataReader):
        feeds = iter([g.feeds])

        def get_next(self):
            return next(self.feeds, None)

    quantization.quantize_static(
        "original.onnx",
        "copy.onnx",
        Reader(),
        quantization.QuantFormat[form],
        activation_type=quantization.QuantType.QUInt8,
    )
    for order in [["copy.onnx", "original.onnx"], ["original.onnx", "copy.onnx"]]:
        report = compare(*order, "--inputs", save(g.feeds, "feeds"))
        assert (report["verdict"], report["rounding"]) == ("drift", "quantized")
        errors = {row["tensor"]: row["error"] for row in report["tensors"]}
        assert all(1e-3 < errors[name] < 0.05 for name in ["Relu_1", "Relu_3", "Conv_6"])
    cli.ok("run", "copy.onnx", "--inputs=feeds", "--dump=fused")
    assert compare("fused", "original.onnx")["verdict"] == "drift"


def test_a_mean_of_nothing_but_rounding_is_no_alarm(compare):
    g = Graph()
    x = g.MatMul(g.input(floats(4, 300)), floats(300, 64))
    centred = g.Sub(x, g.ReduceMean(x, i64([1])))
    noise = g.ReduceMean(centred, i64([1]))
    onnx.save(g.model(g.Sub(centred, g.Mul(noise, f32(2)))), "m.onnx")
    report = compare("m.onnx", "--no-fusion")
    assert report["verdict"] == "agree"
    assert [row["state"] for row in report["tensors"]].count("near zero") == 2


def test_a_mask_hides_no_error(compare):
    g = Graph()
    model = g.model(g.Softmax(g.Add(g.input(floats(2, 3)), f32([0, 0, -3e38]))))
    onnx.save(model, "m.onnx")
    assert compare(altered(model, "Add_0", [1.01, 1, 1]), "m.onnx")["first"]["name"] == "fault"


def test_large_indices_and_masks_excuse_no_fault(compare):
    table, scores = floats(30000, 4) / 50, floats(2, 3)
    for name, factor in [("a", 1), ("b", 1.01)]:
        g = Graph()
        found = g.Gather(table * factor, g.input(i64([20000, 29999])))
        masked = g.Add(scores * factor, g.input(f32([0, 0, -3e38])))
        onnx.save(g.model(found, masked), f"{name}.onnx")
    report = compare("b.onnx", "a.onnx", "--inputs", save(g.feeds, "feeds"))
    assert [row["state"] for row in report["tensors"]] == ["agrees"] * 2 + ["jump"] * 2


def test_results_that_were_not_compared_do_not_agree(cli, compare):
    for name in ["Exp", "Tanh"]:
        g = Graph()
        onnx.save(g.model(getattr(g, name)(g.Neg(g.input(floats(3))))), f"{name}.onnx")
    report = compare("Exp.onnx", "Tanh.onnx")
    assert report["verdict"] == "incomplete" and '"Exp_1", was not matched' in report["text"]

    for name, size in [("short", 2), ("long", 9)]:
        g = Graph()
        onnx.save(g.model(g.Gather(np.ones(size, "f4"), g.Neg(g.input(i64([-7]))))), "m.onnx")
        cli.start("run", "m.onnx", "--inputs", save(g.feeds, "feeds"), "--dump", name)
    report = compare("short", "long")
    assert report["verdict"] == "incomplete" and 'run failed: node "Gather_1"' in report["text"]


@pytest.mark.parametrize(
    "file_name",
    [lambda tensor, node: tensor, lambda tensor, node: f"{node}.0.1700000000000000"],
    ids=["tensors", "msaccucmp"],
)
def test_a_dump_against_npy_files(cli, compare, file_name):
    model, feeds = stored_model("convnet")
    tensors = every_tensor(model, feeds)
    cli.ok("run", CONVNET, "--inputs", save(feeds, "feeds"), "--dump=dump")
    files = {file_name(n.output[0], n.name): tensors[n.output[0]] for n in model.graph.node}
    assert compare("dump", save(files, "golden"))["verdict"] == "agree"
    name = file_name("Relu_10_out", "Relu_10")
    files[name].flat[files[name].argmax()] *= 1.01
    save(files | {"stray": f32(1)}, "golden")
    for order in [["dump", "golden"], ["golden", "dump"]]:
        report = compare(*order)
        assert report["first"]["name"] == "Relu_10"
        assert {"stray", "image"} <= {one["tensor"] for one in report["unmatched"]}


def test_an_npus_dump_against_its_model(compare):
    model, feeds = stored_model("convnet")
    tensors = every_tensor(model, feeds)
    write_npu_file(Path("npu/Data.image.0.1.1700000000000000"), [feeds["image"]])
    for task, node in enumerate(model.graph.node, 1):
        values = tensors[node.output[0]] * (1.1 if task > 10 else 1)
        path = Path(f"npu/{node.op_type}.{node.name}.{task}.1.{1700000000000000 + task}")
        write_npu_file(path, [values.astype("f2")])
    for flags in [[], ["--against=onnxruntime"]]:
        report = compare("npu", CONVNET, *flags)
        assert (report["first"]["name"], report["rounding"]) == ("Relu_10", "f16")


def test_the_metrics_are_msaccucmps(compare):
    random = np.random.default_rng(0)
    b = random.standard_normal(5000) * (random.random(5000) > 0.1)
    a = b + random.standard_normal(5000) * 0.1
    report = compare(save({"x": a}, "a"), save({"x": b}, "b"), "--csv=report.csv")
    gap, relative = np.abs(a - b), np.abs(a[b != 0] / b[b != 0] - 1)
    p, q = (np.maximum((x - x.min()) / np.ptp(x), np.finfo("f4").eps) for x in [a, b])
    expected = {
        "CosineSimilarity": a @ b / np.linalg.norm(a) / np.linalg.norm(b),
        "MaxAbsoluteError": gap.max(),
        "AccumulatedRelativeError": relative.sum(),
        "RelativeEuclideanDistance": np.linalg.norm(gap) / np.linalg.norm(b),
        "KullbackLeiblerDivergence": scipy.stats.entropy(p, q),
        "Mean": a.mean(),
        "StandardDeviation": a.std(),
        "ReferenceMean": b.mean(),
        "ReferenceStandardDeviation": b.std(),
        "MeanAbsoluteError": gap.mean(),
        "RootMeanSquareError": np.sqrt(np.mean(gap**2)),
        "MaxRelativeError": relative.max(),
        "MeanRelativeError": relative.sum() / b.size,
    }
    # Both sides sum in float64.
    assert report["first"]["metrics"] == pytest.approx(expected, rel=1e-9)
    [row] = csv_rows()
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        ([1, np.nan, np.inf], [1, np.nan, np.inf], "agree"),
        ([[1, 2]], [1, 2], "agree"),
        ([], [], "agree"),
        ([1, np.nan], [1, 2], "NaN or infinity is on one side alone, in 1"),
        ([1, 0], [0, 0], "to 1.0e0"),
        ([[1, 2, 3]] * 2, [[1, 2]] * 3, "it is float32[2, 3], and the reference is float32[3, 2]"),
    ],
)
def test_odd_tensors(compare, a, b, words):
    assert words in compare(save({"x": f32(a)}, "a"), save({"x": f32(b)}, "b"), "--html=r")["text"]


def test_other_inputs_are_no_operators_fault(cli, compare):
    for dump in ["a", "b"]:
        cli.ok(
            "run", CONVNET, "--inputs", save({"image": floats(1, 3, 8, 8)}, "feeds"), "--dump", dump
        )
    assert 'The inputs differ: "image"' in compare("a", "b")["text"]


def test_mistakes_are_named(cli):
    run = ["run", "encoder.onnx", "--inputs=in"]
    for flags in [
        ["--dump=two"],
        ["--dump=two"],
        ["--dump=one"],
        ["--dump=pool", "--dump-layer=pool"],
    ]:
        cli.ok(*run, *flags)
    cli.ok(*run, "--dump=table", "--dump-content=statistics")
    cli.ok(*run, "--dump=inputs", "--dump-mode=input")
    for arguments, cause in [
        (["two", "one"], "holds 2 runs"),
        (["one"], "needs a reference"),
        (["one", "table"], "a dump of statistics cannot be compared"),
        (["one", "inputs"], "holds no outputs"),
        (["one", "in"], "no operator's output in common"),
        (["one", "one", "--against=plain"], "is no model"),
        (["pool", "encoder.onnx"], 'lacks input "ids"'),
        (["missing", "one"], "missing"),
    ]:
        assert cause in cli.error("compare", *arguments)


@needs("chromium")
def test_the_page_in_chromium(compare):
    model, markup = stored_model("convnet")[0], '=<img src="x" onerror=alert(1)></title></svg>'
    faulty = onnx.load(altered(model, "Relu_10", 1.01))
    next(node for node in faulty.graph.node if node.name == "fault").name = markup
    onnx.save(faulty, "altered.onnx")
    report = compare("altered.onnx", CONVNET, "--html=report.html", "--csv=report.csv")
    assert f"'{markup}" in [row["Node"] for row in csv_rows()]

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests, url = browser.new_page(), [], Path("report.html").resolve().as_uri()
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        assert requests == [url] and page.locator("img, script").count() == 0
        assert page.title() == page.inner_text("h1") == f"The error jumps at {markup}"
        rows, points = page.locator("#tensors tbody tr"), page.locator("svg circle")
        assert rows.count() == points.count() == len(report["tensors"])

        def height(selector):
            box = page.locator(selector).last.bounding_box()
            return -box["y"] - box["height"] / 2

        assert height("circle.agrees") < height("path.tolerance") < height("circle.jump")
        page.click("circle.jump")
        assert page.inner_text("tr:target td:nth-child(4)") == markup
        page.click("#unmatched summary")
        assert page.inner_text("#unmatched li") == "sound: the reference lacks it"
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        browser.close()
