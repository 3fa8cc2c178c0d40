"""Link the micro-clusters of sources that show the same clusters, each a little differently."""

from __future__ import annotations

import numpy as np

from ..numeric.jit import vector_kernel
from .communities import Graph, graph
from .neighbours import nearest
from .projection import whitener

_SHRINKAGE = 0.5
_SHARPNESS = 10.0
_UNMATCHED = 0.3
# Beside a weight of 1 for a node's links to other sources.
_OWN = 0.6
_NEXT = 0.35
_APART = 0.5


def matched(
    nodes: np.ndarray,
    noise: np.ndarray,
    source: np.ndarray,
    follows: np.ndarray,
    earlier: np.ndarray | None,
    trust: float,
) -> Graph:
    """The graph of the nodes, which come sorted by `source`.

    `noise` is the covariance to discount. `follows` marks the nodes that come next in time after the one before, and
    `earlier` gives the cluster in which the last window would have put each, which counts for links of `trust`.
    """
    same = source[:, None] == source
    nodes = nodes - nodes.mean(0)
    _, links = _across(nodes @ whitener(noise, _SHRINKAGE), source, same)
    # Match again, also discounting the directions in which matched nodes differ.
    differences = nodes.T @ (links.sum(1)[:, None] * nodes - links @ nodes) / len(nodes)
    square, links = _across(nodes @ whitener(noise + differences, _SHRINKAGE), source, same)

    near = nearest(np.where(same, square, np.float32(np.inf)), 3)
    reach = np.minimum(near.square[:, 0], 2) + 1e-6
    own = np.zeros_like(links)
    weight = np.exp(np.minimum(1 - near.square / np.sqrt(reach[:, None] * reach[near.index]), 0))
    np.put_along_axis(own, near.index, _OWN / 6 * weight, axis=1)
    later = np.flatnonzero(follows)
    step = square[later, later - 1] / np.sqrt(reach[later] * reach[later - 1])
    own[later, later - 1] += _NEXT * np.exp(0.6 * (1 - step))
    links += own + own.T
    if earlier is not None:
        links += (earlier[:, None] == earlier) * (trust / np.bincount(earlier)[earlier]).astype(np.float32)
    # The more sources, the more ways to cut between them for nothing, so the more that balance must count.
    return graph(links, source, 1.6 - 1.5 / (source[-1] + 1), _APART)


def _across(points: np.ndarray, source: np.ndarray, same: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The squared distances between the points' directions, and the links between those of different sources."""
    points = points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9)
    square = np.maximum(2 - points @ (2 * points.T), 0)
    links = square + same * np.float32(1e3)
    sources = int(source[-1]) + 1
    rank = min(sources, len(square) - 1)
    reach = np.sqrt(np.clip(np.partition(links, rank, axis=1)[:, rank], 1e-4, 1) / _SHARPNESS)
    links = np.exp(np.maximum(_SHARPNESS - links / np.outer(reach, reach), -30))
    _balance(links, np.searchsorted(source, np.arange(sources + 1)), _UNMATCHED)
    return square, links / np.float32(max(links.sum() / len(links), 0.1))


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
