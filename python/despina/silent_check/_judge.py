"""From a gradient's norm to a line in the log and an alarm, whatever the framework."""

import functools
import logging
import math
import os
import socket
import sys

from .. import _native
from .._errors import InvalidArgument
from ._alarm import Alarm

# The previous norm, the least and the greatest.
History = tuple[float, float, float]

_logger = logging.getLogger("despina.silent_check")


class Judge:
    """It keeps the `NPU_ASD_*` settings of the moment when it was made."""

    def __init__(self) -> None:
        variables = {name: text for name, text in os.environ.items() if name.startswith("NPU_ASD_")}
        self._rule = _native.FeatureRule(variables)
        self.enabled = self._rule.level > 0
        self.stops = self._rule.level > 1
        for complaint in self._rule.complaints:
            _complain_once(complaint)
        if self._rule.level == 3 and _logger.level == logging.NOTSET:
            _logger.setLevel(logging.INFO)

    def check(
        self,
        site: str,
        norm: float,
        scale: float | None,
        history: History,
        step: int,
        rank: int | None,
    ) -> tuple[History, Alarm | None]:
        """Gives the new history, and an alarm if training must stop."""
        if scale is not None:
            if not 0 < scale < math.inf:
                raise InvalidArgument(f"the loss scale must be positive and finite, not {scale}")
            if not math.isfinite(norm):
                # Loss scaling overflows by design, and then skips the step.
                return history, None
            norm /= scale
        judgement = self._rule.check(norm, history, step)
        if judgement.log_level is None:
            return judgement.history, None
        alarm = Alarm(site, step, judgement.text, socket.gethostname(), rank)
        _log(judgement.log_level, f"silent check: {alarm}")
        return judgement.history, alarm if judgement.stops else None


@functools.cache
def _complain_once(complaint: str) -> None:
    _log(logging.WARNING, complaint)


def _log(level: int, text: str) -> None:
    if _logger.hasHandlers():
        _logger.log(level, text)
    elif _logger.isEnabledFor(level):
        # Python's last resort would drop the healthy values that level 3 asks for.
        print(f"[{logging.getLevelName(level)}] {text}", file=sys.stderr)
