"""Random graphs with open shapes give ONNX Runtime's answers, with and without optimisation.

DESPINA_RANDOM_GRAPHS sets how many there are. Each is a function of its seed, the test's id.
"""

import os

import pytest
from random_graph import CASES, RandomGraph, close
from random_moves import MOVES, attention, control_flow, convolution, data_dependent, dense

import despina

COUNT = int(os.environ.get("DESPINA_RANDOM_GRAPHS") or 300)
# Ten times what a few roundings at each node were seen to do to the graph while it grew.
TOLERANCE = 1e-4
UNPLANNED = [control_flow, data_dependent]


def grow(seed):
    """A graph and its outputs: every loose end, and a few values from the middle."""
    g = RandomGraph(seed)
    channels = g.pick(3, 4, 8, 16, 20)
    axes = g.pick(
        ("n", channels, "h", "w"),
        ("n", channels, "h", "w"),
        ("n", "w", channels),
        ("n", channels, "w"),
        ("h", channels),
        (2, channels, 6, 5),
    )
    values = [g.new_input(*axes) for _ in range(g.pick(1, 2))]
    # Most graphs keep to what can be planned whole, since that is where the optimiser does most.
    moves = [move for move in MOVES if move not in UNPLANNED or seed % 3 == 0]
    moves += [attention, convolution, convolution, dense]
    wanted = len(values) + g.pick(2, 4, 6, 10)
    while len(values) < wanted:
        source = values[-1] if g.chance(0.8) else g.pick(*g.floats_so_far())
        if result := g.attempt(g.pick(*moves), source):
            values.append(result)
    read = {name for node in g.nodes for name in node.input}
    middle = [g.pick(*g.computed()) for _ in range(g.pick(0, 0, 1, 3))]
    ends = [name for name in values if name not in read]
    return g, list(dict.fromkeys(ends + middle))


@pytest.mark.parametrize("seed", range(COUNT))
def test_optimised_and_unoptimised_plans_agree(seed):
    g, outputs = grow(seed)
    print(g.describe(), outputs, sep="\n")
    model = g.model(*outputs).SerializeToString()
    unoptimised = despina.SessionOptions()
    unoptimised.graph_optimization_level = despina.GraphOptimizationLevel.ORT_DISABLE_ALL
    sessions = [despina.InferenceSession(model, options) for options in (unoptimised, None)]
    # The first case comes again, to run a cached plan in memory that the others have used.
    for case in [*range(CASES), 0]:
        answers = [session.run(None, g.feed(case)) for session in sessions]
        for name, plain, optimised in zip(outputs, *answers, strict=True):
            where, want = f"{name} in case {case}", g.values[name][case]
            assert close(plain, want, TOLERANCE), f"unoptimised and ONNX Runtime differ at {where}"
            assert close(optimised, plain, TOLERANCE), f"optimisation changes {where}"
            assert close(optimised, want, TOLERANCE), (
                f"optimised and ONNX Runtime differ at {where}"
            )
