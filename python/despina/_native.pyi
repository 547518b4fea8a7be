from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Final, TypeAlias, final

from numpy.typing import ArrayLike, NDArray

__all__ = [
    "VERSION",
    "CtcLoss",
    "Dump",
    "FeatureRule",
    "Flag",
    "Judgement",
    "Session",
    "Timeline",
    "list_dump",
    "read_dump_file",
]

_Description: TypeAlias = tuple[str, str, str, list[int | str | None]]

VERSION: Final[str]

@final
class CtcLoss:
    def __new__(
        cls,
        input_lengths: Sequence[int],
        target_lengths: Sequence[int],
        *,
        blank: int,
        zero_infinity: bool,
        batch_first: bool,
        threads: int,
    ) -> CtcLoss: ...
    def losses(self, log_probs: ArrayLike, targets: ArrayLike) -> NDArray[Any]: ...
    def gradient(
        self, log_probs: ArrayLike, targets: ArrayLike, weights: ArrayLike
    ) -> NDArray[Any]: ...

@final
class Dump:
    def __new__(
        cls,
        target: str | Callable[[dict[str, Any]], None],
        *,
        content: str,
        mode: str,
        layers: Sequence[str],
        steps: str,
        every: int,
        all_nodes: bool,
        md5: bool,
    ) -> Dump: ...
    def finish(self) -> tuple[int, Path | None, list[str]]: ...

def list_dump(path: str) -> list[tuple[Path, list[str]]]: ...
def read_dump_file(path: Path) -> dict[str, Any]: ...

@final
class Timeline:
    def write(self, path: str) -> int: ...

@final
class FeatureRule:
    def __new__(cls, variables: dict[str, str]) -> FeatureRule: ...
    def __getnewargs__(self) -> tuple[dict[str, str]]: ...
    @property
    def level(self) -> int: ...
    @property
    def complaints(self) -> list[str]: ...
    def check(self, value: float, history: tuple[float, float, float], step: int) -> Judgement: ...

@final
class Judgement:
    @property
    def log_level(self) -> int | None: ...
    @property
    def stops(self) -> bool: ...
    @property
    def text(self) -> str: ...
    @property
    def history(self) -> tuple[float, float, float]: ...

@final
class Flag:
    def get(self) -> bool: ...
    def set(self, value: bool) -> None: ...

@final
class Session:
    def __new__(
        cls,
        source: str | bytes,
        *,
        threads: int,
        precision: str | None,
        check: str | None,
        fusion: bool,
        skip_padding: bool,
        axis_sizes: dict[str, int],
        seed: int | None,
    ) -> Session: ...
    def precision_warning(self) -> str | None: ...
    def inputs(self) -> list[_Description]: ...
    def outputs(self) -> list[_Description]: ...
    def metadata(self) -> dict[str, Any]: ...
    def run(
        self,
        output_names: Sequence[str],
        inputs: Sequence[tuple[str, object]],
        terminate: Flag | None,
        dumps: Sequence[Dump],
        timeline: Timeline | None,
    ) -> list[Any]: ...
