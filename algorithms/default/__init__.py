"""The default algorithm. docs/method.md explains it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base import Algorithm, Clustering, Record, Rows, Summary
from ..columns import Columns, union
from . import displaced, outcome, pooled
from .frames import RAW, WIDE, Units, compare
from .local import FilledRows, learn
from .outcome import Labeller
from .pool import Pool, draw, fade
from .scaling import robust_scale

_POOL_ROWS = 2048
_MATCHED_ROWS = 640


@dataclass(frozen=True)
class Lessons(Record):
    """What `merge` keeps of earlier windows."""

    metric: displaced.Metric | None = None
    last: Clustering | None = None


@dataclass(frozen=True)
class Sihd(Algorithm):
    """Subspace clustering of wide, incomplete rows from many sources. It needs no parameter."""

    def step(self, state: Any, rows: Rows, rng: np.random.Generator) -> tuple[Any, Summary, Any]:
        return learn(state, rows, rng)

    def merge(self, memory: Any, summaries: Sequence[Summary], rng: np.random.Generator) -> tuple[Any, Clustering]:
        lessons: Lessons = memory or Lessons()
        columns = union(summary.columns for summary in summaries)
        pool = draw(summaries, columns, _POOL_ROWS, rng)
        too_few = lessons.last and len(pool.mass) < max(12, 3 * len(lessons.last.size))
        if lessons.last and too_few and (clustering := outcome.carried(lessons.last, pool)):
            return lessons, clustering

        peers = _comparable(summaries)
        units, apart = compare(peers, columns, rng) if peers else (RAW, False)
        metric, clustering = lessons.metric, None
        if apart:
            metric, clustering = self._matched(metric, peers, columns, float(pool.mass.sum()), units, rng)
        elif units is not RAW:
            clustering = self._pooled(pool, units, rng)
        clustering = clustering or self._pooled(pool, RAW, rng) or outcome.nothing(columns)
        return Lessons(metric, clustering if len(clustering.size) and not too_few else lessons.last), clustering

    def label(self, clustering: Clustering, local: Any) -> tuple[np.ndarray, np.ndarray]:
        return outcome.label(clustering, local, in_order=True)

    def predict(self, clustering: Clustering, state: Any, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return outcome.label(clustering, FilledRows(rows.columns, rows.values, None, state), in_order=False)

    def _matched(
        self,
        metric: displaced.Metric | None,
        peers: Sequence[Summary],
        columns: Columns,
        total: float,
        units: Units,
        rng: np.random.Generator,
    ) -> tuple[displaced.Metric | None, Clustering | None]:
        pool = draw(peers, columns, _MATCHED_ROWS, rng)
        pool = pool.take(pool.micro() >= 0, total)
        values = pool.values(units, filled=True)
        scale = robust_scale(values, rng, 128)
        learnt, classifier, group = displaced.cluster(metric, pool, scale(values), scale, units, self.clusters, rng)
        if classifier.clusters == 1 and self.clusters != 1:  # then the sources themselves may be the clusters
            return metric, None
        return learnt, outcome.describe(pool, pool.values(), group, Labeller(classifier, scale, units, True))

    def _pooled(self, pool: Pool, units: Units, rng: np.random.Generator) -> Clustering | None:
        values = pool.values(units)
        if np.count_nonzero((values == values).any(1)) < outcome.LEAST_ROWS:
            return None
        scale = robust_scale(values, rng)
        classifier, group, distinct = pooled.cluster(scale(values), pool.owner, pool.columns, self.clusters, rng)
        if units is not RAW:
            if not _repeated(pool, group, distinct):
                return None
            values = pool.values()
        return outcome.describe(pool, values, group, Labeller(classifier, scale, units, False))


def _repeated(pool: Pool, group: np.ndarray, distinct: int) -> bool:
    """Whether sources, each in its own units, share more clusters in more columns than chance would bring together."""
    present = np.zeros((len(pool.summaries), group.max() + 2), bool)
    present[pool.owner, group] = True
    sources = 2 if len(pool.columns) >= WIDE else 0.8 * present.any(1).sum()
    shared = min(distinct, np.count_nonzero(present[:, :-1].sum(0) >= sources))
    return bool((shared - 1.75) * len(pool.columns) >= 2.5)


def _comparable(summaries: Sequence[Summary]) -> list[Summary]:
    """The summaries whose micro-clusters could be matched: none, unless they speak for most of the rows."""
    large = [summary for summary in summaries if summary.detail.micro is not None]
    if 2 * sum(summary.size.sum() for summary in large) < sum(summary.size.sum() for summary in summaries):
        return []
    large = sorted((summary for summary in large if fade(summary) > 0.3), key=lambda summary: -summary.window)
    nodes = np.cumsum([len(summary.size) for summary in large])
    return large[: np.searchsorted(nodes, displaced.NODES, side="right")]
