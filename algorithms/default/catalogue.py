"""Every cluster that the stream has shown. A window is classified, and the catalogue is revised only for a cause."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ..base import NOISE, Clustering, Event, Record, Summary
from ..columns import Columns, align, shared, union
from . import thresholds as t
from .description import changed_columns, described, nothing
from .drift import DriftWatch
from .numbering import Retired, renumbered
from .rare_sources import with_rare_sources
from .reservoir import UNFAMILIAR, Reservoir
from .revision import Revision, refitted, repartitioned, with_newborn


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
        new = self._classified(Reservoir.of(summaries, self._columns(summaries), rng))
        old = new.take(np.arange(0)) if self.reservoir is None else self.reservoir.on(new.columns)
        reservoir, is_admitted = old.added(new)
        catalogue = replace(self, reservoir=reservoir, clustering=replace(self.clustering, events=()))
        if (revision := self._revision(reservoir, new, count, rng)) is not None:
            catalogue = catalogue._adopting(reservoir, revision)
            new = catalogue._classified(new)
            catalogue = catalogue._with_overlooked(new.take(np.flatnonzero(~is_admitted)), count, rng)
        if (grown := catalogue._with_rare_sources(new, count, rng)) is not None:
            catalogue, new = grown, grown._classified(new)
        return catalogue._watching(new)

    def _columns(self, summaries: Sequence[Summary]) -> Columns:
        """Those of the window, and those that a point of the reservoir still has."""
        columns = shared((summary.columns, float(summary.size.sum())) for summary in summaries)
        if self.reservoir is None or self.reservoir.columns == columns:
            return columns
        return union((columns, tuple(compress(self.reservoir.columns, ~np.isnan(self.reservoir.values).all(0)))))

    def _classified(self, points: Reservoir) -> Reservoir:
        if not len(self.clustering.size):
            return points
        labels = self.clustering.detail.of_points(points)
        is_odd = labels.unfamiliar.copy()
        is_odd[is_odd] = ~np.isnan(points.values[is_odd]).all(1)
        return replace(points, cluster=np.where(is_odd, UNFAMILIAR, labels.cluster))

    def _revision(
        self, reservoir: Reservoir, new: Reservoir, count: int | None, rng: np.random.Generator
    ) -> Revision | None:
        """None unless there is cause for one."""
        clusters, classifier = len(self.clustering.size), self.clustering.detail
        if not clusters:
            return repartitioned(reservoir, count, rng)
        is_odd = new.cluster == UNFAMILIAR
        grown = with_newborn(reservoir, classifier, rng) if is_odd.any() else reservoir
        if grown.cluster.max() >= (count or t.MOST_CLUSTERS):
            return repartitioned(reservoir, count, rng)
        is_stale = reservoir.size @ reservoir.is_fresh > t.FRESH * reservoir.size.sum()
        is_changed = not np.array_equal(np.unique(grown.cluster[grown.cluster >= 0]), np.arange(clusters))
        waiting, misfits = np.flatnonzero(grown.cluster == UNFAMILIAR), 0
        if new.size @ is_odd > t.MISFIT * new.size.sum() and len(waiting) >= t.MISFIT_POINTS:
            nearest = classifier.of_points(grown.take(waiting)).cluster
            misfits = np.count_nonzero(nearest == NOISE)
        if is_stale or misfits >= t.MISFIT_POINTS or (is_changed and classifier.needs_holes):
            return repartitioned(grown, count, rng)
        return refitted(grown, classifier, rng) if is_changed else None

    def _with_overlooked(self, points: Reservoir, count: int | None, rng: np.random.Generator) -> Catalogue:
        """A rare cluster's points may have found no place in the reservoir, before they were known to be unfamiliar."""
        odd, classifier = np.flatnonzero(points.cluster == UNFAMILIAR), self.clustering.detail
        if self.reservoir is None or len(odd) < t.BIRTH_POINTS or classifier.needs_holes:
            return self
        reservoir = self.reservoir.added(points.take(odd))[0]
        grown = with_newborn(reservoir, classifier, rng)
        if len(self.clustering.size) <= grown.cluster.max() < (count or t.MOST_CLUSTERS):
            return self._adopting(reservoir, refitted(grown, classifier, rng))
        return replace(self, reservoir=reservoir)

    def _with_rare_sources(self, new: Reservoir, count: int | None, rng: np.random.Generator) -> Catalogue | None:
        clusters, classifier = len(self.clustering.size), self.clustering.detail
        if self.reservoir is None or not clusters or classifier.needs_holes:
            return None
        grown = with_rare_sources(self.reservoir, new, classifier, count or t.MOST_CLUSTERS)
        if grown is self.reservoir:
            return None
        before = replace(grown, cluster=np.where(grown.cluster < clusters, grown.cluster, UNFAMILIAR))
        return self._adopting(before, refitted(grown, classifier, rng))

    def _adopting(self, reservoir: Reservoir, revision: Revision) -> Catalogue:
        old = self.clustering
        clustering = described(reservoir, revision.cluster, revision.classifier)
        numbers, events, origin, retired = renumbered(old, reservoir, clustering, revision.cluster, self.retired)
        stability = revision.stability
        if stability is None:
            stability = np.where(origin >= 0, old.stability[origin], 1)
        clustering = replace(clustering, numbers=numbers, events=(*old.events, *events), stability=stability)
        is_fresh = reservoir.is_fresh & (revision.stability is None)
        reservoir = replace(reservoir, cluster=revision.cluster, is_fresh=is_fresh)
        reshaped = np.isin(numbers, [event.cluster for event in events])
        drift = DriftWatch.of(clustering.columns, clustering.centre)
        return Catalogue(reservoir, clustering, retired, drift.carrying_on(self.drift, np.where(reshaped, -1, origin)))

    def _watching(self, new: Reservoir) -> Catalogue:
        found = self.clustering
        if self.reservoir is None or not len(found.size):
            return replace(self, clustering=nothing(new.columns))
        cluster = new.cluster
        if (cluster == UNFAMILIAR).any():
            cluster = found.detail.of_points(new).cluster
        rows = align(new.observed, new.columns, found.columns)
        least = t.LEAST_SPREAD * found.detail.view.ranges(self.reservoir)
        drift, shifts = self.drift.watched(rows, cluster, np.hypot(found.spread, least))
        events = [
            Event(int(found.numbers[index]), "drifted", (), *changed_columns(found, index, shifts[index]))
            for index in np.flatnonzero(shifts.any(1))
        ]
        kept = self.reservoir.cluster >= 0
        size = np.bincount(self.reservoir.cluster[kept], self.reservoir.size[kept], len(found.size))
        return replace(self, clustering=replace(found, size=size, events=(*found.events, *events)), drift=drift)
