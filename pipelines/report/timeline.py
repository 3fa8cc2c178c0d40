"""The page's axis of time. Windows are joined into periods, so that a long run needs no more ink than a short one."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike

from ...transforms.rows.grid import FROM_EPOCH, SECOND, micros, moment, utc_offset
from ...transforms.rows.windows import Windows

MOST_PERIODS = 240
_EMPTIEST = 20  # a clock axis with more slots than this for each window would show little but gaps


class Timeline:
    """Windows stand at their local times if `dated`, and else side by side."""

    def __init__(self, names: Sequence[str], last_number: int = 0, windows: Windows | None = None) -> None:
        self.counted = all(name.isdigit() for name in names)
        self.starts = np.array([int(n) if self.counted else micros(datetime.fromisoformat(n)) for n in names], np.int64)
        self.zone = windows.zone if windows and windows.zone != FROM_EPOCH else "UTC"
        # With no manifest to give `windows`, a window's name is taken to be its number times the step.
        guess = self.starts[-1] // last_number if last_number else np.gcd.reduce(np.diff(self.starts))
        self.step = windows.step if windows else int(guess)
        self.dated = not self.counted and 0 < self.starts[-1] - self.starts[0] < _EMPTIEST * len(names) * self.step
        slots = np.arange(len(names))
        if self.dated:
            # The windows of an hour that the clock repeats share the slot of the last before them.
            local = np.maximum.accumulate([self._local(start) for start in self.starts.tolist()])
            self.origin = int(local[0] - (local[0] - windows.grid.origin) % self.step if windows else local[0])
            slots = (local - self.origin) // self.step
        self.slots = int(slots[-1]) + 1
        self.each = -(-self.slots // MOST_PERIODS)  # slots in a period
        self.period = slots // self.each
        self.periods = -(-self.slots // self.each)
        self.windows = np.bincount(self.period, minlength=self.periods)

    @property
    def width(self) -> float:
        """Of a period, on the axis: milliseconds, or windows."""
        return self.each * (self.step / 1000 if self.dated else 1)

    def x(self, periods: ArrayLike) -> np.ndarray:
        """Where a period starts on the axis. Half a period on is its middle."""
        origin = self.origin / 1000 if self.dated else (self.starts[0] if self.counted else 0) - 0.5
        return origin + np.asarray(periods) * self.width

    def axis(self) -> dict[str, object]:
        extent: dict[str, object] = {"range": self.x([0, self.periods]).tolist(), "showgrid": False, "zeroline": False}
        if self.dated:
            return extent | {"type": "date"}
        title = "window" if self.counted else "window, with the gaps between them left out"
        ticks = {"dtick": 1} if self.slots < 12 else {}
        return extent | ticks | {"type": "linear", "title": {"text": title}, "tickformat": "d"}

    def clock(self, time: int) -> str:
        return _written(self._local(time))

    def _local(self, time: int) -> int:
        return time + utc_offset(time, self.zone)

    def window_name(self, window: int) -> str:
        start = int(self.starts[window])
        return f"window {start:,}" if self.counted else self.clock(start)

    def period_name(self, period: int, part: int = 0, parts: int = 1) -> str:
        """Where a period starts, or one of its equal parts."""
        if not self.dated:
            return "from " * (self.each > 1) + self.window_name(period * self.each)
        length = self.each * self.step
        start = self.origin + period * length + part * length // parts
        return _written(start - start % SECOND if length >= parts * SECOND else start)

    def period_names(self, parts: int = 1) -> list[str]:
        return [self.period_name(period, part, parts) for period in range(self.periods) for part in range(parts)]

    def bars(self, heights: list[float | None], colour: str) -> dict[str, object]:
        """A trace with one bar a period."""
        middles, width = self.x(np.arange(self.periods) + 0.5).tolist(), self.width * (0.88 if self.periods < 80 else 1)
        return {
            "type": "bar",
            "x": middles,
            "y": heights,
            "width": width,
            "marker": {"color": colour, "line": {"width": 0}},
        }


def _written(time: int) -> str:
    """With no more digits than it needs."""
    unit = "milliseconds" if time % SECOND else "seconds" if time % (60 * SECOND) else "minutes"
    return moment(time).replace(tzinfo=None).isoformat(" ", unit)
