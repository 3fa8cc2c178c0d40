"""The default algorithm. docs/method.md explains it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base import Algorithm, Clustering, Record, Rows, Summary
from ..columns import shared
from . import displaced, outcome, routes
from .displaced import Metric
from .frames import RAW, Comparison, Units, agree_as_they_are, compare, keep_apart
from .local import FEW_ROWS, FilledRows, brief, learn, stretches
from .pool import Pool, draw, fade

_POOL_ROWS = 2048


@dataclass(frozen=True)
class Lessons(Record):
    """What `merge` keeps of earlier windows."""

    LEVELS = ("last",)

    metric: Metric | None = None
    last: Clustering | None = None
    sources: tuple[str, ...] = ()  # those that the last window compared

    @property
    def matched(self) -> bool:
        return self.last is not None and self.last.detail.local_fills

    def steadied(self, units: Units, sources: tuple[str, ...]) -> Units:
        """The last units, if all sources are new. Another usual source would move every centre."""
        before: Units = self.last.detail.units if self.last else RAW
        if (
            before.usual
            and units.usual
            and before.standard
            and units.standard
            and set(sources).isdisjoint(self.sources)
        ):
            return before if before.usual.columns == units.usual.columns else units
        return units


@dataclass(frozen=True)
class Sihd(Algorithm):
    """Subspace clustering of wide, incomplete rows from many sources, with no parameter to tune. Each source fills its
    holes from its nearest rows, and the sources' samples are clustered together. docs/method.md has the steps.

    Reference: "Incomplete high dimensional data streams clustering", whose stages it follows.
    """

    def step(self, state: Any, rows: Rows, rng: np.random.Generator) -> tuple[Any, Summary, Any]:
        return learn(state, rows, rng)

    def brief(self, summary: Summary) -> Summary | None:
        return brief(summary)

    def merge(self, memory: Any, summaries: Sequence[Summary], rng: np.random.Generator) -> tuple[Any, Clustering]:
        lessons: Lessons = memory or Lessons()
        columns = shared((summary.columns, summary.size.sum()) for summary in summaries)
        empty = [summary.detail.empty for summary in summaries]
        pool = draw(summaries, columns, _POOL_ROWS, rng)
        too_few = lessons.last and len(pool.mass) < max(12, 3 * len(lessons.last.size))
        if lessons.last and too_few and (clustering := outcome.carried(lessons.last, pool)):
            return lessons, outcome.widened(clustering, empty)

        large = _comparable(summaries)
        peers = large[: np.searchsorted(np.cumsum([len(s.size) for s in large]), displaced.NODES, side="right")]
        sources = tuple(sorted({peer.source for peer in peers}))
        metric, clustering = self._cluster(lessons, pool, large, peers, sources, rng)
        last = clustering if len(clustering.size) and not too_few else lessons.last
        return Lessons(metric, last, sources), outcome.widened(clustering, empty)

    def _cluster(
        self,
        lessons: Lessons,
        pool: Pool,
        large: list[Summary],
        peers: list[Summary],
        sources: tuple[str, ...],
        rng: np.random.Generator,
    ) -> tuple[Metric | None, Clustering]:
        """Pool the rows as they are, unless the sources show the same clusters in other units or displaced."""
        count, metric, plain = self.clusters, lessons.metric, None
        aside, in_kinds = rng.spawn(1)[0], bool(large) and keep_apart(large, pool.columns)
        has_briefs = any(summary.detail.is_brief for summary in pool.summaries)
        if (in_kinds or has_briefs) and agree_as_they_are(large, pool.columns, aside):
            plain = routes.pooled(count, pool, RAW, lessons.last, aside)
            if plain and (in_kinds or plain.has_unseen_cluster()) and plain.sorts_sources(lessons.matched):
                return metric, plain.clustering()
        units, apart, guessed = compare(peers, pool.columns, lessons.matched, rng) if peers else Comparison()
        units, clustering = lessons.steadied(units, sources), None
        if apart:
            if lessons.last is None and len(large) > len(peers):
                metric = routes.rehearsed(count, [*large[len(peers) :], *peers], pool, units, rng)
            metric, clustering = routes.matched(count, metric, peers, pool, units, rng, routes.Pooled.is_unshared)
        elif count and (parts := _recording(peers)) and compare(parts, pool.columns, True, rng).displaced:
            metric, clustering = routes.matched(count, metric, parts, pool, RAW, rng, routes.Pooled.is_visited_once)
        elif units is not RAW and (own := routes.pooled(count, pool, units, None, rng)) and own.repeats(guessed):
            clustering = own.clustering()
        if clustering is None and (plain := plain or routes.pooled(count, pool, RAW, lessons.last, rng)):
            clustering = plain.clustering()
        return metric, clustering or outcome.nothing(pool.columns)

    def label(self, clustering: Clustering, local: Any) -> tuple[np.ndarray, np.ndarray]:
        return outcome.label(clustering, local, in_order=True)

    def predict(self, clustering: Clustering, state: Any, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return outcome.label(clustering, FilledRows(rows.columns, rows.values, None, state), in_order=False)


def _comparable(summaries: Sequence[Summary]) -> list[Summary]:
    """The summaries whose micro-clusters could be matched: none, unless they speak for most of the rows."""
    large = [summary for summary in summaries if summary.detail.micro is not None]
    small = [summary for summary in summaries if summary.detail.rows < FEW_ROWS]
    if sum(summary.size.sum() for summary in large) < sum(summary.size.sum() for summary in small):
        return []
    return sorted((summary for summary in large if fade(summary) > 0.3), key=lambda summary: -summary.window)


def _recording(peers: Sequence[Summary]) -> list[Summary]:
    """A lone source's recording in stretches. Each visit to a cluster differs a little, as sources do."""
    if len({peer.source for peer in peers}) != 1 or not all(peer.detail.wanders for peer in peers):
        return []
    return [part for peer in peers if len(peer.size) >= 36 for part in stretches(peer, 3)]
