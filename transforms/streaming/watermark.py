"""When a live stream's windows close: once every source's time is the lateness past their end.

docs/streaming.md states the rules. Times are in microseconds.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from ...algorithms.base import Record
from ..rows.windows import SECOND
from .source_clock import SourceClock
from .time_summary import TimeSummary, leap

DAY = 86400 * SECOND
_FAR, _FAR_WINDOWS = 30 * DAY, 100  # a gap longer than both comes from a wrong clock
_FORGET_AFTER = 3600 * SECOND  # of other sources' sending
_FEW_ROWS = 8
_FIELDS = [item.name for item in fields(SourceClock)]


class Slowest(NamedTuple):
    source: str
    time: int


@dataclass
class Watermark(Record):
    """Call `hear` with the messages that have come, then `wait` with the time that has passed, then `advance`."""

    step: int
    lateness: int
    quiet: int  # no shorter silence moves a source's time
    until: int | None = None  # the first window that is still open
    waiting: dict[str, int] = field(default_factory=dict)  # rows, by open window
    sources: list[str] = field(default_factory=list)
    clocks: np.ndarray = field(default_factory=lambda: np.empty((0, len(_FIELDS)), np.int64))  # SourceClocks
    newest: int = 0  # the latest time of any source, but never past its publication
    travelled: int = 0  # how far `newest` has moved, other than by a leap or by a new source
    published: int = 0  # the latest message that was heard
    settled: int = 0  # every message published before this has been heard
    flowed: int = 0  # the time for which messages have been coming

    def __post_init__(self) -> None:
        self.clocks = self.clocks.copy()  # a saved array is read-only

    def hear(self, summaries: Sequence[TimeSummary]) -> None:
        runs = []
        for summary in summaries:
            self.published = max(self.published, summary.published)
            for time, rows in summary.rows.tolist():
                if self.until is None or time // self.step >= self.until:
                    window = str(time // self.step)
                    self.waiting[window] = self.waiting.get(window, 0) + rows
            runs += [(*run, summary.sources[source]) for *run, source in summary.runs.tolist()]
        if not runs:
            return
        places, longest = self._add(sorted({run[-1] for run in runs})), leap(self.step, self.lateness)
        heard = {self.sources[place]: SourceClock(*self.clocks[place].tolist()) for place in places}
        for published, earliest, latest, share, source in sorted(runs):
            clock = heard[source]
            is_step = clock.published and earliest - clock.time <= longest
            if clock.hear(published, earliest, latest, share, longest, self.lateness):
                gain = max(min(latest, published) - self.newest, 0)
                self.newest += gain
                clock.travelled = self.travelled = self.travelled + (gain if is_step else 0)
        self.clocks[places] = [list(vars(clock).values()) for clock in heard.values()]

    def wait(self, listened: int, settled: int | None = None) -> None:
        """`listened` is real time spent with no backlog. With one, `settled` is the publication read up to."""
        before, self.settled = self.settled, max(self.settled, self.published if settled is None else settled)
        # A gap in all sources' messages is an outage, which counts little against the last to come back.
        most, missed = self.quiet // 2, self._column("missed")
        self.flowed += min(self.settled - before, most) if before else 0
        missed += (self.settled - np.maximum(before, self._column("published"))).clip(0, most)
        self._column("silence")[:] += listened
        if len(present := missed[self._column("is_absent") == 0]):
            self._column("is_absent")[missed - _lower_median(present) >= self._patience()] = 1
        if not (kept := missed < np.maximum(self._patience(), _FORGET_AFTER)).all():
            self.sources, self.clocks = list(compress(self.sources, kept)), self.clocks[kept]
            vars(self).pop("_places", None)

    def advance(self, now: int, holds: Sequence[int] = ()) -> None:
        """Close the windows that every source has passed, and that none of the times in `holds` is in or before."""
        if (slowest := self.slowest()) is None:
            return
        time = min([slowest.time, *holds])
        if self.flowed < self.quiet:  # the sources with true clocks may not have been heard yet
            time = min(time, now)
        self._close([window for window in map(int, self.waiting) if window < (time - self.lateness) // self.step])

    def finish(self) -> tuple[int, ...]:
        """Close every window. Returns the last ones instead if they hold a few rows, far ahead of the rest."""
        windows, far_ahead = sorted(map(int, self.waiting)), []
        for place, (before, after) in enumerate(pairwise(windows), 1):
            if (after - before) * self.step > self._far:
                rows = sum(self.waiting[str(window)] for window in windows[place:])
                if rows < _FEW_ROWS and (self.until is not None or 2 * rows < sum(self.waiting.values())):
                    windows, far_ahead = windows[:place], windows[place:]
                    break
        self._close(windows)
        self.waiting = {}
        return tuple(far_ahead)

    def slowest(self) -> Slowest | None:
        """The source that the open windows are waiting for."""
        if not self.sources:
            return None
        silence, is_silent = self._column("silence"), self._column("silence") >= self._patience()
        carried = self._column("is_absent") * (self.travelled - self._column("travelled"))
        times = self._column("time") + np.maximum(silence * is_silent, carried)
        counts = times >= _lower_median(times) - self._far
        if self.until is not None:  # a source that is late already is waited for only while it sends
            counts &= (times >= self.until * self.step) | self._is_sending()
        if not counts.any():
            return None
        place = np.flatnonzero(counts)[times[counts].argmin()]
        return Slowest(self.sources[place], int(times[place]))

    def holdup(self) -> str:
        """For the user, if one source keeps windows open that the others have long passed."""
        slowest = self.slowest()
        if slowest is None or not self.waiting or self.newest - slowest.time <= leap(self.step, self.lateness):
            return ""
        return f"windows are waiting for source {slowest.source!r}, whose rows are far behind the newest"

    def progress(self, summary: TimeSummary) -> int | None:
        """The time that the slowest source had reached in these messages, which have been heard."""
        latest = np.full(len(summary.sources), np.iinfo(np.int64).min)
        np.maximum.at(latest, summary.runs[:, 4], summary.runs[:, 2])
        places, times = [self._places[source] for source in summary.sources], self._column("time")
        counts = (self._is_sending() & (times >= _lower_median(times) - self._far))[places]
        return int(np.minimum(latest, times[places])[counts].min()) if counts.any() else None

    def _close(self, windows: Sequence[int]) -> None:
        for window in windows:
            del self.waiting[str(window)]
        self.until = max(windows) + 1 if windows else self.until

    def _add(self, sources: Sequence[str]) -> list[int]:
        """The sources' places. New ones get a clock."""
        if new := [source for source in sources if source not in self._places]:
            self._places.update({source: place for place, source in enumerate(new, len(self.sources))})
            self.sources = [*self.sources, *new]
            self.clocks = np.vstack([self.clocks, np.zeros((len(new), len(_FIELDS)), np.int64)])
        return [self._places[source] for source in sources]

    def _column(self, name: str) -> np.ndarray:
        return self.clocks[:, _FIELDS.index(name)]

    def _patience(self) -> np.ndarray:
        return np.maximum(self.quiet, 2 * self._column("gap"))

    def _is_sending(self) -> np.ndarray:
        return np.maximum(self._column("silence"), self._column("missed")) < self._patience()

    @property
    def _far(self) -> int:
        return max(_FAR, _FAR_WINDOWS * self.step)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {source: place for place, source in enumerate(self.sources)}


def _lower_median(values: np.ndarray) -> int:
    return int(np.partition(values, middle := (len(values) - 1) // 2)[middle])
