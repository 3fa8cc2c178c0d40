"""What a source keeps of its earlier rows, to fill the holes of later ones."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from ..base import Record, Rows
from ..columns import MAX_COLUMNS, Columns, align, union

MOST_ROWS = 512
FADE = 0.9  # what is left of a source's past after each of its windows
_MOST_CELLS = 1 << 19
_LATEST_CELLS = 1 << 14


@dataclass(frozen=True)
class Donors(Record):
    """A source's latest rows, newest first, and then a faded sample of those before."""

    LEVELS = ("values",)

    columns: Columns
    values: np.ndarray  # float32 [row, column], as observed
    times: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # of the latest rows
    rows: float = 0  # that the sample stands for, faded

    def on(self, columns: Columns) -> np.ndarray:
        return align(self.values, self.columns, columns)


def with_rows(
    donors: Donors | None, rows: Rows, rng: np.random.Generator, most: int = MOST_ROWS, *, in_order: bool = False
) -> Donors:
    """The next window's donors, from rows that are measured as these are. Only `in_order` keeps the latest rows."""
    donors = donors or Donors(rows.columns, rows.values[:0])
    columns = union((donors.columns, rows.columns))
    columns = columns if len(columns) <= MAX_COLUMNS else rows.columns
    room, old = max(2, min(most, _MOST_CELLS // len(columns))), donors.on(columns)
    new, times = align(rows.values, rows.columns, columns)[::-1], donors.times[:0]
    if in_order:
        new, old = np.concatenate((new, old[: len(donors.times)])), old[len(donors.times) :]
        times = times_with(donors, rows)[::-1][: latest_rows(columns)].copy()
    latest, new, room = new[: len(times)], new[len(times) :], room - len(times)
    total = FADE * donors.rows + len(new)
    fresh = min(len(new), room, max(round(room * len(new) / max(total, 1)), room - len(old), 1))
    values = np.concatenate((latest, new[rng.permutation(len(new))[:fresh]], old))
    missing, first = np.isnan(values), len(values) - len(old)
    kept = np.sort(lenders(missing, np.arange(first), first + rng.permutation(len(old)), room - fresh, most // 16))
    values = values[kept]
    if not (held := ~missing[kept].all(axis=0)).all():
        columns, values = tuple(compress(columns, held.flat)), values[:, held]
    return Donors(columns, values, times, total)


def latest_rows(columns: Columns) -> int:
    """How many rows are kept in order."""
    return max(16, min(MOST_ROWS // 2, _LATEST_CELLS // len(columns)))


def times_with(donors: Donors, rows: Rows) -> np.ndarray:
    """Of the donors' latest rows and then these, oldest first. Rows with no clock are counted instead."""
    if rows.times is None:
        return np.arange(len(donors.times) + len(rows.values))
    return np.maximum.accumulate(np.concatenate((donors.times[::-1], rows.times)))


def lenders(
    missing: np.ndarray, own: np.ndarray, others: np.ndarray, count: int, spare: int = MOST_ROWS // 16
) -> np.ndarray:
    """The rows `own`, the first `count` of `others`, and up to `spare` more for columns that have fewer cells."""
    rows, rest = np.concatenate((own, others[:count])), others[count:]
    if not len(rest) or not (scarce := missing[rows].sum(axis=0) > len(rows) - spare).any():
        return rows
    holds = (~missing[rest][:, scarce]).sum(axis=1)
    return np.concatenate((rows, rest[np.argsort(-holds, kind="stable")[: min(spare, np.count_nonzero(holds))]]))
