"""`despina check`: what will load, and how it compares with ONNX Runtime."""

import re
import subprocess
import sys

import pytest
from python_models import add_python_model
from refused_models import FALLBACK, INVERSE, LIBRARY, add_refused
from serving_harness import ADD_SUB, ECHO, LOOKUP, NETWORK, PATIENCE, add_model
from text_models import TOKENIZER, USUAL_SETTINGS, network, write_files

COMPARE = ["--compare", "--onnxruntime-library", LIBRARY]
# A difference in the last place of Tanh, which libraries round differently, grows to the whole.
CHAOTIC = """g (float[N,1000] x) => (float[N,1000] calm, float[N,1000] wild) <float big = {1e8}> {
    calm = Tanh(x)
    angle = Mul(calm, big)
    wild = Sin(angle)
}"""
GRAPHS = {
    "network": NETWORK,
    "lookup": LOOKUP,
    "logarithm": "g (float[2,5] x) => (float[2,5] y) { y = Log(x) }",
    "text": "g (string[N] x) => (string[N] y) { y = Identity(x) }",
    "half": "g (float16[N,8] x, bool[N,8] c) => (float16[N,8] y) { n = Neg(x) y = Where(c, x, n) }",
    "random": "g (float[N,4] x) => (float[N,4] y) { y = RandomNormalLike(x) }",
    # ONNX Runtime has no Relu for 16-bit integers.
    "ours_only": "g (int16[N,4] x) => (int16[N,4] y) { y = Relu(x) }",
    "picky": """g (float[N,M] x) => (float[7,11] y) <int64[2] shape = {7, 11}> {
        y = Reshape(x, shape)
    }""",
}


def ensemble(step):
    return f"""platform: "ensemble"
        input {{ name: "x" data_type: TYPE_FP32 dims: [-1, -1] }}
        output {{ name: "y" data_type: TYPE_FP32 dims: [-1, -1] }}
        ensemble_scheduling {{ step {{ model_name: "{step}" model_version: -1
            input_map {{ key: "x" value: "x" }} output_map {{ key: "y" value: "y" }} }} }}"""


class Report:
    """`sections` has the text about each model, or each version, by the start of its first line."""

    def __init__(self, program, *arguments):
        command = [program, "check", *arguments]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=PATIENCE)
        self.status, self.text, self.errors = done.returncode, done.stdout, done.stderr
        body, _, self.summary = done.stdout.rpartition("\n\n")
        self.sections = dict(re.findall(r"(?m)^(\S.*?): (.*(?:\n  .*)*)", body))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    repository = tmp_path_factory.mktemp("mixed")
    add_model(repository, "echo", ECHO)
    for version in [1, 2]:
        add_model(repository, "versions", ADD_SUB, "version_policy { all {} }", version)
    add_model(repository, "gpu", ECHO, "instance_group { kind: KIND_GPU }")
    add_model(repository, "typo", ECHO, "max_batch_size: 4\nmax_bach_size: 4")
    add_model(repository, "damaged", ECHO).write_bytes(b"not a model")
    add_refused(repository, "inverse", INVERSE)
    warm_up = """model_warmup { name: "w" batch_size: 1 inputs { key: "index"
        value { data_type: TYPE_INT64 dims: [1] input_data_file: "absent" } } }"""
    add_model(repository, "cold", LOOKUP, warm_up)
    text = {"1/model.onnx": network(), "tokenizer.json": TOKENIZER.to_str()}
    write_files(repository / "text", text | USUAL_SETTINGS)
    write_files(repository / "bad_text", text | {"tokenizer.json": "{"})
    write_files(repository / "torch", {"1/model.pt": ""})
    write_files(repository / "chain", {"config.pbtxt": ensemble("echo")})
    write_files(repository / "broken_chain", {"config.pbtxt": ensemble("damaged")})
    (repository / ".ipynb_checkpoints").mkdir()
    return repository


def test_each_model_has_a_verdict_and_its_reason(despina_bin, mixed):
    report = Report(despina_bin, mixed)
    expected = {
        "bad_text, version 1": ["will load", "warning: it makes no embeddings: tokenizer.json"],
        "broken_chain": ["WILL NOT LOAD", "its step 'damaged'"],
        "chain, version 1": ["will load (ensemble)"],
        "cold": ["WILL NOT LOAD", "absent"],
        "damaged": ["WILL NOT LOAD", "model.onnx"],
        "echo, version 1": ["will load (despina)"],
        "gpu, version 1": ["will load", "warning: these settings have no effect: KIND_GPU"],
        "inverse": ["WILL NOT LOAD", "Inverse", "--fallback onnxruntime"],
        "text, version 1": ["will load", "embeddings: max pooling, normalised"],
        "torch": ["WILL NOT LOAD", "torch.onnx.export"],
        "typo": ["WILL NOT LOAD", "line 2", "max_bach_size"],
        "versions, version 1": ["will load"],
        "versions, version 2": ["will load"],
    }
    assert list(report.sections) == list(expected)
    for model, facts in expected.items():
        assert all(fact in report.sections[model] for fact in facts), report.sections[model]
    assert report.summary == "will load: 7; will not load: 6; warnings: 2\n"
    assert (report.status, report.errors) == (1, "")


def test_warnings_do_not_fail_the_check(despina_bin, mixed):
    report = Report(despina_bin, mixed, "--load-model=gpu", "--load-model=chain")
    assert list(report.sections) == ["chain, version 1", "echo, version 1", "gpu, version 1"]
    assert report.status == 0


def test_the_servers_flags_apply(despina_bin, mixed):
    report = Report(despina_bin, mixed, "--load-model=inverse", *FALLBACK, "--verbose")
    assert report.sections["inverse, version 1"].startswith("will load (onnxruntime)\n  warning: ")
    assert "\n    com.microsoft.Inverse: the operator" in report.text
    assert report.status == 0 and "loaded model 'inverse'" in report.errors
    strict = Report(despina_bin, mixed, "--load-model=echo", "--disable-auto-complete-config")
    assert strict.status == 1 and strict.sections["echo"].startswith("WILL NOT LOAD")


def test_python_models_are_started(despina_bin, tmp_path):
    config = """input { name: "x" data_type: TYPE_FP32 dims: [1] }
        output { name: "y" data_type: TYPE_FP32 dims: [1] }"""
    code = "class TritonPythonModel:\n    def execute(self, requests): return []\n"
    for name, first_line in [("whole", "print('hello')\n"), ("needy", "import absent_package\n")]:
        write_files(tmp_path / name, {"config.pbtxt": config, "1/model.py": first_line + code})
    report = Report(despina_bin, tmp_path, "--python", sys.executable)
    assert report.sections["whole, version 1"] == "will load (python)"
    assert "absent_package" in report.sections["needy"]
    assert report.status == 1 and "hello" not in report.text


def test_a_python_model_may_load_others_when_all_are_named(despina_bin, tmp_path):
    add_model(tmp_path, "echo", ECHO)
    add_python_model(tmp_path, "loader", "def initialize(self, args): pb_utils.load_model('echo')")
    assert Report(despina_bin, tmp_path, "--python", sys.executable).status == 1
    report = Report(despina_bin, tmp_path, "--python", sys.executable, "--load-model=*")
    assert report.summary.startswith("will load: 2; will not load: 0")


def test_a_check_that_cannot_be_made_fails_with_the_cause(despina_bin, mixed, tmp_path):
    for arguments, cause in [
        ([tmp_path], "holds no model"),
        ([tmp_path / "absent"], "absent"),
        ([mixed, "--compare", "--onnxruntime-library", tmp_path / "absent.so"], "absent.so"),
    ]:
        report = Report(despina_bin, *arguments)
        assert (report.status, report.text) == (1, "") and cause in report.errors
    report = Report(despina_bin, mixed, "--load-model=absent")
    assert report.status == 1 and "no repository has" in report.sections["absent"]


def test_a_name_cannot_forge_a_line_or_steer_the_terminal(despina_bin, tmp_path):
    add_model(tmp_path, "a\nb\x1b[2J", ECHO)
    assert list(Report(despina_bin, tmp_path).sections) == [r"a\nb\u{1b}[2J, version 1"]


@pytest.fixture(scope="module")
def compared(despina_bin, tmp_path_factory):
    repository = tmp_path_factory.mktemp("compared")
    for name, graph in GRAPHS.items():
        add_model(repository, name, graph)
    sized = """input { name: "x" data_type: TYPE_FP32 dims: [1, 77] }
        output { name: "y" data_type: TYPE_FP32 dims: [7, 11] }
        parameters { key: "intra_op_thread_count" value { string_value: "1" } }"""
    add_model(repository, "sized", GRAPHS["picky"], sized)
    write_files(repository / "tokens", {"1/model.onnx": network()})
    return Report(despina_bin, repository, "--compare", "--python", sys.executable)


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        ("network", "image [1, 1, 224, 224]"),
        ("lookup", "index [1]"),
        ("logarithm", "x [2, 5]"),
        ("text", "x [1]"),
        ("half", "x [1, 8], c [1, 8]"),
        ("sized", "x [1, 77]"),
        ("tokens", "input_ids [1, 128], attention_mask [1, 128]"),
    ],
)
def test_a_comparison_gives_the_inputs_the_difference_and_the_speed(compared, model, inputs):
    section = compared.sections[f"{model}, version 1"]
    assert f"inputs: {inputs}" in section
    assert float(re.search(r"difference: (\S+)", section)[1]) <= 1e-3
    assert re.search(r"speed: \d+\.\d\d times ONNX Runtime's \(.*s a run against .*s; ", section)


def test_what_cannot_be_compared_says_why_and_is_counted(compared):
    for model, cause in [
        ("random", "it draws random numbers"),
        ("ours_only", "ONNX Runtime cannot load it"),
        ("picky", "it runs on none of the made-up inputs"),
    ]:
        assert f"not compared: {cause}" in compared.sections[f"{model}, version 1"]
    assert "threads: 1)" in compared.sections["sized, version 1"]
    assert compared.summary.endswith("agree: 7; differ: 0; not compared: 3\n")
    assert (compared.status, compared.errors) == (0, "")


def test_a_difference_past_the_tolerance_has_its_own_status(despina_bin, tmp_path):
    add_model(tmp_path, "chaotic", CHAOTIC)
    report = Report(despina_bin, tmp_path, *COMPARE)
    size = re.search(r"DIFFERS: by (\S+) in output 'wild'", report.text)[1]
    assert report.status == 3 and 0.1 < float(size) <= 2
    assert Report(despina_bin, tmp_path, *COMPARE, "--tolerance=2.1").status == 0
