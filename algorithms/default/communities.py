"""The graph of nearest neighbours, and its communities by modularity."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..numeric.jit import kernel
from .neighbours import nearest, squares
from .projection import renumber


@dataclass(frozen=True)
class Graph:
    """Each link is listed from both ends, sorted by its start."""

    nodes: int
    start: np.ndarray
    end: np.ndarray
    weight: np.ndarray

    @staticmethod
    def of(points: np.ndarray, neighbours: int) -> Graph:
        """Weights fall with the distance beyond a point's nearest, as in UMAP, so that all densities count alike."""
        near = nearest(squares(points, points), neighbours)
        beyond = np.sqrt(near.square.clip(max=1e30), dtype=float)
        beyond -= beyond[:, :1]
        reach, count = beyond.mean(1, keepdims=True) + 1e-12, beyond.shape[1]
        for _ in range(8):
            reach = reach * np.log2(count + 1) / np.exp(-beyond / reach).sum(1, keepdims=True) + 1e-12
        own, other = np.repeat(np.arange(len(points)), count), near.index.ravel()
        weight = np.tile(np.exp(-beyond / reach).ravel() + 1e-9, 2)
        start, end = np.concatenate((own, other)), np.concatenate((other, own))
        order = np.argsort(start, kind="stable")
        return Graph(len(points), start[order], end[order], weight[order])

    def between(self, group: np.ndarray) -> np.ndarray:
        count = int(group.max()) + 1
        return np.bincount(group[self.start] * count + group[self.end], self.weight, count**2).reshape(count, count)

    def modularity(self, group: np.ndarray) -> float:
        share = self.between(group) / self.weight.sum()
        return float(share.trace() - np.square(share.sum(1)).sum())

    def cut(self, group: np.ndarray) -> float:
        """The share of the links that run between groups."""
        return float(self.weight @ (group[self.start] != group[self.end]) / self.weight.sum())

    def communities(self, resolution: float, rng: np.random.Generator) -> np.ndarray:
        """The Louvain method."""
        group, coarse = np.arange(self.nodes), self
        while (joined := coarse._settled(np.arange(coarse.nodes), resolution, rng)).max() + 1 < coarse.nodes:
            group, linked = joined[group], coarse.between(joined)
            start, end = np.nonzero(linked)
            coarse = Graph(len(linked), start.copy(), end.copy(), linked[start, end])
        return self._settled(group, resolution, rng)

    def _settled(self, group: np.ndarray, resolution: float, rng: np.random.Generator) -> np.ndarray:
        group, first = group.copy(), np.searchsorted(self.start, np.arange(self.nodes + 1))
        degree = np.bincount(self.start, self.weight, self.nodes)
        _settle(first, self.end, self.weight, degree, resolution / degree.sum(), group, rng.permutation(self.nodes))
        return renumber(group)


@kernel
def _settle(
    first: np.ndarray,
    end: np.ndarray,
    weight: np.ndarray,
    degree: np.ndarray,
    chance: float,
    group: np.ndarray,
    order: np.ndarray,
) -> None:
    """Move each node to the neighbouring group that gains the most modularity, until none moves."""
    volume, pull = np.zeros(len(group)), np.zeros(len(group))
    for node in order:
        volume[group[node]] += degree[node]
    for _ in range(10):
        moved = False
        for node in order:
            for link in range(first[node], first[node + 1]):
                pull[group[end[link]]] += weight[link] * (end[link] != node)
            best = own = group[node]
            volume[own] -= degree[node]
            most = pull[own] - chance * degree[node] * volume[own] + 1e-12
            for link in range(first[node], first[node + 1]):
                other = group[end[link]]
                gain = pull[other] - chance * degree[node] * volume[other]
                if gain > most:
                    best, most = other, gain
                pull[other] = 0
            volume[best] += degree[node]
            group[node], moved = best, moved or best != own
        if not moved:
            break
