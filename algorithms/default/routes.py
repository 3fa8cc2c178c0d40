"""The two ways to a window's clusters: pooling the sources' rows, and matching their micro-clusters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..base import NOISE, Clustering, Summary
from . import displaced, outcome
from .displaced import Metric
from .frames import RAW, WIDE, Units
from .local import FilledRows
from .outcome import Labeller
from .pool import Pool, draw
from .pooled import Found, Task, cluster
from .scaling import Scale, robust_scale

_MATCHED_ROWS = 640
_REHEARSED, _AT_A_TIME = 18, 3  # sources
_VISIT = 0.08  # of a source's rows


@dataclass(frozen=True)
class Pooled:
    """Clusters of the pooled rows, and tests of whether they are the ones to report."""

    count: int | None
    pool: Pool
    scale: Scale
    units: Units
    found: Found

    def clustering(self) -> Clustering:
        labeller = Labeller(self.found.classifier, self.scale, self.units, False)
        return outcome.describe(self.pool, self.found.group, labeller)

    def sorts_sources(self, were_matched: bool) -> bool:
        """Whether each source keeps to one cluster, or the gaps are plain: the more so, the more clusters there are.

        Displaced sources show such gaps by chance now and then, so it takes twice as much to stop matching them.
        """
        visited = _visited(self._tally(self.found.natural), _VISIT)
        visits = visited.sum(1).mean()
        # Many clusters that a source has to itself may be the others' in other units.
        alone = (visited & (visited.sum(0) == 1)).sum(1).max()
        tidy = visits * (1.0 if self.found.distinct <= 10 else 1.5) * (2 if were_matched else 1)
        return bool(visits < 1.3 or (self.found.gap > tidy and alone < 3))

    def has_unseen_cluster(self) -> bool:
        """Whether several sources share a cluster that no whole summary has, so that matching would miss it."""
        is_brief = np.array([summary.detail.is_brief for summary in self.pool.summaries])[self.pool.owner]
        unseen = np.setdiff1d(self.found.natural, [NOISE, *self.found.natural[~is_brief]])
        return any(np.ptp(self.pool.owner[self.found.natural == group]) for group in unseen)

    def repeats(self, guessed: bool) -> bool:
        """Whether sources share more clusters in more columns than chance would. Guessed units must suit them all."""
        rows, columns = self._tally(self.found.group), len(self.pool.columns)
        wide = columns >= WIDE
        shared = np.count_nonzero(rows[:, :-1], axis=0) >= (2 if wide else 0.8 * len(rows))
        # A source's own mean and deviation put any two clusters in nearly the same places.
        coincidences = (min(self.found.distinct, np.count_nonzero(shared)) - 1.75) * columns * (len(rows) - 1)
        suits = (rows[:, :-1] @ shared >= 0.7 * guessed * rows.sum(1)).all()
        return bool(coincidences >= (3 if wide else 8) and suits and np.mean(_visited(rows, 0.01).sum(1) > 1) > 0.5)

    def is_unshared(self) -> bool:
        """Whether the sources' own clusters add up to about `count`, so that they are no variants of each other."""
        rows = self._tally(self.found.group)
        return bool(self.found.distinct <= 1.7 * (self.count or 0) and rows[:, :-1].max(0).sum() > 0.8 * rows.sum())

    def is_visited_once(self) -> bool:
        """The same for the stretches of one recording."""
        return self.found.distinct <= 1.35 * (self.count or 0)

    def _tally(self, group: np.ndarray) -> np.ndarray:
        """Rows by [summary, cluster or noise]."""
        rows = np.zeros((len(self.pool.summaries), group.max() + 2))
        np.add.at(rows, (self.pool.owner, group), 1)
        return rows[rows.any(1)]


def _visited(rows: np.ndarray, least: float) -> np.ndarray:
    return rows[:, :-1] > least * rows.sum(1, keepdims=True)


def pooled(
    count: int | None, pool: Pool, units: Units, last: Clustering | None, rng: np.random.Generator
) -> Pooled | None:
    values = pool.values(units)
    if np.count_nonzero((values == values).any(1)) < outcome.LEAST_ROWS:
        return None
    scale = robust_scale(values, rng)
    earlier = last and outcome.label(last, FilledRows(pool.columns, values, None, None), in_order=False)[0]
    task = Task(scale(values), pool.columns, pool.owner, pool.sources(), earlier, count)
    return Pooled(count, pool, scale, units, cluster(task, rng))


def matched(
    count: int | None,
    metric: Metric | None,
    peers: Sequence[Summary],
    everyone: Pool,
    units: Units,
    rng: np.random.Generator,
    instead: Callable[[Pooled], bool],
) -> tuple[Metric | None, Clustering | None]:
    """If too few of the matched clusters are distinct, pooled ones that `instead` accepts take their place."""
    pool = draw(peers, everyone.columns, _MATCHED_ROWS, rng)
    pool = pool.take(pool.micro() >= 0, float(everyone.mass.sum()))
    values = pool.values(units, filled=True)
    scale = robust_scale(values, rng, 128)
    learnt, classifier, group, doubtful = displaced.cluster(metric, pool, scale(values), scale, units, count, rng)
    if classifier.clusters == 1 and count != 1:  # then the sources themselves may be the clusters
        return metric, None
    if doubtful and (plain := pooled(count, everyone, RAW, None, rng)) and instead(plain):
        return None, plain.clustering()
    return learnt, outcome.describe(pool, group, Labeller(classifier, scale, units, True))


def rehearsed(
    count: int | None, summaries: Sequence[Summary], everyone: Pool, units: Units, rng: np.random.Generator
) -> Metric | None:
    """What a first window of more sources than can be matched at once teaches, taken a few sources at a time."""
    metric = None
    for first in range(0, min(len(summaries) - 1, _REHEARSED), _AT_A_TIME):
        metric, _ = matched(count, metric, summaries[first : first + _AT_A_TIME], everyone, units, rng, lambda _: False)
    return metric
