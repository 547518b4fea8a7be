"""bf16 on the command line, in `atc` and in `.om` files, and `DESPINA_DISABLE`."""

import json
from pathlib import Path

import numpy as np
import pytest
from sample_models import encoder, encoder_inputs

import despina

PORTABLE = {"DESPINA_ISA": "portable"}


def hidden(cli, *arguments):
    """The first output, and the number of warnings."""
    result = cli.start("run", *arguments, "--inputs", "in", "--outputs", "out", env=PORTABLE)
    assert result.returncode == 0, result.stderr.decode()
    return np.load("out/hidden.npy"), result.stderr.count(b"warning: precision bf16 will be no")


def test_an_om_file_keeps_its_precision_unless_another_is_asked_for(cli):
    result = cli.start("compile", "encoder.onnx", "-o", "m.om", "--precision", "bf16", env=PORTABLE)
    assert result.stderr.count(b"no faster") == 1
    assert json.loads(cli.ok("inspect", "m.om", "--json"))["precision"] == "bf16"
    whole, halved = hidden(cli, "encoder.onnx"), hidden(cli, "encoder.onnx", "--precision", "bf16")
    assert (whole[1], halved[1]) == (0, 1) and not np.array_equal(whole[0], halved[0])
    np.testing.assert_equal(hidden(cli, "m.om"), halved)
    np.testing.assert_equal(hidden(cli, "m.om", "--precision", "f32"), whole)


def test_python_takes_the_precision_of_an_om_file(cli, monkeypatch):
    cli.ok("compile", "encoder.onnx", "-o", "m.om", "--precision", "bf16")
    monkeypatch.setenv("DESPINA_ISA", "portable")
    with pytest.warns(UserWarning, match="no faster"):
        session = despina.InferenceSession(Path("m.om"))
    np.testing.assert_array_equal(session.run(None, encoder_inputs())[0], hidden(cli, "m.om")[0])


@pytest.mark.parametrize(
    ("flag", "precision"),
    [
        ("--precision_mode=allow_fp32_to_bf16", "bf16"),
        ("--precision_mode=allow_mix_precision_bf16", "bf16"),
        ("--precision_mode_v2=mixed_bfloat16", "bf16"),
        ("--precision_mode=allow_mix_precision", "f32"),
        ("--precision_mode_v2=fp16", "f32"),
    ],
)
def test_the_modes_of_atc_that_name_bf16_choose_it(atc, flag, precision):
    assert atc.compile(encoder(), flag)["precision"] == precision


def test_shortcuts_are_disabled_by_name(cli):
    cli.ok("inspect", "encoder.onnx", env={"DESPINA_DISABLE": " Winograd, STRASSEN "})
    message = cli.error("inspect", "encoder.onnx", env={"DESPINA_DISABLE": "winograd,fusion"})
    assert "DESPINA_DISABLE" in message and '"fusion"' in message
