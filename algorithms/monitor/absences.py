"""Absences that are too long for chance: of a column among its source's rows, and of a source in time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..base import Record
from ..numeric.jit import kernel
from . import thresholds as t

_LOSSES = 4  # the place in `Gaps.sums` at which the longest losses start


@dataclass(frozen=True)
class Gaps(Record):
    """Between the sightings of each of some things, on a clock that counts rows or microseconds."""

    last: np.ndarray  # int64 [thing]: when it was last seen
    # float64 by thing: the sums of the gaps' powers from 0 to 3, and then its longest losses. All fade. The first is
    # -1 until the thing is seen.
    sums: np.ndarray

    @staticmethod
    def none(things: int) -> Gaps:
        return Gaps(np.zeros(things, np.int64), np.tile([-1.0] + [0.0] * (_LOSSES - 1 + t.HABIT_LOSSES), (things, 1)))

    def after(self, values: np.ndarray, clock: np.ndarray, least: float) -> tuple[Gaps, np.ndarray]:
        """`values` [row, thing] is NaN where it is not seen.

        Also the losses that are over, each as its thing, its last sighting before, and the row that has it again.
        """
        last, sums = self.last.copy(), self.sums * (t.MEMORY_ROWS / np.maximum(self.sums[:, :1], t.MEMORY_ROWS))
        losses = _follow(np.ascontiguousarray(values == values), np.array(clock), float(least), last, sums)
        return Gaps(last, sums), np.array(losses, np.int64).reshape(-1, 3)

    def lost(self, now: int, least: float) -> np.ndarray:
        """The things that are lost at present."""
        late = np.flatnonzero(now - self.last > least)
        return (
            late[[now - self.last[thing] > patience(self.sums[thing], float(least)) for thing in late]]
            if len(late)
            else late
        )

    def take(self, places: np.ndarray) -> Gaps:
        """-1 stands for a thing that has not been seen."""
        none = Gaps.none(1)
        return Gaps(np.append(self.last, none.last)[places], np.vstack((self.sums, none.sums))[places])


@kernel
def patience(sums: np.ndarray, least: float) -> float:
    """The longest ordinary gap. Each counts by its length, so that the pauses between bursts are what matters."""
    if sums[0] < t.LEAST_GAPS or sums[1] <= 0:
        return np.inf
    mean = sums[2] / sums[1]
    deviation = np.sqrt(max(sums[3] / sums[1] - mean**2, 0.0)) * (1 + t.LEAST_GAPS / sums[0])
    return max(least, t.PATIENCE[0] * mean + t.PATIENCE[1] * deviation, t.HABIT * sums[_LOSSES:].min())


@kernel
def _follow(is_seen: np.ndarray, clock: np.ndarray, least: float, last: np.ndarray, sums: np.ndarray) -> list:
    losses = []
    for row in range(len(clock)):
        for thing in range(len(last)):
            seen = is_seen[row, thing]  # as a factor, since holes defeat branch prediction
            gap = (clock[row] - last[thing]) * (1.0 if seen & (sums[thing, 0] >= 0) else 0.0)
            if gap > least and gap > patience(sums[thing], least):
                losses.append((thing, last[thing], row))
                shortest = _LOSSES + sums[thing, _LOSSES:].argmin()
                sums[thing, shortest], gap = max(sums[thing, shortest], gap), 0.0  # so one outage hides no other
            sums[thing, 0] += seen
            sums[thing, 1] += gap
            sums[thing, 2] += gap * gap
            sums[thing, 3] += gap * gap * gap
            last[thing] += (clock[row] - last[thing]) * seen
    return losses
