"""Cluster the rows of all sources as one."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ..base import NOISE
from ..columns import Columns, parse
from .communities import Graph, graph
from .neighbours import agglomerate, completed, edges, nearest, squares
from .projection import group_means, principal_axes, renumber, whitener, within
from .prototypes import Prototypes, prototypes
from .scaling import moments, patched, some
from .subspaces import Subspaces, mine
from .valleys import distinct

_RANK = (8, 48)
_NEIGHBOURS = 10
_NODES = 256
_LEAST_ROWS = 6
# The halves of a Gaussian lie 2.65 deviations apart, and those of an even spread 3.46. In a few dimensions, and in
# more, where cuts are rougher.
_SEPARATION = (3.6, 3.15)
_MANY = 10
_COARSE = 2.5
_LINK = 0.25
_EM = 12


class Found(NamedTuple):
    classifier: Prototypes | Subspaces
    group: np.ndarray  # each row's cluster, or NOISE
    distinct: int  # how many clusters the rows show by themselves, whatever number was asked for


def cluster(
    scaled: np.ndarray, source: np.ndarray, columns: Columns, count: int | None, rng: np.random.Generator
) -> Found:
    every = np.ones(len(columns), bool)
    by_neighbours = partial(_by_neighbours, scaled, _well_observed(scaled, source), count, rng)
    mined = mine(scaled, count) if len(columns) >= 6 and len(scaled) >= 64 else None
    if mined and mined[0].tight.sum(1).mean() <= len(columns) / 2 and mined[2] > 0.25 + 2 * _correlation(scaled, rng):
        model, group, _ = mined
        if model.clusters > 1 and model.tight.mean() >= 0.6:  # one subspace for all, in which any shape will do
            return by_neighbours(np.isin(np.arange(len(columns)), model.columns))
        if np.mean(group < 0) > 0.1 and (found := by_neighbours(every)).distinct > model.clusters:
            return found
        return Found(model, group, model.clusters)

    lone = _lone_switches(scaled, columns, rng)
    if lone.any():
        found = _one_cluster(scaled) if lone.all() else by_neighbours(~lone)
        few = len({parse(columns[index])[0] for index in np.flatnonzero(lone)}) <= 2
        if found.distinct >= (count or 2) or not (few or (count and lone.all())):
            return found
    return by_neighbours(every)


def _one_cluster(scaled: np.ndarray) -> Found:
    group, axes = np.zeros(len(scaled), np.int64), np.zeros((scaled.shape[1], 1), np.float32)
    model = prototypes(scaled, group, group[:1], axes, np.ones((1, 1)))
    return Found(model, model.label(scaled)[0], 1)


def _lone_switches(scaled: np.ndarray, columns: Columns, rng: np.random.Generator) -> np.ndarray:
    """The two-valued columns that go with no other column. Each would cut every cluster in two."""
    low, high = np.fmin.reduce(scaled), np.fmax.reduce(scaled)
    lone = ~((scaled > low) & (scaled < high)).any(0) & (low < high)
    switches, partners = np.flatnonzero(lone), some(len(columns), 512, rng)
    if len(switches) and len(scaled) >= 64:
        standard = _standard(scaled)
        relation = np.abs(standard[:, switches].T @ standard[:, partners]) / np.sqrt(len(scaled))
        name = np.unique([parse(column)[0] for column in columns], return_inverse=True)[1]
        lone[switches] = (relation * (name[switches, None] != name[partners])).max(1) < 5
        return lone
    return np.zeros_like(lone)


def _standard(scaled: np.ndarray) -> np.ndarray:
    _, mean, deviation = moments(scaled)
    return patched((scaled - mean) / (deviation + np.float32(1e-9)))


def _dithered(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Spread counts and rounded readings over their step, or each point of a narrow lattice would be a cluster."""
    steps = np.diff(np.sort(values, axis=0), axis=0)
    rising = steps > 1e-5
    step = [np.median(gaps[up]) if up.sum() >= 5 else 0 for gaps, up in zip(steps.T, rising.T, strict=True)]
    return values + (rng.random(values.shape, np.float32) - 0.5) * np.array(step, np.float32)


def _correlation(scaled: np.ndarray, rng: np.random.Generator) -> float:
    """The log likelihood that a row gains from the linear relations between columns."""
    standard = _standard(scaled)
    points = standard @ principal_axes(standard, 24, rng, 2)
    variance = np.linalg.eigvalsh(points.T @ points / len(points))
    variance = variance[variance > 1.15 * (1 + np.sqrt(scaled.shape[1] / len(scaled))) ** 2]
    return float(np.sum(variance - 1 - np.log(variance)) / 2)


def _by_neighbours(
    scaled: np.ndarray, learnable: np.ndarray, count: int | None, rng: np.random.Generator, used: np.ndarray
) -> Found:
    values = np.ascontiguousarray(scaled[:, used])
    rows = np.flatnonzero(learnable & (values == values).any(1))
    if len(rows) < _LEAST_ROWS:
        return _one_cluster(scaled)
    values = completed(_dithered(values[rows], rng) if values.shape[1] <= 8 else values[rows], rng)
    axes = _signal_axes(values, rng)
    points = values @ axes
    kept, node, nodes = _neighbour_graph(points)
    rows, points = rows[kept], points[kept]

    pieces = nodes.communities(rng)
    group = distinct(points, node, pieces, nodes.links, _SEPARATION[points.shape[1] > 3])
    if not (solid := _solid(points, group[node])[group]).all():
        kept = solid[node]
        rows, points, node = rows[kept], points[kept], renumber(node[kept])
        pieces, group, nodes = pieces[solid], renumber(group[solid]), nodes.of(solid)
    found = int(group.max()) + 1
    if found == 1 and count and values.shape[1] >= 8 and not _correlation(scaled[:, used], rng):
        count = 1  # pure noise
    if count and found < count:
        group = _refined(points, nodes.partition(count, rng)[node])
    else:
        choices = [_coarser(points, group[node], count)[group]]
        if count and found <= 2 * count:
            choices.append(nodes.partition(count, rng))
        group = min(choices, key=nodes.cut)[node]

    all_axes = np.zeros((len(used), axes.shape[1]), np.float32)
    all_axes[used] = axes
    part, owner = group, np.arange(group.max() + 1)
    if np.mean(_scores(points, group).argmax(1) == group) < 0.97:  # not convex, so each gets several prototypes
        part = renumber(pieces[node] * len(owner) + group)
        owner = np.zeros(part.max() + 1, np.int64)
        owner[part] = group
    model = prototypes(np.where(used, scaled[rows], np.float32(np.nan)), part, owner, all_axes, within(points, part))
    return Found(model, model.label(scaled)[0], found)


def _well_observed(scaled: np.ndarray, source: np.ndarray) -> np.ndarray:
    """The rows to learn shapes from. A row with a hole and few cells would be filled to a place between clusters."""
    cells, most = np.count_nonzero(scaled == scaled, axis=1), np.zeros(source.max() + 1, int)
    np.maximum.at(most, source, cells)
    lacking = most[source] - cells
    return (cells >= 8) | (lacking <= np.sort(lacking)[min(len(cells) - 1, max(len(cells) // 4, 150))])


def _signal_axes(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The principal axes, less those of wide rows that hold no more than noise would."""
    least, most = _RANK
    axes = principal_axes(values, most, rng, 2)
    if values.shape[1] <= most:
        return axes
    points = values @ axes
    variance, turn = np.linalg.eigh(points.T @ points)
    rest = max(float(np.square(values).sum() - variance[-least:].sum()), 0) / (values.shape[1] - least)
    edge = rest * (1 + np.sqrt(values.shape[1] / len(values))) ** 2
    return axes @ turn[:, -max(least, np.count_nonzero(variance > edge)) :]


def _neighbour_graph(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, Graph]:
    """Which points are no strays, the node of each of those, and the graph of the nodes."""
    near = nearest(squares(points, points), min(_NEIGHBOURS, len(points) // 3))
    kept = ~near.strays()
    reach = np.sqrt(near.square[:, (near.square.shape[1] - 1) // 2].clip(max=1e6)).astype(float)
    reach += 0.05 * np.median(reach) + 1e-3
    weight = np.exp(-near.square / reach[:, None] / reach[near.index]) + 1e-6
    weight /= weight.sum(1, keepdims=True) + 1e-9
    close, ends = edges(near, 4), edges(near, _NEIGHBOURS)
    node = renumber(np.where(kept, agglomerate(points, reach**2, close[kept[close].all(1)], _NODES), NOISE))
    inner, count = kept[ends].all(1), int(node.max()) + 1
    links = np.bincount(node[ends[inner]] @ [count, 1], weight.ravel()[inner], count**2).reshape(count, count)
    return kept, node[kept], graph((links + links.T).astype(np.float32), np.zeros(count, np.int64))


def _solid(points: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Which groups are clusters: not a handful of rows, nor a thin scatter over much of the space."""
    size = np.bincount(group)
    width = np.bincount(group, np.square(points - group_means(points, group)[group]).sum(1)) / size
    scattered = (
        (size < 0.04 * len(group)) & (width > 6 * np.median(width[group])) & (width > 0.05 * points.var(0).sum())
    )
    return (size == size.max()) | ((size >= np.clip(len(group) / 60, 3, 8)) & ~scattered)


def _coarser(points: np.ndarray, group: np.ndarray, count: int | None) -> np.ndarray:
    """Join the nearest groups: down to `count`, or, if there are many, those within the width of the widest."""
    centre, size = group_means(points, group).astype(float), np.bincount(group).astype(float)
    reach = np.inf
    if count is None:
        if len(size) <= _MANY:
            return np.arange(len(size))
        count, gaps = _MANY, points - centre[group]
        width = [np.linalg.norm(gaps[group == g], 2) ** 2 / size[g] for g in range(len(size))]
        reach = _COARSE**2 * np.quantile(np.repeat(width, size.astype(int)), 0.9)
    alive = owner = np.arange(len(size))
    while len(alive) > count:
        square = squares(centre[alive], centre[alive])
        cost = square * (1 / (1 / size[alive] + 1 / size[alive, None])) ** _LINK
        cost[(square > reach) | np.eye(len(alive), dtype=bool)] = np.inf
        if not np.isfinite(cost.min()):
            break
        a, b = alive[list(divmod(cost.argmin(), len(alive)))]
        centre[a] = np.average(centre[[a, b]], axis=0, weights=size[[a, b]])
        size[a] += size[b]
        owner, alive = np.where(owner == b, a, owner), alive[alive != b]
    return renumber(owner)


def _scores(points: np.ndarray, group: np.ndarray) -> np.ndarray:
    white = points @ whitener(within(points, group), 0.03)
    return -squares(white, group_means(white, group)) / 2


def _refined(points: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Expectation-maximisation for Gaussians with one covariance, unless a cluster would be lost."""
    share, scatter = np.eye(group.max() + 1, dtype=np.float32)[group], points.T @ points
    for _ in range(_EM):
        size = share.sum(0) + 1e-6
        centre = share.T @ points / size[:, None]
        white = whitener((scatter - (centre.T * size) @ centre) / len(points), 0.02)
        places = centre @ white
        score = points @ (white @ places.T) - np.square(places).sum(1) / 2
        share = np.exp(np.maximum(score - score.max(1, keepdims=True), -30))
        share /= share.sum(1, keepdims=True)
    refined = share.argmax(1)
    return refined if np.bincount(refined, minlength=share.shape[1]).min() else group
