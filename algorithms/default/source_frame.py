"""A source's level and spread in each column, over its recent windows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..base import Record
from ..columns import Columns, align
from ..impute.donors import FADE
from ..numeric.jit import vector_kernel
from ..numeric.precision import frozen
from .scaling import moments

_MEASURED_ROWS = 512  # of a window, at most


@dataclass(frozen=True)
class SourceFrame(Record):
    LEVELS = ("mean",)

    columns: Columns
    rows: float  # faded
    mean: np.ndarray
    deviation: np.ndarray


def updated(old: SourceFrame | None, columns: Columns, values: np.ndarray, usual: np.ndarray) -> SourceFrame:
    """The faded union of the past and these rows, in which a spike counts as lying just beyond the `usual` rows."""
    _, (mean,), (deviation,) = moments(_fenced(frozen(values[:: -(-len(values) // _MEASURED_ROWS)]), frozen(usual)))
    if old is None:
        return SourceFrame(columns, len(values), mean, deviation)
    rows = FADE * old.rows + len(values)
    old_mean, old_deviation = (frozen(align(part, old.columns, columns)) for part in (old.mean, old.deviation))
    _blend(old_mean, old_deviation, mean, deviation, len(values) / rows)
    return SourceFrame(columns, rows, mean, deviation)


@vector_kernel
def _fenced(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Cells kept within one span of the second least and second greatest of the usual ones."""
    ends = np.full((4, values.shape[1]), np.inf, np.float32)
    least, low, most, high = ends[0], ends[1], ends[2], ends[3]  # the last two are negated
    for row in usual:
        for column in range(len(row)):
            x = row[column] if row[column] == row[column] else np.float32(np.inf)
            y = -row[column] if row[column] == row[column] else np.float32(np.inf)
            low[column], least[column] = min(low[column], max(least[column], x)), min(least[column], x)
            high[column], most[column] = min(high[column], max(most[column], y)), min(most[column], y)
    out = np.empty(values.shape, np.float32)
    for row in range(len(values)):
        for column in range(values.shape[1]):
            x, span = values[row, column], -high[column] - low[column]
            floor, ceiling = low[column] - span, span - high[column]
            out[row, column] = x if not span > 0 else floor if x < floor else ceiling if x > ceiling else x
    return out


@vector_kernel
def _blend(old_mean: np.ndarray, old_spread: np.ndarray, mean: np.ndarray, spread: np.ndarray, share: float) -> None:
    for column in range(len(mean)):
        shift = np.float64(mean[column]) - old_mean[column]
        if shift == shift:
            inner = (1 - share) * np.float64(old_spread[column]) ** 2 + share * np.float64(spread[column]) ** 2
            spread[column] = np.sqrt(inner + share * (1 - share) * shift**2)
            mean[column] = old_mean[column] + share * shift
        elif mean[column] != mean[column]:
            mean[column], spread[column] = old_mean[column], old_spread[column]
