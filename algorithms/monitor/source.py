"""One window of one source: its rows' scores against its past, and its report."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress

import numpy as np

from ..base import Record, Rows, stable_hash
from ..columns import MAX_COLUMNS, Columns, align
from . import thresholds as t
from .absences import Gaps, patience
from .history import Judged, Policy, UsualHistory
from .lost_columns import Attendance
from .reports import RECOVERED, SILENT, Drawn, Incident, Report
from .scores import RowScores
from .unusual import Run, unusual_incidents

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, so they serve as keys that no window's edge changes


@dataclass(frozen=True)
class SourceWatch(Record):
    columns: Columns  # in the order in which they came
    rows: int
    past: UsualHistory | np.ndarray  # its rows themselves, until there are enough
    attendance: Attendance
    arrivals: Gaps  # in microseconds
    run: Run | None = None

    @staticmethod
    def new() -> SourceWatch:
        return SourceWatch((), 0, np.empty((0, 0), np.float32), Attendance.none(), Gaps.none(1))

    def with_columns(self, sent: Columns) -> SourceWatch:
        """With those that are new, and then without those that it has given up for lost."""
        if not (new := _new_columns(self.columns, sent)):
            return self
        is_kept = (self.attendance.gaps.sums[:, 0] >= 0) | (align(np.ones(len(sent)), sent, self.columns, 0) > 0)
        columns = (*compress(self.columns, is_kept), *new)[: 2 * MAX_COLUMNS]
        places, past = np.append(np.flatnonzero(is_kept), np.full(len(new), -1))[: len(columns)], self.past
        past = past.on(columns, places) if isinstance(past, UsualHistory) else align(past, self.columns, columns)
        return replace(self, columns=columns, past=past, attendance=self.attendance.take(places))


def watch(
    state: SourceWatch | None,
    rows: Rows,
    sensitivity: float,
    usual_after: tuple[int, bool] | None,
    least_silence: float,
) -> tuple[SourceWatch, RowScores, Report]:
    """`usual_after` is a length, and whether that counts rows."""
    state = (state or SourceWatch.new()).with_columns(rows.columns)
    columns, values = state.columns, align(rows.values, rows.columns, state.columns)
    times = np.zeros(len(values), np.int64) if rows.times is None else rows.times
    sighted = np.full((len(times), 1), np.nan if rows.times is None else 0)
    arrivals, pauses = state.arrivals.after(sighted, times, least_silence)
    policy = _policy(arrivals, sensitivity, usual_after, is_first=not state.rows)

    judged, past, run, incidents, ranges = Judged.unscored(len(values)), state.past, None, [], []
    fresh = values
    if not isinstance(past, UsualHistory):
        past, fresh = np.vstack((past, values[: t.WARM_UP - len(past)])), values[t.WARM_UP - len(past) :]
        past = UsualHistory.of(columns, past) if len(past) == t.WARM_UP else past
    if isinstance(past, UsualHistory) and len(fresh):
        past = past.after(fresh, policy, judged)
        run, incidents, ranges = unusual_incidents(state.run, judged, values, times, past)
    with_last = np.concatenate((state.arrivals.last, times))
    attendance, losses = state.attendance.after(columns, values, with_last, state.rows, policy.lasting)
    incidents += losses + [Incident(SILENT, last, int(times[row]), RECOVERED) for _, last, row in pauses.tolist()]
    if rows.times is None:
        incidents = [replace(incident, start=None, end=None) for incident in incidents]

    priority = stable_hash(rows.source)
    offered = _offered(values, judged.is_held, state.rows, priority)
    witnesses = [incident.witnesses.rows for incident in incidents if incident.witnesses]
    profile = past.profile() if witnesses and isinstance(past, UsualHistory) else None
    costs = offered.values.nbytes if offered else 0, sum(part.nbytes for part in witnesses)
    ends = (None, None) if rows.times is None else (int(times[0]), int(times[-1]))
    wait, known = patience(arrivals.sums[0], least_silence), columns if offered or profile else ()
    report = Report(rows.source, priority, *ends, wait, tuple(incidents), known, offered, profile, costs)
    named = judged.columns if judged.columns[:, 0].max() >= 0 else None
    scores = RowScores(judged.score, () if named is None else columns, named, tuple(ranges))
    return SourceWatch(columns, state.rows + len(values), past, attendance, arrivals, run), scores, report


def _policy(arrivals: Gaps, sensitivity: float, usual_after: tuple[int, bool] | None, is_first: bool) -> Policy:
    """Lengths of time become counts of rows, at the source's usual pace."""
    gaps, elapsed = arrivals.sums[0, :2].tolist()
    length, counts_rows = usual_after or (t.LASTING_ROWS, True)
    if elapsed <= 0:  # with no clock, the first window's rows may be in any order, such as that of their kinds
        return Policy(sensitivity, length if counts_rows else t.LASTING_ROWS, t.MEMORY_ROWS, is_first)
    pace = gaps / elapsed
    lasting = length if counts_rows else length * pace
    if usual_after is None:
        lasting = max(min(lasting, t.LASTING_TIME[1] * pace), t.LASTING_TIME[0] * pace)
    return Policy(sensitivity, max(round(lasting), t.WARM_UP), max(t.MEMORY_ROWS, t.MEMORY_TIME * pace), False)


def _offered(values: np.ndarray, is_held: np.ndarray, first: int, seed: int) -> Drawn | None:
    """The usual rows that have a chance of a place in the fleet's sample."""
    keys = (np.arange(first, first + len(values)) * _GOLDEN + seed / 2**63) % 1
    chosen = np.flatnonzero((keys < t.FLEET_ROWS[1] / (first + len(values))) & ~is_held)
    chosen = chosen[np.argsort(keys[chosen])[: t.OFFERED_ROWS]]
    return Drawn(values[chosen], keys[chosen]) if len(chosen) else None


@lru_cache(maxsize=256)
def _new_columns(known: Columns, sent: Columns) -> Columns:
    return tuple(compress(sent, align(np.ones(len(known)), known, sent, 0) == 0))
