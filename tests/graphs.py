"""Builds small ONNX models, and compares Despina's answers with ONNX Runtime's."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import despina

RANDOM = np.random.default_rng(0)


def reseed():
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state


def floats(*shape):
    return np.asarray(RANDOM.normal(size=shape), np.float32)


def f32(value):
    return np.array(value, np.float32)


def i64(value):
    return np.array(value, np.int64)


class Graph:
    """`g.Add(x, y)` adds a node. Its inputs are names, or arrays that become weights."""

    def __init__(self, opset=18):
        self.opset, self.nodes, self.weights, self.inputs, self.feeds = opset, [], [], [], {}
        self.versions = {"ai.onnx.ml": 3}

    def input(self, array, axes=None):
        name = f"x{len(self.inputs)}"
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, code, axes or array.shape))
        self.feeds[name] = array
        return name

    def open_input(self, array):
        """An input whose axes are all open, so that every shape rule runs on symbols."""
        return self.input(array, [f"n{len(self.inputs)}_{axis}" for axis in range(array.ndim)])

    def weight(self, array):
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def __getattr__(self, operator):
        def add(*inputs, domain=None, outputs=None, **attributes):
            """Returns the output's name, or a list of them if their number is given."""
            names = [value if isinstance(value, str) else self.weight(value) for value in inputs]
            name = f"{operator}_{len(self.nodes)}"
            results = [name] + [f"{name}.{index}" for index in range(1, outputs or 1)]
            node = helper.make_node(operator, names, results, name, domain=domain, **attributes)
            self.nodes.append(node)
            return results if outputs else name

        return add

    def model(self, *outputs):
        outputs = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, outputs, self.weights)
        domains = {"": self.opset} | {
            n.domain: self.versions.get(n.domain) for n in self.nodes if n.domain
        }
        opsets = [helper.make_opsetid(domain, version or 1) for domain, version in domains.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def session(self, *outputs):
        return despina.InferenceSession(self.model(*outputs).SerializeToString())

    def check(self, *outputs):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        peer = onnxruntime.InferenceSession(self.model(*outputs).SerializeToString(), options)
        ours = self.session(*outputs).run(None, self.feeds)
        for got, want in zip(ours, peer.run(None, self.feeds), strict=True):
            assert_same(got, want)


def assert_same(got, want):
    """Floats may differ by the roundings of a few hundred terms, at the scale of the largest."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype in (np.float32, np.float64):
        scale = np.abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=0, atol=scale * 2e-6)
    else:
        np.testing.assert_array_equal(got, want)
