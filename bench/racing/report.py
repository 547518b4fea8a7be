"""The results as Markdown."""

from collections.abc import Iterable
from statistics import geometric_mean, median

from models.catalog import SETS

from .engines import OURS, TITLES
from .results import Results, Row


def cells(texts: Iterable[str]) -> str:
    return f"| {' | '.join(texts)} |"


def heading(results: Results) -> str:
    times = [f"{TITLES[engine]}, ms" for engine in results.versions]
    timed = [*times, "Ratio", "Spread"] if results.rounds else []
    titles = ["Model", "Input", "Threads", *timed, "Distance"]
    return cells(titles) + "\n" + cells("---" for _ in titles)


def line(results: Results, row: Row) -> str:
    texts = [row.model, row.input, str(row.threads)]
    if ratio := row.ratio():
        for engine in results.versions:
            entry = row.entries.get(engine)
            texts.append(milliseconds(median(entry.seconds)) if entry else "-")
        texts += [f"{ratio.middle:.2f}", f"{ratio.least:.2f} to {ratio.most:.2f}"]
    verdict = "" if row.is_right(OURS) else " WRONG"
    return cells([*texts, f"{row.entries[OURS].distance:.0e}{verdict}"])


def milliseconds(seconds: float) -> str:
    """Three digits or more, and never an exponent."""
    time = seconds * 1e3
    return f"{time:.{sum(time < bound for bound in (100, 10, 1))}f}"


def engines(results: Results) -> str:
    """Each with its version and the precision that it used."""

    def describe(engine: str, version: str) -> str:
        used = {row.entries[engine].precision for row in results.rows if engine in row.entries}
        return f"{TITLES[engine]} {version} ({' and '.join(sorted(used)) or 'ran nothing'})"

    return ", ".join(describe(*pair) for pair in results.versions.items())


def overall(ratios: dict[str, float]) -> str:
    worst = min(ratios, key=ratios.__getitem__)
    mean = geometric_mean(ratios.values())
    return f"{mean:.2f} times as fast as the faster peer; least on {worst}, {ratios[worst]:.2f}"


def notes(results: Results) -> str:
    items = [f"CPU: {results.cpu}", f"Engines: {engines(results)}"]
    if results.rounds:
        items.append(f"Rounds: {results.rounds}, by {results.clock} time")
    for row in results.rows:
        items += [f"{row.model}: {absence}" for absence in row.absences]
        items += [
            f"{row.model}: {TITLES[engine]}'s answer is {entry.distance:.0e} away, "
            f"where {row.tolerance:.0e} is allowed"
            for engine, entry in row.entries.items()
            if not row.is_right(engine)
        ]
    items += [f"{model}: FAILED: {cause}" for model, cause in results.failures.items()]
    if ratios := results.model_ratios():
        for name, models in SETS.items():
            if models.keys() < ratios.keys():
                items.append(f"The set {name}: {overall({m: ratios[m] for m in models})}")
        items.append(f"Overall: {overall(ratios)}")
    return "\n".join(f"- {item}" for item in dict.fromkeys(items))
