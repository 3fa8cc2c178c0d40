"""Algorithms work in float32, bounded so that sums stay finite. Cells keep all their digits until then."""

from __future__ import annotations

import numpy as np

LARGEST = 1e30


def bounded(values: np.ndarray) -> np.ndarray:
    """In C order and within ±LARGEST, with NaN for an infinity."""
    if (np.abs(values) > LARGEST).any():
        values = np.where(np.isinf(values), np.nan, values.clip(-np.float32(LARGEST), np.float32(LARGEST)))
    return np.ascontiguousarray(values)


def narrowed(values: np.ndarray) -> np.ndarray:
    """float32, and bounded."""
    with np.errstate(over="ignore"):
        narrow = np.ascontiguousarray(values, np.float32)
    return bounded(values).astype(np.float32) if np.count_nonzero(np.abs(narrow) > LARGEST) else narrow


def compact(values: np.ndarray) -> np.ndarray:
    """Narrowed if that loses nothing, so that the type depends on the cells and not on how they were held."""
    if values.dtype == np.float32 or _is_rounded(values[:1]).any() or _is_rounded(values).any():
        return values
    return narrowed(values)


def _is_rounded(values: np.ndarray) -> np.ndarray:
    """The cells that lose digits in float32. Those beyond the bound are clipped in any case."""
    with np.errstate(over="ignore"):
        return (values.astype(np.float32) != values) & (np.abs(values) < LARGEST)
