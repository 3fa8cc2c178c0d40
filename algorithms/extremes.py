"""The sources that lie highest and lowest in some column. A mode that only one source has is likely to be in one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from .base import Summary, stable_hash
from .columns import Columns


def extremes(briefs: Sequence[Summary], most_columns: int) -> set[int]:
    """Places among `briefs` of the highest and the lowest in each of the columns of least hash. The first wins a tie.

    A brief's centres are rows. The extremes of a union are among those of its parts, if `most_columns` does not grow.
    """
    layouts = defaultdict(list)
    for place, brief in enumerate(briefs):
        layouts[brief.columns, len(brief.centre)].append(place)
    watched = np.unique(np.concatenate([_hashes(columns) for columns, _ in layouts]))[:most_columns]
    record, holder = np.full((2, len(watched)), -np.inf), np.full((2, len(watched)), len(briefs))
    for (columns, _), places in layouts.items():
        own = np.flatnonzero(_hashes(columns) <= watched.max(initial=-1))
        heights, slots = _heights([briefs[place] for place in places], own), watched.searchsorted(_hashes(columns)[own])
        height, place = heights.max(1), np.array(places)[heights.argmax(1)]
        wins = (height > record[:, slots]) | ((height == record[:, slots]) & (place < holder[:, slots]))
        record[:, slots] = np.where(wins, height, record[:, slots])
        holder[:, slots] = np.where(wins, place, holder[:, slots])
    return set(holder.ravel().tolist())


@lru_cache(maxsize=64)
def _hashes(columns: Columns) -> np.ndarray:
    return np.array(list(map(stable_hash, columns)), np.int64)


def _heights(briefs: Sequence[Summary], columns: np.ndarray) -> np.ndarray:
    """[side, brief, column]: the upper quartile, and minus the lower, so that a spike or two count for nothing."""
    cells = np.sort(np.stack([brief.centre[:, columns].T for brief in briefs]))
    count = np.count_nonzero(~np.isnan(cells), axis=2, keepdims=True)
    high, low = (np.take_along_axis(cells, rank, 2)[..., 0] for rank in (count - 1 - count // 4, count // 4))
    offsets = np.zeros(high.shape)
    for place, brief in enumerate(briefs):
        if brief.offsets:
            offsets[place] = brief.offsets.on(brief.columns)[columns]
    return np.nan_to_num(np.array((high + offsets, -low - offsets)), nan=-np.inf)
