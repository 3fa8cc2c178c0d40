"""The cheapest way to pair two sets."""

from __future__ import annotations

import numpy as np


def cheapest_pairs(cost: np.ndarray, alone: float) -> np.ndarray:
    """Each row's column, or -1 at the price `alone`, for the least total. No column is used twice."""
    rows, real = cost.shape
    cost = np.hstack((cost, np.full((rows, max(rows, 1)), alone)))
    partner = cost.argmin(axis=1)
    if (np.bincount(partner[partner < real]) > 1).any():
        from scipy.optimize import linear_sum_assignment  # slow to import, and needed only if rows vie for a column

        partner = linear_sum_assignment(cost)[1]
    return np.where(partner < real, partner, -1)


def inverse(partner: np.ndarray, count: int) -> np.ndarray:
    """The same pairs, seen from the other side, which has `count` members."""
    other = np.full(count, -1)
    other[partner[partner >= 0]] = np.flatnonzero(partner >= 0)
    return other
