"""Clusters that one source of very many has. Its brief is judged as a whole: each point alone may pass for a tail."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..base import NOISE
from . import thresholds as t
from .reservoir import UNFAMILIAR, Reservoir
from .revision import TRIES, Classifier
from .separation import Shape


def with_rare_sources(
    reservoir: Reservoir, new: Reservoir, classifier: Classifier, shapes: Sequence[Shape], most: int
) -> Reservoir:
    """Each brief among the `new` points that stands clear of every cluster's shape becomes a cluster, up to `most`."""
    points, rows, odd = (np.bincount(new.source, weight) for weight in (None, new.size, new.cluster == UNFAMILIAR))
    is_brief = (points >= t.BIRTH_POINTS) & (points <= t.BRIEF_ROWS) & (rows >= t.BIRTH_ROWS)
    suspects = np.flatnonzero(is_brief & (3 * odd >= points))
    number, grown = np.full(len(new.sources), NOISE), list(shapes)
    for source in suspects[np.argsort(-odd[suspects], kind="stable")[:TRIES]]:
        brief = new.take(np.flatnonzero(new.source == source))
        shape = Shape.of(classifier.view.of_points(brief.observed, brief))
        if len(grown) < most and all(map(shape.stands_clear_of, grown)):
            number[source] = len(grown)
            grown.append(shape)
    if len(grown) == len(shapes):
        return reservoir
    rare = replace(new, cluster=number[new.source]).take(np.flatnonzero(number[new.source] >= 0))
    is_copy = np.isin(reservoir.sources, rare.sources)[reservoir.source] & (reservoir.window == rare.window[0])
    return reservoir.take(np.flatnonzero(~is_copy)).added(rare)[0]
