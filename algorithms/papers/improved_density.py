"""The improved data stream clustering algorithm: thresholds follow the data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ..base import NOISE
from ..numeric.jit import kernel
from . import micro
from .base import LocalClusters, ScaledRows, around_pieces
from .geometry import components, distances
from .micro import CANDIDATE, CORE, FREE, HalfLife, MicroAlgorithm, MicroClusters, horizon
from .scaling import NEIGHBOURS, SAMPLE


@kernel
def _review(slots: np.ndarray, now: float, half_life: float, share: float, floor: float) -> None:
    """Set the threshold from the mean weight, sort major (core) from critical by it, and prune."""
    micro.fade_all(slots, now, half_life)
    total = count = 0.0
    for slot in slots:
        if slot.kind != FREE:
            total += slot.weight
            count += 1
    threshold = max(floor, share * total / max(count, 1.0))
    for slot in slots:
        if slot.kind != FREE:
            # A critical micro-cluster has one half-life to reach a tenth of the threshold.
            hopeless = now - slot.born > half_life and slot.weight < max(0.5, threshold / 10)
            slot.kind = FREE if hopeless else CORE if slot.weight >= threshold else CANDIDATE


@kernel
def _stream(
    centres: np.ndarray,
    slots: np.ndarray,
    points: np.ndarray,
    now: float,
    radius: float,
    half_life: float,
    share: float,
    floor: float,
) -> float:
    period = np.ceil(half_life / 8)
    for row in range(len(points)):
        now += 1
        for kind in (CORE, CANDIDATE):
            index, gap = micro.nearest(centres, slots, kind, points, row)
            if gap <= radius**2:
                micro.fade(slots, index, now, half_life)
                micro.absorb(centres, slots, index, points, row, gap)
                shift = np.sqrt(gap) / slots[index].weight
                slots[index].radius = min(radius, max(slots[index].radius + shift, np.sqrt(gap)))
                break
        else:
            micro.start(centres, slots, points, row, now)
        if now % period == 0:
            _review(slots, now, half_life, share, floor)
    _review(slots, now, half_life, share, floor)
    return now


@dataclass(frozen=True)
class ImprovedDensity(MicroAlgorithm):
    """Clusters of any shape, from major and critical micro-clusters, with a threshold that sets itself.

    Reference: Yin et al. (2017), "Improved clustering algorithm based on high-speed network data stream".
    """

    radius: Annotated[float | None, "the greatest radius of a micro-cluster"] = None
    half_life_rows: HalfLife = None
    major: Annotated[float, "a major micro-cluster has this share of the mean weight, and at least min_weight"] = 0.1

    def learn(
        self, model: MicroClusters | None, batch: ScaledRows, rng: np.random.Generator
    ) -> tuple[MicroClusters, LocalClusters]:
        radius, points = float(self.radius or batch.grain * batch.thinness), batch.points
        centres, slots, now = micro.unpack_slots(model, self.capacity, batch)
        floor = float(self.min_weight or max(3, 0.75 * self.dense(batch)))
        settings = radius, horizon(self.half_life_rows, batch), float(self.major), floor
        if model is None:  # DBSCAN's clusters lay down the first micro-clusters, and its noise comes last
            first, points = points[:SAMPLE], points[SAMPLE:]
            near = distances(first) <= radius
            cluster = components(near, near.sum(axis=1) > NEIGHBOURS)
            order = np.lexsort((-near.sum(axis=1), cluster == NOISE))
            now = _stream(centres, slots, first[order], now, *settings)
        slots["radius"] = np.minimum(slots["radius"], radius)
        model, centres, slots = micro.pack_slots(centres, slots, _stream(centres, slots, points, now, *settings))
        reach = np.add.outer(slots["radius"], slots["radius"])
        cluster = micro.connect(centres, slots["weight"], reach, slots["kind"] == CORE, not self.radius)
        return model, around_pieces(batch, centres, cluster, radius)
