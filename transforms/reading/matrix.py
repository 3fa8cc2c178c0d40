"""Number columns to a row-major matrix, in one pass that also marks what is missing."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..stages.features import LARGEST


def to_matrix(
    columns: Sequence[pa.Array | np.ndarray], rows: int, sentinels: Sequence[float], exact: bool
) -> np.ndarray:
    """float32 within ±LARGEST, or float64 if `exact`. Nulls, infinities and sentinels are NaN."""
    values = np.empty((len(columns), rows))
    for place, cells in enumerate(columns):
        values[place] = cells if isinstance(cells, np.ndarray) else cells.to_numpy(zero_copy_only=False)
    with np.errstate(over="ignore"):
        values[np.isinf(values) | np.isin(values.astype(np.float32), np.float32(sentinels))] = np.nan
    return np.ascontiguousarray(values.T if exact else values.clip(-LARGEST, LARGEST).astype(np.float32).T)
