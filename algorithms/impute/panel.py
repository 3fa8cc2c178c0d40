"""What some of the sources showed at each time, and what that says of another source."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..base import Record, Rows, stable_hash
from ..columns import Columns, align
from ..numeric.jit import kernel
from .donors import latest_rows
from .neighbours import WILD

SOURCES = 32
_CELLS = 1 << 20  # of a window, which the sources share equally
_BRIDGE = 3.5  # usual steps between two of a source's readings, up to which they are joined by a line


@dataclass(frozen=True)
class Panel(Record):
    """The rows of the sources of lowest hash. It is the same in whatever order or grouping they are gathered."""

    members: tuple[Rows, ...]  # with times, and in the user's units

    @staticmethod
    def of(rows: Rows) -> Panel | None:
        return None if rows.times is None else Panel((_thinned(rows, _CELLS),))

    @staticmethod
    def merge(panels: Iterable[Panel | None]) -> Panel | None:
        members = [rows for panel in panels if panel for rows in panel.members]
        members = sorted(members, key=lambda rows: stable_hash(rows.source))[:SOURCES]
        return Panel(tuple(_thinned(rows, _CELLS // len(members)) for rows in members)) if members else None

    def after(self, earlier: Panel | None) -> Panel:
        """With each source's latest rows of the earlier panel before its own."""
        past = {rows.source: rows for rows in earlier.latest().members} if earlier else {}
        return Panel(tuple(_joined(past[rows.source], rows) if rows.source in past else rows for rows in self.members))

    def latest(self) -> Panel:
        """As many of each source's rows as a source keeps in order."""
        kept = []
        for rows in self.members:
            count = latest_rows(rows.columns)
            kept.append(replace(rows, values=rows.values[-count:].copy(), times=_times(rows)[-count:].copy()))
        return Panel(tuple(kept))

    def seen_by(self, source: str, columns: Columns, times: np.ndarray) -> np.ndarray:
        """[column, other source, time], standardised. It is NaN where that source has no reading near the time."""
        others = [rows for rows in self.members if rows.source != source]
        seen = np.empty((len(columns), len(others), len(times)), np.float32)
        for place, rows in enumerate(others):
            values, steps = align(rows.values, rows.columns, columns).astype(float), np.diff(np.unique(_times(rows)))
            reach = _BRIDGE * np.median(steps) if len(steps) else 0.0
            seen[:, place] = _resampled(values.T.copy(), _times(rows).copy(), times.copy(), reach)
        return seen


def _times(rows: Rows) -> np.ndarray:
    assert rows.times is not None
    return rows.times


def _thinned(rows: Rows, cells: int) -> Rows:
    """By halving, so that thinning twice is the same as thinning once to the smaller size."""
    while rows.values.size > cells and len(rows.values) > 1:
        rows = replace(rows, values=rows.values[::2].copy(), times=_times(rows)[::2].copy())
    return rows


def _joined(past: Rows, rows: Rows) -> Rows:
    values = np.concatenate((align(past.values, past.columns, rows.columns), rows.values))
    return replace(rows, values=values, times=np.concatenate((_times(past), _times(rows))))


@kernel
def _resampled(lines: np.ndarray, have: np.ndarray, want: np.ndarray, reach: float) -> np.ndarray:
    out = np.full((len(lines), len(want)), np.nan, np.float32)
    for line in range(len(lines)):
        known = np.flatnonzero(~np.isnan(lines[line]))
        if len(known) < 2:
            continue
        values, times = lines[line][known], have[known]
        sample = np.sort(values[:: len(known) // 64 + 1])
        cut = len(sample) // 20
        centre, scale = sample[len(sample) // 2], sample[cut : len(sample) - cut].std()
        if not scale > 0:
            continue
        after = 1
        for place, time in enumerate(want):
            while after < len(known) - 1 and times[after] < time:
                after += 1
            since, until = time - times[after - 1], times[after] - time
            if since > 0 and until > 0 and since + until <= reach:
                value = (values[after - 1] * until + values[after] * since) / (since + until)
            elif min(abs(since), abs(until)) <= reach / _BRIDGE:
                value = values[after - 1] if abs(since) < abs(until) else values[after]
            else:
                continue
            out[line, place] = min(max((value - centre) / scale, -WILD), WILD)
    return out
