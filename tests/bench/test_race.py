"""`bench/race.py`, on tiny models and on saved results. Nothing here depends on a time."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from racing.answers import distance

RACE = Path(__file__).parents[2] / "bench" / "race.py"


def race(*arguments):
    command = [sys.executable, RACE, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def table(result):
    lines = [line for line in result.stdout.splitlines() if line.startswith("|")]
    return [line.strip("| ").split(" | ") for line in lines[2:]]


def plant(cache, name, body, lengths):
    """Puts a tiny model in the place of a real one."""
    header = '<ir_version: 9, opset_import: ["": 20]> g (float[1,N] x) => (float[1,N] y)'
    for case, length in enumerate(lengths):
        (cache / name / f"case_{case}/inputs").mkdir(parents=True)
        np.save(cache / name / f"case_{case}/inputs/x.npy", np.ones((1, length), "f4"))
    onnx.save(onnx.parser.parse_model(f"{header} {{ {body} }}"), cache / name / "model.onnx")


def test_a_race_has_a_row_for_each_timed_case_and_can_be_shown_again(tmp_path):
    plant(tmp_path, "minilm", "y = Tanh(x)", [9, 4, 7])
    saved = tmp_path / "race.json"
    flags = ["--threads=1", "--rounds=2", "--no-openvino", "--cache", tmp_path, "--save", saved]
    result = race("minilm", *flags)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [row[:3] for row in table(result)] == [["minilm", "1x9", "1"], ["minilm", "1x4", "1"]]
    for row in json.loads(saved.read_text())["rows"]:
        rounds = {engine: len(entry["seconds"]) for engine, entry in row["entries"].items()}
        assert rounds == {"despina": 2, "onnxruntime": 2}
    assert race("--load", saved).stdout == result.stdout


def test_a_wrong_answer_or_a_failure_spoils_only_its_own_model(tmp_path):
    plant(tmp_path, "tcn", "y = RandomUniformLike(x)", [64])
    plant(tmp_path, "gru", "y = Levitate(x)", [3])
    plant(tmp_path, "lstm", "y = Neg(x)", [3])
    flags = ["--threads=1", "--rounds=0", "--cache", tmp_path]
    wrong, failed = race("tcn", *flags), race("gru", "lstm", *flags)
    assert wrong.returncode == 1 and table(wrong)[0][-1].endswith("WRONG")
    assert failed.returncode == 1 and table(failed) == [["lstm", "1x3", "1", "0e+00"]]
    assert "gru: FAILED" in failed.stdout and "Levitate" in failed.stdout


@pytest.fixture
def saved(tmp_path):
    def row(model, **milliseconds):
        entries = {
            engine: {"precision": "f32", "distance": 0, "seconds": [t / 1e3 for t in times]}
            for engine, times in milliseconds.items()
        }
        return {"model": model, "shape": [1], "threads": 1, "tolerance": 0, "entries": entries}

    rows = [
        row("a", despina=[10, 20, 8], onnxruntime=[30, 1, 30], openvino=[20, 30, 20]),
        row("a", despina=[1, 1, 1], onnxruntime=[8, 8, 8], openvino=[9, 9, 9]),
        row("b", despina=[500, 500, 500], onnxruntime=[280, 280, 280]),
    ]
    versions = {"despina": "1", "onnxruntime": "2", "openvino": "3"}
    results = {"cpu": "Abacus", "versions": versions, "rounds": 3, "clock": "wall", "rows": rows}
    (tmp_path / "race.json").write_text(json.dumps(results))
    return tmp_path / "race.json"


def test_the_ratio_is_to_the_faster_peer_and_models_weigh_equally(saved):
    result = race("--load", saved)
    assert [row[3:8] for row in table(result)] == [
        ["10.0", "30.0", "20.0", "2.00", "1.50 to 2.50"],
        ["1.00", "8.00", "9.00", "8.00", "8.00 to 8.00"],
        ["500", "280", "-", "0.56", "0.56 to 0.56"],
    ]
    # The square root of 4 times 0.56.
    assert "Overall: 1.50 times as fast as the faster peer; least on b, 0.56" in result.stdout
    assert "Abacus" in result.stdout and "OpenVINO 3 (f32)" in result.stdout


@pytest.mark.parametrize(
    ("flags", "status"), [("--need 1.4 --floor 0.5", 0), ("--need 1.6", 1), ("--floor 0.6", 1)]
)
def test_a_low_ratio_fails_on_request(saved, flags, status):
    assert race("--load", saved, *flags.split()).returncode == status


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("nonesuch", "no set or model is called 'nonesuch'"),
        ("--threads 0", "--threads 1 or more"),
        ("--rounds 0 --need 1", "need times"),
        ("--save absent/race.json", "there is no folder absent"),
        ("--load absent.json", "cannot read results from absent.json"),
    ],
)
def test_a_wrong_option_is_explained(flags, cause):
    result = race(*flags.split())
    assert result.returncode and cause in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("got", "want", "expected"),
    [
        ([3.0, 5.0], [3.0, 4.0], 0.2),
        ([3.0, np.nan], [3.0, 4.0], np.inf),
        ([3.0, 4.0], [3.0, np.nan], np.inf),
        ([1.0], [0.0], np.inf),
        ([[3.0, 4.0]], [3.0, 4.0], np.inf),
        ([3, 5], [3, 4], np.inf),
    ],
)
def test_no_output_hides_behind_a_right_one(got, want, expected):
    assert distance([np.ones(1), np.array(got)], [np.ones(1), np.array(want)]) == expected
