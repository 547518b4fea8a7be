"""The README's chart: a bar from parity to each ratio, so that a loss points the other way."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from . import report
from .engines import OURS, TITLES
from .results import Ratio, Results

# The page shows through, so each colour stands out from both white and near-black.
INK, WIN, LOSS = "#747c87", "#2f81d8", "#d9661f"
STYLE = {
    # Text stays text, which keeps the file small, and its ids do not change from run to run.
    "svg.fonttype": "none",
    "svg.hashsalt": "despina",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "text.color": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "axes.edgecolor": INK,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "ytick.left": False,
}


def draw(results: Results, path: Path) -> None:
    """The file's suffix chooses the format."""
    panels: dict[int, dict[str, Ratio]] = {}
    for row in results.rows:
        if ratio := row.ratio():
            verdict = "" if row.is_right(OURS) else " (wrong answer)"
            panels.setdefault(row.threads, {})[f"{row.model}, {row.input}{verdict}"] = ratio
    labels = list(dict.fromkeys(label for panel in panels.values() for label in panel))
    ratios = [ratio for panel in panels.values() for ratio in panel.values()]
    least, most = min(0.9, *(r.least for r in ratios)), max(1.1, *(r.most for r in ratios))
    with matplotlib.style.context(["default", STYLE]):
        figure = Figure(figsize=(8, 1.5 + 0.24 * len(labels)), layout="constrained")
        [plots] = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)
        for plot, (threads, panel) in zip(plots, panels.items(), strict=True):
            plot.set_title("1 thread" if threads == 1 else f"{threads} threads", fontsize=9)
            plot.axvline(1, color=INK, linewidth=0.8)
            for label, ratio in panel.items():
                draw_bar(plot, labels.index(label), ratio)
        plots[0].set_yticks(range(len(labels)), labels)
        plots[0].set_ylim(len(labels) - 0.4, -0.6)
        # The room on the right is for the figures.
        plots[0].set_xlim(least - 0.03 * (most - least), most + 0.17 * (most - least))
        plots[0].xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        mean = geometric_mean(results.model_ratios().values())
        peers = [TITLES[engine] for engine in results.versions if engine != OURS]
        rival = f"the faster of {' and '.join(peers)}" if len(peers) > 1 else peers[0]
        title = f"Despina's speed relative to {rival}: {mean:.2f} overall"
        figure.suptitle(title, fontsize=10, fontweight="bold")
        spread = f"Lines span the {results.rounds} rounds"
        figure.supxlabel(f"{results.cpu}. {spread}.\n{report.engines(results)}", fontsize=8)
        undated = {"Date": None, "Creator": None} if path.suffix == ".svg" else None
        figure.savefig(path, transparent=True, dpi=150, metadata=undated)


def draw_bar(plot: Any, place: int, ratio: Ratio) -> None:
    colour = WIN if ratio.middle >= 1 else LOSS
    plot.barh(place, ratio.middle - 1, left=1, height=0.66, color=colour)
    plot.plot([ratio.least, ratio.most], [place, place], color=INK, linewidth=1.2)
    beside = {"xytext": (4, 0), "textcoords": "offset points", "va": "center"}
    plot.annotate(f"{ratio.middle:.2f}", (max(ratio.most, 1), place), color=colour, **beside)
