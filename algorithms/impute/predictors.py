"""Changes to an estimate that time and the other sources suggest. Each function gives [change, row, column].

`values` are standardised, with NaN where missing; `guess` has an estimate in each hole; `at` is the rows' clock.
"""

from __future__ import annotations

import numpy as np

from .kriging import kriged
from .regression import from_others

_SURPRISE = 6  # standard deviations, beyond which a cell says no more about the rest of its row
_RIDGE = 0.02, 2  # in a source's mean variance: always, and for each source per row


def from_time(values: np.ndarray, guess: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Kriging, and three corrections to it."""
    missing, level = np.isnan(values), kriged(values, at)
    # A cubic through four rows, less the line through two: a smooth signal's curve.
    around = np.pad(np.where(missing, level, values), ((2, 2), (0, 0)), "edge")
    curve = (around[1:-3] + around[3:-1] - around[:-4] - around[4:]) / 6
    # What kriging misses in the row's other columns, it misses in this one too.
    surprise = np.where(missing, 0, values - level)
    size = np.sqrt(np.square(surprise).mean(axis=0)) + np.float32(1e-6)
    shared = from_others((surprise / size).clip(-_SURPRISE, _SURPRISE), missing, ridge=1) * size
    # What the other columns miss in the rows around, they miss in this one too.
    regressed = from_others(np.where(missing, guess, values), missing, ridge=0.25)
    return np.stack((level - guess, curve, shared, regressed + kriged(values - regressed, at) - level))


def from_sources(values: np.ndarray, guess: np.ndarray, at: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Ridge regressions on what other sources have `seen` [column, source, row], with their residuals kriged.

    One is fitted to levels, for long holes, and the other to steps from row to row, for short ones.
    """
    absent = np.isnan(seen)
    present = np.count_nonzero(~absent, axis=1, keepdims=True).astype(np.float32)
    mean = np.where(absent, 0, seen).sum(axis=1, keepdims=True) / np.maximum(present, 1)
    seen = np.concatenate((np.where(absent, mean, seen), 2 * mean), axis=1)  # doubled, it is shrunk less than any one
    is_seen = present[:, 0].T > 0
    paired = np.where(is_seen, values, np.nan)
    levels = _fitted(seen, paired, seen - seen.mean(axis=2, keepdims=True), paired - _mean(paired))
    steps = _fitted(seen, paired, np.diff(seen), np.diff(paired, axis=0))
    levels, steps = (part + kriged(paired - part, at) for part in (levels, steps))
    return np.stack((levels - guess, steps - kriged(values, at))) * is_seen


def _fitted(seen: np.ndarray, values: np.ndarray, given: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`seen`, under the weights that best turn `given` into `wanted`, at the mean of `values`."""
    known, sources = ~np.isnan(wanted.T), given.shape[1]
    given = given * known[:, None]
    gram = (given @ given.mT).astype(float)
    ridge = np.trace(gram, axis1=1, axis2=2) / sources * (_RIDGE[0] + _RIDGE[1] * sources / (known.sum(axis=1) + 1))
    moment = given @ np.where(known, wanted.T, 0)[..., None]
    weights = np.linalg.solve(gram + (ridge[:, None, None] + 1e-6) * np.eye(sources), moment)
    fitted = (weights.mT.astype(np.float32) @ seen)[:, 0].T
    return fitted + _mean(values - fitted)


def _mean(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=0) / np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1).astype(np.float32)
