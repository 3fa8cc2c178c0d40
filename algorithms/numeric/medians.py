"""The lower median. It is always one of the values: of two clusters the calmer's, and of many sources a real one's."""

from __future__ import annotations

import numpy as np


def medians(values: np.ndarray) -> np.ndarray:
    """Of the known values along the first axis."""
    if not len(values):
        return np.full(values.shape[1:], np.nan)
    middle = ((~np.isnan(values)).sum(axis=0, keepdims=True) - 1) // 2
    return np.take_along_axis(np.sort(values, axis=0), middle, axis=0)[0]
