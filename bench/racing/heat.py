"""One model at one thread count: the answers are checked, and then the engines take turns."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

from models import store
from models.catalog import BF16, MODELS

from .answers import distance
from .engines import OURS, REFERENCE, Settings
from .lane import EngineError, Lane
from .results import Entry, Row


@dataclass(frozen=True)
class Rules:
    engines: list[str]
    rounds: int
    clock: str


def run_heat(name: str, settings: Settings, rules: Rules) -> Iterator[Row]:
    """A row for each timed case. A failure of Despina or of the reference is an `EngineError`."""
    model, feeds = MODELS[name], store.read_feeds(settings.model.parent)
    if len(feeds) < model.timed_cases:
        raise FileNotFoundError(f"{settings.model.parent} lacks inputs; delete it to make it anew")
    tolerance = max(model.tolerance, BF16 if settings.precision == "bf16" else 0)
    with ExitStack() as stack:
        lanes = {e: stack.enter_context(closing(Lane(e, settings))) for e in rules.engines}
        wanted = [lanes[REFERENCE].answer(case) for case in range(len(feeds))]
        worst = max(distance(lanes[OURS].answer(case), want) for case, want in enumerate(wanted))
        for case in range(model.timed_cases):
            shape = list(next(iter(feeds[case].values())).shape)
            row = Row(name, shape, settings.threads, tolerance)
            for engine, lane in lanes.items():
                try:
                    far = distance(lane.answer(case), wanted[case])
                    row.entries[engine] = Entry(lane.precision(case), far)
                except EngineError as error:
                    if engine in (OURS, REFERENCE):
                        raise
                    row.absences.append(str(error))
            take_turns(row, lanes, case, rules)
            # Once more, since a run might spoil the memory that later ones use.
            last = distance(lanes[OURS].answer(case), wanted[case])
            row.entries[OURS].distance = max(worst, last)
            yield row


def take_turns(row: Row, lanes: dict[str, Lane], case: int, rules: Rules) -> None:
    order = list(row.entries)
    for _ in range(rules.rounds):
        for engine in order:
            row.entries[engine].seconds.append(lanes[engine].burst(case, rules.clock))
        order = order[1:] + order[:1]
