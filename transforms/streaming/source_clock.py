"""The event time that one source has reached, which a few wrong dates do not move. Times are in microseconds."""

from __future__ import annotations

from dataclasses import dataclass

from .time_summary import MESSAGE

_MOST_SUPPORT = 32 * MESSAGE
_MARGIN = 8  # messages: a wrong leap forward makes rows late, but one backward only makes them wait


@dataclass
class SourceClock:
    time: int = 0  # of its latest row that is believed
    published: int = 0  # the message that last moved `time`
    travelled: int = 0  # how far the stream had gone then
    support: int = 0  # the messages that agree with `time`, less those that do not
    gap: int = 0  # its longest recent silence
    silence: int = 0  # real time since `time` moved, in which the job was listening and had no backlog
    missed: int = 0  # the time for which other sources have been sending since then
    is_absent: int = 0  # most sources have gone on without it

    def hear(self, published: int, earliest: int, latest: int, share: int, leap: int, lateness: int) -> bool:
        """Take in a run of the source's rows. Returns whether that moved its time."""
        if not self.published:
            self.support = share
        elif self._agrees(published, earliest, latest, leap, lateness):
            self.support = min(self.support + share, _MOST_SUPPORT)
            if latest <= self.time:
                return False
        else:
            self.support -= share
            if self.support >= _MARGIN * (-MESSAGE if latest > self.time else share):
                return False
            self.support = share
        self.time, self.published, self.gap = latest, max(published, 1), max(self.silence, self.missed, self.gap // 2)
        self.silence = self.missed = self.is_absent = 0
        return True

    def _agrees(self, published: int, earliest: int, latest: int, leap: int, lateness: int) -> bool:
        if latest > published + lateness and self.time <= self.published:  # ahead of the clock, unlike its last rows
            return False
        is_on_time = abs(published - latest) <= leap
        follows = earliest <= self.time + leap + max(published - self.published, 0)
        return latest >= self.time - leap and (follows or is_on_time)
