from collections.abc import Sequence
from typing import Any, Final, TypeAlias, final

from numpy.typing import ArrayLike, NDArray

__all__ = ["VERSION", "CtcLoss", "Flag", "Session"]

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
    ) -> list[Any]: ...
