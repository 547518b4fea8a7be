"""The parameter `precision` of an ONNX model."""

import ml_dtypes
import numpy as np
from serving_harness import add_model, refusal, serve

PRODUCT = "g (float[N,16] a, float[16,4] b) => (float[N,4] y) { y = MatMul(a, b) }"
PRECISION = 'parameters { key: "precision" value { string_value: "%s" } }'


def test_only_the_model_that_asks_for_bf16_rounds_and_is_warned_about(despina_bin, tmp_path):
    add_model(tmp_path, "halved", PRODUCT, PRECISION % "bf16")
    add_model(tmp_path, "whole", PRODUCT)
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape, np.float32) for shape in [(3, 16), (16, 4)])
    portable = {"DESPINA_ISA": "portable"}
    with serve(despina_bin, "--model-repository", tmp_path, env=portable) as server:
        for model, dtype in [("halved", ml_dtypes.bfloat16), ("whole", np.float32)]:
            want = a.astype(dtype).astype(np.float64) @ b.astype(dtype).astype(np.float64)
            got = server.infer("http", model, {"a": a, "b": b})["y"]
            # Sixteen roundings of float32, at sums below 8.
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-5)
        [warning] = [line for line in server.warnings if line.startswith("model ")]
    assert "'halved'" in warning and "no faster" in warning


def test_an_unknown_precision_is_refused(despina_bin, tmp_path):
    add_model(tmp_path, "m", PRODUCT, PRECISION % "fp16")
    assert 'f32 or bf16, not "fp16"' in refusal(despina_bin, "--model-repository", tmp_path)
