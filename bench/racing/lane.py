"""An engine in a process of its own, so that no other's threads, memory or crash can touch it."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from statistics import median
from typing import Any, TypeVar

from models import store

from .engines import OPENERS, TITLES, Runner, Settings

BURST_SECONDS = 0.3
SETTLE_SECONDS = 0.1  # Lets the last engine's workers stop spinning.
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
Result = TypeVar("Result")


class EngineError(Exception):
    """An engine refused a model, failed on it, or died."""


def fresh_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


class Lane:
    def __init__(self, engine: str, settings: Settings) -> None:
        self.engine, self.settings, self.process = engine, settings, fresh_process()

    def close(self) -> None:
        self.process.shutdown()

    def answer(self, case: int) -> list[Any]:
        return self._ask(_answer, case)

    def precision(self, case: int) -> str:
        return self._ask(_precision, case)

    def burst(self, case: int, clock: str) -> float:
        """The median time of some runs back to back, in seconds."""
        return self._ask(_burst, case, clock)

    def _ask(self, question: Callable[..., Result], case: int, *more: object) -> Result:
        try:
            return self.process.submit(
                _on, self.engine, self.settings, case, question, more
            ).result()
        except Exception as problem:
            cause = " ".join(str(problem).split()) or type(problem).__name__
            raise EngineError(f"{TITLES[self.engine]} failed: {cause}") from problem


# What follows runs in the lane's process, where the caches keep the model loaded between calls.


@cache
def _session(engine: str, settings: Settings) -> Callable[[store.Feed], Runner]:
    return OPENERS[engine](settings)


@cache
def _runner(engine: str, settings: Settings, case: int) -> Runner:
    return _session(engine, settings)(store.read_feeds(settings.model.parent)[case])


def _on(
    engine: str,
    settings: Settings,
    case: int,
    question: Callable[..., Result],
    more: tuple[object, ...],
) -> Result:
    try:
        return question(_runner(engine, settings, case), *more)
    except Exception as problem:
        # The engine's own class would have the other process import the engine.
        raise RuntimeError(str(problem)) from None


def _answer(runner: Runner) -> list[Any]:
    return runner.run()


def _precision(runner: Runner) -> str:
    return runner.precision


def _burst(runner: Runner, clock: str) -> float:
    time.sleep(SETTLE_SECONDS)
    now, end = CLOCKS[clock], time.perf_counter() + BURST_SECONDS
    times: list[float] = []
    while len(times) < 2 or time.perf_counter() < end:
        start = now()
        runner.run()
        times.append(now() - start)
    return median(times)
