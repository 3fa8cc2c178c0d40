"""The cheapest way to pair two sets."""

from __future__ import annotations

import numpy as np


def cheapest_pairs(cost: np.ndarray, alone: float) -> np.ndarray:
    """Each row's column, or -1 at the price `alone`, for the least total. No column is used twice.

    This is the Hungarian method by shortest paths. SciPy's takes longer to import than this takes to run.
    """
    rows, real = cost.shape
    cost = np.hstack((cost, np.full((rows, rows), alone)))
    row_price, column_price = np.zeros(rows), np.zeros(real + rows)
    partner, owner = np.full(rows, -1), np.full(real + rows, -1)
    for start in range(rows):
        distance, through = np.full(real + rows, np.inf), np.full(real + rows, start)
        settled = np.zeros(real + rows, bool)
        row, column, reached = start, 0, 0.0
        while row >= 0:
            offer = reached + cost[row] - row_price[row] - column_price
            better = (offer < distance) & ~settled
            distance[better], through[better] = offer[better], row
            column = np.where(settled, np.inf, distance + 1e-12 * (owner >= 0)).argmin()
            settled[column], reached, row = True, distance[column], owner[column]
        settled[column] = False
        row_price[start] += reached
        row_price[owner[settled]] += reached - distance[settled]
        column_price[settled] -= reached - distance[settled]
        while row != start:
            owner[column] = row = through[column]
            partner[row], column = column, partner[row]
    return np.where(partner < real, partner, -1)


def inverse(partner: np.ndarray, count: int) -> np.ndarray:
    """The same pairs, seen from the other side, which has `count` members."""
    other = np.full(count, -1)
    other[partner[partner >= 0]] = np.flatnonzero(partner >= 0)
    return other
