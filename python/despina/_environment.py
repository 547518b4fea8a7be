"""Execution providers, and ONNX Runtime's functions for the whole process."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from . import _native

CPU = "CPUExecutionProvider"

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]

_seed: int | None = None


def get_available_providers() -> list[str]:
    """The execution providers that can run models here."""
    return [CPU]


def get_all_providers() -> list[str]:
    """The execution providers that Despina has."""
    return [CPU]


def get_device() -> str:
    """The kind of device that runs models."""
    return "CPU"


def get_version_string() -> str:
    """Despina's version."""
    return _native.VERSION


def set_seed(seed: int) -> None:
    """Makes the random operators of later sessions repeat their numbers from load to load."""
    global _seed
    _seed = seed % 2**64


def default_seed() -> int | None:
    """What `set_seed` was last given."""
    return _seed


def disable_telemetry_events() -> None:
    """Has no effect: Despina has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Has no effect: Despina needs no other libraries."""


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: Despina reports through exceptions and `warnings`, and keeps no log."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect, like `set_default_logger_severity`."""


def warn_of_unavailable(providers: Providers | None) -> None:
    """Warns the caller's caller of each provider that the CPU stands in for."""
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider[0] if isinstance(provider, tuple | list) and provider else provider
        if not isinstance(name, str):
            raise ValueError(f"a provider is a name or a (name, options) pair, not {provider!r}")
        if name != CPU:
            warnings.warn(f"provider {name!r} is not available; using {CPU!r}", stacklevel=3)
