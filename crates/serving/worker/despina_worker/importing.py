"""Imports the model's file as Triton does: as a module of a package named after its version."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib import machinery
from pathlib import Path
from types import CodeType
from typing import Any

from .errors import TritonModelException

_version_folder: Path | None = None


def get_model_dir() -> str:
    """The folder of the version that is served."""
    if _version_folder is None:
        raise TritonModelException("only the model's own process knows its folder")
    return str(_version_folder)


class _UncachedLoader(machinery.SourceFileLoader):
    """A `__pycache__` would look like an edit of the repository, and can hide a real one."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def import_model_class(file: Path, model_folder: Path) -> Any:
    global _version_folder
    _version_folder = file.parent

    def finder(entry: str) -> machinery.FileFinder:
        path = Path(entry)
        if model_folder not in (path, *path.parents) or "site-packages" in path.parts:
            raise ImportError
        if not path.is_dir():
            raise ImportError
        return machinery.FileFinder(
            entry,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (_UncachedLoader, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )

    sys.path_hooks.insert(0, finder)
    # Last, so that a file of the model never hides an installed package.
    sys.path += [str(file.parent), str(file.parent.parent)]
    package = importlib.import_module(file.parent.name)
    name = f"{package.__name__}.{file.stem}"
    # The package's `__init__.py` may have imported it.
    if name not in sys.modules:
        loader = _UncachedLoader(name, str(file))
        spec = importlib.util.spec_from_file_location(name, file, loader=loader)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(sys.modules[name])
    model_class = getattr(sys.modules[name], "TritonPythonModel", None)
    if model_class is None:
        raise TritonModelException(f"{file.name} has no class TritonPythonModel")
    return model_class
