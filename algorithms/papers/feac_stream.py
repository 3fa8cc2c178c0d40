"""FEAC-Stream: a Page-Hinkley alarm starts an evolutionary search for k."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from ..base import Record
from ..numeric.jit import kernel
from .base import LocalClusters, PaperAlgorithm, ScaledRows, around_centres
from .geometry import assign, squared_distance
from .micro import HalfLife, horizon, pull
from .partition import kmeans, most_clusters, partition, seeds, silhouettes
from .scaling import SAMPLE, draw

# The Page-Hinkley test, in units of the usual distance from a row to its centre.
_TOLERANCE, _WARNING, _GREATEST = 0.25, 10.0, 5.0
_POPULATION, _PATIENCE = 4, 4


@dataclass(frozen=True)
class FeacClusters(Record):
    POINTS: ClassVar[tuple[str, ...]] = ("centre",)

    centre: np.ndarray
    weight: np.ndarray
    usual: float  # the mean distance from a row to its centre
    excess: float  # the test's statistic


@kernel
def _stream(
    centres: np.ndarray,
    weight: np.ndarray,
    points: np.ndarray,
    first: int,
    test: tuple[float, float, float],
    half_life: float,
    quiet: int,
) -> tuple[int, int, float]:
    """Learn until an alarm, but not before row `quiet`. Returns the rows of the warning and the end, and the excess."""
    (usual, excess, alarm), warned, kept = test, first, 0.5 ** (1 / half_life)
    for row in range(first, len(points)):
        best, least = 0, np.inf
        for index in range(len(centres)):
            weight[index] *= kept
            gap = squared_distance(points, row, centres, index)
            if gap < least:
                best, least = index, gap
        distance = np.sqrt(least) / usual
        if distance < _GREATEST:  # an outlier neither drags a centre nor raises the alarm alone
            weight[best] += 1
            pull(centres, best, points, row, 1 / weight[best])
        excess = max(0.0, excess + min(distance, _GREATEST) - 1 - _TOLERANCE)
        if excess <= _WARNING:
            warned = row
        elif excess > alarm and row >= quiet:
            return warned, row + 1, excess
    return warned, len(points), excess


def _mutate(sample: np.ndarray, centres: np.ndarray, widths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Remove a cluster or split one. Those with a poor silhouette are the likeliest."""
    nearest, distance = assign(sample, centres)
    size = np.bincount(nearest, minlength=len(centres))
    fit = np.bincount(nearest, widths, len(centres)) / np.maximum(size, 1)
    unfit = (fit.max() - fit) ** 2 + 1e-4
    chosen = rng.choice(len(centres), p=unfit * (size > 0) / unfit[size > 0].sum())
    others, members = np.delete(centres, chosen, axis=0), np.flatnonzero(nearest == chosen)
    if len(centres) > 2 and (len(centres) >= most_clusters(len(sample)) or rng.random() < 0.5):
        return others
    return np.vstack([others, sample[[rng.choice(members), members[distance[members].argmax()]]]])


@dataclass(frozen=True)
class FeacStream(PaperAlgorithm):
    """Round clusters whose centres follow each row. When their fit falls, an evolutionary search finds a new k.

    Reference: Andrade Silva, Hruschka and Gama (2017), "An evolutionary algorithm for clustering data streams with a
    variable number of clusters".
    """

    LIMITS: ClassVar[dict[str, tuple[float, float]]] = {"min_share": (0, 0.5), "generations": (1, 1000)}

    half_life_rows: HalfLife = None
    min_share: Annotated[float, "a cluster with less of the weight is deleted"] = 0.01
    alarm: Annotated[float, "the threshold of the Page-Hinkley test, in mean distances"] = 50.0
    generations: Annotated[int, "the most that a search takes"] = 20

    def learn(
        self, model: FeacClusters | None, batch: ScaledRows, rng: np.random.Generator
    ) -> tuple[FeacClusters, LocalClusters]:
        points, row, half_life = batch.points, 0, horizon(self.half_life_rows, batch)
        if model is None:
            model = self._search(batch.sample, [], batch.grain, rng)
        while row < len(points):
            centres, weight = model.centre.copy(), model.weight.copy()
            test = model.usual, model.excess, float(self.alarm)
            quiet = row and row + max(SAMPLE, len(points) // 3)
            warned, row, excess = _stream(centres, weight, points, row, test, half_life, quiet)
            kept = weight >= min(self.min_share * weight.sum(), weight.max())
            model = FeacClusters(centres[kept], weight[kept], model.usual, excess)
            if excess > self.alarm:
                # The window's other rows need clusters too, so its sample joins the buffer.
                buffer = points[warned + draw(row - warned, SAMPLE // 8, rng)]
                buffer = buffer[assign(buffer, batch.sample)[1] <= batch.grain]
                model = self._search(np.vstack([batch.sample, buffer]), [model.centre], batch.grain, rng)
        return model, around_centres(batch, model.centre)

    def _search(
        self, sample: np.ndarray, known: list[np.ndarray], grain: float, rng: np.random.Generator
    ) -> FeacClusters:
        ones = np.ones(len(sample))
        centres = partition(sample, ones, self.clusters, rng) if self.clusters else self._evolve(sample, known, rng)
        nearest, distance = assign(sample, centres)
        return FeacClusters(centres, np.bincount(nearest, ones, len(centres)), max(distance.mean(), grain / 2), 0.0)

    def _evolve(self, sample: np.ndarray, known: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        ones, zeros = np.ones(len(sample)), np.zeros(len(sample))

        def grown(centres: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            centres = kmeans(sample, ones, centres, 3)
            size = np.bincount(assign(sample, centres)[0], minlength=len(centres))
            centres = centres[size >= min(self.min_share * len(sample), size.max())]  # they would be deleted
            widths = silhouettes(sample, zeros, centres)
            return widths.mean(), centres, widths

        start = seeds(sample, ones, most_clusters(len(sample)), rng)
        counts = np.geomspace(2, max(2, len(start)), _POPULATION + 2).round().astype(int)
        population = [grown(centres) for centres in known + [start[:count] for count in counts]]
        best, stale = -1.0, 0
        for _ in range(self.generations):
            population = sorted(population, key=lambda member: -member[0])[:_POPULATION]
            best, stale = (population[0][0], 0) if population[0][0] > best + 1e-3 else (best, stale + 1)
            if stale == _PATIENCE:
                break
            population += [grown(_mutate(sample, centres, widths, rng)) for _, centres, widths in population]
        return max(population, key=lambda member: member[0])[1]
