"""A window's incidents of the kind `column_lost`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..base import Record
from ..columns import Columns, parse
from . import thresholds as t
from .absences import Gaps
from .reports import COLUMN_LOST, LASTED, RECOVERED, Incident


@dataclass(frozen=True)
class Attendance(Record):
    """Of a source's columns in its rows."""

    gaps: Gaps  # counted in rows
    since: np.ndarray  # [column]: the time of the first row after its last cell

    @staticmethod
    def none() -> Attendance:
        return Attendance(Gaps.none(0), np.empty(0, np.int64))

    def take(self, places: np.ndarray) -> Attendance:
        return Attendance(self.gaps.take(places), np.append(self.since, 0)[places])

    def after(
        self, columns: Columns, values: np.ndarray, times: np.ndarray, first: int, lasting: float
    ) -> tuple[Attendance, list[Incident]]:
        """These rows are numbered from `first`, and `times` starts with that of the row before them."""
        now = first + len(values) - 1
        gaps, over = self.gaps.after(values, np.arange(first, now + 1), t.LOST_ROWS)
        lost = gaps.lost(now, t.LOST_ROWS)

        def time_of(row: int) -> int:
            return int(times[min(max(row - first + 1, 0), len(values))])

        # Each loss as its first row, its last, its column, and how it ends.
        losses = [(last + 1, first + back - 1, column, RECOVERED) for column, last, back in over.tolist()]
        losses += [(int(gaps.last[column]) + 1, now, column, None) for column in lost.tolist()]
        losses = [(a, a + int(lasting), c, LASTED) if b - a >= lasting else (a, b, c, e) for a, b, c, e in losses]
        incidents = []
        for group in _overlapping(losses):
            (start, _, column, _), (_, end, _, ending) = group[0], max(group, key=lambda loss: (loss[1], not loss[3]))
            names = tuple(dict.fromkeys(parse(columns[loss[2]])[0] for loss in group))
            opened = time_of(start) if start >= first else int(self.since[column])
            incidents.append(Incident(COLUMN_LOST, opened, time_of(end), ending, None, names))
        if len(lost):
            gaps.sums[lost[now - gaps.last[lost] - 1 >= lasting]] = Gaps.none(1).sums
        missed = gaps.last + 2 - first  # its place in `times`
        return Attendance(gaps, np.where(missed > 0, times[missed.clip(0, len(values))], self.since)), incidents


def _overlapping(losses: list[tuple]) -> list[list[tuple]]:
    groups, reach = [], -1
    for loss in sorted(losses, key=lambda loss: loss[:3]):
        if loss[0] > reach:
            groups.append([])
        groups[-1].append(loss)
        reach = max(reach, loss[1])
    return groups
