"""Close up the vast empty stretches of a column, as after a change of units, so that the modes on each side show."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..base import Record
from . import thresholds as t

_MOST = 3  # in a column


@dataclass(frozen=True)
class Voids(Record):
    """Each keeps a width like that of the rest of its column. Arrays are float64 [void, column]."""

    LEVELS = ("start", "end")

    start: np.ndarray
    end: np.ndarray

    @staticmethod
    def of(values: np.ndarray) -> Voids | None:
        if len(values) <= 4 * _MOST:
            return None
        ordered = np.sort(np.ascontiguousarray(values.T))
        gaps, columns = np.nan_to_num(np.diff(ordered)), np.arange(len(ordered))
        has_steps, places, widths = np.count_nonzero(gaps, axis=1) > 4 * _MOST, [], []
        for _ in range(_MOST):
            places.append(gaps.argmax(1))
            widths.append(gaps[columns, places[-1]].astype(float))
            gaps[columns, places[-1]] = 0
        width = np.array(widths)
        rest = gaps.sum(1, dtype=float) + np.vstack((np.cumsum(width[:0:-1], axis=0)[::-1], 0 * width[0]))
        is_void = np.logical_or.accumulate((width > t.VOID * rest)[::-1])[::-1] & has_steps
        if not is_void.any():
            return None
        margin = np.where(is_void, rest, np.inf).min(0)
        start, end = ordered[columns, np.array(places)] + margin, ordered[columns, np.array(places) + 1] - margin
        return Voids(np.where(is_void, start, 0), np.where(is_void, end, 0))

    def closed(self, values: np.ndarray) -> np.ndarray:
        inside = sum(values.clip(start, end) - start for start, end in zip(self.start, self.end, strict=True))
        return values - inside
