"""Dumps of a session's operators, and the reader of their files."""

import atexit
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray

from . import _native
from ._errors import Error, InvalidArgument, NoSuchFile


@dataclass(frozen=True)
class DumpRecord:
    """One operator in one run, or several that ran as one. Tensors go by their names."""

    operator: str
    name: str
    nodes: list[str]
    model: str | None
    run: int | None
    inputs: dict[str, NDArray[Any]]
    outputs: dict[str, NDArray[Any]]
    statistics: dict[str, dict[str, Any]]
    unfused: bool
    overflow: bool
    failure: str | None


Target: TypeAlias = str | os.PathLike[str] | Callable[[DumpRecord], object]


class Dump:
    """What `InferenceSession.dump` starts. It lasts until `close`, or the end of its `with`."""

    folder: Path | None
    """Once it is closed: the new folder that holds its files, if it has written any."""
    records: int
    """Once it is closed: how many records it has delivered."""

    def __init__(
        self,
        active: list["Dump"],
        to: Target,
        *,
        layers: Iterable[str] | None,
        steps: str | int | Iterable[int] | None,
        every: int,
        **settings: Any,
    ) -> None:
        if not callable(to) and not isinstance(to, str | os.PathLike):
            raise TypeError(f"a dump goes to a folder or a function, not to a {type(to)}")
        if every < 1:
            raise InvalidArgument(f"every must be 1 or more, not {every}")
        self.folder, self.records = None, 0
        target = _Receiver(to) if callable(to) else os.fspath(to)
        self._receiver = target if isinstance(target, _Receiver) else None
        self._native = _native.Dump(
            target,
            layers=_some("layers", layers),
            steps="|".join(map(str, _some("steps", steps))),
            every=every,
            **settings,
        )
        self._active, self._process = active, os.getpid()
        active.append(self)
        atexit.register(self.close)

    def close(self) -> None:
        """Waits until all the data has arrived, and raises an error if any was lost."""
        if self not in self._active or self._process != os.getpid():
            return
        if self._receiver and self._receiver.thread == threading.get_ident():
            raise InvalidArgument("a dump cannot be closed by its own callback")
        try:
            self.records, folder, missed = self._native.finish()
        except Error as error:
            raise error from (self._receiver.raised if self._receiver else None)
        finally:
            atexit.unregister(self.close)
            self._active[:] = [dump for dump in self._active if dump is not self]
        self.folder = None if folder is None else Path(folder)
        for warning in missed:
            warnings.warn(warning, stacklevel=2)

    def __enter__(self) -> "Dump":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _some(argument: str, given: str | int | Iterable[Any] | None) -> list[Any]:
    """An empty list would mean all to the engine, and none to its author."""
    if given is None:
        return []
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not items:
        raise InvalidArgument(f"{argument} is empty; for all of them, give None")
    return items


@dataclass
class _Receiver:
    callback: Callable[[DumpRecord], object]
    thread: int | None = None
    raised: BaseException | None = None

    def __call__(self, fields: dict[str, Any]) -> None:
        self.thread = threading.get_ident()
        try:
            self.callback(DumpRecord(**fields))
        except BaseException as error:
            self.raised = self.raised or error
            raise


def read_dump(path: str | os.PathLike[str]) -> Iterator[DumpRecord]:
    """The records of a dump's folder or file: by run, and within one in the graph's order.

    Each file's tensors are read when its turn comes.
    """
    if not Path(path).exists():
        raise NoSuchFile(f"there is no file or folder {os.fspath(path)!r}")
    files = _native.list_dump(os.fspath(path))
    for file, causes in files:
        for cause in causes:
            warnings.warn(f"{file} is left out in part: {cause}", stacklevel=2)
    return (DumpRecord(**_native.read_dump_file(file)) for file, _ in files)
