"""The mean and deviation of each cluster's rows in its subspace. Sources take their own, and a window pools them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .base import Clustering, ColumnMoments, Offsets, Record
from .columns import align, align_counts


@dataclass(frozen=True)
class SubspaceMoments(Record):
    """One entry for each cluster and column of its subspace in which a source has cells, in the user's units."""

    place: np.ndarray  # in the clustering's [cluster, column], flattened
    cells: np.ndarray
    mean: np.ndarray  # float64
    deviation: np.ndarray

    @staticmethod
    def of(own: ColumnMoments, offsets: Offsets | None, clustering: Clustering) -> SubspaceMoments:
        """`own` is measured from `offsets`."""
        have, want = own.columns, clustering.columns
        cells = align_counts(own.cells, have, want)
        mean = align(own.mean + offsets.on(have) if offsets else own.mean, have, want)
        kept = row, column = np.nonzero((cells > 0) & (clustering.weight[own.clusters] > 0))
        place, deviation = own.clusters[row] * len(want) + column, align(own.deviation, have, want)
        return SubspaceMoments(
            place.astype(np.int32), cells[kept].astype(np.int32), mean[kept].astype(float), deviation[kept]
        )


def pooled(sources: Sequence[SubspaceMoments], clustering: Clustering) -> tuple[np.ndarray, np.ndarray]:
    """Mean and sample deviation by [cluster, column]. They are NaN without a cell, and the deviation of one is 0."""
    place, cells, mean, deviation = map(np.concatenate, zip(*(vars(own).values() for own in sources), strict=True))

    def total(values: np.ndarray | int) -> np.ndarray:
        return np.bincount(place, cells * values, clustering.weight.size)

    origin = np.zeros(clustering.weight.size)
    origin[place] = mean  # sums about any one of the means keep their digits, however far from 0 the column lies
    gap, count = mean - origin[place], np.where(total(1) > 0, total(1), np.nan)
    shift = total(gap) / count
    variance = total(deviation.astype(float) ** 2 + (gap - shift[place]) ** 2) / np.maximum(count - 1, 1)
    return (origin + shift).reshape(clustering.weight.shape), np.sqrt(variance).reshape(clustering.weight.shape)
