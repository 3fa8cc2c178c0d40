"""Every cluster that the stream has shown. A window is classified, and the catalogue is revised only for a cause."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ..base import NOISE, Clustering, Event, Record, Summary
from ..columns import Columns, align, shared, union
from . import thresholds as t
from .births import in_clear_brief, with_newborn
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
        most = count or t.MOST_CLUSTERS
        new, nearest = self._classified(new, most)
        pool, odd = old.joined(new), np.bincount(new.source, new.cluster == UNFAMILIAR)
        unchecked, waiting = self.unchecked + int(odd.sum()), np.count_nonzero(pool.cluster == UNFAMILIAR)
        is_burst = np.any(odd >= np.maximum(t.BIRTH_POINTS, t.NEWS * np.bincount(new.source)))
        if is_burst or unchecked >= max(t.BIRTH_POINTS, t.NEWS * waiting):
            pool, unchecked = self._with_newborn(pool, most + 1, rng), 0
        grown, kept = pool.trimmed()
        reservoir, clustering = self._before_births(grown), replace(self.clustering, events=())
        catalogue = replace(self, reservoir=reservoir, clustering=clustering, unchecked=unchecked)
        if self._needs_partition(grown, float(new.size @ (nearest == NOISE) / new.size.sum()), most):
            if revision := repartitioned(grown if grown.cluster.max() < most else reservoir, count, rng):
                catalogue = catalogue._adopting(reservoir, revision)
                # What is unfamiliar shows only now, and most of a rare cluster's points will have found no place.
                catalogue = catalogue._growing_from(catalogue._classified(new, most)[0], kept - len(old), most, rng)
        elif self._is_changed(grown):
            catalogue = catalogue._adopting(reservoir, refitted(grown, clustering.detail, rng))
        if catalogue.clustering is not clustering:
            nearest = catalogue._classified(new, most)[1]
        return catalogue._watching(new, nearest)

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

    def _classified(self, points: Reservoir, most: int) -> tuple[Reservoir, np.ndarray]:
        """The points with their clusters. Then the cluster or NOISE of each, be it familiar or not."""
        if not len(self.clustering.size):
            return points, points.cluster
        labels = self.clustering.detail.of_points(points)
        is_odd = labels.unfamiliar.copy()
        if self._has_room(most):
            is_odd |= in_clear_brief(points, self.clustering.detail, self.shapes)
        is_odd[is_odd] = ~np.isnan(points.values[is_odd]).all(1)
        return replace(points, cluster=np.where(is_odd, UNFAMILIAR, labels.cluster)), labels.cluster

    def _has_room(self, most: int) -> bool:
        return 0 < len(self.shapes) < most and self.clustering.detail.can_grow

    def _with_newborn(self, pool: Reservoir, most: int, rng: np.random.Generator) -> Reservoir:
        return with_newborn(pool, self.clustering.detail, self.shapes, most, rng) if self.shapes else pool

    def _before_births(self, grown: Reservoir) -> Reservoir:
        return replace(grown, cluster=np.where(grown.cluster < len(self.clustering.size), grown.cluster, UNFAMILIAR))

    def _is_changed(self, grown: Reservoir) -> bool:
        """Whether a cluster is born, or has no point left."""
        return not np.array_equal(np.unique(grown.cluster[grown.cluster >= 0]), np.arange(len(self.clustering.size)))

    def _needs_partition(self, grown: Reservoir, misfit: float, most: int) -> bool:
        """`misfit` is the share of the window that is noise."""
        fresh, classifier = t.FRESH[int(grown.size.mean() >= t.YOUNG)], self.clustering.detail
        if not self.shapes or grown.cluster.max() >= most or grown.size @ grown.is_fresh > fresh * grown.size.sum():
            return True
        if self._is_changed(grown) and (misfit > t.UPHEAVAL or not classifier.can_grow):
            return True
        if misfit <= t.MISFIT or len(waiting := np.flatnonzero(grown.cluster == UNFAMILIAR)) < t.MISFIT_POINTS:
            return False
        return bool(np.sum(classifier.of_points(grown.take(waiting)).cluster == NOISE) >= t.MISFIT_POINTS)

    def _growing_from(self, new: Reservoir, places: np.ndarray, most: int, rng: np.random.Generator) -> Catalogue:
        """With births among the `new` points. Each point of the reservoir has a place among them, or a negative one."""
        if self.reservoir is None or not self._has_room(most):
            return self
        odd = np.flatnonzero(new.cluster == UNFAMILIAR)
        pool = self.reservoir.take(np.flatnonzero(~np.isin(places, odd))).joined(new.take(odd))
        if (grown := self._with_newborn(pool, most, rng).trimmed()[0]).cluster.max() < len(self.shapes):
            return self
        return self._adopting(self._before_births(grown), refitted(grown, self.clustering.detail, rng))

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
