"""Writes examples/models/colors/1/model.onnx, which names the basic colour nearest to an RGB value.

Run it with the `onnx` package installed: python examples/make_colors_model.py
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

COLORS = {
    "black": (0, 0, 0),
    "gray": (128, 128, 128),
    "white": (255, 255, 255),
    "red": (255, 0, 0),
    "orange": (255, 165, 0),
    "yellow": (255, 255, 0),
    "green": (0, 128, 0),
    "blue": (0, 0, 255),
}
SHARPNESS = 10.0


def make_model() -> onnx.ModelProto:
    # A softmax ignores |x|², so the score -|x - c|² reduces to 2c·x - |c|²: one Gemm.
    centers = np.array(list(COLORS.values())) / 255
    weights = SHARPNESS * 2 * centers / 255
    bias = -SHARPNESS * (centers**2).sum(axis=1)
    graph = helper.make_graph(
        nodes=[
            helper.make_node("Gemm", ["rgb", "weights", "bias"], ["scores"], "score", transB=1),
            helper.make_node("Softmax", ["scores"], ["probabilities"], "normalize"),
        ],
        name="colors",
        inputs=[helper.make_tensor_value_info("rgb", TensorProto.FLOAT, ["batch", 3])],
        outputs=[
            helper.make_tensor_value_info(
                "probabilities", TensorProto.FLOAT, ["batch", len(COLORS)]
            )
        ],
        initializer=[
            numpy_helper.from_array(weights.astype(np.float32), "weights"),
            numpy_helper.from_array(bias.astype(np.float32), "bias"),
        ],
    )
    model = helper.make_model(
        graph,
        ir_version=8,
        opset_imports=[helper.make_opsetid("", 17)],
        producer_name="make_colors_model.py",
        doc_string="Names the basic colour nearest to red, green and blue values from 0 to 255.",
    )
    helper.set_model_props(model, {"labels": ",".join(COLORS)})
    onnx.checker.check_model(model, full_check=True)
    return model


if __name__ == "__main__":
    onnx.save(make_model(), Path(__file__).parent / "models/colors/1/model.onnx")
