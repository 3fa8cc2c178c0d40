"""New clusters, made of points that stand clear of all the others. They need no new partition."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..base import NOISE
from . import thresholds as t
from .classifier import Classifier
from .communities import Graph
from .projection import principal_axes
from .reservoir import UNFAMILIAR, Reservoir
from .scaling import moments, patched
from .separation import Shape, distinct

_TRIES = 16  # groups that are examined at a time, the most promising first


def with_newborn(
    reservoir: Reservoir, classifier: Classifier, shapes: Sequence[Shape], rng: np.random.Generator
) -> Reservoir:
    """Each group of unfamiliar points that stands clear of every cluster's shape becomes a cluster."""
    odd = reservoir.take(places := np.flatnonzero(reservoir.cluster == UNFAMILIAR))

    def is_enough(members: np.ndarray) -> bool:
        return bool(np.count_nonzero(members) >= t.BIRTH_POINTS and odd.size @ members >= t.BIRTH_ROWS)

    if not is_enough(odd.cluster == UNFAMILIAR):
        return reservoir
    rows, points = classifier.view.of_points(odd.observed, odd), patched(classifier.view.of_points(odd.values, odd))
    points = points - points.mean(0)
    points = points @ principal_axes(points, t.LOCAL_AXES, rng)
    graph = Graph.of(points, t.BIRTH_POINTS - 1)
    group = distinct(points, graph.communities(t.COARSE[1], rng), graph)
    cluster, shapes = reservoir.cluster.copy(), list(shapes)
    # A step in one column is too small to show among neighbours, so each source's points are tried as a group too.
    for key in (group, odd.source):
        for each in np.argsort(-np.bincount(key), kind="stable")[:_TRIES]:
            members = (key == each) & (cluster[places] == UNFAMILIAR)
            if is_enough(members) and all(map((shape := Shape.of(rows[members])).stands_clear_of, shapes)):
                cluster[places[members]] = len(shapes)
                shapes.append(shape)
    return replace(reservoir, cluster=cluster)


def with_rare_sources(
    reservoir: Reservoir, new: Reservoir, classifier: Classifier, shapes: Sequence[Shape], most: int
) -> Reservoir:
    """Each brief among the `new` points that stands clear of every cluster's shape becomes a cluster, up to `most`.

    A brief is judged as a whole, because each of its few points may pass for a tail or find no place in the reservoir.
    """
    points, rows = np.bincount(new.source), np.bincount(new.source, new.size)
    is_brief = (points >= t.BIRTH_POINTS) & (points <= t.BRIEF_ROWS) & (rows >= t.BIRTH_ROWS)
    if not is_brief.any():
        return reservoir
    new = new.take(np.flatnonzero(is_brief[new.source]))
    scaled = classifier.view.of_points(new.observed, new)
    centres, number, grown = moments(scaled, new.source)[1], np.full(len(new.sources), NOISE), list(shapes)
    gaps = np.min([patched(np.abs(centres - shape.centre) / shape.spread).max(1) for shape in shapes], axis=0)
    for source in np.argsort(-gaps, kind="stable")[: min(_TRIES, np.count_nonzero(gaps > t.CLEAR_OVERALL))]:
        shape = Shape.of(scaled[new.source == source])
        if len(grown) < most and all(map(shape.stands_clear_of, grown)):
            number[source] = len(grown)
            grown.append(shape)
    if len(grown) == len(shapes):
        return reservoir
    rare = replace(new, cluster=number[new.source]).take(np.flatnonzero(number[new.source] >= 0))
    is_copy = np.isin(reservoir.sources, rare.sources)[reservoir.source] & (reservoir.window == rare.window[0])
    return reservoir.take(np.flatnonzero(~is_copy)).added(rare)[0]
