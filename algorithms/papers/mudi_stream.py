"""MuDi-Stream: dense grid cells become mini-clusters, each of its own size."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ..base import NOISE
from ..numeric.jit import kernel
from . import micro
from .base import LocalClusters, ScaledRows, around_pieces
from .geometry import components, distances, squared_distance
from .micro import CANDIDATE, CORE, FREE, HalfLife, MicroAlgorithm, MicroClusters, horizon
from .scaling import measure_grain

_AXES = 3


def _leading_axes(sample: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A grid over many columns has a cell for each row, so it is laid over the leading principal axes."""
    if sample.shape[1] <= _AXES:
        return np.eye(sample.shape[1], dtype=np.float32)
    centred = sample - sample.mean(axis=0)
    axes = rng.standard_normal((sample.shape[1], _AXES), np.float32)
    for _ in range(4):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return axes


def _cells(points: np.ndarray, axes: np.ndarray, width: float) -> np.ndarray:
    """A number for each point's cell."""
    place = np.floor(np.clip(points @ axes / width, -(2**15), 2**15)).astype(np.float64)
    return place @ 2.0 ** (17 * np.arange(axes.shape[1]))


@kernel
def _stream(
    centres: np.ndarray,
    slots: np.ndarray,
    points: np.ndarray,
    cells: np.ndarray,
    now: float,
    widest: float,
    dense: float,
    half_life: float,
) -> float:
    """A candidate is a grid cell, whose number is its `extra`."""
    period = np.ceil(half_life / 2)
    for row in range(len(points)):
        now += 1
        index, gap = micro.nearest(centres, slots, CORE, points, row)
        if index == NOISE or gap > min(widest**2, 9 * slots[index].scatter / slots[index].weight):
            index = NOISE
            for cell in range(len(slots)):
                if slots[cell].kind == CANDIDATE and slots[cell].extra == cells[row]:
                    apart = squared_distance(points, row, centres, cell)
                    if apart <= 4 * widest**2:  # rows far apart may share a cell of the leading axes
                        index, gap = cell, apart
        if index == NOISE:
            slots[micro.start(centres, slots, points, row, now)].extra = cells[row]
        else:
            micro.fade(slots, index, now, half_life)
            micro.absorb(centres, slots, index, points, row, gap)
            if slots[index].weight >= dense:
                slots[index].kind = CORE
        if now % period == 0:
            micro.fade_all(slots, now, half_life)
            for slot in slots:
                if slot.weight < (dense / 2 if slot.kind == CORE else 0.5):
                    slot.kind = FREE
    micro.fade_all(slots, now, half_life)
    return now


@dataclass(frozen=True)
class MuDiStream(MicroAlgorithm):
    """Clusters of any shape that differ in density. Dense grid cells become mini-clusters, which link by their radii.

    Reference: Amini et al. (2016), "MuDi-Stream: a multi density clustering algorithm for evolving data stream".
    """

    granularity: Annotated[float | None, "grid cells across a column's range"] = None
    half_life_rows: HalfLife = None
    link: Annotated[float, "mini-clusters are neighbours within this many radii of the smaller"] = 6.0

    def learn(
        self, model: MicroClusters | None, batch: ScaledRows, rng: np.random.Generator
    ) -> tuple[MicroClusters, LocalClusters]:
        axes = _leading_axes(batch.sample, rng)
        width = 1 / self.granularity if self.granularity else 1.5 * measure_grain(batch.sample @ axes, batch.grain)[0]
        dense, widest = self.dense(batch), max(batch.grain, width / 1.5)
        centres, slots, now = micro.unpack_slots(model, self.capacity, batch)
        slots["extra"] = _cells(centres, axes, width)
        cells = _cells(batch.points, axes, width)
        now = _stream(centres, slots, batch.points, cells, now, widest, dense, horizon(self.half_life_rows, batch))
        model, centres, slots = micro.pack_slots(centres, slots, now)

        centres, slots = centres[slots["kind"] == CORE], slots[slots["kind"] == CORE]
        radius = np.sqrt(micro.variances(slots))
        reach = np.minimum(self.link * np.minimum.outer(radius, radius), 2.2 * widest * batch.thinness)
        linked = distances(centres) <= reach
        # In many columns one mini-cluster can be a whole cluster, so weight counts where the paper counts neighbours.
        cluster = components(linked, linked @ slots["weight"] >= 2 * dense)
        return model, around_pieces(batch, centres, cluster, widest)
