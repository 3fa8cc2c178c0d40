"""CEDAS (Hyde, Angelov and MacKenzie, 2017): spheres of one radius that lose energy, joined where they meet."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..numeric.jit import kernel
from .base import LocalClusters, ScaledRows, around_pieces
from .micro import (
    ANY,
    FREE,
    MicroAlgorithm,
    MicroClusters,
    absorb,
    connect,
    horizon,
    nearest,
    pack_slots,
    start,
    unpack_slots,
)


@kernel
def _stream(
    centres: np.ndarray, slots: np.ndarray, points: np.ndarray, now: float, radius: float, decay: float
) -> float:
    for row in range(len(points)):
        now += 1
        index, gap = nearest(centres, slots, ANY, points, row)
        if gap < radius**2:
            absorb(centres, slots, index, points, row, gap)
        else:
            index = start(centres, slots, points, row, now)
        slots[index].energy = 1.0
        for slot in slots:
            slot.energy -= decay
            if slot.energy < 0:
                slot.kind = FREE
    return now


@dataclass(frozen=True)
class Cedas(MicroAlgorithm):
    """Clusters of any shape and one density, as the connected parts of a graph of spheres."""

    radius: float | None = None
    lifetime: float | None = None  # the rows after which a micro-cluster that takes none has no energy left

    def learn(
        self, model: MicroClusters | None, batch: ScaledRows, rng: np.random.Generator
    ) -> tuple[MicroClusters, LocalClusters]:
        radius = self.radius or batch.grain * batch.thinness
        centres, slots, now = unpack_slots(model, self.capacity, batch)
        now = _stream(centres, slots, batch.points, now, float(radius), 1 / (horizon(self.lifetime, batch) + 1))
        model, centres, slots = pack_slots(centres, slots, now)
        dense = slots["weight"] >= self.dense(batch)
        cluster = connect(centres[dense], slots["weight"][dense], 2 * radius, dense[dense], not self.radius)
        return model, around_pieces(batch, centres[dense], cluster, radius)
