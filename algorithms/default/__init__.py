"""The default algorithm. docs/method.md explains it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..base import Algorithm, Clustering, Record, Rows, Summary
from ..columns import union
from . import displaced, outcome, pooled
from .displaced import Metric
from .frames import RAW, WIDE, Comparison, Units, compare
from .local import FilledRows, learn, stretches
from .outcome import Labeller
from .pool import Pool, draw, fade
from .scaling import robust_scale

_POOL_ROWS = 2048
_MATCHED_ROWS = 640

# Judges a pooled clustering by its rows by [summary, cluster or noise], its distinct clusters and its columns.
Accept = Callable[[np.ndarray, int, int], bool]


@dataclass(frozen=True)
class Lessons(Record):
    """What `merge` keeps of earlier windows."""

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
    """Subspace clustering of wide, incomplete rows from many sources. It needs no parameter."""

    def step(self, state: Any, rows: Rows, rng: np.random.Generator) -> tuple[Any, Summary, Any]:
        return learn(state, rows, rng)

    def merge(self, memory: Any, summaries: Sequence[Summary], rng: np.random.Generator) -> tuple[Any, Clustering]:
        lessons: Lessons = memory or Lessons()
        columns = union(summary.columns for summary in summaries)
        empty = [summary.detail.empty for summary in summaries]
        pool = draw(summaries, columns, _POOL_ROWS, rng)
        too_few = lessons.last and len(pool.mass) < max(12, 3 * len(lessons.last.size))
        if lessons.last and too_few and (clustering := outcome.carried(lessons.last, pool)):
            return lessons, outcome.widened(clustering, empty)

        peers = _comparable(summaries)
        sources = tuple(sorted({peer.source for peer in peers}))
        units, apart, guessed = compare(peers, columns, lessons.matched, rng) if peers else Comparison()
        units = lessons.steadied(units, sources)
        count, metric, clustering = self.clusters, lessons.metric, None
        if apart:
            metric, clustering = _matched(count, metric, peers, pool, units, rng, partial(_unshared, count))
        elif count and (parts := _recording(peers)) and compare(parts, columns, True, rng).displaced:
            metric, clustering = _matched(count, metric, parts, pool, RAW, rng, partial(_visited_once, count))
        elif units is not RAW:
            clustering = _pooled(count, pool, units, None, rng, partial(_repeated, 0.7 * guessed))
        clustering = clustering or _pooled(count, pool, RAW, lessons.last, rng) or outcome.nothing(columns)
        last = clustering if len(clustering.size) and not too_few else lessons.last
        return Lessons(metric, last, sources), outcome.widened(clustering, empty)

    def label(self, clustering: Clustering, local: Any) -> tuple[np.ndarray, np.ndarray]:
        return outcome.label(clustering, local, in_order=True)

    def predict(self, clustering: Clustering, state: Any, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return outcome.label(clustering, FilledRows(rows.columns, rows.values, None, state), in_order=False)


def _matched(
    count: int | None,
    metric: Metric | None,
    peers: Sequence[Summary],
    everyone: Pool,
    units: Units,
    rng: np.random.Generator,
    instead: Accept,
) -> tuple[Metric | None, Clustering | None]:
    """If too few of the matched clusters are distinct, pooled ones that `instead` accepts take their place."""
    pool = draw(peers, everyone.columns, _MATCHED_ROWS, rng)
    pool = pool.take(pool.micro() >= 0, float(everyone.mass.sum()))
    values = pool.values(units, filled=True)
    scale = robust_scale(values, rng, 128)
    learnt, classifier, group, doubtful = displaced.cluster(metric, pool, scale(values), scale, units, count, rng)
    if classifier.clusters == 1 and count != 1:  # then the sources themselves may be the clusters
        return metric, None
    if doubtful and (clustering := _pooled(count, everyone, RAW, None, rng, instead)):
        return None, clustering
    return learnt, outcome.describe(pool, group, Labeller(classifier, scale, units, True))


def _pooled(
    count: int | None,
    pool: Pool,
    units: Units,
    last: Clustering | None,
    rng: np.random.Generator,
    accept: Accept | None = None,
) -> Clustering | None:
    values = pool.values(units)
    if np.count_nonzero((values == values).any(1)) < outcome.LEAST_ROWS:
        return None
    scale = robust_scale(values, rng)
    earlier = last and outcome.label(last, FilledRows(pool.columns, values, None, None), in_order=False)[0]
    task = pooled.Task(scale(values), pool.columns, pool.owner, earlier, count)
    classifier, group, distinct = pooled.cluster(task, rng)
    if accept:
        rows = np.zeros((len(pool.summaries), classifier.clusters + 1))
        np.add.at(rows, (pool.owner, group), 1)
        if not accept(rows[rows.any(1)], distinct, len(pool.columns)):
            return None
    return outcome.describe(pool, group, Labeller(classifier, scale, units, False))


def _repeated(least: float, rows: np.ndarray, distinct: int, columns: int) -> bool:
    """Whether sources share more clusters in more columns than chance would, with `least` of the rows of each."""
    wide = columns >= WIDE
    shared = np.count_nonzero(rows[:, :-1], axis=0) >= (2 if wide else 0.8 * len(rows))
    # A source's own mean and deviation put any two clusters in nearly the same places.
    coincidences = (min(distinct, np.count_nonzero(shared)) - 1.75) * columns * (len(rows) - 1)
    return bool(coincidences >= (3 if wide else 8) and (rows[:, :-1] @ shared >= least * rows.sum(1)).all())


def _unshared(count: int | None, rows: np.ndarray, distinct: int, _columns: int) -> bool:
    """Whether the sources' own clusters add up to about `count`, so that they are no variants of each other."""
    return bool(distinct <= 1.7 * (count or 0) and rows[:, :-1].max(0).sum() > 0.8 * rows.sum())


def _visited_once(count: int, _rows: np.ndarray, distinct: int, _columns: int) -> bool:
    """The same for the stretches of one recording."""
    return distinct <= 1.35 * count


def _comparable(summaries: Sequence[Summary]) -> list[Summary]:
    """The summaries whose micro-clusters could be matched: none, unless they speak for most of the rows."""
    large = [summary for summary in summaries if summary.detail.micro is not None]
    if 2 * sum(summary.size.sum() for summary in large) < sum(summary.size.sum() for summary in summaries):
        return []
    large = sorted((summary for summary in large if fade(summary) > 0.3), key=lambda summary: -summary.window)
    nodes = np.cumsum([len(summary.size) for summary in large])
    return large[: np.searchsorted(nodes, displaced.NODES, side="right")]


def _recording(peers: Sequence[Summary]) -> list[Summary]:
    """A lone source's recording in stretches. Each visit to a cluster differs a little, as sources do."""
    if len({peer.source for peer in peers}) != 1 or not all(peer.detail.wanders for peer in peers):
        return []
    return [part for peer in peers if len(peer.size) >= 36 for part in stretches(peer, 3)]
