"""I-HASTREAM: the stablest clusters in a hierarchy of micro-clusters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ..base import NOISE
from .base import LocalClusters, ScaledRows, around_pieces
from .denstream import FadingMicroAlgorithm
from .geometry import distances
from .micro import MicroClusters, variances


def core_distances(gaps: np.ndarray, weight: np.ndarray, least: float) -> np.ndarray:
    """How far from each micro-cluster the `least` weight is reached."""
    order = gaps.argsort(axis=1)
    short = weight[order].cumsum(axis=1) - weight[order] < least
    return (np.take_along_axis(gaps, order, axis=1) * short).max(axis=1, initial=0)


def spanning_tree(gaps: np.ndarray) -> list[tuple[float, int, int]]:
    """Prim's minimum spanning tree, shortest edge first."""
    edges, node = [], 0
    outside, least, link = np.ones(len(gaps), bool), np.full(len(gaps), np.inf), np.zeros(len(gaps), int)
    for _ in range(len(gaps) - 1):
        outside[node], least[node] = False, np.inf
        closer = outside & (gaps[node] < least)
        least[closer], link[closer] = gaps[node, closer], node
        node = int(least.argmin())
        edges.append((float(least[node]), int(link[node]), node))
    return sorted(edges)


@dataclass
class _Branch:
    members: list[int]
    weight: float
    lived: float  # the sum over rows of the density at which each leaves
    below: list[list[int]]  # the best clusters among its descendants
    below_stability: float = 0.0

    def best(self, birth: float) -> tuple[float, list[list[int]]]:
        own = self.lived - self.weight * birth
        return (
            (self.below_stability, self.below) if self.below and self.below_stability > own else (own, [self.members])
        )


def stable_clusters(
    edges: list[tuple[float, int, int]], weight: np.ndarray, width: np.ndarray, least: float, reach: float
) -> np.ndarray:
    """Climb the dendrogram, keeping a cluster if it outlasts its children. Density is one over distance."""
    branch = [_Branch([node], weight[node], weight[node] / width[node], []) for node in range(len(weight))]
    density = 0.0
    for length, a, b in edges:
        density = 1 / length
        small, large = sorted((branch[a], branch[b]), key=lambda side: side.weight)
        joined = _Branch(large.members + small.members, large.weight + small.weight, 0.0, [])
        if small.weight >= least:
            (first, these), (second, those) = large.best(density), small.best(density)
            joined.below, joined.below_stability = these + those, first + second
        if large.weight >= least > small.weight:
            joined.below, joined.below_stability = large.below, large.below_stability
            joined.lived = large.lived + small.weight * density
        else:
            joined.lived = joined.weight * density
        for node in joined.members:
            branch[node] = joined
    cluster = np.full(len(weight), NOISE)
    if branch and branch[0].weight >= least:
        # The root has no birth. It may stand only if no edge is out of `reach`, and is born just above the longest.
        for number, members in enumerate(branch[0].best(0.9 * density if density * reach > 1 else np.inf)[1]):
            cluster[members] = number
    return cluster


@dataclass(frozen=True)
class IHastream(FadingMicroAlgorithm):
    """Clusters of any shape and density, from a spanning tree of DenStream's micro-clusters.

    Reference: Hassani et al. (2015), "Adaptive stream clustering using incremental graph maintenance".
    """

    min_share: Annotated[float, "the share of the weight that a cluster needs"] = 0.02

    def learn(
        self, model: MicroClusters | None, batch: ScaledRows, rng: np.random.Generator
    ) -> tuple[MicroClusters, LocalClusters]:
        # The hierarchy cannot part what one micro-cluster holds, so they are as fine as the dimension lets them be.
        radius = float(self.radius or 0.8 * batch.grain / batch.thinness)
        model, centres, slots = self.summarise(model, batch, radius, 0.6 * self.dense(batch))
        weight, gaps = slots["weight"].copy(), distances(centres)
        least = max(self.dense(batch), self.min_share * weight.sum())
        width = np.maximum(0.8 * batch.diameter * np.sqrt(variances(slots)), radius / 4)
        core = np.maximum(core_distances(gaps, weight, least), width / 2)
        tree = spanning_tree(np.maximum(gaps, np.maximum.outer(core, core)))
        cluster = stable_clusters(tree, weight, width, least, batch.diameter * radius)
        return model, around_pieces(batch, centres, cluster, 1.25 * self.radius if self.radius else batch.grain)
