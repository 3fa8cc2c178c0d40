"""A source's own units, in which float32 holds each of its columns well."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..base import Record
from ..numeric.jit import vector_kernel
from ..numeric.precision import frozen, read_only
from .baseline import ANYWHERE


@dataclass(frozen=True)
class SourceUnits(Record):
    origin: np.ndarray  # float64 [column]: NaN until it has had a cell
    unit: np.ndarray

    @staticmethod
    def of(values: np.ndarray, is_category: np.ndarray) -> SourceUnits:
        """The median, and the range without the two furthest cells on each side."""
        ordered, last = np.sort(values, axis=0), (np.count_nonzero(~np.isnan(values), axis=0) - 1).clip(min=0)
        spare = np.minimum(last // 8, 2)
        low, median, high = np.take_along_axis(ordered, np.array((spare, last // 2, last - spare)), 0).astype(float)
        with np.errstate(over="ignore"):
            unit = np.where(high > low, high - low, np.where(np.abs(median) > 0, np.abs(median), 1))
        return SourceUnits(median, np.where(is_category, 1, unit.clip(1e-30, 1e30)))

    def completed(self, values: np.ndarray, is_category: np.ndarray) -> SourceUnits:
        """With units for the columns whose first cells these are."""
        if not (unknown := np.isnan(self.origin)).any() or np.isnan(values[:, unknown]).all():
            return self
        new, origin, unit = (
            SourceUnits.of(values[:, unknown], is_category[unknown]),
            self.origin.copy(),
            self.unit.copy(),
        )
        origin[unknown], unit[unknown] = new.origin, new.unit
        return SourceUnits(origin, unit)

    def __call__(self, values: np.ndarray, width: int) -> np.ndarray:
        """float32, and padded with holes to this width."""
        out = np.empty((len(values), width), np.float32)
        cells = read_only(values) if values.dtype == float else frozen(values)
        _scale(cells, read_only(self.origin), read_only(self.unit), out)
        return out


@vector_kernel
def _scale(values: np.ndarray, origin: np.ndarray, unit: np.ndarray, out: np.ndarray) -> None:
    per_unit = 1 / unit
    for row in range(len(values)):
        for column in range(len(origin)):
            x = np.float32((values[row, column] - origin[column]) * per_unit[column])
            out[row, column] = ANYWHERE if x > ANYWHERE else -ANYWHERE if x < -ANYWHERE else x
        for column in range(len(origin), out.shape[1]):
            out[row, column] = np.nan
