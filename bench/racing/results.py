"""What a race measured, the ratios that follow from it, and its JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

from .engines import OURS


@dataclass
class Entry:
    """One engine's part in a row."""

    precision: str
    distance: float
    """From ONNX Runtime's outputs. Despina's is the largest over all of the model's cases."""
    seconds: list[float] = field(default_factory=list)
    """The median time of each round."""


@dataclass(frozen=True)
class Ratio:
    """The faster peer's time over Despina's: of their medians, and in the two extreme rounds."""

    middle: float
    least: float
    most: float


@dataclass
class Row:
    model: str
    shape: list[int]
    """Of the input whose name sorts first."""
    threads: int
    tolerance: float
    entries: dict[str, Entry] = field(default_factory=dict)
    absences: list[str] = field(default_factory=list)
    """Why a peer has no entry."""

    @property
    def input(self) -> str:
        return "x".join(map(str, self.shape)) or "scalar"

    def is_right(self, engine: str) -> bool:
        return self.entries[engine].distance <= self.tolerance

    def ratio(self) -> Ratio | None:
        ours = self.entries[OURS].seconds
        if not ours:
            return None
        peers = [entry.seconds for engine, entry in self.entries.items() if engine != OURS]
        theirs = min(peers, key=median)
        rounds = [peer / own for peer, own in zip(theirs, ours, strict=True)]
        return Ratio(median(theirs) / median(ours), min(rounds), max(rounds))


@dataclass
class Results:
    cpu: str
    versions: dict[str, str]
    """Of each engine, in the order of the table's columns."""
    rounds: int
    clock: str
    rows: list[Row] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """Why a model could not be raced."""

    def model_ratios(self) -> dict[str, float]:
        """The geometric mean of each model's rows, so that models weigh equally in a total."""
        ratios: dict[str, list[float]] = {}
        for row in self.rows:
            if ratio := row.ratio():
                ratios.setdefault(row.model, []).append(ratio.middle)
        return {model: geometric_mean(values) for model, values in ratios.items()}

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Results":
        saved = json.loads(path.read_text())
        for row in saved["rows"]:
            row["entries"] = {engine: Entry(**entry) for engine, entry in row["entries"].items()}
        return cls(**saved | {"rows": [Row(**row) for row in saved["rows"]]})
