"""Link the micro-clusters of sources that show the same clusters, each a little differently."""

from __future__ import annotations

import numpy as np

from ..jit import vector_kernel
from .communities import Graph, graph
from .neighbours import nearest
from .projection import whitener

_ROUNDS = 3
_SHRINKAGE = 0.5
_SHARPNESS = 12.0
_UNMATCHED = 0.3
# Beside a weight of 1 for a node's links to other sources.
_OWN = 0.6
_NEXT = 0.35
_RESOLUTION = 1.4
_APART = 0.5


def matched(nodes: np.ndarray, noise: np.ndarray, source: np.ndarray, follows: np.ndarray) -> Graph:
    """`noise` is the covariance to discount, and `follows` marks nodes that come next in time after the one before.

    Each round matches the nodes, then also discounts the directions in which matched nodes differ.
    """
    same = source[:, None] == source
    barred = np.where(same, np.float32(1e3), np.float32(0))
    nodes, scatter = nodes - nodes.mean(0), noise
    for round_ in range(_ROUNDS):
        points = nodes @ whitener(scatter, _SHRINKAGE)
        points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-9
        square = np.maximum(2 - 2 * points @ points.T, 0)
        links = _across(square + barred, source)
        if round_ + 1 < _ROUNDS:
            scatter = noise + nodes.T @ (links.sum(1)[:, None] * nodes - links @ nodes) / len(nodes)

    near = nearest(np.where(same, square, np.float32(np.inf)), 3)
    reach = np.minimum(near.square[:, 0], 2) + 1e-6
    own = np.zeros_like(links)
    weight = np.exp(np.minimum(1 - near.square / np.sqrt(reach[:, None] * reach[near.index]), 0))
    np.put_along_axis(own, near.index, _OWN / 6 * weight, axis=1)
    later = np.flatnonzero(follows)
    step = square[later, later - 1] / np.sqrt(reach[later] * reach[later - 1])
    own[later, later - 1] += _NEXT * np.exp(0.3 * (1 - step))
    return graph(links + own + own.T, source, _RESOLUTION, _APART)


def _across(square: np.ndarray, source: np.ndarray) -> np.ndarray:
    sources = int(source.max()) + 1
    rank = min(sources, len(square) - 1)
    reach = np.sqrt(np.clip(np.partition(square, rank, axis=1)[:, rank], 1e-4, 1))
    links = np.exp(np.maximum(_SHARPNESS * (1 - square / reach / reach[:, None]), -30))
    _balance(links, np.searchsorted(source, np.arange(sources + 1)), _UNMATCHED)
    return links / np.float32(max(links.sum(1).mean(), 0.1))


@vector_kernel
def _balance(links: np.ndarray, starts: np.ndarray, unmatched: float) -> None:
    """Sinkhorn's scaling for each pair of sources: a node spends one link on every other source, or goes unmatched."""
    sources, nodes = len(starts) - 1, len(links)
    price, total = np.ones((sources, nodes), np.float32), np.empty((sources, nodes), np.float32)
    for _ in range(5):
        for a in range(sources):
            for other in range(nodes):
                total[a, other] = unmatched
            for node in range(starts[a], starts[a + 1]):
                for b in range(sources):
                    factor = price[b, node]
                    line, out = links[node, starts[b] : starts[b + 1]], total[a, starts[b] : starts[b + 1]]
                    for other in range(len(line)):
                        out[other] += factor * line[other]
        for a in range(sources):
            for other in range(nodes):
                price[a, other] = np.sqrt(price[a, other] / total[a, other])
    for a in range(sources):
        for node in range(starts[a], starts[a + 1]):
            for b in range(sources):
                for other in range(starts[b], starts[b + 1]):
                    links[node, other] *= price[b, node] * price[a, other]
