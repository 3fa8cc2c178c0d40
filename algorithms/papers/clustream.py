"""CluStream: a fixed number of micro-clusters, grouped by k-means."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ..base import NOISE
from ..numeric.jit import kernel, vector_kernel
from . import micro
from .base import LocalClusters, ScaledRows, around_pieces
from .geometry import assign
from .micro import ANY, FREE, MicroAlgorithm, MicroClusters, horizon
from .partition import partition


@vector_kernel
def _closest_pair(gaps: np.ndarray) -> tuple[int, int]:
    # Distances are not negative, so their bits order as integers do, and a minimum of integers vectorises.
    bits = gaps.view(np.int32)
    first, least = 1, bits[1, 0]
    for index in range(2, len(gaps)):
        gap = least
        for other in range(index):
            gap = min(gap, bits[index, other])
        if gap < least:
            first, least = index, gap
    second = 0
    while bits[first, second] != least:
        second += 1
    return first, second


@kernel
def _make_room(centres: np.ndarray, slots: np.ndarray, gaps: np.ndarray, moved: np.ndarray, expired: float) -> None:
    """Free a slot: that of a micro-cluster that has expired, or else one of the closest two."""
    oldest = 0
    for index in range(len(slots)):
        if slots[index].kind == FREE:
            return
        if slots[index].touched < slots[oldest].touched:
            oldest = index
    if slots[oldest].touched < expired:
        slots[oldest].kind = FREE
        return
    micro.refresh_gaps(centres, slots, gaps, moved)
    first, second = _closest_pair(gaps)
    kept, lost = slots[first], slots[second]
    share = lost.weight / (kept.weight + lost.weight)
    micro.pull(centres, first, centres, second, share)
    kept.scatter += lost.scatter + gaps[first, second] * kept.weight * share
    kept.touched += (lost.touched - kept.touched) * share
    kept.weight += lost.weight
    lost.kind, moved[first] = FREE, True


@kernel
def _stream(
    centres: np.ndarray, slots: np.ndarray, points: np.ndarray, now: float, boundary: float, span: float, last: float
) -> float:
    gaps, moved = np.empty((len(slots), len(slots)), np.float32), np.ones(len(slots), np.bool_)
    filling = 0
    for slot in slots:
        filling += slot.kind == FREE
    for row in range(len(points)):
        now += 1
        index, gap = micro.nearest(centres, slots, ANY, points, row)
        limit = 0.0
        if index != NOISE and not filling:
            limit = boundary**2 * slots[index].scatter / slots[index].weight
            if slots[index].weight == 1:  # a lone row reaches as far as the next micro-cluster
                micro.refresh_gaps(centres, slots, gaps, moved)
                limit = gaps[index].min()
        if gap <= limit:
            micro.absorb(centres, slots, index, points, row, gap)
            # The relevance stamp: the mean time of about the last rows.
            slots[index].touched += (now - slots[index].touched) / min(slots[index].weight, last)
        else:
            _make_room(centres, slots, gaps, moved, now - span)
            index = micro.start(centres, slots, points, row, now)
            filling = max(filling - 1, 0)
        moved[index] = True
    return now


@dataclass(frozen=True)
class CluStream(MicroAlgorithm):
    """Round clusters, by k-means over a fixed number of micro-clusters, which expire or merge to make room.

    Reference: Aggarwal, Han, Wang and Yu (2003), "A framework for clustering evolving data streams".
    """

    capacity: Annotated[int, "the micro-clusters of a source"] = 100
    boundary: Annotated[float, "a micro-cluster takes rows within this many of its root mean square radii"] = 2.0
    horizon: Annotated[float | None, "the age, in rows, past which a micro-cluster may be replaced"] = None
    last: Annotated[int, "a micro-cluster's age is that of this many of its latest rows"] = 8

    def learn(
        self, model: MicroClusters | None, batch: ScaledRows, rng: np.random.Generator
    ) -> tuple[MicroClusters, LocalClusters]:
        span = horizon(self.horizon, batch)
        model, centres, slots = self.stream(_stream, model, batch, self.boundary, span, self.last)

        # The paper subtracts an old snapshot to see recent rows alone. The sample is of just those rows.
        recent = np.bincount(assign(batch.sample, centres)[0], minlength=len(centres)).astype(np.float64)
        seen, variance = recent > 0, micro.variances(slots)
        means = partition(centres[seen], recent[seen], self.clusters, rng, variance[seen])
        cluster = np.where(seen | (slots["weight"] >= self.dense(batch)), assign(centres, means)[0], NOISE)
        radius = max(batch.grain, np.sqrt(np.average(variance, weights=recent)))
        return model, around_pieces(batch, centres, cluster, radius)
