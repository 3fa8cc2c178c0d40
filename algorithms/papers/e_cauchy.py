"""Evolving Cauchy clustering: many small clusters by density, of which those of low quality join the others."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from ..base import NOISE, Clustering, Learnt, Rows
from ..columns import align
from ..numeric.jit import kernel
from ..numeric.ward import cut, ward
from . import micro
from .base import LocalClusters, ScaledRows, around_pieces
from .geometry import assign, distances, partial_assign, squared_distance
from .merging import Anchors
from .micro import FREE, HalfLife, MicroAlgorithm, MicroClusters, horizon
from .partition import best_of, centroids, most_clusters


@kernel
def cauchy_density(gap: np.ndarray | float, variance: float, sigma: float) -> np.ndarray | float:
    """Of a row at squared distance `gap` from the centre of a cluster with this total variance."""
    return 1 / (1 + (gap + variance) / sigma**2)


@kernel
def _stream(
    centres: np.ndarray, slots: np.ndarray, points: np.ndarray, now: float, sigma: float, least: float, half_life: float
) -> float:
    for row in range(len(points)):
        now += 1
        best, best_gap, highest = NOISE, 0.0, -1.0
        for index in range(len(slots)):
            if slots[index].kind != FREE:
                gap = squared_distance(points, row, centres, index)
                density = cauchy_density(gap, slots[index].scatter / slots[index].weight, sigma)
                if density > highest:
                    best, best_gap, highest = index, gap, density
        if highest >= least:
            micro.fade(slots, best, now, half_life)
            micro.absorb(centres, slots, best, points, row, best_gap)
        else:
            micro.start(centres, slots, points, row, now)
    micro.fade_all(slots, now, half_life)
    for slot in slots:
        if slot.weight < 0.25:
            slot.kind = FREE
    return now


@dataclass(frozen=True)
class ECauchy(MicroAlgorithm):
    """Round clusters. A row joins that of highest Cauchy density, and those of low quality are then reassigned.

    Reference: Al-Khamees et al. (2022), "An evolving fuzzy model to determine an optimal number of data stream
    clusters".
    """

    LIMITS: ClassVar[dict[str, tuple[float, float]]] = MicroAlgorithm.LIMITS | {"density": (1e-9, 0.999)}

    sigma: Annotated[float | None, "the width of the Cauchy kernel"] = None
    density: Annotated[float, "a row with less density in every cluster starts a new one"] = 0.4
    half_life_rows: HalfLife = None

    def learn(
        self, model: MicroClusters | None, batch: ScaledRows, rng: np.random.Generator
    ) -> tuple[MicroClusters, LocalClusters]:
        sigma, half_life = float(self.sigma or batch.grain), horizon(self.half_life_rows, batch)
        model, centres, slots = self.stream(_stream, model, batch, sigma, self.density, half_life)

        cluster = np.full(len(centres), NOISE)
        recent = np.bincount(assign(batch.sample, centres)[0] + 1, minlength=len(centres) + 1)[1:]
        if (kept := (recent > 0) | (slots["weight"] >= self.dense(batch))).any():
            cluster[kept] = self._split(centres[kept], slots[kept])
        radius = max(batch.grain, sigma * np.sqrt(1 / self.density - 1) / 2)
        return model, around_pieces(batch, centres, cluster, radius)

    def _split(self, centres: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """The lowest in quality is the cluster whose rows cost least to reassign. Stop at the best silhouette."""
        weight = slots["weight"].copy()
        merges = ward(distances(centres) ** 2, weight)
        counts = [self.clusters] if self.clusters else range(2, max(2, most_clusters(weight.sum())) + 1)
        stages = (centroids(centres, weight, cut(merges, count)) for count in counts)
        return assign(centres, best_of(stages, centres, weight, micro.variances(slots)))[0]

    def memberships(self, clustering: Clustering, rows: Rows) -> np.ndarray:
        """[row, cluster]: each cluster's share of a row's Cauchy density, or 0 for a row with nothing observed."""
        anchors: Anchors = clustering.detail
        points = anchors.scale.to_unit(align(rows.values, rows.columns, clustering.columns))
        centres = anchors.scale.to_unit(clustering.centre)
        density = np.zeros((len(points), len(centres)))
        for index, spread in enumerate(clustering.spread / anchors.scale.span):
            gap = partial_assign(points, centres[index : index + 1])[1] ** 2
            density[:, index] = cauchy_density(gap, float(np.nanmean(spread**2)), float(anchors.reach.mean()))
        return density / np.maximum(density.sum(axis=1, keepdims=True), 1e-300)

    def predict(self, clustering: Clustering, state: Learnt, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        labels, scores = super().predict(clustering, state, rows)
        if (labels != NOISE).any():
            labels = np.where(labels == NOISE, NOISE, self.memberships(clustering, rows).argmax(axis=1))
        return labels, scores
