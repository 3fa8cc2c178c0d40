"""A revision of the catalogue: from the reservoir to clusters and their classifier."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..base import NOISE
from . import thresholds as t
from .classifier import Classifier, fitted
from .dense_regions import subspace_clusters
from .dwelling import steadied, traded
from .embedding import Embedding, embed, local_scatter
from .neighbours import nearest, squares
from .partition import Partition, partition
from .projection import overlap, renumber, whitener
from .reservoir import Reservoir
from .separation import Shape, corroborated
from .source_alignment import aligned, are_apart


class Revision(NamedTuple):
    classifier: Classifier
    cluster: np.ndarray  # of each point of the reservoir. It is negative for one in none
    stability: np.ndarray | None  # of each cluster, if there was a new partition


def repartitioned(reservoir: Reservoir, count: int | None, rng: np.random.Generator) -> Revision | None:
    """None if the points make no cluster."""
    if not len(order := _usable(reservoir)):
        return None
    sample, most = reservoir.take(order), count or t.MOST_CLUSTERS
    embedding = embed(sample, rng)
    view = embedding.view
    choices = {"sources": "as they are" if view.floor is None else "each standardised"}
    if model := subspace_clusters(embedding.rows, count, rng):
        if model.clusters == 1 or model.tight.mean() < t.ONE_SUBSPACE:
            classifier = Classifier(view, model, choices | {"partition": "dense regions"})
            return Revision(classifier, classifier.of_points(reservoir).cluster, np.ones(model.clusters))
        gain = np.where(np.isin(np.arange(len(view.columns)), model.columns), view.scale.gain, 0)
        embedding = embed(sample, rng, replace(view, scale=replace(view.scale, gain=gain)))

    smooth = _with_holds_blurred(embedding, sample, rng)
    kept, copy, group, scatter = _distinct_points(smooth, sample)
    wanted = count and max(count - group.max() - 1, 1)
    found, is_aligned = _partitioned(smooth, sample, kept, scatter, wanted, rng)
    group = np.where(copy >= 0, found.group[copy] + group.max() + 1, group if found.group.max() + 1 < most else NOISE)
    group = _large_enough(_with_clear_clusters(embedding.rows, renumber(group), sample.cluster, most), sample, most)
    if group.max() < 0:
        return None
    choices |= {"partition": found.method} | ({"sources": "aligned"} if is_aligned and view.floor is None else {})
    cluster = np.full(len(reservoir), NOISE)
    model, cluster[order] = fitted(embedding, group, rng)
    return Revision(Classifier(embedding.view, model, choices), cluster, _stability(group, kept, found.rivals))


def refitted(reservoir: Reservoir, old: Classifier, rng: np.random.Generator) -> Revision:
    """For the clusters as they stand in the reservoir."""
    cluster, order = np.where(reservoir.cluster < 0, reservoir.cluster, renumber(reservoir.cluster)), _usable(reservoir)
    embedding = embed(reservoir.take(order), rng, old.view if old.view.columns == reservoir.columns else None)
    model, cluster[order] = fitted(embedding, cluster[order], rng)
    return Revision(replace(old, view=embedding.view, model=model), cluster, None)


def _with_holds_blurred(embedding: Embedding, sample: Reservoir, rng: np.random.Generator) -> Embedding:
    """Slow sensors' readings are repeated beside those of fast ones, and each repeat would pass for a cluster.

    So the columns that hold their readings get fresh noise, as large as the steps between their readings.
    """
    rows = embedding.rows[np.sort(np.unique(_fingerprints(sample.values), return_index=True)[1])]
    steps = np.abs(np.diff(rows, axis=0))
    repeats, changes = steps == 0, steps > 0
    is_held = (changes[:-1] & repeats[1:]).sum(0) > t.HOLD_ODDS * (changes[:-1] & changes[1:]).sum(0)
    # A state or a set point comes back to its few values, and a reading seldom does.
    levels = (np.diff(np.sort(rows, axis=0), axis=0) > 0).sum(0)
    is_slow = is_held & (levels >= t.GRADED) & (levels > t.NEW_LEVELS * changes.sum(0))
    if is_slow.sum() < 2:
        return embedding
    distinct = np.unique(_fingerprints(embedding.rows[:, is_slow]), return_index=True)[1]
    readings = embedding.filled[np.ix_(distinct, is_slow)]
    near = nearest(squares(readings, readings), t.LOCAL_STEPS)
    noise = np.zeros(len(is_slow), np.float32)
    noise[is_slow] = np.median(np.abs(readings[:, None] - readings[near.index]), axis=(0, 1)) * t.HOLD_BLUR
    return replace(embedding, filled=embedding.filled + noise * rng.standard_normal(embedding.filled.shape, np.float32))


def _distinct_points(embedding: Embedding, sample: Reservoir) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The points to partition: each row once, however often it is repeated, and no stray.

    Then each point's place among those, or -1. Then a group for each much repeated stray, as when machines are off.
    Then the local scatter.
    """
    _, first, copy = np.unique(_fingerprints(sample.values), return_index=True, return_inverse=True)
    if len(first) < t.FEW_POINTS:  # then the repeats are the data
        first = copy = np.arange(len(sample))
    points, is_stray = embedding.points[first], np.zeros(len(first), bool)
    near = nearest(squares(points, points), t.FEW_POINTS)
    if len(first) >= 2 * t.FEW_POINTS:
        reach = np.sqrt(near.square[:, t.LEAST_ROWS - 1])
        around = np.median(reach[near.index], axis=1) + np.quantile(reach, 0.75) / t.STRAY + 1e-30
        middle, high = np.quantile(reach / around, (0.5, 0.9))  # in many columns, all ratios lie near each other
        is_stray = reach > min(t.STRAY, high + t.STRAY_SPREADS * (high - middle)) * around
    kept = np.sort(first[~is_stray])
    is_held = is_stray & (np.bincount(copy, sample.size) > max(t.HELD * sample.size.sum(), t.BIRTH_ROWS))
    place = np.where(is_stray, -1, np.searchsorted(kept, first))
    scatter = local_scatter(points, near, np.flatnonzero(~is_stray))
    return kept, place[copy], renumber(np.where(is_held[copy], copy, NOISE)), scatter


def _partitioned(
    embedding: Embedding,
    sample: Reservoir,
    kept: np.ndarray,
    scatter: np.ndarray,
    count: int | None,
    rng: np.random.Generator,
) -> tuple[Partition, bool]:
    """Of the `kept` points. Also whether the sources were aligned."""
    plain, source, before = embedding.points[kept], renumber(sample.source[kept]), sample.cluster[kept]
    is_aligned = source.max() > 0 and len(plain) >= 2 * t.ANCHOR_POINTS and not are_apart(plain, source, rng)
    points = aligned(plain, scatter, source, rng) if is_aligned else plain @ whitener(scatter, t.SHRINKAGE)
    found = partition(points, count, before, rng)
    if count is not None:
        group = traded(plain, source, found.group, before, count)
    else:
        group = corroborated(embedding.rows[kept], found.group, source, before) if source.max() > 0 else found.group
    return found._replace(group=steadied(points, source, group)), bool(is_aligned)


def _usable(reservoir: Reservoir) -> np.ndarray:
    """The points that have a cell, by source and then in time order."""
    order = np.argsort(reservoir.source, kind="stable")
    return order[~np.all(np.isnan(reservoir.values), axis=1)[order]]


def _fingerprints(values: np.ndarray) -> np.ndarray:
    """Equal for exact repeats, which count once however often a reading is held."""
    bits = np.ascontiguousarray(values).view(np.uint32)
    return bits @ np.random.default_rng(0).integers(1 << 63, size=bits.shape[1], dtype=np.uint64)


def _with_clear_clusters(rows: np.ndarray, group: np.ndarray, before: np.ndarray, most: int) -> np.ndarray:
    """A cluster that stands clear of the group that would take it in stays a cluster."""
    group = group.copy()
    for cluster in np.argsort(np.bincount(before[before >= 0])):
        own = (before == cluster) & (group >= 0)
        if own.any() and group.max() + 1 < most:
            host = group == np.bincount(group[own]).argmax()
            rest = host & ~own & (before >= 0)
            if rest.any() and Shape.of(rows[own & host]).stands_clear_of(Shape.of(rows[rest]), 1 / t.HABIT):
                group[own & host] = group.max() + 1
    return renumber(group)


def _large_enough(group: np.ndarray, sample: Reservoir, most: int) -> np.ndarray:
    rows = np.bincount(group + 1, sample.size / sample.fade)[1:]
    kept = np.zeros(len(rows) + 1, bool)
    kept[np.argsort(-rows, kind="stable")[: min(most, np.count_nonzero(rows >= t.LEAST_ROWS))]] = True
    return renumber(np.where(kept[group], group, NOISE))


def _stability(group: np.ndarray, kept: np.ndarray, rivals: list[np.ndarray]) -> np.ndarray:
    """Each cluster's Jaccard index with its best match, on average over the partitions of the `kept` points."""
    stability, own = np.ones(group.max() + 1), group[kept]
    if rivals and (seen := own >= 0).any():
        tables = [overlap(own[seen], rival[seen]) for rival in rivals]
        matches = [(table / np.maximum(table.sum(0) + table.sum(1)[:, None] - table, 1)).max(1) for table in tables]
        stability[np.unique(own[seen])] = np.mean(matches, axis=0)[np.unique(own[seen])]
    return stability
