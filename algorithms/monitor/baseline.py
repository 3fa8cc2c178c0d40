"""What is usual for a source: each column's mean and deviation, and how the columns depend on each other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..base import Record
from ..columns import Columns, is_indicator
from ..numeric.precision import frozen
from . import thresholds as t
from .moments import CELLS, SMOOTHED, SMOOTHED_SQUARE, SQUARE, STEP_SQUARE, STEPS, TOTAL, Moments, diagonals

ANYWHERE = np.float32(1e12)  # no cell lies further from its origin, so that squares fit in float32
_STILL = 1e-3  # the deviation of a column that has never changed


@dataclass(frozen=True)
class Baseline(Record):
    """Each is float32 [column], unless it says otherwise. A residual is a cell less what its row's others imply."""

    mean: np.ndarray
    deviation: np.ndarray
    per_deviation: np.ndarray  # its inverse, or NaN for a column with too few cells to count
    reach: np.ndarray  # from the mean, within which a cell is learnt as it is
    precision: np.ndarray  # [block, column, column]: the inverse of the correlations
    residual: np.ndarray  # the deviation of the residuals, as a share of the column's
    per_freedom: np.ndarray  # [2, column]: the inverse degrees of freedom, of the cells and of the residuals
    per_smoothed: np.ndarray  # the inverse of the deviation of the residuals' moving average
    usual_distance: np.ndarray  # [kind]
    distance_spread: np.ndarray  # [kind]
    youth: float  # from 1 up: by how much its surprises may be overstated, since it has seen little of a slow column

    @staticmethod
    def of(usual: Moments, distances: np.ndarray, columns: Columns) -> Baseline:
        """`usual` is centred. `distances` holds the sums of their powers 0, 1 and 2, by [power, kind]."""
        sums, cells = usual.sums, np.maximum(usual.sums[CELLS], 1e-9)
        mean = sums[TOTAL] / cells
        variance = sums[SQUARE] / cells - mean**2
        varies, counts = variance > 1e-13 * (mean**2 + 1e-9), cells >= min(t.LEAST_CELLS, usual.rows / 4)
        least = np.append(is_indicator(columns), np.zeros(len(mean) - len(columns))) * t.CATEGORY_SPREAD**2
        variance = np.where(varies, variance, _STILL**2) + least
        precision = _precision(usual, varies & counts, least)
        unexplained = 1 / diagonals(precision).ravel()

        # One minus the autocorrelation, by [cell or residual, lag, column]. A column's own noise is in its residual.
        steps, squares = sums[STEPS : STEPS + 2], sums[STEP_SQUARE : STEP_SQUARE + 2]
        change = np.where(varies, (squares / (2 * variance) + 1) / (steps + 1), 1)
        change = np.array((change, change / np.minimum(unexplained, 1))).clip(max=1)
        readings = _independent_readings(cells, change[:, 0], change[:, 1])
        # Where the average's variance was not measured, it is 1 for a slow residual, and far less for white noise.
        guess = 1 - (1 - t.SMOOTHING / (2 - t.SMOOTHING)) * change[1, 0]
        smoothed = (sums[SMOOTHED_SQUARE] + (t.WARM_UP + cells - sums[SMOOTHED]) * guess) / (cells + t.WARM_UP)
        parts = (
            mean,
            deviation := np.sqrt(variance),
            np.where(counts, 1 / deviation, np.nan),
            np.where(varies & counts, t.LEARNT_DEVIATIONS * deviation, ANYWHERE),
            precision,
            np.sqrt(unexplained),
            1 / (t.FREEDOM[0] + t.FREEDOM[1] * readings),
            (smoothed + t.SMOOTHED_FLOOR[0] + t.SMOOTHED_FLOOR[1] / readings[1]) ** -0.5,
            *_usual_distances(distances, max(int(np.count_nonzero(counts)), 1)),
        )
        slowness = max(1 - change[0, 0].min(where=counts, initial=1), t.YOUTH[1])
        return Baseline(*map(frozen, parts), youth=float(1 + t.YOUTH[0] * slowness / usual.rows))

    @property
    def doubt(self) -> np.ndarray:
        """The variance of a filled cell."""
        return np.square(self.deviation * self.residual.clip(max=1)) * (self.reach < ANYWHERE)


def _precision(usual: Moments, is_used: np.ndarray, least: np.ndarray) -> np.ndarray:
    blocks, width, _ = usual.scatter.shape
    scatter = np.maximum(diagonals(usual.scatter).ravel(), 1e-30) + least * usual.rows
    unit = (is_used / np.sqrt(scatter)).reshape(blocks, width)
    correlation = usual.scatter * unit[:, :, None] * unit[:, None]
    diagonals(correlation)[:] = 1 + t.RIDGE[0] + t.RIDGE[1] * width / usual.rows
    return np.linalg.inv(correlation)


def _independent_readings(cells: np.ndarray, step: np.ndarray, stride: np.ndarray) -> np.ndarray:
    """What so many cells are worth, given one minus their autocorrelation over a row and over LAG rows.

    A slow column has had few, so little is known of its range. The longer lag shows slowness that noise hides.
    """
    slow = 1 - step + 1e-9
    rate = -np.log(((1 - stride) / slow).clip(1e-9, 1)) / (t.LAG - 1)
    return np.minimum(cells * step / (2 - step) + 0.3, (cells * rate / 2 + 1) / slow**2)


def _usual_distances(sums: np.ndarray, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean and spread of each kind: those of a Gaussian's rows, or more if the source's have been more."""
    greatest = np.sqrt(2 * np.log(columns + 1))
    least = np.array((1, greatest, greatest))
    floor = np.square(t.DISTANCE_SPREAD)[[0, 1, 1]] + (0.5 / columns, 0, 0)
    mean = (sums[1] + t.PRIOR_ROWS * least) / (sums[0] + t.PRIOR_ROWS)
    variance = (sums[2] + t.PRIOR_ROWS * (least**2 + floor)) / (sums[0] + t.PRIOR_ROWS) - mean**2
    return np.maximum(mean, least), np.sqrt(np.maximum(variance, floor))
