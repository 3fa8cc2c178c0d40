"""The event time that one source has reached, which a few wrong dates do not move. Times are in microseconds."""

from __future__ import annotations

from dataclasses import dataclass

from ..rows.windows import SECOND
from .time_summary import MESSAGE

HOUR = 3600 * SECOND
_MOST_SUPPORT = 32 * MESSAGE
_MARGIN = 8  # messages: a wrong leap forward makes rows late, but one backward only makes them wait
_LONGEST_STALL_STEP = HOUR // 4  # a longer pause between two rows of one time may be a stop of the whole stream


@dataclass
class SourceClock:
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
