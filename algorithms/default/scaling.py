"""Column scales that a spike cannot spoil, and moments of the observed cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..base import Record
from ..numeric.jit import vector_kernel

_TRIM = 0.01
_CAP = 4.0


def frozen(values: np.ndarray) -> np.ndarray:
    """A read-only float32 view. Input may come writable or not, and a kernel should be compiled only once."""
    view = np.ascontiguousarray(values, np.float32).view()
    view.flags.writeable = False
    return view


@vector_kernel
def _squash(values: np.ndarray, origin: np.ndarray, gain: np.ndarray, out: np.ndarray) -> None:
    one, cap = np.float32(1), np.float32(_CAP)
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            x = (values[row, column] - origin[column]) * gain[column]
            root = np.sqrt(abs(x))
            far = root + root - one
            out[row, column] = np.copysign(cap if far > cap else far, x) if root > one else x


@dataclass(frozen=True)
class Scale(Record):
    """Maps each column's usual range to a width of 1 about its mean. Cells far outside are pulled in."""

    LEVELS = ("origin",)

    origin: np.ndarray
    gain: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        out, origin = np.empty(values.shape, np.float32), self.origin
        if values.dtype == origin.dtype == np.float64:  # of a source that lies far from the others
            values, origin = values - origin, np.zeros_like(origin)
        _squash(frozen(values), frozen(origin), frozen(self.gain), out)
        return out


def robust_scale(values: np.ndarray, rng: np.random.Generator, rows: int = 192) -> Scale:
    """From each column's range without its outer hundredths. A column with no cell gets a NaN origin."""
    ordered = np.ascontiguousarray(values[some(len(values), rows, rng)].T)
    ordered.sort()
    count = np.count_nonzero(ordered == ordered, axis=1)
    trim = np.where(count > 8, np.ceil(count * _TRIM), 0).astype(int)
    columns = np.arange(len(ordered))
    low, high = ordered[columns, trim], ordered[columns, count - 1 - trim]
    origin = moments(ordered.T.clip(low, high))[1][0]
    # A column that mostly holds one value, such as a rare category, has its range in its other cells.
    flat = np.flatnonzero(~(ordered[columns, count - 1 - count // 8] > ordered[columns, count // 8]))
    low[flat], high[flat] = np.fmin.reduce(values[:, flat]), np.fmax.reduce(values[:, flat])
    span = np.where(high - low > 1e-30, high - low, np.fmax(np.abs(low), 1))
    return Scale(np.where(count > 0, origin, low), 1 / span)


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
