"""One clustering from the sources' local clusters, which no paper here gives a rule for.

A local cluster travels as its pieces (micro-clusters, or the whole of a round cluster), so that a ring is matched by
where it lies and not by its centre. Pieces that add new ground become anchors, and a piece belongs to its nearest one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..base import NOISE, Clustering, Record, Summary
from ..columns import align, shared
from ..numeric.ward import cut, ward
from .geometry import distances, look_up, partial_assign
from .scaling import UnitScale

MOST_ANCHORS = 1024
_OVERLAP = 1 / 3


@dataclass(frozen=True)
class PieceDetail(Record):
    """What a summary of pieces holds besides their sizes, centres and spreads."""

    LEVELS = ("scale",)

    scale: UnitScale  # on the summary's columns, NaN for one that the source never sent
    radius: float  # the least reach of a piece, in that scale
    cluster: np.ndarray  # [piece]: the local cluster
    subspace: np.ndarray | None  # float32 [piece, column]: the algorithm's own weights, if it has any


@dataclass(frozen=True)
class Anchors(Record):
    LEVELS = ("scale",)

    scale: UnitScale
    centre: np.ndarray  # float32 [anchor, column], in that scale
    reach: np.ndarray  # [anchor]: root mean square over columns
    cluster: np.ndarray


def _pieces(summary: Summary, scale: UnitScale) -> tuple[np.ndarray, np.ndarray]:
    """The centre and reach of a summary's pieces in the common scale."""
    own: UnitScale = summary.detail.scale
    centre = scale.to_unit(align(summary.centre, summary.columns, scale.columns))
    known = max(1, np.isfinite(own.low).sum())
    spread = align(summary.spread, summary.columns, scale.columns) / scale.span
    stretch = align(own.high - own.low, summary.columns, scale.columns) / scale.span
    floor = summary.detail.radius**2 * np.nansum(stretch**2) / max(1, np.count_nonzero(stretch > 0))
    return centre, np.sqrt(np.maximum(np.nansum(spread**2, axis=1), max(floor, 1e-12)) / known)


def _anchor(summaries: Sequence[Summary], scale: UnitScale) -> tuple[Anchors, np.ndarray]:
    """The anchors, and the rows that each stands for."""
    centres = np.empty((0, len(scale.columns)), np.float32)
    reaches, sizes, groups = np.empty(0), np.empty(0), np.empty(0, np.int64)
    for summary in summaries:
        centre, reach = _pieces(summary, scale)
        nearest, gap = partial_assign(centre, centres)
        covered = gap <= np.maximum(reach, np.append(reaches, 0)[nearest])
        group, fresh = np.empty(len(centre), np.int64), groups.max(initial=-1) + 1
        for local in np.unique(summary.detail.cluster):
            own = summary.detail.cluster == local
            votes = np.bincount(groups[nearest[own & covered]], summary.size[own & covered], 1)
            if votes.sum() > _OVERLAP * summary.size[own].sum():
                group[own] = votes.argmax()
            else:
                group[own], covered[own] = fresh, False
                fresh += 1
        np.add.at(sizes, nearest[covered], summary.size[covered])
        new = np.flatnonzero(~covered)
        new = new[np.argsort(-summary.size[new], kind="stable")][: MOST_ANCHORS - len(centres)]
        centres, reaches = np.vstack([centres, centre[new]]), np.append(reaches, reach[new])
        sizes, groups = np.append(sizes, summary.size[new]), np.append(groups, group[new])
    return Anchors(scale, centres, reaches, np.unique(groups, return_inverse=True)[1]), sizes


def _regroup(anchors: Anchors, size: np.ndarray, clusters: int) -> np.ndarray:
    """Join the closest clusters, or divide the widest between their pieces, until there are as many as were asked."""
    group, known = anchors.cluster, np.isfinite(anchors.centre)
    mean = np.nansum(anchors.centre, axis=0) / np.maximum(known.sum(0), 1)
    gaps = distances(np.where(known, anchors.centre, mean))
    if group.max() + 1 < clusters:
        return cut(ward((gaps + 1e12 * (group[:, None] != group)) ** 2, size), clusters)
    order = np.argsort(group, kind="stable")
    starts = np.flatnonzero(np.diff(group[order], prepend=-1))
    between = np.minimum.reduceat(np.minimum.reduceat(gaps[np.ix_(order, order)], starts, 0), starts, 1)
    return cut(ward(between**2, np.bincount(group, size)), clusters)[group]


def place_pieces(anchors: Anchors, summary: Summary) -> np.ndarray:
    """The cluster of each piece. One from a source outside the sample may be far from all."""
    centre, reach = _pieces(summary, anchors.scale)
    nearest, gap = partial_assign(centre, anchors.centre)
    near = gap <= 2 * (reach + np.append(anchors.reach, 0)[nearest])
    return look_up(anchors.cluster, np.where(near, nearest, NOISE))


def _cluster_moments(summaries: Sequence[Summary], anchors: Anchors) -> tuple[np.ndarray, ...]:
    """Size, mean, variance and the algorithm's own column weights of each cluster."""
    columns, count = anchors.scale.columns, anchors.cluster.max(initial=-1) + 1
    size = np.zeros(count)
    mass, mean, scatter, subspace = np.zeros((4, count, len(columns)))
    for summary in summaries:
        member = (place_pieces(anchors, summary) == np.arange(count)[:, None]) * summary.size
        centre, spread = (
            align(part, summary.columns, columns).astype(np.float64) for part in (summary.centre, summary.spread)
        )
        known = np.isfinite(centre)
        offset = np.where(known, centre - anchors.scale.low, 0)
        size += member.sum(1)
        mass += member @ known
        mean += member @ offset
        scatter += member @ np.where(known, offset**2 + spread**2, 0)
        own = summary.detail.subspace
        subspace += member @ (known if own is None else align(own, summary.columns, columns, 0))
    with np.errstate(invalid="ignore"):
        mean /= mass
        return size, mean + anchors.scale.low, np.maximum(scatter / mass - mean**2, 0), subspace


def telling(size: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """How far each cluster's spread and place in each column differ from those of all rows: a Gaussian divergence."""
    mass = size[:, None] * np.isfinite(mean)
    with np.errstate(invalid="ignore", divide="ignore"):
        mass /= mass.sum(0)
        shift = (mean - np.nansum(mass * mean, axis=0)) ** 2
        overall = np.nansum(mass * (variance + shift), axis=0)
        ratio = np.maximum(variance / overall, 0.01)
        return np.nan_to_num(ratio + shift / overall - 1 - np.log(ratio), nan=0, posinf=0)


def _most_typical_first(summaries: Sequence[Summary]) -> list[Summary]:
    """The first sources set the clusters, so they should be large ones that found the usual number."""
    counts = [len(np.unique(summary.detail.cluster)) for summary in summaries]
    rows = [summary.size.sum() for summary in summaries]
    usual = np.quantile(counts, 0.6, weights=rows, method="inverted_cdf") if sum(rows) else 0
    ranks = [(abs(counts[at] - usual), -rows[at], own.source, own.window, at) for at, own in enumerate(summaries)]
    return [summaries[at] for *_, at in sorted(ranks)]


def merge_pieces(summaries: Sequence[Summary], clusters: int | None, ranked: bool) -> Clustering:
    """If `ranked`, the algorithm's column weights stand as they are. Otherwise they only say which columns count."""
    summaries = _most_typical_first(summaries)
    columns = shared((summary.columns, summary.size.sum()) for summary in summaries) if summaries else ()
    low = high = np.full(len(columns), np.nan)
    for summary in summaries:
        low = np.fmin(low, align(summary.detail.scale.low, summary.columns, columns))
        high = np.fmax(high, align(summary.detail.scale.high, summary.columns, columns))
    anchors, rows = _anchor(summaries, UnitScale(columns, low, high))
    group = _regroup(anchors, rows, clusters) if clusters and len(rows) else anchors.cluster
    anchors = Anchors(anchors.scale, anchors.centre, anchors.reach, group)
    size, mean, variance, subspace = _cluster_moments(summaries, anchors)
    weight = subspace if ranked else (subspace > 0) * (telling(size, mean, variance) + 1e-9)
    weight = np.where(weight.any(axis=1, keepdims=True), weight, 1.0)
    weight /= weight.sum(axis=1, keepdims=True)
    mean, spread, weight = (part.astype(np.float32) for part in (mean, np.sqrt(variance), weight))
    return Clustering(columns, size, mean, spread, weight, detail=anchors)
