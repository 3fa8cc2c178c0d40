"""Column scales that a spike cannot spoil, and moments of the observed cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..base import Record
from ..numeric.jit import vector_kernel
from ..numeric.precision import frozen
from . import thresholds as t

_CAP = 2.0  # in ranges


@vector_kernel
def _bent(values: np.ndarray, origin: np.ndarray, bend: np.ndarray, gain: np.ndarray, out: np.ndarray) -> None:
    one, far, cap = np.float32(1), np.float32(1e15), np.float32(_CAP)
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            x = (values[row, column] - origin[column]) * bend[column]
            x = far if x > far else -far if x < -far else x
            y = x / np.sqrt(np.sqrt(one + x * x)) * gain[column]
            out[row, column] = cap if y > cap else -cap if y < -cap else y


@dataclass(frozen=True)
class Scale(Record):
    """Gives each column's range a width of 1: linear about the median, and like a square root in the tails."""

    LEVELS = ("origin",)

    origin: np.ndarray  # NaN for a column that is not used
    bend: np.ndarray
    gain: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        out, origin = np.empty(values.shape, np.float32), self.origin
        if np.float64 in (values.dtype, origin.dtype):  # of a source that lies far from the others
            values, origin = values - origin, np.zeros_like(origin)
        _bent(frozen(values), frozen(origin), frozen(self.bend), frozen(self.gain), out)
        return out


def quantiles(values: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """[share, column] of the observed cells, each rounded towards the median."""
    ordered = np.array(values.T, order="C")
    ordered.sort()
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
    places = np.outer(shares, last)
    places = np.where(last < 8, np.rint(places), np.where(places < last / 2, np.ceil(places), np.floor(places)))
    return ordered[np.arange(len(ordered)), places.astype(int)]


def robust_scale(values: np.ndarray) -> Scale:
    least, low, lower, median, upper, high, most = quantiles(values, (0, t.TAIL, 0.25, 0.5, 0.75, 1 - t.TAIL, 1))
    # A column that mostly holds one value, such as a rare category, has its range in its other cells.
    low, high = np.where(high > low, (low, high), (least, most))
    # Where the range is 4 interquartile ranges, as for a Gaussian, the column is left nearly as it is.
    spread, span = (upper - lower).astype(float), (high - low).astype(float)
    straight = np.clip(t.BEND[1] * (4 * spread / (span + 1e-300)) ** 3, *t.BEND)
    width = np.where(spread > 0, straight * spread, t.SPARSE_BEND * span)
    bend = 1 / np.where(width > 1e-30, width, np.fmax(np.abs(median), 1))
    ends = (np.array((low - median, high - median)) * bend).clip(-t.WILD / straight, t.WILD / straight)
    span = np.ptp(ends / (1 + ends**2) ** 0.25, axis=0)
    return Scale(median, bend.astype(np.float32), (1 / np.where(span > 1e-6, span, 1)).astype(np.float32))


def some(count: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most `most` random places among `count`, in order."""
    return np.arange(count) if count <= most else np.sort(rng.choice(count, most, replace=False))


@vector_kernel
def _moments(values: np.ndarray, group: np.ndarray, mass: np.ndarray, groups: int) -> tuple:
    columns = values.shape[1]
    seen, mean, square = np.zeros((groups, columns)), np.zeros((groups, columns)), np.zeros((groups, columns))
    for row in range(len(values)):
        g, m = group[row], mass[row]
        if g >= 0:
            for column in range(columns):
                x = values[row, column]
                seen[g, column] += m if x == x else 0.0
                mean[g, column] += m * x if x == x else 0.0
    for g in range(groups):
        for column in range(columns):
            mean[g, column] /= seen[g, column]
    for row in range(len(values)):
        g, m = group[row], mass[row]
        if g >= 0:
            for column in range(columns):
                gap = values[row, column] - mean[g, column]
                square[g, column] += m * gap * gap if gap == gap else 0.0
    centre, spread = np.empty((groups, columns), np.float32), np.empty((groups, columns), np.float32)
    for g in range(groups):
        for column in range(columns):
            centre[g, column] = mean[g, column]
            spread[g, column] = np.sqrt(square[g, column] / seen[g, column])
    return seen, centre, spread


def moments(
    values: np.ndarray, group: np.ndarray | None = None, mass: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Observed mass, mean and deviation by [group, column]. Rows of a negative group are left out."""
    groups = 1 if group is None else int(group.max(initial=-1)) + 1
    group = np.zeros(len(values), np.int64) if group is None else np.array(group, np.int64)
    return _moments(frozen(values), group, np.ones(len(values)) if mass is None else np.array(mass, float), groups)


@vector_kernel
def _patch(values: np.ndarray, patches: np.ndarray, which: np.ndarray, out: np.ndarray) -> None:
    for row in range(values.shape[0]):
        patch = patches[which[row]]
        for column in range(values.shape[1]):
            x = values[row, column]
            out[row, column] = x if x == x else patch[column]


def patched(values: np.ndarray, patches: np.ndarray | None = None, which: np.ndarray | None = None) -> np.ndarray:
    """Each row's holes filled from row `which[row]` of `patches`: by default its own row, or with zeros."""
    if patches is None:
        patches, which = np.zeros((1, values.shape[1]), np.float32), np.zeros(len(values), np.int64)
    out = np.empty(values.shape, np.float32)
    _patch(frozen(values), frozen(patches), np.arange(len(values)) if which is None else which, out)
    return out


def with_holes(values: np.ndarray, holes: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # 0/0 makes the holes several times as fast as a masked write
        return values + np.float32(0) / ~holes
