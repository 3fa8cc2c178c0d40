"""Cluster the rows of all sources as one: by their dense regions where those say more, and else by neighbours."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..base import NOISE
from ..columns import Columns, is_indicator, parse
from . import joining, screening
from .communities import Graph, graph
from .families import families
from .neighbours import agglomerate, completed, edges, nearest, squares
from .projection import renumber, within
from .prototypes import Prototypes, prototypes
from .subspaces import Subspaces, mine
from .valleys import distinct

_NEIGHBOURS = 10
_NODES = 256
_LEAST_ROWS = 6
_SEPARATION = 3.15  # in deviations
_CROWDED = 3  # a gap of fewer displacements
_PLAIN = 20  # so much correlation shows the clusters to neighbours


class Found(NamedTuple):
    classifier: Prototypes | Subspaces
    group: np.ndarray  # each row's cluster, or NOISE
    natural: np.ndarray  # the same for the clusters that the rows show by themselves, whatever number was asked for
    gap: float = np.inf  # the least between those that no source tells apart, in the sources' displacements

    @property
    def distinct(self) -> int:
        return int(self.natural.max()) + 1


@dataclass(frozen=True)
class Task:
    scaled: np.ndarray
    columns: Columns
    summary: np.ndarray  # each row's. Those of one summary are together, in time order
    source: np.ndarray
    earlier: np.ndarray | None  # each row's cluster under the last window's classifier
    count: int | None


def cluster(task: Task, rng: np.random.Generator) -> Found:
    scaled, columns, count = task.scaled, task.columns, task.count
    meters, tags = screening.of_the_source(scaled, columns, task.summary)
    every, by_neighbours = ~meters, partial(_by_neighbours, task, rng)
    related = screening.correlation(scaled, rng)
    lone = screening.lone_switches(scaled, columns, rng) | tags | meters
    minable = len(columns) >= 6 and len(scaled) >= 64 and related < _PLAIN
    if minable and (mined := mine(np.where(lone, np.float32(np.nan), scaled) if lone.any() else scaled, count)):
        model, group, gain = mined
        # Correlated columns are tight together for the one reason, which the gain counts many times.
        if model.tight.sum(1).mean() <= len(columns) / 2 and gain > 0.25 + 2 * related:
            if model.clusters > 1 and model.tight.mean() >= 0.6:  # one subspace for all, in which any shape will do
                return by_neighbours(np.isin(np.arange(len(columns)), model.columns))
            doubtful = np.mean(group < 0) > 0.1 or model.tight.sum(1).max() > len(columns) / 16
            outliers = np.mean(group < 0) > 0.02  # which neighbours may take for one more cluster
            if doubtful and (found := by_neighbours(~lone)).distinct > model.clusters + outliers:
                return found
            return Found(model, group, group)

    if (lone & every).any():
        found = by_neighbours(~lone)
        few = len({parse(columns[index])[0] for index in np.flatnonzero(lone & every)}) <= 2
        if found.distinct >= (count or 2) or not few:
            return found
    return by_neighbours(every)


def _by_neighbours(task: Task, rng: np.random.Generator, used: np.ndarray) -> Found:
    """Communities of the nearest-neighbour graph in the `used` columns, joined where no valley parts them."""
    scaled, count = task.scaled, task.count
    values = np.ascontiguousarray(scaled[:, used])
    rows = np.flatnonzero(screening.well_observed(scaled, task.summary) & (values == values).any(1))
    if len(rows) < _LEAST_ROWS:
        return _one_cluster(scaled)
    values = screening.dithered(values[rows], rng)
    axes = screening.signal_axes(values, rng)  # before the fills, which make rows of the same donors alike
    values = completed(values, rng)
    points = values @ axes
    kept, node, nodes = _neighbour_graph(points)
    rows, values, points = rows[kept], values[kept], points[kept]

    pieces = nodes.communities(rng)
    earlier = None if task.earlier is None else task.earlier[rows]
    group = distinct(points, node, pieces, nodes.links, _SEPARATION, earlier=earlier)
    if not (solid := joining.solid(points, group[node], count or 1)[group]).all():
        kept = solid[node]
        rows, values, points, node = rows[kept], values[kept], points[kept], renumber(node[kept])
        pieces, group, nodes = pieces[solid], renumber(group[solid]), nodes.of(solid)
    family, gap = families(points, group[node], task.source[rows], values.shape[1])
    group = family[group]
    found, natural = int(group.max()) + 1, np.full(len(scaled), NOISE)
    natural[rows] = group[node]

    if count is None:
        group = joining.without_splinters(points, group[node], crowded=gap < _CROWDED)[group[node]]
    elif found < count and screening.only_noise(scaled[np.ix_(rows, used)], group[node], rng):
        group = group[node]
    elif found < count:
        group = joining.refined(points, nodes.parted(group).partition(count, rng)[node])
    else:
        # Modularity mends a wrong join, but would sooner halve a large cluster than keep a small one.
        choices = [joining.down_to(count, values, is_indicator(task.columns)[used], group[node], rng)[group]]
        choices += [nodes.partition(count, rng)] if found <= 2 * count else []
        group = min(choices, key=nodes.cut)[node]

    part = group if joining.convex(points, group) else renumber(pieces[node] * len(group) + group)
    owner = np.zeros(part.max() + 1, np.int64)
    owner[part] = group
    all_axes = np.zeros((len(used), axes.shape[1]), np.float32)
    all_axes[used] = axes
    model = prototypes(np.where(used, scaled[rows], np.float32(np.nan)), part, owner, all_axes, within(points, part))
    return Found(model, model.label(scaled)[0], natural, gap)


def _one_cluster(scaled: np.ndarray) -> Found:
    group, axes = np.zeros(len(scaled), np.int64), np.zeros((scaled.shape[1], 1), np.float32)
    model = prototypes(scaled, group, group[:1], axes, np.ones((1, 1)))
    return Found(model, model.label(scaled)[0], group)


def _neighbour_graph(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, Graph]:
    """Which points are no strays, the node of each of those, and the graph of the nodes."""
    near = nearest(squares(points, points), min(_NEIGHBOURS, len(points) // 3))
    kept = ~near.strays()
    reach = np.sqrt(near.square[:, (near.square.shape[1] - 1) // 2].clip(max=1e6)).astype(float)
    reach += 0.05 * np.median(reach) + 1e-3
    weight = np.exp(-near.square / reach[:, None] / reach[near.index]) + 1e-6
    weight /= weight.sum(1, keepdims=True)
    close, ends = edges(near, 4), edges(near, _NEIGHBOURS)
    node = renumber(np.where(kept, agglomerate(points, reach**2, close[kept[close].all(1)], _NODES), NOISE))
    inner, count = kept[ends].all(1), int(node.max()) + 1
    links = np.bincount(node[ends[inner]] @ [count, 1], weight.ravel()[inner], count**2).reshape(count, count)
    return kept, node[kept], graph((links + links.T).astype(np.float32), np.zeros(count, np.int64))
