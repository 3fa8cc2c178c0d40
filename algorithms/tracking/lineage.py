"""Which earlier cluster each present one carries on, and which have split or merged."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .drift import LARGEST_STEP
from .history import History, Tracks
from .pairing import cheapest_pairs, inverse
from .shapes import Shapes, unlikeness

# Limits on unlikeness.
_ALWAYS_SAME = 0.05
_NEVER_SAME = 25.0
_CLOSE_STEPS = 8.0  # times the usual step
_FAR_STEPS = 12.0
_ROOM_SHARE = 0.25  # half-way to the nearest other cluster
_MOST_PARTS = 6


class Side(NamedTuple):
    """The clusters of this window, or of the one before."""

    tracks: Tracks
    shapes: Shapes
    present: np.ndarray  # [track]: it was seen in that window


def origins(history: History, now: Tracks, cost: np.ndarray) -> np.ndarray:
    """Each present cluster's track, or -1. Close pairs are settled first, then those with no other cluster near."""
    past, step = history.tracks, history.step
    if history.lessons == 0 and cost.size:
        step = min(float(np.median(np.sort(cost.min(axis=1))[: cost.shape[1]])), LARGEST_STEP / 2)
    close = max(_ALWAYS_SAME, _CLOSE_STEPS * step)
    # In a near tie, a live and long-known track wins, so that a twin from a passing split does not take over.
    junior = 0.25 / past.windows + 0.5 * (1 - past.windows / past.windows.max(initial=1))
    origin = cheapest_pairs(cost + close * (junior + 0.2 * ~past.live), alone=close)

    room = np.where(np.isfinite(past.room), past.room, now.room[:, None])
    far = np.maximum(_ROOM_SHARE * room, _FAR_STEPS * step).clip(max=_NEVER_SAME) * np.where(past.live, 1, 0.5)
    chance = np.minimum(4 / now.size[:, None] + 4 / (past.size * past.steady), 4)
    loose, free = np.flatnonzero(origin < 0), np.flatnonzero(inverse(origin, len(past.size)) < 0)
    found = cheapest_pairs(np.where(cost < far + chance, cost, np.inf)[np.ix_(loose, free)], alone=2 * _NEVER_SAME)
    origin[loose[found >= 0]] = free[found[found >= 0]]
    return origin


def families(wholes: Side, parts: Side, partner: np.ndarray) -> dict[int, list[int]]:
    """The wholes that several parts add up to: splits if the wholes came first, and merges if the parts did.

    `partner` is the part that each whole has been paired with, or -1.
    """
    candidates = np.flatnonzero(wholes.present)
    loose = np.flatnonzero(parts.present & (inverse(partner[candidates], len(parts.present)) < 0))
    if not len(loose) or not len(candidates):
        return {}
    cost = unlikeness(parts.shapes.take(loose), wholes.shapes.take(candidates))
    order = cost.min(axis=1).argsort(kind="stable")
    loose, nearest = loose[order], candidates[cost.argmin(axis=1)[order]]
    found = {}
    for whole in sorted(set(nearest.tolist())):
        paired = [int(partner[whole])] if partner[whole] >= 0 and parts.present[partner[whole]] else []
        members = paired + loose[nearest == whole].tolist()
        for count in range(min(len(members), _MOST_PARTS), 1, -1):
            if _add_up(wholes, whole, parts, members[:count]):
                found[whole] = members[:count]
                break
    return found


def _add_up(wholes: Side, whole: int, parts: Side, members: list[int]) -> bool:
    """Whether the whole lies at the parts' centre of mass, or next to them all with exactly their rows."""
    shares, shape, shapes = parts.tracks.share[members], wholes.shapes.take([whole]), parts.shapes.take(members)
    centre = np.vstack((shapes.centre, (shares / shares.sum()).astype(np.float32) @ shapes.centre))
    weight = np.vstack((shapes.weight, shapes.weight.mean(axis=0)))
    *gaps, mixed = unlikeness(shape, Shapes(centre, shape.spread.repeat(len(centre), axis=0), weight))[0]
    shares = shares / wholes.tracks.share[whole]
    beyond_chance = min(gaps) > 4 / parts.tracks.size[members].max()
    if 0.5 < shares.sum() < 2 and beyond_chance and mixed < min(0.6 * min(gaps), 0.25 * max(gaps)):
        return True
    adjacent = max(gaps) < wholes.tracks.room[whole] / 2 < np.inf
    shed = 1 - shares.max()
    return adjacent and shed > max(0.15, 3 / np.sqrt(wholes.tracks.size[whole])) and abs(shares.sum() - 1) < shed / 2
