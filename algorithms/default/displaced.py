"""Cluster sources that show the same clusters, each a little differently, by matching their micro-clusters."""

from __future__ import annotations

from dataclasses import dataclass, replace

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

NODES = 640
_RANK = 96
_KEEP = 0.5  # the share of earlier windows in the metric
# Groups that several sources repeat need a shallower valley than those of one cloud of rows.
_SEPARATION = 2.6
_LINKED = 0.002
_WITNESS_CELLS = 1 << 20
_YOUNG = 6
_REVIEW = 32


@dataclass(frozen=True)
class Nodes(Record):
    """The micro-clusters of one summary."""

    centre: np.ndarray  # scaled
    ordered: bool


@dataclass(frozen=True)
class Metric(Record):
    """What earlier windows taught, on scaled columns. A covariance is kept as `factor.T @ factor`."""

    columns: Columns
    windows: int
    total: np.ndarray  # covariance of the micro-clusters
    within: np.ndarray  # covariance of the rows about their cluster's centre
    slope: np.ndarray  # [cluster, column] and [cluster]: the last window's discriminant
    bias: np.ndarray
    witnesses: tuple[Nodes, ...]  # newest first, and only when a review is near

    def on(self, columns: Columns) -> Metric:
        total, inner, slope = (align(part, self.columns, columns, 0) for part in (self.total, self.within, self.slope))
        witnesses = tuple(replace(old, centre=align(old.centre, self.columns, columns, 0)) for old in self.witnesses)
        return Metric(columns, self.windows, total, inner, slope, self.bias, witnesses)


def _reviewed(window: int) -> bool:
    """Whether the micro-clusters of the windows before are clustered too, so that a poor start does not last."""
    return window < _YOUNG or window % _REVIEW == 0


def cluster(
    metric: Metric | None,
    pool: Pool,
    scaled: np.ndarray,
    scale: Scale,
    units: Units,
    count: int | None,
    rng: np.random.Generator,
) -> tuple[Metric, Prototypes, np.ndarray, bool]:
    """The new metric, a classifier, each pooled row's cluster, and whether far fewer than `count` were distinct.

    `scaled` has the pooled rows, filled.
    """
    summaries, columns = pool.summaries, pool.columns
    metric = metric and metric.on(columns)
    window = metric.windows if metric else 0
    starts = np.cumsum([0, *(len(summary.size) for summary in summaries)])
    centres = [align(units(s.centre, s.columns, s.detail.sample.frame), s.columns, columns) for s in summaries]
    centres = completed(scale(np.vstack(centres)), rng)
    node = starts[pool.owner] + pool.micro()
    blocks = [Nodes(part, s.detail.ordered) for part, s in zip(np.split(centres, starts[1:-1]), summaries, strict=True)]
    remembered = [*blocks, *(metric.witnesses if metric else ())]
    room = max(len(centres), min(NODES, _WITNESS_CELLS // len(columns)))
    remembered = remembered[: np.count_nonzero(np.cumsum([len(block.centre) for block in remembered]) <= room)]

    axes, total = _axes(centres, metric, rng)
    points, nodes = patched(scaled, centres, node) @ axes, centres @ axes
    known = np.zeros((1, axes.shape[1]), np.float32) if metric is None else metric.within @ axes
    known = known.T @ known
    reviewed = _reviewed(window)
    if reviewed:
        blocks, centres = remembered, np.vstack([block.centre for block in remembered])
        nodes = centres @ axes
    earlier = None if metric is None else (centres @ metric.slope.T + metric.bias).argmax(1)
    keep = _KEEP / 2 if reviewed else _KEEP
    trust = min(0.08 * window, 0.4 if reviewed else 0.6)

    source = np.repeat(np.arange(len(blocks)), [len(block.centre) for block in blocks])
    follows = (np.diff(source, prepend=-1) == 0) & np.array([block.ordered for block in blocks])[source]
    gaps = points - nodes[node]
    noise = gaps.T @ gaps / (0.8 * len(gaps))  # a micro-cluster's mean takes up a fifth of its rows' scatter
    graph = matched(
        nodes, noise if metric is None else (1 - keep) * noise + keep * known, source, follows, earlier, trust
    )

    def distinct_groups() -> np.ndarray:
        return distinct(points, node, graph.unparted(graph.communities(rng)), graph.links, _SEPARATION, _LINKED)

    doubtful = False
    if count is None:
        group = distinct_groups()
    else:
        group = graph.partition(count, rng, None if reviewed else earlier)
        if len(nodes) > starts[-1] and renumber(group[node]).max() + 1 < count:  # some were of earlier windows alone
            group = graph.of(np.arange(starts[-1])).partition(count, rng)
        rival = distinct_groups() if reviewed else earlier
        assert rival is not None
        doubtful = reviewed and len(np.unique(rival[node])) <= 0.7 * count
        # Modularity would sooner halve a large cluster than keep a small one, though that cuts more links.
        rival = graph.reduced(renumber(rival), count)
        if len(group) == len(rival) and len(np.unique(rival[node])) == count:
            group = rival if graph.cut(rival) < 0.7 * graph.cut(group) else group
    group = renumber(group[node])
    scatter = within(points, group) if metric is None else (1 - _KEEP) * within(points, group) + _KEEP * known
    model = prototypes(scaled, group, np.arange(group.max() + 1), axes, scatter)
    wanted = (_reviewed(window + 1) or _reviewed(window + 2)) and centres.size <= _WITNESS_CELLS
    witnesses = tuple(remembered) if wanted else ()
    total, inner = _factor(total) @ axes.T, _factor(scatter) @ axes.T
    return Metric(columns, window + 1, total, inner, model.slope.T, model.bias, witnesses), model, group, doubtful


def _axes(centres: np.ndarray, metric: Metric | None, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The leading axes of this and earlier windows' micro-clusters, and the covariance along them."""
    spanned = centres * np.float32(np.sqrt((1 - _KEEP if metric else 1) / len(centres)))
    if metric:
        spanned = np.vstack((spanned, metric.total * np.float32(np.sqrt(_KEEP))))
    if metric and len(metric.total) == _RANK < centres.shape[1]:
        axes = followed_axes(spanned, metric.total.T)
    else:
        axes = principal_axes(spanned, _RANK, rng)
    spanned = spanned @ axes
    return axes, spanned.T @ spanned


def _factor(scatter: np.ndarray) -> np.ndarray:
    return whitener(scatter, 1e-4).T @ scatter
