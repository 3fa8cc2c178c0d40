"""A window's incidents of the kind `unusual`, from the phases of its rows."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from . import thresholds as t
from .alarm import ACCEPTED, ENDED, QUIET, RAISED, SUSPECT
from .history import Judged, UsualHistory
from .reports import LASTED, RECOVERED, UNUSUAL, Incident, Witnesses

Run = tuple[int, int]  # the times of the first row that was not quiet, and of the last that was raised


def unusual_incidents(
    run: Run | None, judged: Judged, values: np.ndarray, times: np.ndarray, history: UsualHistory
) -> tuple[Run | None, list[Incident], list[tuple[int, int]]]:
    """`run` goes from window to window. Then the incidents, and the range of rows that each has here."""
    phase, incidents, ranges = judged.phase, [], []
    if not np.count_nonzero(phase):
        return None, incidents, ranges
    is_last = (phase == QUIET) | (phase >= ENDED)
    edges = np.flatnonzero((phase[1:] != QUIET) & is_last[:-1] | (phase[1:] == QUIET) & (phase[:-1] != QUIET)) + 1
    for first, stop in pairwise([0, *edges.tolist(), len(phase)]):
        last = phase[stop - 1]
        start, end = run if run and not first else (int(times[first]),) * 2
        if last > SUSPECT:
            raised = first + np.flatnonzero(phase[first:stop] == RAISED)
            end = int(times[raised[-1]]) if len(raised) else end
            ending = {ENDED: RECOVERED, ACCEPTED: LASTED}.get(last)
            details = _details(judged, raised, values, history) if len(raised) else ()
            incidents.append(Incident(UNUSUAL, start, end, ending, *details))
            ranges.append((first, stop))
        run = None if is_last[stop - 1] else (start, end)
    return run, incidents, ranges


def _details(judged: Judged, rows: np.ndarray, values: np.ndarray, history: UsualHistory) -> tuple:
    """The highest score, the columns that these rows name most, the median deviation of each, and witnesses."""
    named, deviations = judged.columns[rows], judged.deviations[rows]
    weights = np.bincount(named[named >= 0], np.abs(deviations[named >= 0]).clip(max=t.FARTHEST), minlength=1)
    order = np.argsort(-weights, kind="stable")[: t.NAMED_COLUMNS]
    order = order[weights[order] > t.NAMED_SHARE * weights.max()].tolist()
    middles = (np.sort(deviations[named == place]) for place in order)

    some = rows[(2 * np.arange(t.WITNESSES) + 1) * len(rows) // (2 * t.WITNESSES)]
    units, baseline, width = history.units, history.baseline, len(history.columns)
    mean, deviation = units.origin + units.unit * baseline.mean[:width], units.unit * baseline.deviation[:width]
    first = judged.columns[some, 0]
    expected = units.origin[first] + units.unit[first] * judged.expected[some]
    return (
        float(judged.score[rows].max()),
        tuple(history.columns[place] for place in order),
        tuple(float(middle[len(middle) // 2]) for middle in middles),
        Witnesses(values[some], first, expected, mean, deviation.astype(np.float32)),
    )
