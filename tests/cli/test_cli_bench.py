import contextlib
import json
import os
import pty
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sample_models import DTYPES, identity


def bench(cli, *flags, model="encoder.onnx"):
    return json.loads(cli.ok("bench", model, "--json", "--runs", "4", *flags))


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        ("", [1, 1]),
        ("--axis tokens=9", [1, 9]),
        ("--input-shape ids:4,6", [4, 6]),
        ("--inputs in", [2, 5]),
    ],
)
def test_inputs_come_from_files_or_are_made_up(cli, flags, ids):
    report = bench(cli, *flags.split())
    assert report["input_shapes"] == {"ids": ids, "mask": [*ids, 1]}
    latency = [report["latency_ms"][key] for key in ["min", "median", "p90", "p99", "max"]]
    assert report["runs"] == 4 and latency == sorted(latency)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_can_be_made_up(cli, dtype):
    Path("m.onnx").write_bytes(identity(dtype, [2, 3]))
    assert bench(cli, model="m.onnx")["input_shapes"] == {"x": [2, 3]}


def test_a_guessed_axis_is_pointed_out(cli):
    result = cli.start("bench", "encoder.onnx", "--seconds", "0")
    assert b'"ids" is int64[batch, tokens]; using [1, 1]' in result.stderr
    assert b"median" in result.stdout


def test_the_profile_uses_the_models_node_names(cli):
    nodes = ["embed", "project", "add_bias", "activate", "apply_mask", "pool"]
    fused = bench(cli, "--profile", "--inputs", "in")["steps"]
    assert sorted(node for step in fused for node in step["nodes"]) == sorted(nodes)
    unfused = bench(cli, "--profile", "--inputs", "in", "--no-fusion")["steps"]
    assert [step["nodes"] for step in unfused] == [[node] for node in nodes]
    assert len(fused) < len(unfused)
    assert (unfused[1]["shape"], unfused[1]["flops"]) == ([2, 5, 16], 2 * 10 * 16 * 16)
    text = cli.ok("bench", "encoder.onnx", "--profile", "--runs", "2")
    assert "GFLOP/s" in text and "project" in text and "100.0%" in text


def test_a_products_speed_is_a_share_of_the_peak(cli):
    assert "peak_gflops" not in bench(cli)
    report = bench(cli, "--profile", "--inputs", "in", "--no-fusion")
    assert report["peak_gflops"] > 0
    [product] = (step for step in report["steps"] if step["share_of_peak"] is not None)
    gflops = 2 * 10 * 16 * 16 / product["ms"] / 1e6
    assert product["share_of_peak"] == pytest.approx(gflops / report["peak_gflops"])
    # The steps are timed inside the runs.
    assert sum(step["ms"] for step in report["steps"]) <= 1e3 / report["runs_per_second"]


def test_the_profiles_tables_add_up(cli):
    text = cli.ok("bench", "encoder.onnx", "--profile", "--runs=3", "--inputs=in", "--no-fusion")
    *tables, summary = text.split("\n\n")
    assert re.search(r"^f32 peak +\d+\.\d GFLOP/s$", summary, re.MULTILINE)
    steps, operators = ([line.split() for line in table.splitlines()] for table in tables)
    assert steps[0][:5] == operators[0][:5] == ["ms", "share", "GFLOP/s", "of", "peak"]
    assert [row[4] for row in steps[1:] if re.fullmatch(r"\d+%", row[3])] == ["MatMul"]
    whole = operators.pop()
    assert whole[-2:] == ["6", "all"]
    for rows in steps[1:], operators[1:]:
        # Each of seven figures is rounded by up to half of its last digit.
        assert sum(float(row[0]) for row in rows) == pytest.approx(float(whole[0]), abs=0.0036)
        assert sum(float(row[1].rstrip("%")) for row in rows) == pytest.approx(100, abs=0.36)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--runs 0", "--runs"),
        ("--seconds nan", "number of seconds"),
        ("--axis batch=100000;tokens=1000 --memory-limit 1MiB", "limit"),
    ],
)
def test_a_wrong_option_is_explained(cli, flags, cause):
    assert cause in cli.error("bench", "encoder.onnx", *flags.split())


def test_progress_is_drawn_only_on_a_terminal(cli):
    def read_to_end(terminal):
        drawn = b""
        # Linux reports the other end's closing as an error.
        with os.fdopen(terminal, "rb", buffering=0) as screen, contextlib.suppress(OSError):
            while chunk := screen.read(4096):
                drawn += chunk
        return drawn

    arguments = ["bench", "encoder.onnx", "--inputs", "in", "--runs", "5", "--json"]
    assert cli.start(*arguments).stderr == b""
    terminal, device = pty.openpty()
    with ThreadPoolExecutor() as pool:
        drawn = pool.submit(read_to_end, terminal)
        result = cli.start(*arguments, stderr=device, env={"TERM": "xterm"})
        os.close(device)
    assert b"Timing" in drawn.result()
    assert json.loads(result.stdout)["runs"] == 5
