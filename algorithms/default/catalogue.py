"""Every cluster that the stream has shown. A window is classified, and the catalogue is revised only for a cause."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..base import NOISE, Clustering, Event, Record, Summary
from ..columns import Columns, align, shared, union
from . import thresholds as t
from .description import changed_columns, described, nothing
from .drift import DriftWatch
from .numbering import Retired, renumbered
from .projection import renumber
from .prototypes import Prototypes
from .reservoir import UNFAMILIAR, Reservoir
from .revision import Revision, newborn, refitted, repartitioned


@dataclass(frozen=True)
class Catalogue(Record):
    LEVELS = ("reservoir", "clustering", "retired", "drift")

    reservoir: Reservoir | None
    clustering: Clustering  # its detail is the classifier
    retired: Retired
    drift: DriftWatch

    @staticmethod
    def empty() -> Catalogue:
        none = nothing(())
        return Catalogue(None, none, Retired.none(), DriftWatch.of((), none.centre))

    def after(self, summaries: Sequence[Summary], count: int | None, rng: np.random.Generator) -> Catalogue:
        """With one more window. Its events are those of `clustering`."""
        layouts = [(summary.columns, float(summary.size.sum())) for summary in summaries]
        columns = shared(layouts)
        if self.reservoir is not None and self.reservoir.columns != columns:
            still_sent = ~np.isnan(self.reservoir.values).all(0)
            columns = union((columns, tuple(np.array(self.reservoir.columns, object)[still_sent])))
        new = Reservoir.of(summaries, columns, rng)
        old = new.take(np.arange(0)) if self.reservoir is None else self.reservoir.on(columns)
        new = self._classified(new)
        reservoir = old.added(new)
        revision = self._revised(reservoir, new, count, rng)
        if revision is not None and len(reservoir) < len(old) + len(new):
            # Under the new clusters, the points that found no place may be unfamiliar ones.
            reservoir, revision = _with_overlooked(reservoir, revision, new, count, rng)
        catalogue = replace(self, reservoir=reservoir, clustering=replace(self.clustering, events=()))
        if revision is not None:
            catalogue = catalogue._adopting(reservoir, revision)
            new = catalogue._classified(new)
        return catalogue._watching(new)

    def _classified(self, points: Reservoir) -> Reservoir:
        if not len(self.clustering.size):
            return points
        labels = self.clustering.detail.of_points(points)
        is_odd = labels.unfamiliar & ~np.isnan(points.values).all(1)
        return replace(points, cluster=np.where(is_odd, UNFAMILIAR, labels.cluster))

    def _revised(
        self, reservoir: Reservoir, new: Reservoir, count: int | None, rng: np.random.Generator
    ) -> Revision | None:
        clusters, classifier = len(self.clustering.size), self.clustering.detail
        if not clusters:
            return repartitioned(reservoir, count, rng)
        is_odd = new.cluster == UNFAMILIAR
        born = newborn(reservoir, classifier, rng) if is_odd.any() else []
        cluster = _with_groups(reservoir.cluster, born, clusters)
        grown = replace(reservoir, cluster=cluster)
        waiting = cluster == UNFAMILIAR
        is_stale = reservoir.size @ reservoir.is_fresh > t.FRESH * reservoir.size.sum()
        misfits = new.size @ is_odd > t.MISFIT * new.size.sum() and waiting.sum() >= MISFIT_POINTS
        is_full = clusters + len(born) > (count or t.MOST_CLUSTERS)
        is_changed = len(np.unique(cluster[cluster >= 0])) != clusters or born
        if is_stale or misfits or is_full or (is_changed and not isinstance(classifier.model, Prototypes)):
            return repartitioned(reservoir if is_full else grown, count, rng)
        if is_changed:
            grown = replace(grown, cluster=np.where(waiting, UNFAMILIAR, renumber(cluster)))
            return Revision(refitted(grown, classifier, rng), grown.cluster, None)
        return None

    def _adopting(self, reservoir: Reservoir, revision: Revision) -> Catalogue:
        old = self.clustering
        clustering = described(reservoir, revision.cluster, revision.classifier)
        numbers, events, origin, retired = renumbered(old, reservoir, clustering, revision.cluster, self.retired)
        stability = revision.stability
        if stability is None:
            stability = np.where(origin >= 0, old.stability[origin], 1)
        clustering = replace(clustering, numbers=numbers, events=events, stability=stability)
        is_fresh = reservoir.is_fresh & (revision.stability is None)
        reservoir = replace(reservoir, cluster=revision.cluster, is_fresh=is_fresh)
        reshaped = np.isin(numbers, [event.cluster for event in events])
        drift = DriftWatch.of(clustering.columns, clustering.centre)
        return Catalogue(reservoir, clustering, retired, drift.carrying_on(self.drift, np.where(reshaped, -1, origin)))

    def _watching(self, new: Reservoir) -> Catalogue:
        found = self.clustering
        if not len(found.size):
            return replace(self, clustering=nothing(new.columns))
        cluster = new.cluster
        if (cluster == UNFAMILIAR).any():
            cluster = found.detail.of_points(new).cluster
        used = found.detail.view.scale.gain > 0
        rows = np.where(used, align(new.observed, new.columns, found.columns), np.float32(np.nan))
        drift, shifts = self.drift.watched(rows, cluster, found.spread)
        events = [
            Event(int(found.numbers[index]), "drifted", (), *changed_columns(found, index, shifts[index]))
            for index in np.flatnonzero(shifts.any(1))
        ]
        assert self.reservoir is not None
        kept = self.reservoir.cluster >= 0
        size = np.bincount(self.reservoir.cluster[kept], self.reservoir.size[kept], len(found.size))
        return replace(self, clustering=replace(found, size=size, events=(*found.events, *events)), drift=drift)


MISFIT_POINTS = 16


def _with_groups(cluster: np.ndarray, groups: list[np.ndarray], first: int) -> np.ndarray:
    cluster = cluster.copy()
    for index, points in enumerate(groups, first):
        cluster[points] = index
    return cluster


def _with_overlooked(
    reservoir: Reservoir, revision: Revision, new: Reservoir, count: int | None, rng: np.random.Generator
) -> tuple[Reservoir, Revision]:
    return reservoir, revision
