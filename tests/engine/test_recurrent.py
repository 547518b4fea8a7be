"""LSTM, GRU and RNN, against ONNX Runtime."""

import numpy as np
import pytest
from graphs import Graph, assert_same, floats

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
CELLS = [
    ("LSTM", {}),
    ("LSTM", {"input_forget": 1, "clip": 0.7}),
    ("GRU", {}),
    ("GRU", {"linear_before_reset": 1}),
    ("GRU", {"linear_before_reset": 1, "clip": 0.7}),
    ("RNN", {}),
]


def layer(g, name, size, full=True, lengths=None, given=False, **attributes):
    """Weights are small enough for the recurrence to damp roundings, and not to amplify them."""
    steps, batch, width, hidden = size
    count, gates = 1 + (attributes.get("direction") == "bidirectional"), GATES[name] * hidden
    x = g.input(floats(steps, batch, width), ["steps", "batch", width])
    weights = [floats(count, gates, depth) / (2 * depth**0.5) for depth in (width, hidden)]
    inputs = [x, *(map(g.open_input, weights) if given else weights)]
    if full:
        lengths = "" if lengths is None else g.input(np.array(lengths, np.int32), ["batch"])
        inputs += [
            floats(count, 2 * gates) / 2,
            lengths,
            g.open_input(floats(count, batch, hidden)),
        ]
        if name == "LSTM":
            inputs += [g.open_input(floats(count, batch, hidden)), floats(count, 3 * hidden) / 2]
    return getattr(g, name)(*inputs, hidden_size=hidden, outputs=2 + (name == "LSTM"), **attributes)


@pytest.mark.parametrize(("name", "attributes"), CELLS)
@pytest.mark.parametrize(
    ("size", "form"),
    [
        ((9, 1, 20, 128), {"full": False}),
        ((5, 7, 3, 37), {"direction": "reverse", "given": True}),
        ((6, 4, 70, 19), {"direction": "bidirectional", "lengths": [6, 1, 0, 4]}),
        ((3, 30, 8, 200), {"direction": "bidirectional"}),
    ],
)
def test_layers(name, attributes, size, form):
    g = Graph()
    g.check(*layer(g, name, size, **form, **attributes))


@pytest.mark.parametrize(
    ("name", "activations", "alphas", "betas"),
    [
        ("LSTM", ["HardSigmoid", "Softsign", "LeakyRelu"], [0.3, 0.1], [0.4]),
        ("GRU", ["Sigmoid", "ScaledTanh"], [0.9], [1.2]),
        ("RNN", ["Affine"], [0.5], [0.1]),
        ("RNN", ["Elu"], [0.5], [0.0]),
        ("RNN", ["Softplus"], [0.0], [0.0]),
        ("RNN", ["ThresholdedRelu"], [0.5], [0.0]),
    ],
)
def test_activations(name, activations, alphas, betas):
    g = Graph(opset=7)
    settings = {"activations": activations, "activation_alpha": alphas, "activation_beta": betas}
    g.check(*layer(g, name, (4, 2, 5, 21), **settings))


def test_the_batch_can_come_first():
    x, w, r, state = floats(5, 3, 4), floats(2, 24, 4), floats(2, 24, 6), floats(2, 3, 6)

    def run(x, state, layout):
        g = Graph()
        inputs = [g.input(x.copy()), w, r, "", np.int32([5, 2, 3]), state, state]
        outputs = g.LSTM(*inputs, direction="bidirectional", layout=layout, outputs=3)
        return g.session(*outputs).run(None, g.feeds)

    every, *last = run(x, state, 0)
    wanted = [every.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in last)]
    for got, want in zip(run(x.swapaxes(0, 1), state.swapaxes(0, 1), 1), wanted, strict=True):
        assert_same(got, want)


def test_no_steps_leave_the_state():
    g = Graph()
    outputs = layer(g, "GRU", (0, 2, 3, 4))
    every, last = g.session(*outputs).run(None, g.feeds)
    assert every.shape == (0, 1, 2, 4)
    assert_same(last, g.feeds["x1"])


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"lengths": [4, 1]}, "length is 4"),
        ({"lengths": [1, -1]}, "length is -1"),
        ({"direction": "up"}, "no direction"),
        ({"activations": ["Tanh"]}, "needs 3"),
        ({"activations": ["Tanh", "Tanh", "Sine"]}, "Sine"),
    ],
)
def test_refusals(form, message):
    g = Graph()
    outputs = layer(g, "LSTM", (3, 2, 4, 5), **form)
    with pytest.raises(Exception, match=message):
        g.session(*outputs).run(None, g.feeds)
