"""Writes the small models of the Rust tests, with inputs and ONNX Runtime's answers.

Two are spelt as PyTorch's exporter spells a BERT layer and a ResNet block, with seeded weights.
"""

import os
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

FOLDER = Path(__file__).parent
RANDOM = np.random.default_rng(0)


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are names, or else values to store."""
        names = [value if isinstance(value, str) else self.store(value) for value in inputs]
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def store(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def save(self, name: str, opset: int, feeds: dict[str, tuple[list[Any], NDArray[Any]]]) -> None:
        self.nodes[-1].output[0] = "output"
        inputs = [
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(array.dtype), shape)
            for key, (shape, array) in feeds.items()
        ]
        output = helper.make_tensor_value_info("output", TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, name, inputs, [output], self.weights)
        opsets = [helper.make_opsetid("", opset)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=8, producer_name="make.py"
        )
        onnx.save(model, FOLDER / f"{name}.onnx")
        arrays = {key: array for key, (_, array) in feeds.items()}
        [answer] = onnxruntime.InferenceSession(FOLDER / f"{name}.onnx").run(None, arrays)
        for key, array in (arrays | {"output": answer}).items():
            np.save(FOLDER / f"{name}.{key}.npy", array)


def weights(*shape: int) -> NDArray[np.float64]:
    return RANDOM.normal(size=shape) * 0.3


def encoder(width: int = 24, heads: int = 2) -> None:
    graph = Graph()
    node = graph.node

    def dense(x: str, rows: int, columns: int) -> str:
        return node("Add", weights(columns), node("MatMul", x, weights(rows, columns)))

    def layer_norm(x: str) -> str:
        centred = node("Sub", x, node("ReduceMean", x, axes=[-1]))
        variance = node("ReduceMean", node("Pow", centred, 2.0), axes=[-1])
        normal = node("Div", centred, node("Sqrt", node("Add", variance, 1e-12)))
        return node("Add", node("Mul", normal, weights(width) + 1), weights(width))

    def size(x: str, axis: int) -> str:
        return node("Unsqueeze", node("Gather", node("Shape", x), axis), axes=[0])

    def split(x: str, perm: list[int]) -> str:
        shape = node("Concat", size(x, 0), size(x, 1), [heads], [-1], axis=0)
        return node("Transpose", node("Reshape", x, shape), perm=perm)

    positions = node("Slice", np.arange(32)[None], [0], size("ids", 1), [1])
    words = node("Gather", weights(50, width), "ids")
    x = layer_norm(node("Add", words, node("Gather", weights(32, width), positions)))
    kept = node("Cast", node("Unsqueeze", "mask", axes=[1, 2]), to=TensorProto.FLOAT)
    mask = node("Mul", node("Sub", 1.0, kept), np.finfo(np.float32).min)

    q, k, v = (split(dense(x, width, width), [0, 2, *end]) for end in ([1, 3], [3, 1], [1, 3]))
    scores = node("Add", node("Div", node("MatMul", q, k), (width / heads) ** 0.5), mask)
    context = node("MatMul", node("Softmax", scores, axis=3), v)
    context = node("Reshape", node("Transpose", context, perm=[0, 2, 1, 3]), [0, 0, width])
    x = layer_norm(node("Add", dense(context, width, width), x))

    h = dense(x, width, 70)
    gelu = node("Mul", node("Mul", h, node("Add", node("Erf", node("Div", h, 2**0.5)), 1.0)), 0.5)
    layer_norm(node("Add", dense(gelu, 70, width), x))

    axes = ["batch", "tokens"]
    ids, real = RANDOM.integers(50, size=(2, 19)), np.arange(19) < [[19], [12]]
    graph.save("encoder", 11, {"ids": (axes, ids), "mask": (axes, real.astype(np.int64))})


def convnet(width: int = 12) -> None:
    graph = Graph()
    node = graph.node

    def conv(x: str, channels: int, taps: int, stride: int = 1) -> str:
        kernel = weights(width, channels, taps, taps)
        x = node("Conv", x, kernel, pads=[taps // 2] * 4, strides=[stride] * 2)
        scale, bias, mean, variance = weights(4, width)
        return node("BatchNormalization", x, scale + 1, bias, mean, variance**2 + 0.5)

    x = node("Relu", conv("image", 3, 5, stride=2))
    x = node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    x = node("Relu", node("Add", conv(node("Relu", conv(x, width, 3)), width, 1), x))
    x = node("Flatten", node("GlobalAveragePool", x))
    node("Gemm", x, weights(10, width), weights(10), transB=1)

    image = RANDOM.normal(size=(2, 3, 21, 18)).astype(np.float32)
    graph.save("convnet", 17, {"image": (["batch", 3, "height", "width"], image)})


def wide() -> None:
    """Just large enough for Winograd's method, and then Strassen's. Bytes keep the file small."""
    graph = Graph()
    node = graph.node

    def kernel(*shape: int) -> str:
        values = (np.arange(np.prod(shape)) % 17 - 8).astype(np.int8).reshape(shape)
        graph.weights.append(numpy_helper.from_array(values, f"bytes{shape[0]}"))
        return node("DequantizeLinear", graph.weights[-1].name, 0.01)

    x = node("Relu", node("Conv", "image", kernel(128, 16, 3, 3), weights(128)))
    node("GlobalAveragePool", node("Relu", node("Conv", x, kernel(256, 128, 2, 2))))

    image = RANDOM.normal(size=(1, 16, 11, 11)).astype(np.float32)
    graph.save("wide", 17, {"image": (["batch", 16, "height", "width"], image)})


if __name__ == "__main__":
    encoder()
    convnet()
    wide()
