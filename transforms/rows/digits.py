"""Numbers as the input wrote them, whichever precision their block has."""

from __future__ import annotations

import numpy as np
import pyarrow as pa


def as_written(numbers: np.ndarray) -> np.ndarray:
    """float64. A number that float32 seems to have rounded gets its shortest digits: 0.1, not 0.10000000149."""
    with np.errstate(over="ignore"):
        narrow = numbers.astype(np.float32)
    wide = numbers.astype(np.float64)
    is_exact = (np.abs(wide) < 2.0**63) & (wide % (1 / 256) == 0)  # such as 1000000064 or 1234567.125
    short = (narrow == wide) & ~is_exact
    wide[short] = pa.array(narrow[short]).cast(pa.string()).cast(pa.float64()).to_numpy()
    return wide
