"""A model's own metrics. The server keeps the values, which all who name them share."""

from __future__ import annotations

import enum
from typing import Mapping, Sequence

from .errors import TritonModelException, as_text
from .link import link


class MetricKind(enum.IntEnum):
    COUNTER = 0
    GAUGE = 1
    HISTOGRAM = 2


class Metric:
    """One series of a family. Numbers travel as text, since JSON has no infinity."""

    def __init__(self, family: MetricFamily, series: int) -> None:
        self._family, self._series = family, series

    def increment(self, value: float) -> None:
        self._need("increment", MetricKind.COUNTER, MetricKind.GAUGE)
        if self._family._kind == MetricKind.COUNTER and not value >= 0:
            raise TritonModelException(f"a counter only rises, so it cannot change by {value}")
        self._change("increment", value)

    def set(self, value: float) -> None:
        self._need("set", MetricKind.GAUGE)
        self._change("set", value)

    def observe(self, value: float) -> None:
        self._need("observe", MetricKind.HISTOGRAM)
        self._change("observe", value)

    def value(self) -> float:
        self._need("value", MetricKind.COUNTER, MetricKind.GAUGE)
        return float(link.ask("value", (self._family._id, self._series)))

    def _need(self, method: str, *kinds: MetricKind) -> None:
        if self._family._kind not in kinds:
            raise TritonModelException(f"a {self._family._kind.name.lower()} has no {method}()")

    def _change(self, how: str, value: float) -> None:
        link.tell({"measure": (self._family._id, self._series, how, repr(float(value)))})


class MetricFamily:
    """Its series are reported for as long as it, or one of its metrics, is referred to."""

    COUNTER = MetricKind.COUNTER
    GAUGE = MetricKind.GAUGE
    HISTOGRAM = MetricKind.HISTOGRAM

    _id: int | None = None

    def __init__(self, name: str, description: str, kind: MetricKind) -> None:
        self._kind = MetricKind(kind)
        texts = as_text(name, "name"), as_text(description, "description")
        number = link.next_id()
        link.ask("family", (number, *texts, self._kind.name.lower()))
        self._id = number

    def Metric(
        self, labels: Mapping[str, object] | None = None, buckets: Sequence[float] | None = None
    ) -> Metric:
        """A histogram needs `buckets`, the upper bounds in rising order."""
        if not isinstance(labels or {}, Mapping):
            raise TritonModelException(f"labels must be a dict, not {type(labels).__name__}")
        pairs = {
            as_text(key, "a label's name"): str(value) for key, value in (labels or {}).items()
        }
        bounds = None if buckets is None else [repr(float(bound)) for bound in buckets]
        return Metric(self, link.ask("series", (self._id, pairs, bounds)))

    def __del__(self) -> None:
        if self._id is not None and link.channel:
            link.tell({"drop_family": self._id})
