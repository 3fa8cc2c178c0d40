"""The sums from which a baseline is fitted. Two sets of rows are joined by adding their sums."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..base import Record
from ..numeric.jit import vector_kernel
from ..numeric.precision import frozen
from . import thresholds as t

# The rows of `Moments.sums`. A gap is a cell less the usual mean. A step is its change over a row, or LAG rows.
CELLS, TOTAL, SQUARE, GAP, SMOOTHED, SMOOTHED_SQUARE = range(6)
STEPS, STEP_SQUARE = 6, 8  # each is followed by that of the longer step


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
    held: np.ndarray  # [row]: USUAL, EARLY or LATE

    @staticmethod
    def unmeasured(values: np.ndarray) -> Measured:
        distances, held = np.zeros((len(values), 3), np.float32), np.zeros(len(values), np.int8)
        return Measured(values, np.nan_to_num(values), np.zeros_like(values), distances, held)

    def take(self, places: np.ndarray) -> Measured:
        """On other columns, given by their places here, or -1 if they are new."""
        values, filled, smoothed = (part.take(places, axis=1) for part in (self.values, self.filled, self.smoothed))
        values[:, places < 0], filled[:, places < 0], smoothed[:, places < 0] = np.nan, 0, 0
        return Measured(values, filled, smoothed, self.distances, self.held)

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
        return Moments(0, np.zeros((10, blocks * width)), np.zeros((blocks, width, width), np.float32))

    def __add__(self, other: Moments) -> Moments:
        return Moments(self.rows + other.rows, self.sums + other.sums, self.scatter + other.scatter)

    def __mul__(self, weight: float) -> Moments:
        return Moments(self.rows * weight, self.sums * weight, self.scatter * np.float32(weight))

    def with_rows(
        self, rows: Measured, chosen: np.ndarray, mean: np.ndarray, reach: np.ndarray, doubt: np.ndarray | None = None
    ) -> Moments:
        """Cells count as lying within `reach` of the `mean`.

        `doubt` is the variance of a filled cell. Without it, the baseline knows too little of these rows to fill
        them, and a hole takes the cell of the row before or after.
        """
        if not len(chosen):
            return self
        sums, gaps = self.sums.copy(), np.empty((len(chosen), len(mean)), np.float32)
        _add(rows.values, rows.filled, rows.smoothed, chosen, frozen(mean), frozen(reach), doubt is None, sums, gaps)
        gaps = in_blocks(gaps, len(self.scatter))
        scatter = gaps.transpose(0, 2, 1) @ gaps
        if doubt is not None:
            holes = len(chosen) - (sums[CELLS] - self.sums[CELLS])
            diagonals(scatter)[:] += (holes * doubt).reshape(len(scatter), -1)
        return Moments(self.rows + len(chosen), sums, np.add(scatter, self.scatter, out=scatter))

    def joined(self, held: Moments) -> Moments:
        """With rows that the baseline did not fit, whose residuals say nothing of those to come."""
        both = self + held
        both.sums[[SMOOTHED, SMOOTHED_SQUARE]] = self.sums[[SMOOTHED, SMOOTHED_SQUARE]]
        return both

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
    borrows: bool,
    sums: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """In many short loops over float32, so that each vectorises."""
    zero, one, width, last = np.float32(0), np.float32(1), len(mean), len(values) - 1
    new, has = np.zeros((len(sums), width), np.float32), np.empty(width, np.float32)
    cells, total, square, gap_total, smoothed_square = (
        new[CELLS],
        new[TOTAL],
        new[SQUARE],
        new[GAP],
        new[SMOOTHED_SQUARE],
    )
    for index in range(len(chosen)):
        row = chosen[index]
        gap, cell, guess, average = gaps[index], values[row], filled[row], smoothed[row]
        if borrows:
            before, after, later = values[row - 1], values[min(row + 1, last)], values[min(row + 2, last)]
            for column in range(width):
                a, b, c, d, e = cell[column], before[column], after[column], later[column], guess[column]
                gap[column] = a if a == a else b if b == b else c if c == c else d if d == d else e
        else:
            for column in range(width):
                gap[column] = guess[column]
        for column in range(width):
            gap[column] = min(max(gap[column] - mean[column], -reach[column]), reach[column])
        for column in range(width):
            has[column] = one if cell[column] == cell[column] else zero
        for column in range(width):
            cells[column] += has[column]
            gap_total[column] += gap[column]
        for column in range(width):
            total[column] += gap[column] * has[column]
            square[column] += gap[column] * gap[column] * has[column]
        for column in range(width):
            smoothed_square[column] += average[column] * average[column] * has[column]
        _add_steps(cell, values[row - 1], reach, new[STEPS], new[STEP_SQUARE])
        if row + t.LAG <= last:
            _add_steps(cell, values[row + t.LAG], reach, new[STEPS + 1], new[STEP_SQUARE + 1])
    for column in range(width):
        middle = np.float64(mean[column])
        sums[TOTAL, column] += middle * cells[column]
        sums[SQUARE, column] += middle * (middle * cells[column] + 2 * np.float64(total[column]))
        new[SMOOTHED, column] = cells[column]
    for kind in range(len(sums)):
        for column in range(width):
            sums[kind, column] += new[kind, column]


@vector_kernel
def _add_steps(cell: np.ndarray, other: np.ndarray, reach: np.ndarray, steps: np.ndarray, squares: np.ndarray) -> None:
    for column in range(len(cell)):
        step, most = abs(cell[column] - other[column]), reach[column]
        step = most if step > most else step
        steps[column] += np.float32(1) if step == step else np.float32(0)
        squares[column] += step * step if step == step else np.float32(0)
