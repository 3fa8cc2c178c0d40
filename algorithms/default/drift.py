"""Which clusters have moved: the mean of their latest points has left their centre, twice running."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..base import Record
from ..columns import Columns, align
from . import thresholds as t
from .scaling import moments


@dataclass(frozen=True)
class DriftWatch(Record):
    """Arrays are [cluster, column], in the user's units. A block is a cluster's next few points."""

    LEVELS = ("centre",)

    columns: Columns
    centre: np.ndarray
    total: np.ndarray  # of the open block's gaps from the centre
    cells: np.ndarray
    last: np.ndarray  # the gap of the block before
    wander: np.ndarray  # the mean squared gap of the blocks before that
    blocks: np.ndarray  # [cluster]

    @staticmethod
    def of(columns: Columns, centre: np.ndarray) -> DriftWatch:
        total, cells, last, wander = (np.zeros(centre.shape) for _ in range(4))
        return DriftWatch(columns, centre.astype(float), total, cells, last, wander, np.zeros(len(centre), int))

    def carrying_on(self, old: DriftWatch, origin: np.ndarray) -> DriftWatch:
        """`origin` is each cluster's place in `old`, or -1 for one that starts afresh."""
        parts = {name: vars(self)[name].copy() for name in ("centre", "total", "cells", "last", "wander", "blocks")}
        for name, part in parts.items():
            before = vars(old)[name][origin[origin >= 0]]
            before = before if name == "blocks" else align(before, old.columns, self.columns)
            part[origin >= 0] = np.where(np.isnan(before), part[origin >= 0], before)
        return replace(self, **parts)

    def watched(self, values: np.ndarray, cluster: np.ndarray, spread: np.ndarray) -> tuple[DriftWatch, np.ndarray]:
        """After these points. Also the shift of each column that has drifted, and 0 in the others."""
        shifts = np.zeros(self.centre.shape)
        if cluster.max(initial=-1) < 0:
            return self, shifts
        count, mean, _ = moments(values, cluster)
        total, cells, seen = self.total.copy(), self.cells.copy(), slice(len(count))
        total[seen] += np.nan_to_num(count * (mean - self.centre[seen]))
        cells[seen] += count
        closes = (cells.max(1) >= t.DRIFT_POINTS)[:, None]
        gap, variance, blocks = total / np.maximum(cells, 1), spread.astype(float) ** 2, self.blocks[:, None]
        chance = np.maximum(self.wander, variance / np.maximum(cells, 1))
        lasting = np.where(gap * self.last > 0, np.minimum(gap**2, self.last**2), 0)
        moved = closes & (blocks >= t.SETTLING_BLOCKS) & (lasting > t.DRIFT**2 * variance + t.DRIFT_CHANCE**2 * chance)
        drifted = moved.any(1, keepdims=True)
        is_averaged = (blocks < t.AVERAGED_BLOCKS) & (gap**2 < t.DRIFT**2 * variance)
        step = closes * gap * np.where(drifted, 1, is_averaged / (blocks + 2))
        usual = np.where(blocks > t.SETTLING_BLOCKS, np.minimum(self.last**2, 9 * chance), self.last**2)
        wander = self.wander + closes * (usual - self.wander) / blocks.clip(1, t.WANDER_BLOCKS)
        last = np.where(closes, gap * ~drifted, self.last)
        after = (total * ~closes, cells * ~closes, last, wander, self.blocks + closes[:, 0])
        return DriftWatch(self.columns, self.centre + step, *after), np.where(moved, gap, shifts)
