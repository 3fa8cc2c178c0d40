"""Cut points into clusters: a few partitions are offered, and the one of most merit wins."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from . import thresholds as t
from .communities import Graph
from .kmeans import refined, tightest
from .layout import laid_out
from .mixture import gain_of_halves, likelihood, mixture, on_leading_axes
from .neighbours import squares
from .projection import overlap, renumber
from .separation import distinct, evidence


class Partition(NamedTuple):
    group: np.ndarray
    method: str
    rivals: list[np.ndarray]


def partition(points: np.ndarray, count: int | None, incumbent: np.ndarray, rng: np.random.Generator) -> Partition:
    """Into at most `count` groups, or as many as are distinct. The `incumbent` is the catalogue's own, with gaps."""
    if len(points) < t.FEW_POINTS:
        return Partition(np.zeros(len(points), np.int64), "too few rows", [])
    graph, leading = _graph(points), on_leading_axes(points)

    def convex(group: np.ndarray, gaussians: np.ndarray) -> np.ndarray:
        """The groups as Gaussians, unless the graph shows that they have another shape."""
        is_whole = gaussians.max() == group.max()
        return gaussians if is_whole and graph.cut(gaussians) < t.CONVEX_CUT * graph.cut(group) else group

    def polished(group: np.ndarray) -> np.ndarray:
        return convex(group, mixture(leading, group, t.POLISH_ROUNDS))

    islands = graph.communities(t.ISLAND_RESOLUTION, rng)
    if count is None:
        found = (distinct(points, graph.communities(resolution, rng), graph) for resolution in t.RESOLUTIONS)
        offers = [("communities", polished(group)) for group in found]
    elif islands.max() + 1 == count and np.bincount(islands).min() > t.LARGE_ISLAND * len(points) / count:
        return Partition(islands, "islands", [])  # of any shape, which likelihood would miss
    else:
        places, offers = laid_out(graph, leading, rng), []
        for _ in range(t.TRIALS):
            offers.append(("layout", polished(tightest(places, count, rng))))
            offers.append(("mixture", mixture(leading, tightest(points, count, rng), t.MIXTURE_ROUNDS)))
    rivals = [group for _, group in offers]

    def merit(group: np.ndarray) -> float:
        """Likelihood cannot say how many groups there are, so without a count the offers vote."""
        return likelihood(points, group) if count else float(np.mean([agreement(group, rival) for rival in rivals]))

    merits = list(map(merit, rivals))
    if (incumbent >= 0).any():
        best = rivals[np.argmax(merits)]
        incumbent = _extended(points, incumbent, best, count)
        incumbent = incumbent if count else distinct(points, incumbent, graph, is_asked=True)
        if count is None or incumbent.max() >= best.max():
            incumbent = convex(incumbent, refined(points, incumbent)) if count else polished(incumbent)
            offers.append(("the catalogue", incumbent))
            merits.append(merit(incumbent) + t.LOYALTY)
    method, group = offers[np.argmax(merits)]
    return Partition(_uncut(points, group, islands, rng) if count else group, method, rivals)


def agreement(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The adjusted Rand index."""
    table = overlap(ours, theirs).astype(float)
    both, first, second, every = (np.sum(n * (n - 1)) for n in (table, table.sum(0), table.sum(1), table.sum()))
    chance = first * second / max(every, 1)
    room = (first + second) / 2 - chance
    return float((both - chance) / room) if room > 0 else 1.0


def _extended(points: np.ndarray, incumbent: np.ndarray, rival: np.ndarray, count: int | None) -> np.ndarray:
    """Points that fitted nothing keep the rival's group if they are most of it, and otherwise join their nearest."""
    is_odd = incumbent < 0
    is_new = is_odd & (2 * np.bincount(rival, is_odd) > np.bincount(rival))[rival]
    group = np.where(is_new, rival + incumbent.max() + 1, incumbent)
    if len(np.unique(group[group >= 0])) > (count or len(group)):
        group = incumbent.copy()
    group[group < 0] = group[group >= 0][squares(points[group < 0], points[group >= 0]).argmin(1)]
    return renumber(group)


def _uncut(points: np.ndarray, group: np.ndarray, islands: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mend each plain island, which was cut only to reach the number asked for."""
    table = overlap(islands, group)
    is_inside = 2 * table > table.sum(0)
    for island in np.flatnonzero(is_inside.sum(1) > 1):
        if _is_plain(points[islands == island], rng):
            group = np.where(is_inside[island, group], is_inside[island].argmax(), group)
    return renumber(group)


def _is_plain(points: np.ndarray, rng: np.random.Generator) -> bool:
    """Its halves are neither far likelier as two Gaussians, nor likelier and distinct. Nor is its graph lumpy."""
    if len(points) < 2 * t.FEW_POINTS:
        return True
    leading = on_leading_axes(points)
    halves = mixture(leading, tightest(points, 2, rng), t.MIXTURE_ROUNDS)
    separation = t.SEPARATION + t.OVERFIT * np.sqrt(points.shape[1] / len(points))
    gain = gain_of_halves(leading, halves) / len(points)
    if gain > t.TWO_MODES or (gain > 0 and evidence(points, halves, separation) >= 1):
        return False
    # Shuffling each principal axis keeps the shape, and destroys the lumps.
    axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))[1].astype(np.float32)
    graphs = _graph(points), _graph(rng.permuted(points @ axes, axis=0))
    ours, chance = (graph.modularity(graph.communities(1.0, rng)) for graph in graphs)
    return ours < chance + max(t.LUMPY, 1 / np.sqrt(len(points)))


def _graph(points: np.ndarray) -> Graph:
    return Graph.of(points, int(np.clip(len(points) // t.POINTS_PER_NEIGHBOUR, *t.NEIGHBOURS)))
