"""What is usual for a source, as a Gaussian over its columns, and how far a row lies from that."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..base import Record
from ..numeric.jit import vector_kernel
from ..numeric.precision import frozen
from . import thresholds as t
from .moments import CELLS, SMOOTHED_SQUARE, SQUARE, STEP_SQUARE, STEPS, TOTAL, Measured, Moments, diagonals, in_blocks

ANYWHERE = np.float32(1e12)  # no cell lies further from its origin, so that squares fit in float32
_STILL = 1e-3  # the deviation of a column that has never changed
_SWEEPS = 3


class Residuals(NamedTuple):
    """By [row, column]."""

    standard: np.ndarray  # deviations from the mean, compressed, with each hole at its likeliest value
    gradient: np.ndarray  # those times the precision


@dataclass(frozen=True)
class Baseline(Record):
    """Each is float32 [column], unless it says otherwise."""

    mean: np.ndarray
    deviation: np.ndarray
    per_deviation: np.ndarray  # its inverse, or NaN for a column with too few cells to count
    per_freedom: np.ndarray
    reach: np.ndarray  # from the mean, within which a cell is learnt as it is
    precision: np.ndarray  # [block, column, column]: the inverse of the correlations
    residual: np.ndarray  # the share of the deviation that the block's other columns leave unexplained
    per_smoothed: np.ndarray  # the inverse of the deviation of the residuals' moving average
    usual_distance: np.ndarray  # [kind]
    distance_spread: np.ndarray  # [kind]

    @staticmethod
    def of(usual: Moments, distances: np.ndarray, held_rows: float, is_category: np.ndarray) -> Baseline:
        """`usual` is centred. `distances` holds the sums of their powers 0, 1 and 2, by [power, kind]."""
        sums, (blocks, width, _) = usual.sums, usual.scatter.shape
        cells = np.maximum(sums[CELLS], 1e-9)
        mean = sums[TOTAL] / cells
        variance = sums[SQUARE] / cells - mean**2
        varies = variance > 1e-13 * (mean**2 + 1e-9)
        variance = np.where(varies, variance, _STILL**2) + is_category * t.CATEGORY_SPREAD**2
        # One minus the autocorrelation. A slow column has had few independent readings, so little is known of its range.
        change = np.where(varies, (sums[STEP_SQUARE] + 2 * variance) / (2 * variance * (sums[STEPS] + 1)), 1).clip(
            max=1
        )
        readings = cells * change / (2 - change) + 0.3
        counts = sums[CELLS] >= min(t.LEAST_CELLS, usual.rows / 4)

        scatter = diagonals(usual.scatter).ravel()
        ridge = t.RIDGE + t.YOUNG_RIDGE * width / usual.rows
        ridge += t.WANDER_RIDGE * (1 + held_rows / usual.rows) / readings**2
        unit = (varies & counts) / np.sqrt(np.maximum(scatter, 1e-30) + is_category * usual.rows * t.CATEGORY_SPREAD**2)
        unit = unit.reshape(blocks, width)
        correlation = usual.scatter * unit[:, :, None] * unit[:, None]
        diagonals(correlation)[:] = 1 + ridge.reshape(blocks, width)
        precision = np.linalg.inv(correlation.clip(-1, None))

        smoothed = (sums[SMOOTHED_SQUARE] + t.WARM_UP * (1 - 0.9 * change)) / (cells + t.WARM_UP)
        deviation = np.sqrt(variance)
        parts = (
            mean,
            deviation,
            np.where(counts, 1 / deviation, np.nan),
            (2 / 3) / (t.FREEDOM[0] + t.FREEDOM[1] * readings),
            np.where(varies & counts, t.LEARNT_DEVIATIONS * deviation, ANYWHERE),
            precision,
            diagonals(precision).ravel() ** -0.5,
            (smoothed + t.SMOOTHED_FLOOR[0] + t.SMOOTHED_FLOOR[1] / readings) ** -0.5,
            *_usual_distances(distances, max(np.count_nonzero(counts), 1), usual.rows),
        )
        return Baseline(*(frozen(part) for part in parts))

    @property
    def doubt(self) -> np.ndarray:
        """The variance of a filled cell."""
        return np.square(self.deviation * self.residual.clip(max=1)) * (self.reach < ANYWHERE)

    def measured(self, values: np.ndarray, smoothed: np.ndarray) -> tuple[Measured, Residuals]:
        """`smoothed` is that of the row before."""
        standard, gradient, filled, averages = (np.empty(values.shape, np.float32) for _ in range(4))
        _standardise(values, self.mean, self.per_deviation, self.per_freedom, standard)
        np.matmul(
            in_blocks(standard, len(self.precision)), self.precision, out=in_blocks(gradient, len(self.precision))
        )
        _fill(values, self.mean, self.deviation, self.precision, standard, gradient, filled)
        per_residual = self.residual + 0 * self.per_deviation
        distances = _distances(values, standard, gradient, per_residual, self.per_smoothed, smoothed.copy(), averages)
        return Measured(values, filled, averages, distances, np.zeros(len(values), bool)), Residuals(standard, gradient)

    def surprise(self, distances: np.ndarray) -> np.ndarray:
        """[row]: the most by which one of its distances exceeds the usual, in their spreads."""
        return ((distances - self.usual_distance) / self.distance_spread).max(1)

    def explained(self, rows: Measured, residuals: Residuals, which: np.ndarray) -> tuple[np.ndarray, ...]:
        """By [row, rank]: the columns that do most for the distances, or -1, and the deviations of their cells.

        A cell is measured from the mean, or from what its row's other cells imply if that puts it twice as far out.
        Last, by row, what they imply for the first column.
        """
        values, standard, gradient = rows.values[which], residuals.standard[which], residuals.gradient[which]
        plain = (values - self.mean) * self.per_deviation
        part = np.maximum(standard * gradient, np.square(rows.smoothed[which] * self.per_smoothed))
        part[np.isnan(plain)] = -1
        order = np.argsort(-part, axis=1, kind="stable")[:, : t.NAMED_COLUMNS]
        at, residual, first = (np.arange(len(which))[:, None], order), self.residual[order], order[:, 0]
        implied = standard[at] - gradient[at] * residual**2
        deviations = (plain[at] - implied) / residual
        deviations = np.where(np.abs(deviations) > 2 * np.abs(plain[at]), deviations, plain[at])
        named = np.where(part[at] > t.NAMED_SHARE * part[at][:, :1].clip(min=0), order, -1)
        return named, deviations, self.mean[first] + implied[:, 0] * self.deviation[first]


def _usual_distances(sums: np.ndarray, columns: int, rows: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean and spread of each kind: those of a Gaussian's rows, or more if the source's have been more."""
    greatest = np.sqrt(2 * np.log(columns + 1))
    least = np.array((1, greatest, greatest))
    floor = np.square(t.DISTANCE_SPREAD)[[0, 1, 1]] + (0.5 / columns, 0, 0)
    mean = (sums[1] + t.PRIOR_ROWS * least) / (sums[0] + t.PRIOR_ROWS)
    variance = (sums[2] + t.PRIOR_ROWS * (least**2 + floor)) / (sums[0] + t.PRIOR_ROWS) - mean**2
    return np.maximum(mean, least), np.sqrt(np.maximum(variance, floor) * (1 + t.YOUNG_ROWS / rows))


@vector_kernel
def _standardise(
    values: np.ndarray, mean: np.ndarray, per_deviation: np.ndarray, per_freedom: np.ndarray, out: np.ndarray
) -> None:
    """Each cell as the Gaussian deviation that is about as rare as it is under Student's distribution, or 0."""
    one, far, farthest = np.float32(1), np.float32(1e9), np.float32(t.FARTHEST)
    for row in range(len(values)):
        for column in range(len(mean)):
            x = (values[row, column] - mean[column]) * per_deviation[column]
            x = min(max(x, -far), far) if x == x else np.float32(0)
            root = np.sqrt(np.sqrt(one + x * x * per_freedom[column]))
            out[row, column] = min(max(x / (root * np.sqrt(root)), -farthest), farthest)


@vector_kernel
def _fill(
    values: np.ndarray,
    mean: np.ndarray,
    deviation: np.ndarray,
    precision: np.ndarray,
    standard: np.ndarray,
    gradient: np.ndarray,
    filled: np.ndarray,
) -> None:
    """Move each hole to where it makes the distance least, by Gauss and Seidel's sweeps, so that it adds nothing."""
    width, holes = np.uintp(precision.shape[1]), np.empty(len(mean) + 1, np.uintp)
    lines, starts = precision.reshape(len(mean), -1), np.arange(len(mean)).astype(np.uintp) // width * width
    for row in range(len(values)):
        cell, z, pull, count = values[row], standard[row], gradient[row], 0
        for column in range(len(mean)):  # without a branch, since holes defeat its prediction
            holes[count] = column
            count += cell[column] != cell[column]
        for _ in range(_SWEEPS):
            for index in range(count):
                column = holes[index]
                start = starts[column]
                move = -pull[column] / lines[column, column - start]
                z[column] += move
                for other in range(width):
                    pull[start + np.uintp(other)] += move * lines[column, other]
        for column in range(len(mean)):
            guess = mean[column] + z[column] * deviation[column]
            filled[row, column] = cell[column] if cell[column] == cell[column] else guess


@vector_kernel
def _distances(
    values: np.ndarray,
    standard: np.ndarray,
    gradient: np.ndarray,
    residual: np.ndarray,
    per_smoothed: np.ndarray,
    before: np.ndarray,
    smoothed: np.ndarray,
) -> np.ndarray:
    """By [row, kind]: Mahalanobis's distance for each cell, the greatest residual, and the greatest average of them."""
    zero, one, weight, most = np.float32(0), np.float32(1), np.float32(t.SMOOTHING), np.float32(t.SMOOTHED_DEVIATIONS)
    distances, sizes = np.empty((len(values), 3), np.float32), np.empty((2, len(residual)), np.float32)
    now, lately, bits = (
        sizes[0],
        sizes[1],
        sizes.view(np.int32),
    )  # positive floats sort as their bits do, which vectorise
    for row in range(len(values)):
        cell, z, pull, average, square, cells = values[row], standard[row], gradient[row], smoothed[row], zero, zero
        for column in range(len(residual)):
            x = pull[column] * residual[column] + (cell[column] - cell[column])
            now[column] = abs(x) if x == x else zero
            average[column] = before[column] + weight * (min(max(x, -most), most) - before[column] if x == x else zero)
        for column in range(len(residual)):
            lately[column] = abs(average[column]) * per_smoothed[column] if now[column] > zero else zero
        for column in range(len(residual)):
            square += z[column] * pull[column]
            cells += one if cell[column] + residual[column] == cell[column] + residual[column] else zero
        for kind in range(2):
            greatest = np.int32(0)
            for column in range(len(residual)):
                greatest = max(greatest, bits[kind, column])
            bits[kind, 0] = greatest
        distances[row, 0] = np.sqrt(max(square, zero) / max(cells, one))
        distances[row, 1], distances[row, 2], before = now[0], lately[0], average
    return distances
