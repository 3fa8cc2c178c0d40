"""Cut points into clusters: several methods each offer a partition, and the one that agrees most with all wins."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..numeric.ward import cut, ward
from . import thresholds as t
from .communities import Graph
from .kmeans import kmeans, refined
from .neighbours import squares
from .projection import group_means, overlap, renumber
from .separation import distinct, evidence

FEW_POINTS = 8


class Partition(NamedTuple):
    group: np.ndarray
    method: str
    rivals: list[np.ndarray]


def partition(
    points: np.ndarray,
    count: int | None,
    incumbent: np.ndarray,
    without_quirks: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> Partition:
    """Into at most `count` groups, or as many as are distinct. The `incumbent` is the catalogue's own, with gaps."""
    if len(points) < FEW_POINTS:
        return Partition(np.zeros(len(points), np.int64), "too few rows", [])
    graph = _graph(points)
    natural = None if count is None else without_quirks(_communities(points, graph, t.COARSE[1], rng))
    if count is None or natural is None:
        offers = [("communities", _communities(points, graph, resolution, rng)) for resolution in t.COARSE * t.TRIALS]
    elif natural.max() + 1 == count and graph.cut(natural) < t.CRISP / 5:  # of any shape, which some methods miss
        offers = [("communities", natural)]
    else:
        offers = list(_cuts(points, graph, count, rng))
    offers = [(method, _convex(points, graph, group)) for method, group in offers]
    rivals = [group for _, group in offers]
    scores = [np.mean([agreement(group, rival) for rival in rivals]) for group in rivals]
    best = rivals[np.argmax(scores)]
    if (incumbent >= 0).any():
        incumbent = _extended(points, incumbent, best, count)
        incumbent = incumbent if count else distinct(points, incumbent, graph, is_asked=True)
        if count is None or incumbent.max() >= best.max():
            offers.append(("the catalogue", _convex(points, graph, incumbent)))
            scores.append(np.mean([agreement(offers[-1][1], rival) for rival in rivals]) + t.LOYALTY)
    method, group = offers[np.argmax(scores)]
    group = without_quirks(group) if natural is None else _uncut(points, graph, group, natural, rng)
    return Partition(group, method, rivals)


def agreement(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The adjusted Rand index."""
    table = overlap(ours, theirs).astype(float)
    both, first, second, every = (np.sum(n * (n - 1)) for n in (table, table.sum(0), table.sum(1), table.sum()))
    chance = first * second / max(every, 1)
    room = (first + second) / 2 - chance
    return float((both - chance) / room) if room > 0 else 1.0


def _communities(points: np.ndarray, graph: Graph, resolution: float, rng: np.random.Generator) -> np.ndarray:
    return distinct(points, graph.communities(resolution, rng), graph)


def _cuts(points: np.ndarray, graph: Graph, count: int, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    for _ in range(t.TRIALS):
        resolution = t.FINE
        while (pieces := graph.communities(resolution, rng)).max() < 1.5 * count and resolution < 16 * count:
            resolution *= 1.5
        size, centres, linked = np.bincount(pieces), group_means(points, pieces), graph.between(pieces)
        square = squares(centres, centres).clip(min=0)
        # Faint links by distance decide among pieces that the graph does not connect.
        linked = linked + 1e-4 * np.outer(size, size) / len(points) * np.exp(-2 * square / (square.mean() + 1e-12))
        yield "links", _joined(linked, count, lambda links, chance: links / chance)[pieces]
        yield "modularity", _joined(linked, count, lambda links, chance: links - chance)[pieces]
        yield "Ward", cut(ward(square, size), count)[pieces]
        yield "k-means", kmeans(points, count, rng)
        spread = graph.diffused(np.eye(len(size))[pieces] / np.sqrt(size), 15)
        spread = spread @ np.linalg.eigh(spread.T @ spread)[1][:, -count:]
        yield "spectral", kmeans(spread / (np.linalg.norm(spread, axis=1, keepdims=True) + 1e-9), count, rng)


def _joined(linked: np.ndarray, count: int, bond: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """Join the two groups with the best `bond` of their links and those of chance, until there are `count`."""
    linked, group = linked.copy(), np.arange(len(linked))
    while len(linked) > count:
        bonds = bond(linked, np.outer(linked.sum(1), linked.sum(1)) / linked.sum())
        np.fill_diagonal(bonds, -np.inf)
        a, b = sorted(divmod(int(bonds.argmax()), len(bonds)))
        linked[a] += linked[b]
        linked[:, a] += linked[:, b]
        linked, group = np.delete(np.delete(linked, b, 0), b, 1), renumber(np.where(group == b, a, group))
    return group


def _extended(points: np.ndarray, incumbent: np.ndarray, rival: np.ndarray, count: int | None) -> np.ndarray:
    """Points that fitted nothing keep the rival's group if they are most of it, and otherwise join their nearest."""
    is_odd = incumbent < 0
    is_new = is_odd & (2 * np.bincount(rival, is_odd) > np.bincount(rival))[rival]
    group = np.where(is_new, rival + incumbent.max() + 1, incumbent)
    if len(np.unique(group[group >= 0])) > (count or len(group)):
        group = incumbent.copy()
    group[group < 0] = group[group >= 0][squares(points[group < 0], points[group >= 0]).argmin(1)]
    return renumber(group)


def _uncut(
    points: np.ndarray, graph: Graph, group: np.ndarray, natural: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Mend a mode that was cut only to reach the number asked for. A mode stands apart from the other points."""

    def are_crisp(whole: np.ndarray) -> np.ndarray:
        linked = graph.between(whole)
        return linked.diagonal() > (1 - t.CRISP) * linked.sum(1)

    table = overlap(natural, group)
    is_inside = 2 * table > table.sum(0)
    for mode in np.flatnonzero(are_crisp(natural) & (is_inside.sum(1) > 1)):
        if _is_plain(points[natural == mode], rng):
            group = np.where(is_inside[mode, group], is_inside[mode].argmax(), group)
    whole = distinct(points, renumber(group), graph, is_asked=True)
    return renumber(np.where(are_crisp(whole)[whole], whole, len(whole) + group))


def _is_plain(points: np.ndarray, rng: np.random.Generator) -> bool:
    """Its halves are not distinct, and its graph comes apart no more easily when its principal axes are shuffled."""
    if len(points) < 2 * FEW_POINTS or (halves := kmeans(points, 2, rng)).max() == 0:
        return True
    if evidence(points, halves, t.SEPARATION + t.OVERFIT * np.sqrt(points.shape[1] / len(points))) >= 1:
        return False
    axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))[1].astype(np.float32)
    graphs = _graph(points), _graph(rng.permuted(points @ axes, axis=0))
    ours, chance = (graph.modularity(graph.communities(1.0, rng)) for graph in graphs)
    return ours < chance + max(t.LUMPY, 1 / np.sqrt(len(points)))


def _graph(points: np.ndarray) -> Graph:
    return Graph.of(points, int(np.clip(len(points) // 20, 4, t.NEIGHBOURS)))


def _convex(points: np.ndarray, graph: Graph, group: np.ndarray) -> np.ndarray:
    """The groups as Gaussians, unless the graph shows that they have another shape."""
    better = refined(points, group)
    is_whole = better.max() == group.max()
    return better if is_whole and graph.cut(better) < t.CONVEX_CUT * graph.cut(group) else group
