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
from .projection import followed_axes, principal_axes, renumber, whitener, within
from .prototypes import Prototypes, prototypes
from .scaling import Scale, patched
from .valleys import distinct

_RANK = 96
_KEEP = 0.5  # the share of earlier windows in the metric
# Groups that several sources repeat need a shallower valley than those of one cloud of rows.
_SEPARATION = 2.6
_LINKED = 0.002


@dataclass(frozen=True)
class Metric(Record):
    """What earlier windows taught, on scaled columns. A covariance is kept as `factor.T @ factor`."""

    columns: Columns
    total: np.ndarray  # covariance of the micro-clusters
    within: np.ndarray  # covariance of the rows about their cluster's centre
    slope: np.ndarray  # [cluster, column] and [cluster]: the last window's discriminant
    bias: np.ndarray

    def on(self, columns: Columns) -> Metric:
        total, inner, slope = (align(part, self.columns, columns, 0) for part in (self.total, self.within, self.slope))
        return Metric(columns, total, inner, slope, self.bias)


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

    spanned, earlier, known = centres / np.float32(np.sqrt(len(centres))), None, None
    if metric is None:
        axes = principal_axes(spanned, _RANK, rng)
    else:
        metric = metric.on(columns)
        spanned = np.vstack((spanned * np.float32(np.sqrt(1 - _KEEP)), metric.total * np.float32(np.sqrt(_KEEP))))
        whole = len(metric.total) >= min(_RANK, len(centres)) and len(columns) > _RANK
        axes = followed_axes(spanned, metric.total.T) if whole else principal_axes(spanned, _RANK, rng)
        earlier, known = (centres @ metric.slope.T + metric.bias).argmax(1), metric.within @ axes
        known = known.T @ known
    spanned = spanned @ axes
    points, nodes = patched(scaled, centres, node) @ axes, spanned[: len(centres)]
    nodes = nodes * np.float32(np.sqrt(len(centres) / (1 if metric is None else 1 - _KEEP)))

    def blended(scatter: np.ndarray) -> np.ndarray:
        return scatter if known is None else (1 - _KEEP) * scatter + _KEEP * known

    gaps = points - nodes[node]
    source = np.repeat(np.arange(len(sizes)), sizes)
    graph = matched(nodes, blended(gaps.T @ gaps / (0.8 * len(gaps))), source, follows, earlier)
    if count is None:
        group = distinct(points, node, graph.unparted(graph.communities(rng)), graph.links, _SEPARATION, _LINKED)
    else:
        group = graph.partition(count, rng)

    group = renumber(group[node])
    scatter = blended(within(points, group))
    model = prototypes(scaled, group, np.arange(group.max() + 1), axes, scatter)
    total, inner = _factor(spanned.T @ spanned) @ axes.T, _factor(scatter) @ axes.T
    return Metric(columns, total, inner, model.slope.T, model.bias), model, group


def _factor(scatter: np.ndarray) -> np.ndarray:
    return whitener(scatter, 1e-4).T @ scatter
