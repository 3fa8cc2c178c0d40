"""From the reservoir to clusters, and from clusters to a classifier."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..base import NOISE, Record
from ..columns import align
from . import thresholds as t
from .communities import Graph
from .dense_regions import Subspaces, subspace_clusters
from .dwelling import steadied, traded
from .embedding import Embedding, View, embed, local_scatter
from .history import FilledRows
from .kmeans import kmeans
from .neighbours import nearest, squares
from .partition import FEW_POINTS, partition
from .projection import overlap, principal_axes, renumber, whitener, within
from .prototypes import Labels, Prototypes, prototypes
from .reservoir import UNFAMILIAR, Reservoir
from .scaling import patched
from .separation import Shape, corroborated, distinct
from .source_alignment import aligned, are_apart

TRIES = 16  # groups of unfamiliar points that are examined at a time, the largest first


@dataclass(frozen=True)
class Classifier(Record):
    LEVELS = ("view",)

    view: View
    model: Prototypes | Subspaces
    choices: dict[str, str]  # what the revision chose, for the diagnostics

    def of_points(self, reservoir: Reservoir) -> Labels:
        holes = align(reservoir.holes, reservoir.columns, self.view.columns)
        return self.model.label(self.view.of_points(reservoir.values, reservoir), True, holes)

    def of_rows(self, rows: FilledRows, in_order: bool) -> Labels:
        holes = None if rows.holes is None else align(rows.unpacked_holes(), rows.columns, self.view.columns)
        return self.model.label(self.view.of_rows(rows.values, rows.columns, rows.frame), in_order, holes)

    @property
    def can_grow(self) -> bool:
        """Whether a cluster can be added without a new partition."""
        return isinstance(self.model, Prototypes)


class Revision(NamedTuple):
    classifier: Classifier
    cluster: np.ndarray  # of each point of the reservoir, or NOISE
    stability: np.ndarray | None  # of each cluster, if there was a new partition


def repartitioned(reservoir: Reservoir, count: int | None, rng: np.random.Generator) -> Revision | None:
    """None if no row has a cell."""
    order = _usable(reservoir)
    if not len(order):
        return None
    sample = reservoir.take(order)
    embedding = embed(sample, rng)
    choices = {"sources": "as they are" if embedding.view.floor is None else "each standardised"}
    if model := subspace_clusters(embedding.rows, count, rng):
        if model.clusters > 1 and model.tight.mean() >= 0.6:  # one subspace for all, in which any shape will do
            scale = embedding.view.scale
            gain = np.where(np.isin(np.arange(len(scale.gain)), model.columns), scale.gain, 0)
            embedding = embed(sample, rng, replace(embedding.view, scale=replace(scale, gain=gain)))
        else:
            classifier = Classifier(embedding.view, model, choices | {"partition": "dense regions"})
            return Revision(classifier, classifier.of_points(reservoir).cluster, np.ones(model.clusters))

    _, kept, copy = np.unique(_fingerprints(sample.values), return_index=True, return_inverse=True)
    kept, copy = np.sort(kept), np.argsort(np.argsort(kept))[copy]
    if len(kept) < FEW_POINTS:  # then the repeats are the data
        kept = copy = np.arange(len(sample))
    plain, source = embedding.points[kept], renumber(sample.source[kept])
    if source.max() > 0 and len(plain) >= 2 * t.ANCHOR_POINTS and not are_apart(plain, source, rng):
        points = aligned(plain, local_scatter(plain), source, rng)
        choices["sources"] = "aligned" if embedding.view.floor is None else "each standardised"
    else:
        points = plain @ whitener(local_scatter(plain), t.SHRINKAGE)
    incumbent = _incumbent(points, sample.cluster[kept])
    found = partition(points, count, incumbent, rng)
    group = found.group if count is None else traded(plain, source, found.group, incumbent, count)
    group = steadied(points, source, group)[copy]
    if count is None and source.max() > 0:
        group = corroborated(embedding.rows, group, sample.source, sample.cluster)
    group = _with_clear_clusters(embedding.rows, group, sample.cluster, count or t.MOST_CLUSTERS)
    group = _without_strays(embedding, group, sample)
    if group.max() < 0:
        return None
    stability = _stability(group[kept], found.rivals)
    classifier = Classifier(embedding.view, _prototypes(embedding, group, rng), choices | {"partition": found.method})
    cluster = np.full(len(reservoir), NOISE)
    cluster[order] = group
    return Revision(classifier, cluster, stability)


def refitted(reservoir: Reservoir, old: Classifier, rng: np.random.Generator) -> Revision:
    """For the clusters as they stand in the reservoir."""
    cluster, order = np.where(reservoir.cluster < 0, reservoir.cluster, renumber(reservoir.cluster)), _usable(reservoir)
    embedding = embed(reservoir.take(order), rng, old.view if old.view.columns == reservoir.columns else None)
    return Revision(replace(old, view=embedding.view, model=_prototypes(embedding, cluster[order], rng)), cluster, None)


def with_newborn(
    reservoir: Reservoir, classifier: Classifier, shapes: Sequence[Shape], rng: np.random.Generator
) -> Reservoir:
    """Each group of unfamiliar points that stands clear of every cluster's shape becomes a cluster."""
    odd = reservoir.take(places := np.flatnonzero(reservoir.cluster == UNFAMILIAR))

    def is_enough(members: np.ndarray) -> bool:
        return np.count_nonzero(members) >= t.BIRTH_POINTS and odd.size @ members >= t.BIRTH_ROWS

    if not is_enough(odd.cluster == UNFAMILIAR):
        return reservoir
    rows, points = classifier.view.of_points(odd.observed, odd), patched(classifier.view.of_points(odd.values, odd))
    points = points - points.mean(0)
    points = points @ principal_axes(points, t.LOCAL_AXES, rng)
    graph = Graph.of(points, t.BIRTH_POINTS - 1)
    group = distinct(points, graph.communities(t.COARSE[1], rng), graph, t.SEPARATION)
    cluster, shapes = reservoir.cluster.copy(), list(shapes)
    # A step in one column is too small to show among neighbours, so each source's points are tried as a group too.
    for key in (group, odd.source):
        for each in np.argsort(-np.bincount(key), kind="stable")[:TRIES]:
            members = (key == each) & (cluster[places] == UNFAMILIAR)
            if is_enough(members) and all(map((shape := Shape.of(rows[members])).stands_clear_of, shapes)):
                cluster[places[members]] = len(shapes)
                shapes.append(shape)
    return replace(reservoir, cluster=cluster)


def _usable(reservoir: Reservoir) -> np.ndarray:
    """The points that have a cell, by source and then in time order."""
    order = np.argsort(reservoir.source, kind="stable")
    return order[~np.isnan(reservoir.values).all(1)[order]]


def _fingerprints(values: np.ndarray) -> np.ndarray:
    """Equal for exact repeats, which count once however often a reading is held."""
    bits = np.ascontiguousarray(values).view(np.uint32)
    return bits @ np.random.default_rng(0).integers(1 << 63, size=bits.shape[1], dtype=np.uint64)


def _incumbent(points: np.ndarray, cluster: np.ndarray) -> np.ndarray | None:
    """The catalogue's own partition, in which a point that fitted nothing joins its nearest."""
    if not (known := cluster >= 0).any():
        return None
    cluster = cluster.copy()
    cluster[~known] = cluster[known][squares(points[~known], points[known]).argmin(1)]
    return renumber(cluster)


def _with_clear_clusters(rows: np.ndarray, group: np.ndarray, before: np.ndarray, most: int) -> np.ndarray:
    """A cluster that stands clear of the group that would take it in stays a cluster."""
    group = group.copy()
    for cluster in np.argsort(np.bincount(before[before >= 0])):
        own = before == cluster
        if own.any() and group.max() + 1 < most:
            rest = (group == np.bincount(group[own]).argmax()) & ~own & (before >= 0)
            if rest.any() and Shape.of(rows[own]).stands_clear_of(Shape.of(rows[rest]), 1 / t.HABIT):
                group[own] = group.max() + 1
    return renumber(group)


def _without_strays(embedding: Embedding, group: np.ndarray, sample: Reservoir) -> np.ndarray:
    """Less the points that lie far outside their group, and the groups that are then too small."""
    points = embedding.points
    if len(points) >= 16:
        near = nearest(squares(points, points), 8)
        reach = np.sqrt(near.square[:, 2])
        group = np.where(reach > 2.5 * np.median(reach[near.index], axis=1) + np.median(reach), NOISE, group)
    rows = np.bincount(group + 1, sample.size / sample.fade)[1:]
    kept = np.zeros(len(rows) + 1, bool)
    kept[np.argsort(-rows, kind="stable")[: np.count_nonzero(rows >= t.LEAST_ROWS)]] = True
    return renumber(np.where(kept[group], group, NOISE))


def _stability(group: np.ndarray, rivals: list[np.ndarray]) -> np.ndarray:
    """Each cluster's Jaccard index with its best match, on average over the partitions that were on offer."""
    matches = []
    for rival in rivals or [np.maximum(group, 0)]:
        table = overlap(group[group >= 0], rival[group >= 0])
        matches.append((table / np.maximum(table.sum(0) + table.sum(1)[:, None] - table, 1)).max(1))
    return np.mean(matches, axis=0)


def _prototypes(embedding: Embedding, cluster: np.ndarray, rng: np.random.Generator) -> Prototypes:
    """Each cluster in a few parts, so that it may have any shape."""
    members = np.flatnonzero(cluster >= 0)
    points, cluster = embedding.points[members], cluster[members]
    scatter = within(points, cluster)
    points = points @ whitener(scatter, t.SHRINKAGE)
    part, owners = np.zeros(len(members), np.int64), []
    per_part = max(t.PROTOTYPE_POINTS, len(members) / t.PROTOTYPES)
    for index in range(cluster.max() + 1):
        own = cluster == index
        parts = kmeans(points[own], int(own.sum() / per_part), rng, 3)
        part[own] = parts + len(owners)
        owners += [index] * (parts.max() + 1)
    return prototypes(embedding.rows[members], part, np.array(owners), embedding.axes, scatter, embedding.blur)
