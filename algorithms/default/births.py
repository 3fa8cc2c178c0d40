"""New clusters, made of points that stand clear of all the others. They need no new partition."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from . import thresholds as t
from .classifier import Classifier
from .communities import Graph
from .projection import principal_axes
from .reservoir import UNFAMILIAR, Reservoir
from .scaling import moments, patched
from .separation import Shape, distinct


def with_newborn(
    pool: Reservoir, classifier: Classifier, shapes: Sequence[Shape], most: int, rng: np.random.Generator
) -> Reservoir:
    """Each group of unfamiliar points that stands clear of every cluster's shape becomes a cluster, up to `most`."""
    places = np.flatnonzero(pool.cluster == UNFAMILIAR)
    odd = pool.take(places := places[np.sort(np.argsort(pool.key[places])[: t.RESERVOIR_POINTS[1]])])

    def is_enough(members: np.ndarray) -> bool:
        return bool(np.count_nonzero(members) >= t.BIRTH_POINTS and odd.size @ members >= t.BIRTH_ROWS)

    if not is_enough(odd.cluster == UNFAMILIAR):
        return pool
    rows, points = classifier.view.of_points(odd.observed, odd), patched(classifier.view.of_points(odd.values, odd))
    points = points - points.mean(0)
    points = points @ principal_axes(points, t.LOCAL_AXES, rng)
    graph = Graph.of(points, t.BIRTH_POINTS - 1)
    group = distinct(points, graph.communities(t.BIRTH_RESOLUTION, rng), graph)
    cluster, born = pool.cluster.copy(), []
    # A step in one column is too small to show among neighbours, so each source's points are tried as a group too.
    for key in (group, odd.source):
        for each in np.argsort(-np.bincount(key), kind="stable")[: t.BIRTH_TRIES]:
            members = (key == each) & (cluster[places] == UNFAMILIAR)
            if not is_enough(members) or not all(map((shape := Shape.of(rows[members])).stands_clear_of, shapes)):
                continue
            # One new mode may come as several groups, such as one for each source.
            twin = next((index for index, other in enumerate(born) if not shape.stands_clear_of(other)), len(born))
            if len(shapes) + twin < most:
                cluster[places[members]] = len(shapes) + twin
                born += [shape] * (twin == len(born))
    return replace(pool, cluster=cluster)


def in_clear_brief(new: Reservoir, classifier: Classifier, shapes: Sequence[Shape]) -> np.ndarray:
    """Whether each of a window's points is of a brief that stands clear as a whole. Alone, each may pass for a tail."""
    points, is_clear = np.bincount(new.source), np.zeros(len(new.sources), bool)
    sources = np.flatnonzero((points >= t.BIRTH_POINTS) & (points <= t.BRIEF_ROWS))
    if len(sources):
        briefs = new.take(np.flatnonzero(np.isin(new.source, sources)))
        rows = classifier.view.of_points(briefs.observed, briefs)
        centres = moments(rows, briefs.source)[1]
        gaps = np.min([patched(np.abs(centres - shape.centre) / shape.spread).max(1) for shape in shapes], axis=0)
        for each in np.argsort(-gaps, kind="stable")[: min(t.BIRTH_TRIES, np.count_nonzero(gaps > t.CLEAR_OVERALL))]:
            is_clear[sources[each]] = all(map(Shape.of(rows[briefs.source == each]).stands_clear_of, shapes))
    return is_clear[new.source]
