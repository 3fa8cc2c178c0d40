"""The unit cube that the papers work in, and a length in it that suits the data."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..base import Record
from ..columns import Columns, align
from .geometry import distances

SAMPLE = 512
NEIGHBOURS = 10
_FENCE = 3.0
_FAR = 1e4  # keeps squared distances finite in float32
_ISOLATED = 3.0
_FINEST = 1e-4
_MANY = 100.0


@dataclass(frozen=True)
class UnitScale(Record):
    LEVELS = ("low", "high")

    columns: Columns
    low: np.ndarray  # float64 [column]
    high: np.ndarray

    @property
    def span(self) -> np.ndarray:
        width = self.high - self.low
        return np.where(width > 1e-30, width, 1.0)

    def to_unit(self, values: np.ndarray) -> np.ndarray:
        points = np.subtract(values, self.low.astype(np.float32), dtype=np.float32, order="C")
        with np.errstate(over="ignore"):
            points /= self.span.astype(np.float32)
        return np.clip(points, -_FAR, _FAR, out=points)

    def from_unit(self, points: np.ndarray) -> np.ndarray:
        return points * self.span + self.low


def fit_scale(old: UnitScale | None, columns: Columns, values: np.ndarray, sample: np.ndarray) -> UnitScale:
    """Each column's range, less wild values. It widens at once and narrows slowly."""
    ordered = np.sort(sample, axis=0).astype(np.float64)
    low, high = np.minimum(values.min(0), ordered[0]), np.maximum(values.max(0), ordered[-1])
    trim = len(sample) // 50
    bottom, top = ordered[trim], ordered[-1 - trim]
    fence = np.where(top > bottom, _FENCE * (top - bottom), np.inf)
    low, high = np.maximum(low, bottom - fence), np.minimum(high, top + fence)
    if old is not None:
        kept = 1 - min(0.05, len(values) / 20_000)
        low = np.fmin(low, low + kept * (align(old.low, old.columns, columns) - low))
        high = np.fmax(high, high + kept * (align(old.high, old.columns, columns) - high))
    return UnitScale(columns, low, high)


def draw(count: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """The positions of at most `most` of `count` rows, in order."""
    return np.arange(count) if count <= most else np.sort(rng.choice(count, most, replace=False))


def grain_of(gaps: np.ndarray) -> float:
    """The distance within which nine rows in ten have a few neighbours, from each row's sorted distances to all."""
    return float(np.quantile(gaps[:, min(NEIGHBOURS, max(1, len(gaps) // 8), len(gaps) - 1)], 0.9))


def measure_grain(sample: np.ndarray, old: float | None = None) -> tuple[float, float, np.ndarray]:
    """The sample's grain, the dimension that its rows fill at that length, and its rows that are not isolated."""
    gaps = np.sort(distances(sample).astype(np.float32), axis=1)
    grain, dimension = grain_of(gaps), _MANY
    if grain < _FINEST:  # repeated rows say nothing about length
        grain = old or _FINEST
    if len(gaps) >= 10 * NEIGHBOURS:
        near, twice_as_many = np.median(gaps[:, [NEIGHBOURS, 2 * NEIGHBOURS]], axis=0).tolist()
        # Along a curve the distance doubles. If it grows faster still, the further neighbours are in other clusters.
        if near < twice_as_many < 2.5 * near:
            dimension = max(1.0, 1 / math.log2(twice_as_many / near))
    return grain, dimension, sample[gaps[:, min(3, len(gaps) // 8)] <= _ISOLATED * grain]
