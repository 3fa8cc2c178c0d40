"""Features are float32, and bounded so that sums of them stay finite."""

from __future__ import annotations

import numpy as np

LARGEST = 1e30


def narrowed(values: np.ndarray) -> np.ndarray:
    """float32 in C order within ±LARGEST, with NaN for an infinity."""
    if (np.abs(values) > LARGEST).any():
        values = np.where(np.isinf(values), np.nan, values.clip(-LARGEST, LARGEST))
    return np.ascontiguousarray(values, np.float32)
