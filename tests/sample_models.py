"""Small models for the tests of the command line and the Python package."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

COLORS = Path(__file__).parent.parent / "examples/models/colors/1/model.onnx"

DTYPES = [
    np.dtype(dtype)
    for dtype in [
        "?",
        "u1",
        "i1",
        "u2",
        "i2",
        "u4",
        "i4",
        "u8",
        "i8",
        "f2",
        "f4",
        "f8",
        ml_dtypes.bfloat16,
    ]
]


def serialize(nodes, inputs, outputs, weights=None, **fields):
    """Each input and output is (name, ONNX type, shape)."""
    graph = helper.make_graph(
        nodes,
        "sample",
        [helper.make_tensor_value_info(*value) for value in inputs],
        [helper.make_tensor_value_info(*value) for value in outputs],
        [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(
        graph, ir_version=8, opset_imports=opsets, **fields
    ).SerializeToString()


def identity(dtype="f4", shape=(None, None), names=(("x", "y"),)):
    """Copies each input to an output. `names` holds pairs of their names."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return serialize(
        [helper.make_node("Identity", [source], [target]) for source, target in names],
        [(source, element, shape) for source, _ in names],
        [(target, element, shape) for _, target in names],
    )


def encoder(width=16):
    """Two inputs with named open axes, two outputs, and a product that can be fused."""
    random = np.random.default_rng(0)
    shapes = {"table": (50, width), "weight": (width, width), "bias": (width,)}
    return serialize(
        [
            helper.make_node("Gather", ["table", "ids"], ["embedded"], "embed"),
            helper.make_node("MatMul", ["embedded", "weight"], ["product"], "project"),
            helper.make_node("Add", ["product", "bias"], ["biased"], "add_bias"),
            helper.make_node("Relu", ["biased"], ["hidden"], "activate"),
            helper.make_node("Mul", ["hidden", "mask"], ["masked"], "apply_mask"),
            helper.make_node("ReduceMean", ["masked"], ["pooled"], "pool", axes=[1], keepdims=0),
        ],
        [
            ("ids", TensorProto.INT64, ["batch", "tokens"]),
            ("mask", TensorProto.FLOAT, ["batch", "tokens", 1]),
        ],
        [
            ("hidden", TensorProto.FLOAT, ["batch", "tokens", width]),
            ("pooled", TensorProto.FLOAT, ["batch", width]),
        ],
        {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()},
        producer_name="sample_models",
        domain="org.example",
        model_version=7,
        doc_string="Embeds and pools.",
    )


def encoder_inputs(batch=2, tokens=5):
    random = np.random.default_rng(1)
    return {
        "ids": random.integers(0, 50, (batch, tokens)),
        "mask": random.random((batch, tokens, 1), np.float32),
    }


def unsupported():
    """One node of an operator that no runtime has."""
    value = (TensorProto.FLOAT, [1])
    node = helper.make_node("Levitate", ["x"], ["y"], "odd_node")
    return serialize([node], [("x", *value)], [("y", *value)])


def counting(dtype, shape=(2, 3)):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def assert_matches_onnxruntime(outputs, model, inputs, names=None):
    expected = onnxruntime.InferenceSession(model).run(names, inputs)
    for found, wanted in zip(outputs, expected, strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        # The two engines add float32 terms in different orders.
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)
