"""When a live stream's windows close: once every source's time is the lateness past their end.

docs/streaming.md states the rules. Times are in microseconds.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import compress, pairwise

import numpy as np

from ...algorithms.base import Record
from ..rows.grid import DAY, HOUR, Grid
from .lateness import is_late
from .time_summary import MESSAGE, TimeSummary, leap

_FAR, _FAR_WINDOWS = 30 * DAY, 100  # a gap longer than both comes from a wrong clock
_FEW_ROWS = 8
_MOST_SUPPORT = 32 * MESSAGE
_MARGIN = 8  # messages: a wrong leap forward makes rows late, but one backward only makes them wait
_LONGEST_STALL_STEP = HOUR // 4  # a longer pause between two rows of one time may be a stop of the whole stream


@dataclass
class SourceClock:
    """The event time that one source has reached, which a few wrong dates do not move."""

    time: int = 0  # of its latest row that is believed
    published: int = 0  # the message that last moved `time`
    support: int = 0  # the messages that agree with `time`, less those that do not
    stalled: int = 0  # how long it has been sending without moving `time`
    heard: int = 0  # its latest message
    gap: int = 0  # its longest recent pause
    silence: int = 0  # real time since `heard`, in which the job was listening and had no backlog
    missed: int = 0  # the time for which other sources have been sending since `heard`

    def hear(self, published: int) -> None:
        """Take in a message of the source's, whatever its rows' times."""
        pause = max(self.silence, published - self.heard) if self.heard else 0
        self.gap = min(max(pause, self.gap - pause // 10), HOUR // 2)
        self.stalled += min(pause, _LONGEST_STALL_STEP)
        self.heard, self.silence, self.missed = max(self.heard, published, 1), 0, 0

    def move(self, published: int, earliest: int, latest: int, share: int, leap: int, lateness: int) -> None:
        """Take in a run of that message's rows."""
        if not self.published:
            self.support = share
        elif self._agrees(published, earliest, latest, leap, lateness):
            self.support = min(self.support + share, _MOST_SUPPORT)
            if latest <= self.time:
                return
        else:
            self.support -= share
            if self.support >= _MARGIN * (-MESSAGE if latest > self.time else share):
                return
            self.support = share
        self.time, self.published, self.stalled = latest, max(published, 1), 0

    def _agrees(self, published: int, earliest: int, latest: int, leap: int, lateness: int) -> bool:
        if latest > published + lateness and self.time <= self.published:  # ahead of the clock, unlike its last rows
            return False
        is_on_time = abs(published - latest) <= leap
        follows = earliest <= self.time + leap + max(published - self.published, 0)
        return latest >= self.time - leap and (follows or is_on_time)


_FIELDS = [item.name for item in fields(SourceClock)]


@dataclass
class Watermark(Record):
    """Call `hear` with the messages that have come, then `wait` with the time that has passed, then `advance`."""

    grid: Grid
    lateness: int
    quiet: int  # no shorter silence moves a source's time
    until: int | None = None  # the first window that is still open
    waiting: dict[str, int] = field(default_factory=dict)  # rows, by open window
    sources: list[str] = field(default_factory=list)
    clocks: np.ndarray = field(default_factory=lambda: np.empty((0, len(_FIELDS)), np.int64))  # SourceClocks
    now: int = 0  # the job's clock at the last `advance`
    published: int = 0  # the latest message that was heard
    settled: int = 0  # the latest that has been counted in the sources' `missed`
    unsettled: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # when the others were published

    def __post_init__(self) -> None:
        self.clocks = self.clocks.copy()  # a saved array is read-only

    def hear(self, summaries: Sequence[TimeSummary]) -> None:
        runs = []
        for summary in summaries:
            self.published = max(self.published, summary.published)
            for time, rows in summary.rows.tolist():
                if not is_late(window := self.grid.number(time), self.until):
                    self.waiting[str(window)] = self.waiting.get(str(window), 0) + rows
            # A Kafka producer stamps its own messages, but none was published before the one ahead of it.
            arrivals = np.maximum.accumulate(summary.runs[:, 0]).tolist()
            for arrival, (*run, source) in zip(arrivals, summary.runs.tolist(), strict=True):
                runs.append((arrival, *run, summary.sources[source]))
        if not runs:
            return
        places, longest = self._add(sorted({run[-1] for run in runs})), leap(self.grid.step, self.lateness)
        clocks = {self.sources[place]: SourceClock(*self.clocks[place].tolist()) for place in places}
        for arrival, published, earliest, latest, share, source in sorted(runs):
            clocks[source].hear(arrival)
            clocks[source].move(published, earliest, latest, share, longest, self.lateness)
        self.clocks[places] = [list(vars(clock).values()) for clock in clocks.values()]
        times = np.union1d(self.unsettled, [run[0] for run in runs])
        self.unsettled = times[np.diff(4 * times // self.quiet, append=-1) != 0]  # closer ones add nothing to `missed`

    def wait(self, listened: int, unheard: int | None = None) -> None:
        """`listened` is real time spent with no backlog. Messages published from `unheard` on are still to be heard."""
        heard, silence = self._column("heard"), self._column("silence")
        silence += listened if unheard is None else (unheard - heard - silence).clip(0, listened)
        count = len(self.unsettled) if unheard is None else np.searchsorted(self.unsettled, unheard, "right")
        times = np.append(self.settled, self.unsettled[:count]).clip(self.settled)
        self.settled, self.unsettled = int(times[-1]), self.unsettled[count:]
        # A gap in all sources' messages is an outage, which counts little against the last to come back.
        flowed = np.diff(times, prepend=times[0]).clip(max=self.quiet // 2).cumsum()
        self._column("missed")[:] += flowed[-1] - flowed.take(np.searchsorted(times, heard), mode="clip")

    def advance(self, now: int, holds: Sequence[int] = (), *, must_listen: bool = False) -> None:
        """Close the windows that `now`, every source and every time in `holds` has passed.

        With `must_listen`, others' messages alone do not show that a source is silent.
        """
        self.now = now
        if not (kept := (self._absence(must_listen) == 0) | (self._column("missed") < HOUR)).all():
            self.sources, self.clocks = list(compress(self.sources, kept)), self.clocks[kept]
            vars(self).pop("_places", None)
        times, is_awaited = self._times(must_listen)
        if is_awaited.any():
            first_open = self.grid.number(min(now, int(times[is_awaited].min()), *holds) - self.lateness)
            self._close([window for window in map(int, self.waiting) if window < first_open])

    def finish(self) -> tuple[int, ...]:
        """Close every window. Returns the last ones instead if they hold a few rows, far ahead of the rest."""
        windows, far_ahead = sorted(map(int, self.waiting)), []
        for place, (before, after) in enumerate(pairwise(windows), 1):
            if (after - before) * self.grid.step > self._far:
                rows = sum(self.waiting[str(window)] for window in windows[place:])
                if rows < _FEW_ROWS and (self.until is not None or 2 * rows < sum(self.waiting.values())):
                    windows, far_ahead = windows[:place], windows[place:]
                    break
        self._close(windows)
        self.waiting = {}
        return tuple(far_ahead)

    def holdup(self) -> str:
        """For the user, if the sources' clocks keep windows open for long."""
        times, is_awaited = self._times()
        if not self.waiting or not is_awaited.any():
            return ""
        slowest = np.flatnonzero(is_awaited)[times[is_awaited].argmin()]
        if times[slowest] - self._clock > max(self.lateness, self.quiet):
            return "every source is ahead of this machine's clock, which windows are waiting for"
        if min(self._column("time").max(), self._clock) - times[slowest] > leap(self.grid.step, self.lateness):
            return f"windows are waiting for source {self.sources[slowest]!r}, whose rows are far behind the newest"
        return ""

    def progress(self, summary: TimeSummary) -> int | None:
        """The time that the slowest awaited source had reached in these messages, which have been heard."""
        latest = np.full(len(summary.sources), np.iinfo(np.int64).min)
        np.maximum.at(latest, summary.runs[:, 4], summary.runs[:, 2])
        places, (times, is_awaited) = [self._places[source] for source in summary.sources], self._times()
        reached = np.minimum(latest, times[places])[(is_awaited & (times == self._column("time")))[places]]
        return int(reached.min()) if len(reached) else None

    def _times(self, must_listen: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each source's time, and whether windows wait for it."""
        stall = (self._column("heard") - self._column("published")) * (self._column("stalled") > HOUR)
        idle = stall + self._absence(must_listen)
        times = self._column("time") + idle
        is_awaited = times >= self._usual(times) - self._far
        if self.until is not None:  # a source that is late already is waited for only while it may soon catch up
            is_awaited &= times >= self.grid.start(self.until) - DAY * (idle == 0)
        return times, is_awaited

    def _absence(self, must_listen: bool) -> np.ndarray:
        """How long each source has sent nothing, or zero if that is within its patience."""
        silence, patience = self._column("silence"), np.maximum(self.quiet, 2 * self._column("gap"))
        absence = np.maximum(silence, self._column("missed"))
        return absence * ((silence if must_listen else absence) >= patience)

    def _usual(self, times: np.ndarray) -> int:
        """The median. Of two middle times, the later is believed only if it is on time."""
        if not len(times):
            return 0
        middle = [(len(times) - 1) // 2, len(times) // 2]
        lower, upper = np.partition(times, middle)[middle].tolist()
        return upper if abs(upper - self._clock) <= DAY else lower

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

    @property
    def _clock(self) -> int:
        return max(self.now, self.published)

    @property
    def _far(self) -> int:
        return max(_FAR, _FAR_WINDOWS * self.grid.step)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {source: place for place, source in enumerate(self.sources)}
