"""Adaptive streaming k-means: k is chosen again when the stream changes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from ..base import Record
from .base import LocalClusters, PaperAlgorithm, ScaledRows, around_centres
from .partition import best_of, centroids, kmeans, most_clusters, partition

_BINS = 64
_STEADY = 0.05  # the least deviation, as a share of a column's range, that a change is measured against


@dataclass(frozen=True)
class AdaptiveCentres(Record):
    POINTS: ClassVar[tuple[str, ...]] = ("centre", "reference")

    centre: np.ndarray
    reference: np.ndarray  # the mean, and the mean plus the deviation, when k was chosen


def turning_points(sample: np.ndarray) -> np.ndarray:
    """[column, bin]: where each column's kernel density estimate changes direction."""
    rows, width = sample.shape
    cells = np.clip(sample * _BINS, 0, _BINS - 1).astype(np.intp) + _BINS * np.arange(width)
    counts = np.bincount(cells.ravel(), minlength=_BINS * width).reshape(width, _BINS)
    bandwidth = np.maximum(0.9 * sample.std(axis=0) * rows**-0.2 * _BINS, 1)  # Silverman's rule, in bins
    damping = np.exp(-2 * (np.pi * np.fft.rfftfreq(2 * _BINS) * bandwidth[:, None]) ** 2)
    density = np.fft.irfft(np.fft.rfft(counts, 2 * _BINS) * damping)[:, :_BINS]
    rising = np.diff(np.maximum(density, 0.01 * density.max(axis=1, keepdims=True)), axis=1) > 0
    return np.pad(rising[:, 1:] != rising[:, :-1], ((0, 0), (1, 1)))


def _candidates(sample: np.ndarray, weight: np.ndarray) -> Iterator[np.ndarray]:
    """For each number of regions that a column has, the centres of the regions of the first such column."""
    turns = turning_points(sample)
    for regions, column in zip(*np.unique(turns.sum(axis=1) + 1, return_index=True), strict=True):
        if 2 <= regions <= most_clusters(len(sample)):
            region = np.searchsorted(np.flatnonzero(turns[column]) / _BINS, sample[:, column])
            yield kmeans(sample, weight, centroids(sample, weight, region))


@dataclass(frozen=True)
class AdaptiveKMeans(PaperAlgorithm):
    """Round clusters by k-means, started again when a column's mean or deviation moves.

    Reference: Puschmann, Barnaghi and Tafazolli (2017), "Adaptive clustering for dynamic IoT data streams".
    """

    change: Annotated[float, "the move that starts it again, in deviations"] = 0.3

    def learn(
        self, model: AdaptiveCentres | None, batch: ScaledRows, rng: np.random.Generator
    ) -> tuple[AdaptiveCentres, LocalClusters]:
        sample, weight = batch.sample, np.ones(len(batch.sample))
        mean, deviation = sample.mean(axis=0), sample.std(axis=0)
        if model is None or self._changed(model.reference, mean, deviation):
            centres = partition(sample, weight, self.clusters, rng)
            if not self.clusters:
                centres = best_of([*_candidates(sample, weight), centres], sample, weight)
            model = AdaptiveCentres(centres, np.stack([mean, mean + deviation]))
        else:
            model = AdaptiveCentres(kmeans(sample, weight, model.centre), model.reference)
        return model, around_centres(batch, model.centre)

    def _changed(self, reference: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> bool:
        before = reference[1] - reference[0]
        moved = np.maximum(abs(mean - reference[0]), abs(deviation - before))
        return bool((moved > self.change * np.maximum(before, _STEADY)).any())
