"""The sums from which a baseline is fitted. Two sets of rows are joined by adding their sums."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..base import Record
from ..numeric.jit import vector_kernel
from ..numeric.precision import frozen
from . import thresholds as t

# The rows of `Moments.sums`. A step is the change from one row to the next, and a gap is a cell less the usual mean.
CELLS, TOTAL, SQUARE, STEPS, STEP_SQUARE, GAP, SMOOTHED_SQUARE = range(7)


def block_shape(columns: int) -> tuple[int, int]:
    """How many blocks so many columns make, and how wide each is. The last is padded with empty columns."""
    count = -(-columns // int(np.clip(t.BLOCK_CELLS // columns // 8 * 8, *t.BLOCK_COLUMNS)))
    return count, -(-columns // count)


def in_blocks(values: np.ndarray, blocks: int) -> np.ndarray:
    """A view of [row, column] as [block, row, column]."""
    return values.reshape(len(values), blocks, -1).transpose(1, 0, 2)


@dataclass(frozen=True)
class Measured(Record):
    """Consecutive rows, with what a baseline made of them. Cells are float32, in the source's own units."""

    values: np.ndarray  # [row, column]
    filled: np.ndarray  # [row, column]
    smoothed: np.ndarray  # [row, column]: the moving average of the residuals
    distances: np.ndarray  # [row, kind]
    is_held: np.ndarray  # [row]

    def __add__(self, later: Measured) -> Measured:
        return Measured(*map(np.concatenate, zip(vars(self).values(), vars(later).values(), strict=True)))

    def last(self, count: int) -> Measured:
        return Measured(*(part[-count:].copy() for part in vars(self).values()))


@dataclass(frozen=True)
class Moments(Record):
    rows: float  # faded
    sums: np.ndarray  # float64 [kind, column]
    scatter: np.ndarray  # float32 [block, column, column]: the products of the gaps

    @staticmethod
    def none(blocks: int, width: int) -> Moments:
        return Moments(0, np.zeros((7, blocks * width)), np.zeros((blocks, width, width), np.float32))

    def __add__(self, other: Moments) -> Moments:
        return Moments(self.rows + other.rows, self.sums + other.sums, self.scatter + other.scatter)

    def __mul__(self, weight: float) -> Moments:
        return Moments(self.rows * weight, self.sums * weight, self.scatter * np.float32(weight))

    def with_rows(
        self, rows: Measured, chosen: np.ndarray, mean: np.ndarray, reach: np.ndarray, doubt: np.ndarray
    ) -> Moments:
        """Cells count as lying within `reach` of the `mean`. `doubt` is the variance of a filled cell."""
        if not len(chosen):
            return self
        sums, gaps = self.sums.copy(), np.empty((len(chosen), len(mean)), np.float32)
        _add(rows.values, rows.filled, rows.smoothed, chosen, frozen(mean), frozen(reach), sums, gaps)
        gaps = in_blocks(gaps, len(self.scatter))
        scatter = gaps.transpose(0, 2, 1) @ gaps
        holes = len(chosen) - (sums[CELLS] - self.sums[CELLS])
        diagonals(scatter)[:] += (holes * doubt).reshape(len(scatter), -1)
        return Moments(self.rows + len(chosen), sums, np.add(scatter, self.scatter, out=scatter))

    def centred(self) -> Moments:
        """With the scatter taken about the mean of all its rows."""
        sums = self.sums.copy()
        gap = (sums[GAP] / np.sqrt(self.rows)).reshape(len(self.scatter), -1).astype(np.float32)
        sums[GAP] = 0
        return Moments(self.rows, sums, self.scatter - gap[:, :, None] * gap[:, None])

    def take(self, places: np.ndarray, blocks: int) -> Moments:
        """On other columns, given by their places here, or -1 if they are new."""
        block, place = np.divmod(places.reshape(blocks, -1), self.scatter.shape[1])
        together = (block[:, :, None] == block[:, None]) & (block[:, :, None] >= 0)
        scatter = self.scatter[block[:, :, None], place[:, :, None], place[:, None]] * together
        return replace(self, sums=self.sums[:, places] * (places >= 0), scatter=scatter)


def diagonals(matrices: np.ndarray) -> np.ndarray:
    """A view that can be written to."""
    return matrices.reshape(len(matrices), -1)[:, :: matrices.shape[1] + 1]


@vector_kernel
def _add(
    values: np.ndarray,
    filled: np.ndarray,
    smoothed: np.ndarray,
    chosen: np.ndarray,
    mean: np.ndarray,
    reach: np.ndarray,
    sums: np.ndarray,
    gaps: np.ndarray,
) -> None:
    zero, one, has = np.float32(0), np.float32(1), np.empty(len(mean), np.float32)
    cells, total, square, steps = sums[CELLS], sums[TOTAL], sums[SQUARE], sums[STEPS]
    step_square, gap_total, smoothed_square = sums[STEP_SQUARE], sums[GAP], sums[SMOOTHED_SQUARE]
    for index, row in enumerate(chosen):  # in several loops, so that each vectorises
        gap, cell, before, guess, average = gaps[index], values[row], values[row - 1], filled[row], smoothed[row]
        for column in range(len(mean)):
            gap[column] = min(max(guess[column] - mean[column], -reach[column]), reach[column])
            has[column] = one if cell[column] == cell[column] else zero
        for column in range(len(mean)):
            level = (np.float64(mean[column]) + gap[column]) * has[column]
            cells[column] += has[column]
            total[column] += level
            square[column] += level * level
        for column in range(len(mean)):
            step = abs(cell[column] - before[column])
            steps[column] += one if step == step else zero
            step_square[column] += min(step, reach[column]) ** 2 if step == step else zero
        for column in range(len(mean)):
            gap_total[column] += gap[column]
            smoothed_square[column] += average[column] * average[column] * has[column]
