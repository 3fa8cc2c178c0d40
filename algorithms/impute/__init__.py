"""Fill a source's holes from its own rows, of this window and earlier ones."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..base import Record, Rows
from ..columns import Columns, align, union
from ..offsets import Centred, centred, wrapped
from .neighbours import borrow, donor_pool, similar_groups
from .regression import refine

_DONOR_ROWS = 512
_DONOR_CELLS = 1 << 19
_WITNESSES = 32  # rows kept because they hold columns that the others lack


@dataclass(frozen=True)
class Donors(Record):
    """A bounded sample of a source's earlier rows, in which recent windows have the larger share."""

    LEVELS = ("values",)

    columns: Columns
    values: np.ndarray  # float32 [row, column], the most recent window first


@dataclass(frozen=True)
class Imputed(Record):
    """In the user's units: float64 if any column has an offset, and otherwise float32."""

    values: np.ndarray  # [row, column]. Observed cells are untouched, and a hole with no neighbour stays NaN
    low: np.ndarray  # [hole], in row-major order: the neighbours' interval, which holds the estimate
    high: np.ndarray


def remember(past: Donors | Centred | None, rows: Rows, rng: np.random.Generator) -> Donors | Centred:
    """The donors for the next window, from rows in the user's units."""
    donors, rows, offsets = centred(past, rows)
    return wrapped(with_rows(donors, rows, rng), offsets)


def with_rows(donors: Donors | None, rows: Rows, rng: np.random.Generator) -> Donors:
    """The same from float32 rows that are measured as the donors are."""
    columns = rows.columns if donors is None else union((donors.columns, rows.columns))
    room = max(2, min(_DONOR_ROWS, _DONOR_CELLS // len(columns)))
    earlier = 0 if donors is None else len(donors.values)
    drawn = rng.choice(len(rows.values), min(len(rows.values), max(room // 2, room - earlier)), replace=False)
    values = align(rows.values[drawn], rows.columns, columns)
    if donors is not None:
        values = _extended(values, align(donors.values, donors.columns, columns), room - len(values))
    held = ~np.isnan(values).all(axis=0)
    if held.all():
        return Donors(columns, values)
    return Donors(tuple(columns[index] for index in np.flatnonzero(held)), values[:, held])


def fill(donors: Donors | None, rows: Rows) -> np.ndarray:
    """The neighbours' mean at each hole: quicker and rougher than `impute`. Complete rows come back as they are."""
    if not np.isnan(rows.values).any():
        return rows.values
    filled = rows.values.copy()
    for group, values in _with_lenders(donors, rows, largest=384):
        mean = values[None, : len(group)].copy()
        borrow(donor_pool(values, subspaces=2), mean, compared=64)
        filled[group] = mean[0]
    return filled


def impute(past: Donors | Centred | None, given: Rows) -> Imputed:
    """The best estimate for each hole, and the interval of its neighbours."""
    donors, rows, offsets = centred(past, given)
    filled, missing = rows.values.copy(), np.isnan(rows.values)
    counts = missing.sum(axis=1)
    ends = counts.cumsum()
    lows, highs = np.empty((2, ends[-1]), np.float32)
    for group, values in _with_lenders(donors, rows, largest=2048):
        pool, found = donor_pool(values, subspaces=8), np.stack([values] * 4)
        borrow(pool, found, compared=64)
        mean, low, high, deviation = found
        holes = np.flatnonzero(missing[group])
        places = np.repeat(ends[group] - counts[group].cumsum(), counts[group]) + np.arange(len(holes))
        lows[places], highs[places] = low, high = low.take(holes), high.take(holes)
        mean.put(holes, refine(pool, mean, deviation).take(holes).clip(low, high))
        filled[group] = mean[: len(group)]
    if not offsets:
        return Imputed(filled, lows, highs)
    offset = offsets.on(rows.columns)
    at_holes = offset[np.nonzero(missing)[1]]
    return Imputed(np.where(missing, filled + offset, given.values), lows + at_holes, highs + at_holes)


def _with_lenders(donors: Donors | None, rows: Rows, largest: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each group of similar rows that has a hole: its indices, and its values followed by those of further lenders."""
    groups = similar_groups(rows.values, largest)
    others = rows.values[:0] if donors is None else align(donors.values, donors.columns, rows.columns)
    if len(groups) > 1:
        spread_out = np.arange(0, len(rows.values), len(groups))
        first_with_column = np.isnan(rows.values).argmin(axis=0)
        others = np.concatenate((rows.values[np.union1d(spread_out, first_with_column)], others))
    for group in groups:
        if np.isnan(own := rows.values[group]).any():
            wanted = min(largest, _DONOR_ROWS, 8 * len(own))
            yield group, _extended(own, others, max(wanted - len(own), largest // 16))


def _extended(values: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """`values`, then the first `count` of `others`, then a few more of them for any column that is still scarce."""
    values, rest = np.concatenate((values, others[:count])), others[count:]
    scarce = np.flatnonzero(np.isnan(values).sum(axis=0) > len(values) - _WITNESSES)
    holds = (~np.isnan(rest[:, scarce])).sum(axis=1)
    witnesses = np.argsort(-holds, kind="stable")[: min(_WITNESSES, np.count_nonzero(holds))]
    return np.concatenate((values, rest[witnesses])) if len(witnesses) else values
