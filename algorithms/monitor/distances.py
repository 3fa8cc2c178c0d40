"""How far rows lie from their source's baseline, and in which columns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..numeric.jit import vector_kernel
from . import thresholds as t
from .baseline import Baseline
from .moments import Measured, in_blocks

_SWEEPS = 3


class Deviations(NamedTuple):
    """By [row, column]. A hole lies at its likeliest value, where it has no residual."""

    standard: np.ndarray  # from the mean
    gradient: np.ndarray  # those times the precision
    size: np.ndarray  # of the cell or of its residual, whichever is rarer, as a Gaussian's deviation. 0 for a hole
    agreement: np.ndarray  # [row]: the cosine between its residuals and those of the row before


def measured(baseline: Baseline, values: np.ndarray, smoothed: np.ndarray) -> tuple[Measured, Deviations]:
    """`smoothed` is that of the two rows before."""
    standard, gradient, size, filled, averages = (np.empty(values.shape, np.float32) for _ in range(5))
    blocks, residual = len(baseline.precision), baseline.residual + 0 * baseline.per_deviation
    _standardise(values, baseline.mean, baseline.per_deviation, standard)
    np.matmul(in_blocks(standard, blocks), baseline.precision, out=in_blocks(gradient, blocks))
    _fill(values, baseline.mean, baseline.deviation, baseline.precision, standard, gradient, filled)
    weights = residual, baseline.per_freedom, baseline.per_smoothed
    distances, agreement = _distances(values, standard, gradient, *weights, smoothed.copy(), size, averages)
    rows = Measured(values, filled, averages, distances, np.zeros(len(values), np.int8))
    return rows, Deviations(standard, gradient, size, agreement)


def explained(baseline: Baseline, rows: Measured, found: Deviations, which: np.ndarray) -> tuple[np.ndarray, ...]:
    """By [row, rank]: the columns that lie furthest out, or -1, and their deviations. Then what the first should be.

    A deviation is the residual's, if that is twice the cell's own.
    """
    named = _furthest(found.size, rows.smoothed, baseline.per_smoothed, which)
    at, share, first = (which[:, None], named), baseline.residual[named], named[:, 0]
    plain = (rows.values[at] - baseline.mean[named]) * baseline.per_deviation[named]
    implied = found.standard[at] - found.gradient[at] * share**2
    residual = (plain - implied) / share
    expected = baseline.mean[first] + implied[:, 0] * baseline.deviation[first]
    return named, np.where(np.abs(residual) > 2 * np.abs(plain), residual, plain), expected


@vector_kernel
def _furthest(size: np.ndarray, smoothed: np.ndarray, per_smoothed: np.ndarray, which: np.ndarray) -> np.ndarray:
    named, sizes = np.full((len(which), t.NAMED_COLUMNS), -1), np.empty(len(per_smoothed), np.float32)
    for index, row in enumerate(which):
        for column in range(len(sizes)):
            lately = abs(smoothed[row, column]) * per_smoothed[column] * np.float32(0.5)
            sizes[column] = max(size[row, column], lately) if size[row, column] else np.float32(0)
        least = t.NAMED_SHARE * _greatest(sizes)
        for rank in range(t.NAMED_COLUMNS):
            greatest = _greatest(sizes)
            for column in range(len(sizes) if greatest > least else 0):
                if sizes[column] == greatest:
                    named[index, rank], sizes[column] = column, 0.0
                    break
    return named


@vector_kernel
def _standardise(values: np.ndarray, mean: np.ndarray, per_deviation: np.ndarray, out: np.ndarray) -> None:
    farthest = np.float32(t.FARTHEST)
    for row in range(len(values)):
        for column in range(len(mean)):
            x = (values[row, column] - mean[column]) * per_deviation[column]
            out[row, column] = min(max(x, -farthest), farthest) if x == x else np.float32(0)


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
def _tamed(x: np.float32, per_freedom: np.float32) -> np.float32:
    """Nearly the Gaussian deviation that is as rare as `x` is under Student's distribution."""
    root = np.sqrt(np.sqrt(np.float32(1) + np.float32(2 / 3) * x * x * per_freedom))
    return x / (root * np.sqrt(root))


@vector_kernel
def _distances(
    values: np.ndarray,
    standard: np.ndarray,
    gradient: np.ndarray,
    share: np.ndarray,
    per_freedom: np.ndarray,
    per_smoothed: np.ndarray,
    earlier: np.ndarray,
    sizes: np.ndarray,
    smoothed: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """By [row, kind]: the root mean square deviation, the greatest, and the greatest average. Then agreements."""
    zero, one, weight, most = np.float32(0), np.float32(1), np.float32(t.SMOOTHING), np.float32(t.SMOOTHED_DEVIATIONS)
    distances, agreement = np.empty((len(values), 3), np.float32), np.empty(len(values), np.float32)
    cell, residual, has, lately = np.empty((4, len(share)), np.float32)
    older, before = earlier[0], earlier[-1]
    for row in range(len(values)):  # in several loops, so that each vectorises
        size, average = sizes[row], smoothed[row]
        for column in range(len(share)):
            has[column] = one if values[row, column] + share[column] == values[row, column] + share[column] else zero
        for column in range(len(share)):
            cell[column] = _tamed(standard[row, column], per_freedom[0, column]) if has[column] else zero
        for column in range(len(share)):
            x = _tamed(gradient[row, column] * share[column], per_freedom[1, column])
            residual[column] = x if has[column] else zero
        for column in range(len(share)):
            average[column] = before[column] + weight * has[column] * (
                min(max(residual[column], -most), most) - before[column]
            )
        for column in range(len(share)):
            size[column] = max(abs(cell[column]), abs(residual[column]))
            lately[column] = abs(average[column]) * per_smoothed[column] * has[column]
        cells = plain = square = ours = theirs = along = np.float32(1e-9)
        for column in range(len(share)):
            cells += has[column]
            plain += cell[column] * cell[column]
            square += residual[column] * residual[column]
        for column in range(len(share)):  # the steps of the average hold this row's residuals, and the last row's
            now = (average[column] - (one - weight) * before[column]) * has[column]
            last = before[column] - (one - weight) * older[column]
            ours, theirs, along = ours + now * now, theirs + last * last, along + now * last
        distances[row, 0] = np.sqrt((square + t.CELL_SHARE * (plain - square)) / max(cells, one))
        distances[row, 1], distances[row, 2] = _greatest(size), _greatest(lately)
        agreement[row], older, before = along / np.sqrt(ours * theirs), before, average
    return distances, agreement


@vector_kernel
def _greatest(sizes: np.ndarray) -> np.float32:
    greatest, bits = np.int32(0), sizes.view(np.int32)  # positive floats sort as their bits do, and those vectorise
    for column in range(len(bits)):
        greatest = max(greatest, bits[column])
    return np.int32(greatest).view(np.float32)
