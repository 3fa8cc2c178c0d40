"""Fill holes from a source's nearest rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .base import Record, Rows
from .columns import Columns, align, union
from .jit import kernel

NEIGHBOURS = 6
_DONOR_ROWS = 512
_DONOR_CELLS = 1 << 19


@dataclass(frozen=True)
class Donors(Record):
    columns: Columns
    values: np.ndarray


@dataclass(frozen=True)
class Imputed(Record):
    values: np.ndarray
    low: np.ndarray
    high: np.ndarray


def remember(donors: Donors | None, rows: Rows, rng: np.random.Generator) -> Donors:
    columns = rows.columns if donors is None else union((donors.columns, rows.columns))
    room = max(8, min(_DONOR_ROWS, _DONOR_CELLS // len(columns)))
    values = align(rows.values[rng.permutation(len(rows.values))[:room]], rows.columns, columns)
    if donors is not None:
        values = np.concatenate((values, align(donors.values, donors.columns, columns)))[:room]
    return Donors(columns, values)


@kernel
def _from_neighbours(values, pool, order, count, low, high):  # noqa: ANN001, ANN202
    for row in range(len(values)):
        for column in range(values.shape[1]):
            if np.isnan(values[row, column]):
                total, found, least, most = 0.0, 0, np.inf, -np.inf
                for donor in order[row, : count[row]]:
                    value = pool[donor, column]
                    if not np.isnan(value):
                        total, found, least, most = total + value, found + 1, min(least, value), max(most, value)
                        if found == NEIGHBOURS:
                            break
                if found:
                    values[row, column], low[row, column], high[row, column] = total / found, least, most


def impute(donors: Donors | None, rows: Rows) -> Imputed:
    holes = np.isnan(rows.values)
    values = rows.values.copy()
    low, high = np.full_like(values, np.nan), np.full_like(values, np.nan)
    pool = rows.values[:: -(-len(values) // 1024)]
    if donors is not None:
        pool = np.concatenate((pool, align(donors.values, donors.columns, rows.columns)))
    least = np.fmin.reduce(pool)
    span = np.fmax.reduce(pool) - least
    span[~(span > 0)] = 1
    theirs, has = np.nan_to_num((pool - least) / span), (~np.isnan(pool)).astype(np.float32)
    for start in range(0, len(values), 1024):
        part = slice(start, start + 1024)
        ours = np.nan_to_num((values[part] - least) / span).clip(-4, 5)
        seen = (~holes[part]).astype(np.float32)
        common = seen @ has.T
        distance = (ours**2 @ has.T + seen @ (theirs**2).T - 2 * ours @ theirs.T) / np.maximum(common, 1)
        distance[common == 0] = np.inf
        _from_neighbours(values[part], pool, distance.argsort(1), (common > 0).sum(1), low[part], high[part])
    return Imputed(values, low[holes], high[holes])


def fill(donors: Donors | None, rows: Rows) -> np.ndarray:
    return impute(donors, rows).values if np.isnan(rows.values).any() else rows.values
