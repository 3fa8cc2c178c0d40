"""A window's incidents of the kind `unusual`, from the phases of its rows."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from . import thresholds as t
from .alarm import ACCEPTED, ENDED, QUIET, RAISED, SUSPECT
from .history import Judged, UsualHistory
from .reports import LASTED, RECOVERED, UNUSUAL, Incident, Witnesses

# Of rows that are not quiet: the time of the first until it has been reported, and then of the last that was raised.
Run = tuple[int | None, int | None]
_ENDINGS = {ENDED: RECOVERED, ACCEPTED: LASTED}


def unusual_incidents(
    run: Run | None, judged: Judged, values: np.ndarray, times: np.ndarray, history: UsualHistory
) -> tuple[Run | None, list[Incident], list[tuple[int, int]]]:
    """`run` goes from window to window. Then the incidents, and the range of rows that each has here.

    A long one is told in pieces, since a source may pass through a mode of the fleet on its way into a fault or out.
    """
    phase, incidents, ranges = judged.phase, [], []
    if not np.count_nonzero(phase):
        return None, incidents, ranges
    is_quiet, is_last = phase == QUIET, phase >= ENDED
    edges = np.flatnonzero(is_last[:-1] | (is_quiet[1:] != is_quiet[:-1])) + 1
    for first, stop in pairwise([0, *edges.tolist(), len(phase)]):
        (start, end), last = run if run and not first else (int(times[first]), None), int(phase[stop - 1])
        if last > SUSPECT:
            raised = first + np.flatnonzero(phase[first:stop] == RAISED)
            pieces = np.array_split(raised, min(max(len(raised) // t.PIECE_ROWS[1], 1), t.MOST_PIECES))
            for rows in pieces:
                # A few rows cannot tell whether an incident that was reported before has changed its nature.
                least = t.PIECE_ROWS[0] if start is None else 1
                details = _details(judged, rows, values, history) if len(rows) >= least else ()
                start = int(times[rows[0]]) if start is None and details else start
                end = int(times[rows[-1]]) if len(rows) else end
                ending = _ENDINGS.get(last) if rows is pieces[-1] else None
                incidents.append(Incident(UNUSUAL, start, end, ending, *details))
                start = None
            ranges += pairwise([first, *(int(rows[0]) for rows in pieces[1:]), stop])
        run = None if last == QUIET or last >= ENDED else (start, end)
    return run, incidents, ranges


def _details(judged: Judged, rows: np.ndarray, values: np.ndarray, history: UsualHistory) -> tuple:
    """The highest score, the columns that these rows name most, the median deviation of each, and witnesses."""
    named, deviations = judged.columns[rows], judged.deviations[rows]
    weights = np.bincount(named[named >= 0], np.abs(deviations[named >= 0]).clip(max=t.FARTHEST), minlength=1)
    order = np.argsort(-weights, kind="stable")[: t.NAMED_COLUMNS]
    order = order[weights[order] > t.NAMED_SHARE * weights.max()].tolist()
    middles = (np.sort(deviations[named == place]) for place in order)

    sizes = np.abs(deviations[:, 0])
    some = rows[sizes >= np.sort(sizes)[len(sizes) * 4 // 5] / 3]  # the last may be usual, and raised for those before
    some = some[(2 * np.arange(t.WITNESSES) + 1) * len(some) // (2 * t.WITNESSES)]
    first, units = judged.columns[some, 0], history.units
    expected = units.origin[first] + units.unit[first] * judged.expected[some]
    return (
        float(judged.score[rows].max()),
        tuple(history.columns[place] for place in order),
        tuple(float(middle[len(middle) // 2]) for middle in middles),
        Witnesses(values[some], first, expected),
    )
