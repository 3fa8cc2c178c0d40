"""Every cluster that the stream has shown. A window is classified, and the catalogue is revised only for a cause."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ..base import NOISE, Clustering, Event, Record, Summary
from ..columns import Columns, align, shared, union
from . import thresholds as t
from .births import with_newborn, with_rare_sources
from .description import changed_columns, described, nothing
from .drift import DriftWatch
from .examples import thinned
from .numbering import Retired, renumbered
from .reservoir import UNFAMILIAR, Reservoir
from .revision import Revision, refitted, repartitioned
from .separation import Shape


@dataclass(frozen=True)
class Catalogue(Record):
    LEVELS = ("reservoir", "clustering", "retired", "drift")

    reservoir: Reservoir | None
    clustering: Clustering  # its detail is the classifier
    retired: Retired
    drift: DriftWatch
    shapes: tuple[Shape, ...] = ()  # of the clusters
    unchecked: int = 0  # unfamiliar points that have come since births were last looked for

    @staticmethod
    def empty() -> Catalogue:
        none = nothing(())
        return Catalogue(None, none, Retired.none(), DriftWatch.of((), none.centre))

    def after(self, summaries: Sequence[Summary], count: int | None, rng: np.random.Generator) -> Catalogue:
        """With one more window. Its events are those of `clustering`."""
        new = Reservoir.of(self._thinned(summaries), self._columns(summaries), rng)
        old = new.take(np.arange(0)) if self.reservoir is None else self.reservoir.on(new.columns)
        new, nearest = self._classified(new)
        reservoir, is_admitted = old.added(new)
        odd = np.bincount(new.source, new.cluster == UNFAMILIAR)
        unchecked, waiting = self.unchecked + int(odd.sum()), np.count_nonzero(reservoir.cluster == UNFAMILIAR)
        is_burst = np.any(odd >= np.maximum(t.BIRTH_POINTS, t.NEWS * np.bincount(new.source)))
        is_due = bool(is_burst or unchecked >= max(t.BIRTH_POINTS, t.NEWS * waiting))
        clustering = replace(self.clustering, events=())
        catalogue = replace(self, reservoir=reservoir, clustering=clustering, unchecked=unchecked * (not is_due))
        misfit = float(new.size @ (nearest == NOISE) / new.size.sum())
        if (revision := self._revision(reservoir, is_due, misfit, count, rng)) is not None:
            catalogue = catalogue._adopting(reservoir, revision)
            new, nearest = catalogue._classified(new)
        grown = catalogue._with_rare_sources(new, count, rng)
        if revision is not None and grown is catalogue:
            grown = catalogue._with_overlooked(new.take(np.flatnonzero(~is_admitted)), count, rng)
        return grown._watching(new, nearest if grown.clustering is catalogue.clustering else grown._classified(new)[1])

    def _thinned(self, summaries: Sequence[Summary]) -> Sequence[Summary]:
        """A window that is a small part of the stream needs to show only a few of its rows."""
        if self.reservoir is None or not len(self.clustering.size):
            return summaries
        rows = sum(summary.size.sum() for summary in summaries)
        each = max(t.WINDOW_POINTS / rows, 3 * t.RESERVOIR_POINTS[1] / (rows + self.reservoir.size.sum()))
        return [thinned(summary, max(t.BRIEF_ROWS, int(each * summary.size.sum()))) for summary in summaries]

    def _columns(self, summaries: Sequence[Summary]) -> Columns:
        """Those of the window, and those that a point of the reservoir still has."""
        columns = shared((summary.columns, float(summary.size.sum())) for summary in summaries)
        if self.reservoir is None or self.reservoir.columns == columns:
            return columns
        cells = np.count_nonzero(~np.isnan(self.reservoir.values), axis=0)
        return union((columns, tuple(compress(self.reservoir.columns, cells))))

    def _classified(self, points: Reservoir) -> tuple[Reservoir, np.ndarray]:
        """The points with their clusters. Then the cluster or NOISE of each, be it familiar or not."""
        if not len(self.clustering.size):
            return points, points.cluster
        labels = self.clustering.detail.of_points(points)
        is_odd = labels.unfamiliar.copy()
        is_odd[is_odd] = ~np.isnan(points.values[is_odd]).all(1)
        return replace(points, cluster=np.where(is_odd, UNFAMILIAR, labels.cluster)), labels.cluster

    def _revision(
        self, reservoir: Reservoir, is_due: bool, misfit: float, count: int | None, rng: np.random.Generator
    ) -> Revision | None:
        """None unless there is cause for one. `misfit` is the share of the window that is noise."""
        clusters, classifier = len(self.clustering.size), self.clustering.detail
        if self.reservoir is None or not clusters:
            return repartitioned(reservoir, count, rng)
        grown = with_newborn(reservoir, classifier, self.shapes, rng) if is_due else reservoir
        if grown.cluster.max() >= (count or t.MOST_CLUSTERS):
            return repartitioned(reservoir, count, rng)
        fresh = t.FRESH[0] if reservoir.size.mean() < t.YOUNG else t.FRESH[1]
        is_stale = reservoir.size @ reservoir.is_fresh > fresh * reservoir.size.sum()
        is_changed = not np.array_equal(np.unique(grown.cluster[grown.cluster >= 0]), np.arange(clusters))
        waiting, misfits = np.flatnonzero(grown.cluster == UNFAMILIAR), 0
        if misfit > t.MISFIT and len(waiting) >= t.MISFIT_POINTS:
            misfits = np.count_nonzero(classifier.of_points(grown.take(waiting)).cluster == NOISE)
        if is_stale or misfits >= t.MISFIT_POINTS or (is_changed and (misfit > t.UPHEAVAL or not classifier.can_grow)):
            return repartitioned(grown, count, rng)
        return refitted(grown, classifier, rng) if is_changed else None

    def _with_overlooked(self, points: Reservoir, count: int | None, rng: np.random.Generator) -> Catalogue:
        """A rare cluster's points may have found no place in the reservoir, before they were known to be unfamiliar."""
        classifier, points = self.clustering.detail, points.take(np.flatnonzero(points.cluster == UNFAMILIAR))
        if self.reservoir is None or not classifier.can_grow:
            return self
        reservoir = self.reservoir.added(points)[0]
        grown = with_newborn(reservoir, classifier, self.shapes, rng)
        if len(self.clustering.size) <= grown.cluster.max() < (count or t.MOST_CLUSTERS):
            return self._adopting(reservoir, refitted(grown, classifier, rng))
        return replace(self, reservoir=reservoir)

    def _with_rare_sources(self, new: Reservoir, count: int | None, rng: np.random.Generator) -> Catalogue:
        clusters, classifier = len(self.clustering.size), self.clustering.detail
        if self.reservoir is None or not clusters or not classifier.can_grow:
            return self
        grown = with_rare_sources(self.reservoir, new, classifier, self.shapes, count or t.MOST_CLUSTERS)
        if grown is self.reservoir:
            return self
        before = replace(grown, cluster=np.where(grown.cluster < clusters, grown.cluster, UNFAMILIAR))
        return self._adopting(before, refitted(grown, classifier, rng))

    def _adopting(self, reservoir: Reservoir, revision: Revision) -> Catalogue:
        old = self.clustering
        scaled = revision.classifier.view.of_points(reservoir.observed, reservoir)
        clustering = described(reservoir, scaled, revision.cluster, revision.classifier)
        shapes = tuple(Shape.of(scaled[revision.cluster == index]) for index in range(len(clustering.size)))
        numbers, events, origin, retired = renumbered(old, reservoir, clustering, revision.cluster, self.retired)
        stability = revision.stability
        if stability is None:
            assert old.stability is not None
            stability = np.where(origin >= 0, old.stability[origin], 1)
        clustering = replace(clustering, numbers=numbers, events=(*old.events, *events), stability=stability)
        is_fresh = reservoir.is_fresh & (revision.stability is None)
        reservoir = replace(reservoir, cluster=revision.cluster, is_fresh=is_fresh)
        reshaped = np.isin(numbers, [event.cluster for event in events])
        drift = DriftWatch.of(clustering.columns, clustering.centre)
        drift = drift.carrying_on(self.drift, np.where(reshaped, -1, origin))
        return Catalogue(reservoir, clustering, retired, drift, shapes)

    def _watching(self, new: Reservoir, cluster: np.ndarray) -> Catalogue:
        found = self.clustering
        if self.reservoir is None or not len(found.size):
            return replace(self, clustering=nothing(new.columns))
        rows = align(new.observed, new.columns, found.columns)
        least = t.LEAST_SPREAD * found.detail.view.ranges(self.reservoir)
        drift, shifts = self.drift.watched(rows, cluster, np.hypot(found.spread, least))
        assert found.numbers is not None
        events = [
            Event(int(found.numbers[index]), "drifted", (), *changed_columns(found, index, shifts[index]))
            for index in np.flatnonzero(shifts.any(1)).tolist()
        ]
        kept = self.reservoir.cluster >= 0
        size = np.bincount(self.reservoir.cluster[kept], self.reservoir.size[kept], len(found.size))
        return replace(self, clustering=replace(found, size=size, events=(*found.events, *events)), drift=drift)
