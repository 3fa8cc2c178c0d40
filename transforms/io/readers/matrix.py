"""Number columns to a row-major matrix."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ....algorithms.numeric.precision import bounded, compact

_TILE = 64  # columns that are transposed at a time, so that they stay in the cache


def to_matrix(
    columns: Sequence[pa.Array | np.ndarray], rows: int, sentinels: Sequence[float], exact: bool
) -> np.ndarray:
    """Within ±LARGEST, and float32 if that rounds no cell; or if `exact`, float64 with no bound.

    Nulls, infinities and sentinels are NaN. Which digits matter is known only when a source's window is whole.
    """
    numbers = [_numbers(cells, sentinels) for cells in columns]
    is_narrow = not exact and all(cells.dtype == np.float32 for cells in numbers)
    values = np.empty((rows, len(numbers)), np.float32 if is_narrow else np.float64)
    for left in range(0, len(numbers), _TILE):
        tile = np.array(numbers[left : left + _TILE])
        values[:, left : left + _TILE] = (np.where(np.isinf(tile), np.nan, tile) if exact else bounded(tile)).T
    return values if exact else compact(values)


def _numbers(cells: pa.Array | np.ndarray, sentinels: Sequence[float]) -> np.ndarray:
    numbers = cells if isinstance(cells, np.ndarray) else cells.to_numpy(zero_copy_only=False)
    numbers = numbers if numbers.dtype == np.float32 else numbers.astype(np.float64, copy=False)
    for sentinel in sentinels:
        # -999.9 must match though it was once stored in float32, and 999999999 must not match its neighbours.
        kind = numbers.dtype.type if sentinel % 1 == 0 and abs(sentinel) < 2**53 else np.float32
        with np.errstate(over="ignore"):
            numbers = np.where(numbers.astype(kind, copy=False) == kind(sentinel), np.nan, numbers)
    return numbers
