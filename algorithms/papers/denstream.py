"""DenStream: fading potential and outlier micro-clusters, joined by DBSCAN."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ..base import NOISE
from ..numeric.jit import kernel
from . import micro
from .base import LocalClusters, ScaledRows, around_pieces
from .micro import CANDIDATE, CORE, FREE, HalfLife, MicroAlgorithm, MicroClusters, horizon


@kernel
def _stream(
    centres: np.ndarray,
    slots: np.ndarray,
    points: np.ndarray,
    now: float,
    radius: float,
    dense: float,
    half_life: float,
) -> float:
    period = np.ceil(half_life * np.log2(dense / (dense - 1))) if dense > 1 else np.ceil(half_life)
    for row in range(len(points)):
        now += 1
        for kind in (CORE, CANDIDATE):
            index, gap = micro.nearest(centres, slots, kind, points, row)
            if index == NOISE:
                continue
            micro.fade(slots, index, now, half_life)
            slot = slots[index]
            if slot.scatter + gap * slot.weight / (slot.weight + 1) <= radius**2 * (slot.weight + 1):
                micro.absorb(centres, slots, index, points, row, gap)
                if slot.weight >= dense:
                    slot.kind = CORE
                break
        else:
            micro.start(centres, slots, points, row, now)
        if now % period == 0:
            micro.fade_all(slots, now, half_life)
            for slot in slots:
                # The least weight of a candidate of this age that could still become dense.
                least = (0.5 ** ((now - slot.born + period) / half_life) - 1) / (0.5 ** (period / half_life) - 1)
                if slot.weight < (dense if slot.kind == CORE else least):
                    slot.kind = FREE
    micro.fade_all(slots, now, half_life)
    return now


@dataclass(frozen=True)
class FadingMicroAlgorithm(MicroAlgorithm):
    """DenStream's online phase."""

    radius: Annotated[float | None, "the greatest root mean square radius of a micro-cluster"] = None
    half_life_rows: HalfLife = None

    def summarise(
        self, model: MicroClusters | None, batch: ScaledRows, radius: float, potential: float
    ) -> tuple[MicroClusters, np.ndarray, np.ndarray]:
        """The new model, and the centres and slots of the micro-clusters that reached the `potential` weight."""
        half_life = horizon(self.half_life_rows, batch)
        model, centres, slots = self.stream(_stream, model, batch, radius, potential, half_life)
        return model, centres[slots["kind"] == CORE], slots[slots["kind"] == CORE]


@dataclass(frozen=True)
class DenStream(FadingMicroAlgorithm):
    """Clusters of any shape, by DBSCAN over micro-clusters whose weights fade.

    Reference: Cao et al. (2006), "Density-based clustering over an evolving data stream with noise".
    """

    link: Annotated[float | None, "micro-clusters within this many radii are neighbours"] = None
    beta: Annotated[float, "the share of min_weight that makes a potential micro-cluster"] = 0.6

    def learn(
        self, model: MicroClusters | None, batch: ScaledRows, rng: np.random.Generator
    ) -> tuple[MicroClusters, LocalClusters]:
        radius, dense = float(self.radius or 0.8 * batch.grain), self.dense(batch)
        model, centres, slots = self.summarise(model, batch, radius, self.beta * dense)
        reach = (self.link or 1.15 * batch.diameter) * radius
        cluster = micro.connect(centres, slots["weight"], reach, slots["weight"] >= dense, not self.radius)
        return model, around_pieces(batch, centres, cluster, 1.25 * radius)
