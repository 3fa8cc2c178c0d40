"""E-Stream: the columns with the most entropy, clustered by micro-clusters that grow and that gain and lose energy."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np

from ...common.errors import SihdError
from ..base import NOISE
from ..numeric.jit import kernel
from . import micro
from .base import LocalClusters, ScaledRows, around_pieces
from .entropy import SHARE, entropies, most_informative
from .geometry import moments, squared_distance
from .micro import CANDIDATE, CORE, FREE, WEAK, MicroAlgorithm, MicroClusters, horizon
from .scaling import measure_grain


@kernel
def _target(centres: np.ndarray, slots: np.ndarray, points: np.ndarray, row: int) -> tuple[int, float]:
    """Equation 3: a micro-cluster that holds the row, and its distance. Weak ones come first, and core ones last."""
    for kind in (WEAK, CANDIDATE, CORE):
        best, least = NOISE, np.inf
        for index in range(len(slots)):
            if slots[index].kind == kind:
                gap = squared_distance(points, row, centres, index)
                if gap < min(least, slots[index].radius ** 2):
                    best, least = index, gap
        if best != NOISE:
            return best, np.sqrt(least)
    return NOISE, np.inf


@kernel
def _stream(
    centres: np.ndarray,
    slots: np.ndarray,
    points: np.ndarray,
    now: float,
    radii: tuple[float, float],
    dense: float,
    decay: float,
    lifetime: float,
) -> float:
    for row in range(len(points)):
        now += 1
        index, distance = _target(centres, slots, points, row)
        if index == NOISE:
            slot = slots[micro.start(centres, slots, points, row, now)]
            slot.radius, slot.energy, slot.extra = radii[0], 1.0, 1.0
        else:
            slot = slots[index]
            slot.weight += 1  # equation 4
            if slot.kind == CORE:  # equation 8
                slot.energy = min(1.0, slot.energy + (1 - distance / slot.radius) / decay)
            elif slot.weight >= dense:
                slot.kind, slot.energy = CORE, 1.0
            if distance > slot.radius / 2:  # the shell: equations 5 to 7, where `extra` counts its rows
                if slot.kind == CORE:
                    slot.radius = min(slot.radius * (1 + (2 * distance / slot.radius - 1) / decay), radii[1])
                slot.extra += 1
                micro.pull(centres, index, points, row, 1 / slot.extra)
        for slot in slots:
            slot.energy -= 1 / lifetime
            if slot.energy <= 0:
                slot.kind, slot.energy = (WEAK, 0.5) if slot.kind == CORE else (FREE, 0.0)
    return now


@dataclass(frozen=True)
class EStream(MicroAlgorithm):
    """Clusters of any shape in the columns with the most entropy, from micro-clusters that gain and lose energy.

    Reference: "An entropy-based clustering algorithm for real-time high-dimensional IoT data streams".
    """

    LIMITS: ClassVar[dict[str, tuple[float, float]]] = MicroAlgorithm.LIMITS | {"share": (0.001, 1)}
    RANKS_COLUMNS: ClassVar[bool] = True

    share: Annotated[float, "the share of the columns to keep"] = SHARE
    min_radius: Annotated[float | None, "the radius of a new micro-cluster"] = None
    max_radius: Annotated[float | None, "the most that it may grow to"] = None
    decay: Annotated[float, "a row changes radius and energy by at most one part in this many"] = 5.0
    lifetime: Annotated[float | None, "the rows over which a micro-cluster loses an energy of 1"] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_radius and self.max_radius and self.min_radius > self.max_radius:
            raise SihdError(f"min_radius {self.min_radius} is above max_radius {self.max_radius}")

    def learn(
        self, model: MicroClusters | None, batch: ScaledRows, rng: np.random.Generator
    ) -> tuple[MicroClusters, LocalClusters]:
        entropy = entropies(batch.sample)
        kept = most_informative(entropy, self.share)
        reduced = replace(batch, points=batch.points.take(kept, axis=1))
        grain = batch.grain if self.share > 0.8 else measure_grain(batch.sample.take(kept, axis=1), batch.grain)[0]
        least = float(self.min_radius or min(grain * batch.thinness, self.max_radius or np.inf))
        radii = least, float(self.max_radius or 1.5 * least)

        whole, slots, now = micro.unpack_slots(model, self.capacity, batch)
        slots["radius"] = np.clip(slots["radius"], *radii)
        centres, lifetime = whole.take(kept, axis=1), horizon(self.lifetime, batch) + 1
        now = _stream(centres, slots, reduced.points, now, radii, self.dense(batch), float(self.decay), lifetime)

        core = np.flatnonzero(slots["kind"] == CORE)
        radius = slots["radius"][core]
        kernel_meets_sphere, given = radius[:, None] / 2 + radius, self.min_radius or self.max_radius
        cluster = micro.connect(
            centres[core], slots["weight"][core], kernel_meets_sphere, np.ones(len(core), bool), not given
        )
        found = around_pieces(reduced, centres[core], cluster, least)

        # A column that was left out may return, so the centres follow their rows there too.
        size, mean, _ = moments(batch.points, found.piece, len(core))
        whole[core[size > 0]] = mean[size > 0]
        whole[:, kept] = centres
        ranking = np.zeros((len(core), len(entropy)))
        ranking[:, kept] = entropy[kept] + 1e-9
        return micro.pack_slots(whole, slots, now)[0], replace(found, subspace=ranking)
