from collections.abc import Sequence
from typing import Any, Final, TypeAlias, final

__all__ = ["VERSION", "Flag", "Session"]

_Description: TypeAlias = tuple[str, str, str, list[int | str | None]]

VERSION: Final[str]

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
        precision: str,
        fusion: bool,
        axis_sizes: dict[str, int],
        seed: int | None,
    ) -> Session: ...
    def inputs(self) -> list[_Description]: ...
    def outputs(self) -> list[_Description]: ...
    def metadata(self) -> dict[str, Any]: ...
    def run(
        self,
        output_names: Sequence[str],
        inputs: Sequence[tuple[str, object]],
        terminate: Flag | None,
    ) -> list[Any]: ...
