"""Each cell from the cells before and after it in its column: kriging in time, by two Kalman filters.

A column is taken for a level that reverts to its mean, plus noise. Columns are standardised, and NaN is missing.
"""

from __future__ import annotations

import numpy as np

from ..numeric.jit import vector_kernel

_LAGS = (1, 2, 4, 8, 16, 32)  # rows, at which the variogram is measured
_MEMORIES = 2 ** np.arange(-1, 13, dtype=np.float32)  # usual steps in which the level forgets all but 1/e
# The noise's share of the variance
_NUGGETS = np.array([1e-5, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 1], np.float32)


def clock(times: np.ndarray) -> np.ndarray:
    """Times in usual steps. Rows that share a time are spread evenly up to the next."""
    distinct, first = np.unique(times - times[0], return_index=True)
    if len(distinct) < 2:
        return np.arange(len(times), dtype=float)
    end = distinct[-1] + np.median(np.diff(distinct))
    spread = np.interp(np.arange(len(times)), np.append(first, len(times)), np.append(distinct, end))
    return spread / np.median(np.diff(spread))


def kriged(values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Every cell's estimate from the other cells of its column. `at` is the rows' clock."""
    values, steps = np.ascontiguousarray(values, np.float32), np.zeros(len(at) + 1, np.float32)
    memory, nugget = _variogram(values, at)
    steps[1:-1] = at[1:] - at[:-1]
    return _two_filters(values, np.exp(-steps[:, None] / memory), nugget)


@vector_kernel
def _variogram(values: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's memory and nugget: those that best give the mean gaps between cells a few rows apart."""
    rows, width = values.shape
    misfit = np.zeros((len(_MEMORIES), len(_NUGGETS), width), np.float32)
    unrelated = _mean_gap(values, np.zeros_like(values))[0] * np.float32(2**0.5)
    for lag in _LAGS:
        if 2 * lag >= rows:
            break
        gap, pairs = _mean_gap(values[lag:], values[:-lag])
        seen = np.log((gap + np.float32(1e-6)) / (unrelated + np.float32(1e-6)))
        spans = (at[lag:] - at[:-lag])[:: rows // 16 + 1]
        for memory in range(len(_MEMORIES)):
            kept = np.exp(-spans / _MEMORIES[memory])
            for nugget in range(len(_NUGGETS)):
                total = 0.0
                for share in kept:
                    total += np.sqrt(1 - share * (1 - np.float64(_NUGGETS[nugget])))
                expected = np.float32(np.log(total / len(kept)))
                for column in range(width):
                    misfit[memory, nugget, column] += (expected - seen[column]) ** 2 * pairs[column] / np.float32(lag)
    best = np.array([misfit[:, :, column].argmin() for column in range(width)])
    return _MEMORIES[best // len(_NUGGETS)], _NUGGETS[best % len(_NUGGETS)]


@vector_kernel
def _mean_gap(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    total, pairs = np.zeros(left.shape[1], np.float32), np.zeros(left.shape[1], np.float32)
    for row in range(len(left)):
        for column in range(left.shape[1]):
            gap = abs(left[row, column] - right[row, column])
            total[column] += gap if gap == gap else np.float32(0)
            pairs[column] += np.float32(gap == gap)
    return total / np.maximum(pairs, np.float32(1)), pairs


@vector_kernel
def _two_filters(values: np.ndarray, decay: np.ndarray, nugget: np.ndarray) -> np.ndarray:
    """`decay` [row + 1, column] is what the level keeps over the step before each row. Its variance is 1."""
    rows, width = values.shape
    one, least = np.float32(1), np.float32(1e-7)
    noise = nugget / (np.float32(1.0001) - nugget)
    weighted, precision = np.zeros((rows, width), np.float32), np.full((rows, width), -one, np.float32)
    for backward in range(2):
        mean, variance = np.zeros(width, np.float32), np.ones(width, np.float32)
        for step in range(rows):
            row = rows - 1 - step if backward else step
            for column in range(width):
                kept, cell = decay[row + backward, column], values[row, column]
                level, doubt = (
                    kept * mean[column],
                    kept * kept * variance[column] + max(one - kept * kept, least),
                )
                weighted[row, column] += level / doubt
                precision[row, column] += one / doubt
                gain = doubt / (doubt + noise[column])
                mean[column] = level + gain * (cell - level) if cell == cell else level
                variance[column] = gain * noise[column] if cell == cell else doubt
    return weighted / precision
