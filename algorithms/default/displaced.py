"""Cluster sources that show the same clusters, each a little differently, by matching their micro-clusters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..base import Record
from ..columns import Columns, align
from .frames import Units
from .matching import matched
from .neighbours import completed
from .pool import Pool
from .projection import principal_axes, renumber, whitener, within
from .prototypes import Prototypes, prototypes
from .scaling import Scale, patched
from .valleys import distinct

_RANK = 96
_KEEP = 0.5  # the share of earlier windows in the metric
_SEPARATION = 2.7
_CLEARLY_ONE = 1.7
_LINKED = 0.002


@dataclass(frozen=True)
class Metric(Record):
    """What earlier windows taught, as covariances `factor.T @ factor` of scaled columns."""

    columns: Columns
    total: np.ndarray  # of the micro-clusters
    within: np.ndarray  # of the rows about their cluster's centre


def cluster(
    metric: Metric | None,
    pool: Pool,
    scaled: np.ndarray,
    scale: Scale,
    units: Units,
    count: int | None,
    rng: np.random.Generator,
) -> tuple[Metric, Prototypes, np.ndarray]:
    """The new metric, a classifier, and the cluster of each pooled row. `scaled` has those rows, filled."""
    summaries, columns = pool.summaries, pool.columns
    sizes = [len(summary.size) for summary in summaries]
    starts = np.cumsum([0, *sizes])
    centres = [align(units(s.centre, s.columns, s.detail.sample.frame), s.columns, columns) for s in summaries]
    centres = completed(scale(np.vstack(centres)), rng)
    node = starts[pool.owner] + pool.micro()
    follows = np.repeat([summary.detail.ordered for summary in summaries], sizes)
    follows[starts[:-1]] = False

    spanned = centres / np.float32(np.sqrt(len(centres)))
    if metric is not None:
        old = align(metric.total, metric.columns, columns, 0)
        spanned = np.vstack((spanned * np.float32(np.sqrt(1 - _KEEP)), old * np.float32(np.sqrt(_KEEP))))
    axes = principal_axes(spanned, _RANK, rng)
    scaled_filled = patched(scaled, centres, node)
    points, nodes = scaled_filled @ axes, centres @ axes
    known = None if metric is None else align(metric.within, metric.columns, columns, 0) @ axes

    def blended(scatter: np.ndarray) -> np.ndarray:
        return scatter if known is None else (1 - _KEEP) * scatter + _KEEP * (known.T @ known)

    gaps = points - nodes[node]
    graph = matched(nodes, blended(gaps.T @ gaps / (0.8 * len(gaps))), np.repeat(np.arange(len(sizes)), sizes), follows)
    group = None if count is None else graph.partition(count, rng)
    if group is None or distinct(points, node, group, graph.links, _CLEARLY_ONE, _LINKED).max() < group.max():
        found = distinct(points, node, graph.communities(rng), graph.links, _SEPARATION, _LINKED)
        if (
            group is None or found.max() >= group.max()
        ):  # modularity would sooner halve a large cluster than keep a small one
            group = graph.reduced(found, count or len(found))
    group = renumber(group[node])
    scatter = blended(within(points, group))
    spanned = spanned @ axes
    metric = Metric(columns, _factor(spanned.T @ spanned) @ axes.T, _factor(scatter) @ axes.T)
    return metric, prototypes(scaled, group, np.arange(group.max() + 1), axes, scatter), group


def _factor(scatter: np.ndarray) -> np.ndarray:
    return whitener(scatter, 1e-4).T @ scatter
