"""What `--resample` and its companions ask for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...common.errors import SihdError
from ..rows.grid import Grid
from ..rows.windows import Windows, duration, spelt

SUMMARIES = ("mean", "std", "min", "max", "bands")

_ROUND_WINDOWS = ("1m", "10m", "1h", "6h", "1d", "1w", "4w")
_INTERVALS = 300  # at least, in a window that the user has not chosen


@dataclass(frozen=True)
class Resampling:
    windows: Windows
    interval: int
    summaries: tuple[str, ...] = ("mean",)
    hold_columns: tuple[str, ...] = ()

    def starts(self, times: np.ndarray) -> np.ndarray:
        """Of the interval that holds each time. A change of the clock can cut a window, and so an interval, short."""
        intervals = Grid.of(self.interval, self.windows.zone, within=self.windows.step)
        starts = intervals.floor(times)
        return np.maximum(starts, self.windows.grid.floor(times)) if intervals.zone else starts

    def feature(self, column: str, summary: str) -> str:
        return column if self.summaries == ("mean",) else f"{column}.{summary}"


def interval_of(resample: object) -> int:
    if not (interval := duration(str(resample).strip(), "resample")):
        raise SihdError("--resample must be more than zero")
    return interval


def fitting_window(resample: object) -> str:
    """The shortest round window that holds enough intervals, or just enough if they do not divide that one."""
    interval = interval_of(resample)
    least = _INTERVALS * interval
    length = next((own for window in _ROUND_WINDOWS if (own := duration(window, "window")) >= least), least)
    return spelt(least if length % interval else length)
