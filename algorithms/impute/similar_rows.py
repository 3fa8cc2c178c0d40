"""Each hole from the rows that are like its own, in whatever order they came.

`values` holds the rows to fill and then any earlier ones, which only lend. `count` is the number to fill.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .donors import MOST_ROWS, lenders
from .neighbours import DonorPool, borrow, donor_pool, similar_groups
from .regression import refine


class Space(NamedTuple):
    """What a caller may know of the rows already, which saves most of the work of a `fill`."""

    centre: np.ndarray  # [column], as is `scale`
    scale: np.ndarray
    points: np.ndarray  # float32 [row, axis]: a few axes on which to compare the rows. NaN is unknown


def fill(values: np.ndarray, count: int | None = None, space: Space | None = None, largest: int = 384) -> np.ndarray:
    """The neighbours' mean at each hole. This is the imputer's first step alone, which is enough for clustering.

    Neighbours are sought within groups of similar rows, of at most `largest`.
    """
    filled = values[:count].copy()
    for group, rows in _groups(values, len(filled), values if space is None else space.points, largest):
        if space is None:
            pool = donor_pool(values[rows], subspaces=2)
        else:
            subspace = np.arange(values.shape[1])
            pool = DonorPool(values[rows], space.centre, space.scale, [subspace], [space.points[rows]])
        borrow(pool, mean := filled[None, group])
        filled[group] = mean[0]
    return filled


def estimated(values: np.ndarray, count: int) -> np.ndarray:
    """[value, low or high, row, column]: neighbours and regression blended, and the neighbours' range."""
    out = np.stack([values[:count]] * 3)
    for group, rows in _groups(values, count, values, largest=2048):
        pool = donor_pool(values[rows], subspaces=8)
        borrow(pool, found := np.stack([pool.values] * 4))
        mean, low, high, deviation = found
        mean[:] = refine(pool, mean, deviation).clip(low, high)
        out[:, group] = found[:3, : len(values[:count][group])]
    return out


def _groups(
    values: np.ndarray, count: int, points: np.ndarray, largest: int
) -> Iterator[tuple[np.ndarray | slice, np.ndarray | slice]]:
    """Each group of similar rows that has a hole: its indices, and those followed by the further lenders'."""
    missing, others = np.isnan(values), np.arange(count, len(values))
    if not missing[:count].any():
        return
    groups = similar_groups(points[:count], largest)
    if len(groups) > 1:
        spread_out, first_with_column = np.arange(0, count, len(groups)), missing[:count].argmin(axis=0)
        others = np.concatenate((np.union1d(spread_out, first_with_column), others))
    for group in groups:
        further = max(min(largest, MOST_ROWS, 8 * len(group)) - len(group), largest // 10)
        if len(groups) == 1 and further >= len(others):
            yield slice(count), slice(None)  # which copy nothing
        elif missing[group].any():
            yield group, lenders(missing, group, others, further)
