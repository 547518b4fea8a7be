"""A graph that grows by trial: ONNX Runtime runs each node as it is added, at several shapes.

So a move needs no shape rules. It proposes nodes, and is undone if ONNX Runtime refuses one.
"""

import itertools

import numpy as np
import onnxruntime
from graphs import Graph
from onnx import helper, numpy_helper

CASES = 3
# Each value has a twin that suffers a few roundings' noise at every node. A node whose twin strays
# is undone, which keeps out near ties and ill-conditioned norms, where right answers may differ.
NOISE, STRAY = 3e-7, 1e-5
MOST_ELEMENTS, LARGEST_VALUE = 200_000, 1e3

OPTIONS = onnxruntime.SessionOptions()
OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
OPTIONS.intra_op_num_threads, OPTIONS.log_severity_level = 1, 4


class Unfit(Exception):
    """The move does not suit the value that it was given."""


def require(condition):
    if not condition:
        raise Unfit


def close(got, want, tolerance):
    """Floats are compared at the scale of the largest, or of 1, around which the inputs lie."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return False
    if want.dtype.kind != "f":
        return np.array_equal(got, want)
    return bool(np.all(np.abs(got - want) <= tolerance * np.abs(want).max(initial=1)))


class RandomGraph(Graph):
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        super().__init__(opset=self.pick(18, 19, 21))
        # For each name, its array in each case and then in each case's twin.
        self.values = {}
        self.open_sizes = {
            axis: self.random.permutation(sizes)[:CASES].tolist()
            for axis, sizes in {"n": [1, 2, 3], "h": [1, 4, 7, 12], "w": [2, 5, 9, 19, 33]}.items()
        }

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, probability):
        return self.random.random() < probability

    def floats(self, *shape, scale=1.0):
        return np.asarray(self.random.normal(size=shape) * scale, np.float32)

    def new_input(self, *axes):
        shapes = zip(*(self.open_sizes.get(axis, [axis] * CASES) for axis in axes), strict=True)
        arrays = [self.floats(*shape) for shape in shapes]
        name = self.input(arrays[0], axes)
        self.values[name] = arrays * 2
        return name

    def weight(self, array):
        name = super().weight(array)
        self.values[name] = [array] * (2 * CASES)
        return name

    def feed(self, case):
        return {value.name: self.values[value.name][case] for value in self.inputs}

    def shapes(self, name):
        return [array.shape for array in self.values[name][:CASES]]

    def rank(self, name):
        return self.values[name][0].ndim

    def axis(self, name):
        """Any axis, counted from either end."""
        require(self.rank(name))
        return int(self.random.integers(-self.rank(name), self.rank(name)))

    def size(self, name, axis):
        """The size of an axis that is the same in every case."""
        require(-self.rank(name) <= axis < self.rank(name))
        sizes = {shape[axis] for shape in self.shapes(name)}
        require(len(sizes) == 1 and 0 not in sizes)
        return sizes.pop()

    def computed(self):
        return [name for node in self.nodes for name in node.output]

    def floats_so_far(self):
        names = [value.name for value in self.inputs] + self.computed()
        return [name for name in names if self.values[name][0].dtype == np.float32]

    def like(self, name):
        """Some value of the same shape, which may be the same one."""
        return self.pick(*(n for n in self.floats_so_far() if self.shapes(n) == self.shapes(name)))

    def attempt(self, move, name):
        """The move's result, or None with the graph as it was."""
        nodes, weights = len(self.nodes), len(self.weights)
        try:
            return move(self, name)
        except Unfit:
            del self.nodes[nodes:], self.weights[weights:]
            return None

    def __getattr__(self, operator):
        add = super().__getattr__(operator)

        def add_and_run(*inputs, captures=(), **attributes):
            """`captures` are the outer values that the node's subgraphs read."""
            result = add(*inputs, **attributes)
            self.evaluate(self.nodes[-1], captures)
            return result

        return add_and_run

    def evaluate(self, node, captures):
        names = [name for name in dict.fromkeys([*node.input, *captures]) if name]
        inputs = [declare(name, self.values[name][0]) for name in names]
        outputs = list(map(helper.make_empty_tensor_value_info, node.output))
        opsets = [helper.make_opsetid("", self.opset)]
        graph = helper.make_graph([node], "trial", inputs, outputs)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        feeds = [{name: self.values[name][run] for name in names} for run in range(2 * CASES)]
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), OPTIONS)
            runs = [session.run(None, feed) for feed in feeds]
        except Exception as refusal:
            raise Unfit from refusal
        for name, arrays in zip(node.output, zip(*runs, strict=True), strict=True):
            cases, twins = arrays[:CASES], [self.disturb(array) for array in arrays[CASES:]]
            require(all(array.size <= MOST_ELEMENTS and array.ndim <= 6 for array in cases))
            require(all(a.dtype.kind != "f" or np.all(np.abs(a) < LARGEST_VALUE) for a in cases))
            require(all(map(close, twins, cases, itertools.repeat(STRAY))))
            self.values[name] = [*cases, *twins]

    def disturb(self, array):
        if array.dtype.kind != "f":
            return array
        return np.asarray(array * (1 + self.floats(*array.shape, scale=NOISE)), array.dtype)

    def describe(self):
        """The nodes with their shapes in each case, and small weights with their values."""
        lines = [f"opset {self.opset}"]
        lines += [f"{helper.printable_value_info(value)}" for value in self.inputs]
        for array, name in ((numpy_helper.to_array(w), w.name) for w in self.weights):
            lines.append(f"%{name} = {array.tolist() if array.size <= 8 else array.shape}")
        lines += [f"{helper.printable_node(n)}  {self.shapes(n.output[0])}" for n in self.nodes]
        return "\n".join(lines)


def declare(name, array):
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, code, [None] * array.ndim)
