"""How far one engine's outputs are from another's."""

from typing import Any

import numpy as np


def distance(got: Any, want: Any) -> float:
    """Relative L2 distance for floats. Anything else is equal, or infinitely far."""
    if isinstance(want, list) and want and isinstance(want[0], dict):
        if list(map(sorted, got)) != list(map(sorted, want)):
            return np.inf
        got, want = (np.array([[row[k] for k in sorted(row)] for row in m]) for m in (got, want))
    if isinstance(want, list):
        return max(map(distance, got, want), default=0) if len(got) == len(want) else np.inf
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return np.inf
    if np.array_equal(got, want):
        return 0
    if want.dtype.kind != "f" or not (np.isfinite(got).all() and np.isfinite(want).all()):
        return np.inf
    want = want.astype(np.float64)
    return float(np.linalg.norm(got - want) / np.linalg.norm(want)) if want.any() else np.inf
