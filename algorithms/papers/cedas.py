"""CEDAS: spheres of one radius that lose energy, joined where they meet."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ..numeric.jit import kernel
from . import micro
from .base import LocalClusters, ScaledRows, around_pieces
from .micro import ANY, FREE, MicroAlgorithm, MicroClusters, horizon


@kernel
def _stream(
    centres: np.ndarray, slots: np.ndarray, points: np.ndarray, now: float, radius: float, decay: float
) -> float:
    for row in range(len(points)):
        now += 1
        index, gap = micro.nearest(centres, slots, ANY, points, row)
        if gap < radius**2:
            micro.absorb(centres, slots, index, points, row, gap)
        else:
            index = micro.start(centres, slots, points, row, now)
        slots[index].energy = 1.0
        for slot in slots:
            slot.energy -= decay
            if slot.energy < 0:
                slot.kind = FREE
    return now


@dataclass(frozen=True)
class Cedas(MicroAlgorithm):
    """Clusters of any shape and one density, as the connected parts of a graph of spheres.

    Reference: Hyde et al. (2017), "Fully online clustering of evolving data streams into arbitrarily shaped clusters".
    """

    radius: Annotated[float | None, "the radius of every micro-cluster"] = None
    lifetime: Annotated[float | None, "the rows after which a micro-cluster that takes none is dropped"] = None

    def learn(
        self, model: MicroClusters | None, batch: ScaledRows, rng: np.random.Generator
    ) -> tuple[MicroClusters, LocalClusters]:
        radius, decay = self.radius or batch.grain * batch.thinness, 1 / (horizon(self.lifetime, batch) + 1)
        model, centres, slots = self.stream(_stream, model, batch, radius, decay)
        dense = slots["weight"] >= self.dense(batch)
        cluster = micro.connect(centres[dense], slots["weight"][dense], 2 * radius, dense[dense], not self.radius)
        return model, around_pieces(batch, centres[dense], cluster, radius)
