"""DBIECM: spheres grow to take rows, as the Davies-Bouldin index prefers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ..base import NOISE
from ..numeric.jit import kernel
from . import micro
from .base import LocalClusters, ScaledRows, around_pieces
from .geometry import assign, distances, squared_distance
from .micro import FREE, MicroAlgorithm, MicroClusters
from .partition import partition


@kernel
def davies_bouldin_with(slots: np.ndarray, gaps: np.ndarray, to_row: np.ndarray, chosen: int) -> float:
    """The index times the cluster count, if `chosen` took a row at squared distances `to_row` from the centres."""
    share = 1 / (slots[chosen].weight + 1)
    spread = np.sqrt((slots[chosen].scatter + to_row[chosen] * (1 - share)) * share)
    total = own_worst = 0.0
    for index in range(len(slots)):
        if slots[index].kind == FREE or index == chosen:
            continue
        own = np.sqrt(slots[index].scatter / slots[index].weight)
        # Stewart's theorem gives the distance to the moved centre.
        gap = (1 - share) * gaps[index, chosen] + share * to_row[index] - share * (1 - share) * to_row[chosen]
        worst = (own + spread) / np.sqrt(max(gap, 1e-30))
        own_worst = max(own_worst, worst)
        for other in range(len(slots)):
            if slots[other].kind != FREE and other != chosen:
                worst = max(
                    worst, (own + np.sqrt(slots[other].scatter / slots[other].weight)) / np.sqrt(gaps[index, other])
                )
        total += worst
    return total + own_worst


@kernel
def _stream(centres: np.ndarray, slots: np.ndarray, points: np.ndarray, now: float, radius: float) -> float:
    gaps, moved = np.empty((len(slots), len(slots)), np.float32), np.ones(len(slots), np.bool_)
    to_row = np.empty(len(slots))
    for slot in slots:
        slot.radius = min(slot.radius, radius)
    for row in range(len(points)):
        now += 1
        best, inside, candidates = NOISE, False, 0
        for index in range(len(slots)):
            to_row[index] = np.inf if slots[index].kind == FREE else squared_distance(points, row, centres, index)
            candidates += to_row[index] <= radius**2
            if to_row[index] <= slots[index].radius ** 2 and (not inside or to_row[index] < to_row[best]):
                best, inside = index, True
            elif not inside and to_row[index] <= radius**2:
                best = index
        if not inside and candidates > 1:
            micro.refresh_gaps(centres, slots, gaps, moved)
            least = np.inf
            for index in range(len(slots)):
                score = davies_bouldin_with(slots, gaps, to_row, index) if to_row[index] <= radius**2 else np.inf
                if score < least:
                    best, least = index, score
        if best == NOISE:
            best = micro.start(centres, slots, points, row, now)
        else:
            slots[best].radius = max(slots[best].radius, np.sqrt(to_row[best]))
            micro.absorb(centres, slots, best, points, row, to_row[best])
        moved[best] = True
    return now


@dataclass(frozen=True)
class Dbiecm(MicroAlgorithm):
    """Round clusters that grow up to one radius. The Davies-Bouldin index picks which takes a row. Nothing fades.

    Reference: Zhang et al. (2017), "DBIECM: an evolving clustering method for streaming data clustering".
    """

    capacity: Annotated[int, "the most clusters of a source"] = 64
    radius: Annotated[float | None, "the greatest radius of a cluster"] = None

    def learn(
        self, model: MicroClusters | None, batch: ScaledRows, rng: np.random.Generator
    ) -> tuple[MicroClusters, LocalClusters]:
        radius = float(self.radius or self._radius(batch, rng))
        model, centres, slots = self.stream(_stream, model, batch, radius)
        cluster = np.where(slots["weight"] >= self.dense(batch), np.arange(len(slots)), NOISE)
        return model, around_pieces(batch, centres, cluster, radius / 2)

    def _radius(self, batch: ScaledRows, rng: np.random.Generator) -> float:
        """The paper picks the radius that gives the right number of clusters. k-means on the sample stands in."""
        means = partition(batch.sample, np.ones(len(batch.sample)), self.clusters, rng)
        extent = np.quantile(assign(batch.sample, means)[1], 0.99)
        closest = np.sort(distances(means), axis=1)[:, 1].min() if len(means) > 1 else 0
        return max(batch.grain, extent, 0.7 * closest)
