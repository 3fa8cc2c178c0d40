"""Clusters that one source of very many has. Its brief is judged as a whole: each point alone may pass for a tail."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..base import NOISE
from . import thresholds as t
from .reservoir import Reservoir
from .revision import Classifier
from .scaling import moments


def with_rare_sources(reservoir: Reservoir, new: Reservoir, classifier: Classifier, most: int) -> Reservoir:
    """Each brief among the `new` points that stands clear of every cluster becomes one, until there are `most`.

    It must do so in a single column, since among thousands some sources lie a little way out in all.
    """
    points, rows = np.bincount(new.source), np.bincount(new.source, new.size)
    is_brief = (points >= t.BIRTH_POINTS) & (points <= t.BRIEF_ROWS) & (rows >= t.BIRTH_ROWS)
    if not is_brief.any() or (born := classifier.model.clusters) >= most:
        return reservoir
    new = new.take(np.flatnonzero(is_brief[new.source]))
    briefs, waiting = _shapes(new, new.source, classifier), np.arange(len(new.sources))
    for cluster in _shapes(reservoir, reservoir.cluster, classifier):
        waiting = waiting[_are_clear(briefs[waiting], cluster)]
    if not len(waiting):
        return reservoir
    number = np.full(len(new.sources), NOISE)
    while len(waiting) and born < most:
        number[waiting[0]], born = born, born + 1
        waiting = waiting[_are_clear(briefs[waiting], briefs[waiting[0]])]
    rare = replace(new, cluster=number[new.source]).take(np.flatnonzero(number[new.source] >= 0))
    is_copy = np.isin(reservoir.sources, rare.sources)[reservoir.source] & (reservoir.window == rare.window[0])
    return reservoir.take(np.flatnonzero(~is_copy)).added(rare)[0]


def _shapes(points: Reservoir, group: np.ndarray, classifier: Classifier) -> np.ndarray:
    """[group, centre or spread, column], scaled. A centre is NaN unless it rests on enough cells."""
    cells, centre, spread = moments(classifier.view.of_points(points.observed, points), group)
    return np.stack((np.where(cells >= t.BIRTH_POINTS / 2, centre, np.nan), np.hypot(spread, t.RESOLUTION)), 1)


def _are_clear(shapes: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (np.abs(shapes[:, 0] - other[0]) >= t.CLEAR_COLUMN * np.maximum(shapes[:, 1], other[1])).any(1)
