"""Algorithms work in float32, bounded so that sums stay finite. Cells keep all their digits until then."""

from __future__ import annotations

import numpy as np

from .jit import kernel

LARGEST = 1e30
_JITTER = 2.0**-45  # relative error of a short computation in float64, such as 0.1 + 0.2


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
    if values.dtype == np.float32 or _is_rounded(values[:1]) or _is_rounded(values):
        return values
    return narrowed(values)


def _is_rounded(values: np.ndarray) -> bool:
    """Whether a cell loses digits in float32. Those beyond the bound are clipped in any case."""
    with np.errstate(over="ignore"):
        return bool(np.count_nonzero((values.astype(np.float32) != values) & (np.abs(values) < LARGEST)))


def frozen(values: np.ndarray) -> np.ndarray:
    """A read-only float32 view. Input may come writable or not, and a kernel should be compiled only once."""
    view = np.ascontiguousarray(values, np.float32).view()
    view.flags.writeable = False
    return view


def read_only(values: np.ndarray) -> np.ndarray:
    """float64 in C order, so that each kernel is compiled only once."""
    view = np.ascontiguousarray(values, np.float64).view()
    view.flags.writeable = False
    return view


def gaps(values: np.ndarray | float, origin: np.ndarray | float) -> np.ndarray:
    """The difference, or 0 where it is only float64's own rounding, which must not become a feature."""
    gap = np.subtract(values, origin)
    return gap * (np.abs(gap) > np.minimum(_JITTER * np.abs(origin), 0.25))


cell_gap = kernel(gaps)


@kernel
def held_columns(values: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Which of these columns have only float32 numbers, or fractions that float32 spells as they were written."""
    held = asked.copy()
    for row in range(len(values)):
        for column in range(len(held)):
            cell = values[row, column]
            if held[column] and np.float32(cell) != cell and abs(cell) < LARGEST:
                narrow = spelt = np.float64(np.float32(cell))
                for places in range(46):  # the shortest decimal that gives this float32
                    spelt = np.rint(narrow * 10.0**places) / 10.0**places
                    if np.float32(spelt) == narrow:
                        break
                held[column] = abs(cell) < 2**23 and cell_gap(spelt, cell) == 0
    return held


@kernel
def narrowed_gaps(values: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """`narrowed(gaps(bounded(values), offset))` in one pass."""
    narrow, bound = np.empty(values.shape, np.float32), np.float32(LARGEST)
    for row in range(len(values)):
        for column in range(len(offset)):
            gap = cell_gap(np.minimum(np.maximum(values[row, column], -bound), bound), offset[column])
            narrow[row, column] = np.minimum(np.maximum(gap, -bound), bound)
    return narrow
