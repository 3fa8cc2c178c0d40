"""A sample of the rows that were usual for their sources. It tells a mode that is new to one source from a fault."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ..base import Record
from ..columns import Columns, align, union
from ..numeric.jit import vector_kernel
from . import thresholds as t
from .reports import Report, Witnesses


@dataclass(frozen=True)
class FleetRows(Record):
    columns: Columns
    values: np.ndarray  # [row, column], in the user's units
    keys: np.ndarray  # rising

    @staticmethod
    def none() -> FleetRows:
        return FleetRows((), np.empty((0, 0), np.float32), np.empty(0))

    def after(self, reports: Sequence[Report]) -> FleetRows:
        bar = self.keys[-1] if len(self.keys) >= _room(self.columns) else 1
        parts = [
            (r.columns, r.offered, r.keys)
            for r in reports
            if r.offered is not None and r.keys is not None and r.keys[0] < bar
        ]
        if not parts:
            return self
        parts += [(self.columns, self.values, self.keys)] * bool(len(self.keys))
        columns, keys = union(part[0] for part in parts), np.concatenate([part[2] for part in parts])
        kept = np.argsort(keys, kind="stable")[: _room(columns)]
        rows = [(own, row) for own, values, _ in parts for row in values]
        values = np.array([align(rows[place][1], rows[place][0], columns) for place in kept.tolist()])
        is_sent = ~np.isnan(values).all(0)
        return FleetRows(tuple(compress(columns, is_sent)), values.compress(is_sent, axis=1), keys[kept])

    def share_known(self, columns: Columns, witnesses: Witnesses) -> float:
        """The share of these rows that are in a mode of the fleet."""
        if len(self.keys) < 2 * t.NEIGHBOURS:
            return 0
        with np.errstate(over="ignore", invalid="ignore"):
            fleet, rows = (
                ((values - witnesses.mean) / witnesses.deviation).clip(-1e9, 1e9).astype(np.float32)
                for values in (align(self.values, self.columns, columns), witnesses.rows)
            )
            expected = (witnesses.expected - witnesses.mean[witnesses.named]) / witnesses.deviation[witnesses.named]
        return float(np.mean([_is_known(fleet, *each) for each in zip(rows, witnesses.named, expected, strict=True)]))


def _room(columns: Columns) -> int:
    return min(max(t.FLEET_CELLS // max(len(columns), 1), t.FLEET_ROWS[0]), t.FLEET_ROWS[1])


def _is_known(fleet: np.ndarray, row: np.ndarray, named: int, expected: float) -> bool:
    """In the source's deviations from its mean, its nearest rows in the fleet must lie near it in every column, nearer
    than that mean overall, and nearer than what the source expected in the column that it named.
    """
    near = np.sort(fleet[np.argsort(_squares(fleet, row), kind="stable")[: t.NEIGHBOURS]], axis=0)
    last = (np.count_nonzero(near == near, axis=0) - 1).clip(min=0)
    low, middle, high = np.take_along_axis(near, np.array((last // 4, last // 2, last - last // 4)), 0)
    gaps = np.abs(row - middle)
    return bool(
        gaps[named] < abs(row[named] - expected) / 2
        and not np.any(gaps > t.FAMILIAR * np.hypot(1, high - low))
        and np.nansum(gaps**2 - row**2) < 0
    )


@vector_kernel
def _squares(fleet: np.ndarray, row: np.ndarray) -> np.ndarray:
    """The mean squared gaps over the cells that both have. A row that shares few is held further off."""
    squares, own = np.empty(len(fleet)), np.count_nonzero(row == row)
    for other in range(len(fleet)):
        total = count = np.float32(0)
        for column in range(len(row)):
            square = (fleet[other, column] - row[column]) ** 2
            total += square if square == square else np.float32(0)
            count += np.float32(square == square)
        squares[other] = total / count * own / count if count else np.inf
    return squares
