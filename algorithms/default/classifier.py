"""From the clusters of the reservoir's points to a classifier of any row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..base import NOISE, Record
from ..columns import align
from . import thresholds as t
from .dense_regions import Subspaces
from .embedding import Embedding, View
from .history import FilledRows
from .kmeans import kmeans
from .projection import renumber, whitener, within
from .prototypes import Labels, Prototypes, prototypes
from .reservoir import UNFAMILIAR, Reservoir
from .separation import Shape


@dataclass(frozen=True)
class Classifier(Record):
    LEVELS = ("view",)

    view: View
    model: Prototypes | Subspaces
    choices: dict[str, str]  # what the revision chose, for the diagnostics

    def of_points(self, reservoir: Reservoir) -> Labels:
        holes = align(reservoir.holes, reservoir.columns, self.view.columns)
        return self.model.label(self.view.of_points(reservoir.values, reservoir), True, holes)

    def of_rows(self, rows: FilledRows, in_order: bool) -> Labels:
        holes = None if rows.holes is None else align(rows.unpacked_holes(), rows.columns, self.view.columns)
        return self.model.label(self.view.of_rows(rows.values, rows.columns, rows.frame), in_order, holes)

    @property
    def can_grow(self) -> bool:
        """Whether a cluster can be added without a new partition."""
        return isinstance(self.model, Prototypes)


def fitted(embedding: Embedding, cluster: np.ndarray, rng: np.random.Generator) -> tuple[Prototypes, np.ndarray]:
    """A prototype for each of a few parts of each cluster, so that it may have any shape. Then the points' clusters.

    A part too small for a prototype leaves its cluster as unfamiliar, if it stands clear of it.
    """
    cluster, part, owners = cluster.copy(), np.full(len(cluster), NOISE), []
    scatter = within(embedding.points[cluster >= 0], cluster[cluster >= 0])
    points = embedding.points @ whitener(scatter, t.SHRINKAGE)
    per_part = max(t.PROTOTYPE_POINTS, np.count_nonzero(cluster >= 0) / t.PROTOTYPES)
    for index in range(cluster.max() + 1):
        members = np.flatnonzero(cluster == index)
        parts = kmeans(points[members], int(len(members) / per_part), rng, 3)
        size = np.bincount(parts)
        for each in range(len(size)):
            own = members[parts == each]
            if len(own) >= t.LEAST_ROWS or each == size.argmax():
                part[own] = len(owners)
                owners.append(index)
            elif Shape.of(embedding.rows[own]).stands_clear_of(Shape.of(embedding.rows[members])):
                cluster[own] = UNFAMILIAR
    rows, part = embedding.rows[part >= 0], renumber(part[part >= 0])
    return prototypes(rows, part, np.array(owners), embedding.axes, scatter, embedding.blur), cluster
