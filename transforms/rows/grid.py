"""Time cut into numbered steps. Windows, watermarks, timers and resampling all take their edges from here."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import overload
from zoneinfo import ZoneInfo

import numpy as np

from ...algorithms.base import Record
from ...common.errors import SihdError

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
WEEK = 7 * DAY
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
FROM_EPOCH = "epoch"  # in place of a zone: equal steps from EPOCH, which is a Thursday

_MONDAY = -3 * DAY
_ZONE_UNIT = HOUR // 4  # every zone in use is a whole number of these from UTC
_DATETIME_REACH = 1900 * 365 * DAY  # on either side of EPOCH


@dataclass(frozen=True)
class Grid(Record):
    """Step `n` starts when the zone's clock first reaches `origin + n * step`. Times are in microseconds.

    A step of an hour or less heeds only the part of the zone's offset that is no whole number of steps. So an hour
    that the clock repeats is cut as any other is, where a longer step grows by that hour.
    """

    step: int
    zone: str | None = None  # None if all steps are equal
    origin: int = 0

    @staticmethod
    def of(step: int, zone: str, within: int | None = None) -> Grid:
        """Weeks start on Monday, and so do steps that lie `within` weeks."""
        if zone == FROM_EPOCH:
            return Grid(step)
        origin = 0 if (within or step) % WEEK else -(-_MONDAY % step)
        return Grid(step, None if zone == "UTC" or not _ZONE_UNIT % step else zone, origin)

    def start(self, number: int) -> int:
        reading = self.origin + int(number) * self.step
        return reading if self.zone is None else _first_reached(reading, self.zone, self.step)

    @overload
    def number(self, times: int) -> int: ...
    @overload
    def number(self, times: np.ndarray) -> np.ndarray: ...
    def number(self, times: int | np.ndarray) -> int | np.ndarray:
        """The step that holds each time."""
        if self.zone is None:
            return (times - self.origin if self.origin else times) // self.step
        numbers, starts = self._near(np.atleast_1d(times))
        found = numbers[starts.searchsorted(times, "right") - 1]
        return found if isinstance(times, np.ndarray) else int(found)

    def floor(self, times: np.ndarray) -> np.ndarray:
        """The start of the step that holds each time."""
        if self.zone is None:
            return self.origin + self.number(times) * self.step
        _, starts = self._near(times)
        return starts[starts.searchsorted(times, "right") - 1]

    def _near(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers and starts of all steps that could hold these times, whatever the zone's offset."""
        reach = DAY // self.step + 1 if self.step > HOUR else 1
        numbers = np.unique(np.unique((times - self.origin) // self.step)[:, None] + np.arange(-reach, reach + 1))
        return numbers, np.fromiter(map(self.start, numbers.tolist()), np.int64, len(numbers))


def check_zone(zone: str, flag: str) -> None:
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise SihdError(f"--{flag} {zone} is not known; give a name such as Europe/Rome") from None


def moment(micros: int, zone: str | None = None) -> datetime:
    return (EPOCH + timedelta(microseconds=micros)).astimezone(ZoneInfo(zone) if zone else UTC)


def micros(when: datetime) -> int:
    return (when.replace(tzinfo=when.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)


def utc_offset(time: int, zone: str | None) -> int:
    """How far the zone's clock is ahead of UTC at this time."""
    offset = moment(min(max(time, -_DATETIME_REACH), _DATETIME_REACH), zone).utcoffset()
    return (offset or timedelta()) // timedelta(microseconds=1)


@lru_cache(maxsize=4096)
def _first_reached(reading: int, zone: str, step: int) -> int:
    """When the clock first shows this reading, or leaps over it. No zone changes twice within two days."""

    def offset(time: int) -> int:
        return utc_offset(time, zone) if step > HOUR else utc_offset(time, zone) % step

    before, after = offset(reading - DAY), offset(reading + DAY)
    if before == after:
        return reading - before
    seconds = range((reading - DAY) // SECOND * SECOND, reading + DAY + SECOND, SECOND)
    change = seconds[bisect_left(seconds, True, key=lambda time: offset(time) == after)]
    return reading - before if reading - before < change else max(reading - after, change)
