"""A fixed number of slots for micro-clusters, and what the online algorithms do to them.

Time is counted in rows. A weight is faded when its micro-cluster is touched, so that a row costs one search.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from ..base import NOISE, Record
from ..numeric.jit import kernel, vector_kernel
from .base import PaperAlgorithm, ScaledRows
from .geometry import components, distances, squared_distance

# A slot's kind is one bit, so that a search can ask for several. The papers have many names for these three.
FREE, CANDIDATE, CORE, WEAK = 0, 1, 2, 4
ANY = CANDIDATE | CORE | WEAK

# `scatter` is the sum of squared distances from the centre. The last three belong to the algorithm.
SLOT = np.dtype(
    [("kind", "i8"), *((name, "f8") for name in ("weight", "scatter", "born", "touched", "radius", "energy", "extra"))]
)

HalfLife = Annotated[float | None, "the rows over which a weight fades to half"]


@dataclass(frozen=True)
class MicroClusters(Record):
    POINTS: ClassVar[tuple[str, ...]] = ("centre",)

    centre: np.ndarray  # float32 [micro-cluster, column]
    table: np.ndarray  # the slots, as bytes
    clock: float


def unpack_slots(model: MicroClusters | None, capacity: int, batch: ScaledRows) -> tuple[np.ndarray, np.ndarray, float]:
    """Writable centres and slots, and the time."""
    centres, slots = np.zeros((capacity, len(batch.columns)), np.float32), np.zeros(capacity, SLOT)
    if model is None:
        return centres, slots, 0.0
    count = min(capacity, len(model.centre))
    centres[:count], slots[:count] = model.centre[:count], model.table.view(SLOT)[:count]
    return centres, slots, model.clock


def pack_slots(centres: np.ndarray, slots: np.ndarray, clock: float) -> tuple[MicroClusters, np.ndarray, np.ndarray]:
    """The model to save, and the centres and slots that are in use."""
    used = slots["kind"] != FREE
    centres, slots = centres[used], slots[used]
    return MicroClusters(centres, slots.view(np.uint8), clock), centres, slots


def variances(slots: np.ndarray) -> np.ndarray:
    return slots["scatter"] / np.maximum(slots["weight"], 1e-300)


@dataclass(frozen=True)
class MicroAlgorithm(PaperAlgorithm):
    LIMITS: ClassVar[dict[str, tuple[float, float]]] = {"capacity": (2, 4096)}

    min_weight: Annotated[float | None, "the rows that make a micro-cluster dense"] = None
    capacity: Annotated[int, "the most micro-clusters of a source. A new one then replaces the lightest"] = 256

    def dense(self, batch: ScaledRows) -> float:
        return float(self.min_weight or max(3.0, len(batch.points) / 250))

    def stream(
        self, online: Callable[..., float], model: MicroClusters | None, batch: ScaledRows, *settings: float
    ) -> tuple[MicroClusters, np.ndarray, np.ndarray]:
        """Pass a window through the kernel `online(centres, slots, points, now, *settings)`, and pack the slots."""
        centres, slots, now = unpack_slots(model, self.capacity, batch)
        return pack_slots(centres, slots, online(centres, slots, batch.points, now, *map(float, settings)))


def horizon(given: float | None, batch: ScaledRows) -> float:
    """Rows are labelled when their window closes, so by default nothing fades much within one."""
    return float(given or max(1000, len(batch.points)))


@kernel
def nearest(centres: np.ndarray, slots: np.ndarray, kinds: int, points: np.ndarray, row: int) -> tuple[int, float]:
    """The nearest micro-cluster of these kinds, and its squared distance."""
    best, least = NOISE, np.inf
    for index in range(len(slots)):
        if slots[index].kind & kinds:
            gap = squared_distance(points, row, centres, index)
            if gap < least:
                best, least = index, gap
    return best, least


@vector_kernel
def pull(centres: np.ndarray, index: int, points: np.ndarray, row: int, share: float) -> None:
    """Move a centre this share of the way to a point."""
    step = np.float32(share)
    for column in range(centres.shape[1]):
        centres[index, column] += step * (points[row, column] - centres[index, column])


@kernel
def absorb(centres: np.ndarray, slots: np.ndarray, index: int, points: np.ndarray, row: int, gap: float) -> None:
    """Welford's update, with a row at squared distance `gap`."""
    slot = slots[index]
    slot.scatter += gap * slot.weight / (slot.weight + 1)
    slot.weight += 1
    pull(centres, index, points, row, 1 / slot.weight)


@kernel
def fade(slots: np.ndarray, index: int, now: float, half_life: float) -> None:
    slot = slots[index]
    kept = 0.5 ** ((now - slot.touched) / half_life)
    slot.weight *= kept
    slot.scatter *= kept
    slot.touched = now


@kernel
def fade_all(slots: np.ndarray, now: float, half_life: float) -> None:
    for index in range(len(slots)):
        if slots[index].kind != FREE:
            fade(slots, index, now, half_life)


@kernel
def start(centres: np.ndarray, slots: np.ndarray, points: np.ndarray, row: int, now: float) -> int:
    """A candidate of one row, in a free slot or in place of the lightest micro-cluster."""
    index = 0
    for other in range(len(slots)):
        if slots[other].kind == FREE:
            index = other
            break
        if (slots[other].weight, slots[other].touched) < (slots[index].weight, slots[index].touched):
            index = other
    for column in range(centres.shape[1]):
        centres[index, column] = points[row, column]
    slot = slots[index]
    slot.kind, slot.weight, slot.born, slot.touched = CANDIDATE, 1.0, now, now
    slot.scatter = slot.radius = slot.energy = slot.extra = 0.0
    return index


@kernel
def refresh_gaps(centres: np.ndarray, slots: np.ndarray, gaps: np.ndarray, moved: np.ndarray) -> None:
    """Bring the squared distances between micro-clusters up to date for those that moved."""
    for index in range(len(slots)):
        if moved[index]:
            moved[index] = False
            for other in range(len(slots)):
                if not moved[other]:
                    both = other != index and slots[index].kind != FREE and slots[other].kind != FREE
                    gap = squared_distance(centres, index, centres, other) if both else np.inf
                    gaps[index, other] = gaps[other, index] = gap


def connect(
    centres: np.ndarray, weight: np.ndarray, reach: np.ndarray | float, core: np.ndarray, tighten: bool
) -> np.ndarray:
    """The clusters that micro-clusters within reach of each other form.

    In many columns a sphere that holds its own rows touches most others. To `tighten` is to drop the links that are
    much longer than most micro-clusters' second shortest. A fragment that this cuts off rejoins its nearest neighbour.
    """
    gaps = distances(centres)
    near = gaps <= reach
    near |= near.T
    if not tighten or len(centres) < 4:
        return components(near, core)
    cluster = components(near & (gaps <= 1.3 * np.quantile(np.partition(gaps, 2, axis=1)[:, 2], 0.75)), core)
    large = (cluster != NOISE) & (np.bincount(cluster + 1, weight)[cluster + 1] >= weight.sum() / 20)
    gaps[~(near & large)] = np.inf
    return np.where(large | np.isinf(gaps.min(axis=1)), cluster, cluster[gaps.argmin(axis=1)])
