"""How unlike two clusters are, in squared standard deviations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..numeric.jit import vector_kernel
from ..numeric.medians import medians
from .history import SPIKE, History, Tracks

_SPREAD_FLOOR = 0.2  # in units
_SPREAD_COST = 2.0  # of a column that is tight in one cluster and loose in the other
_OWN_SPREADS = 0.85  # how far a gap is measured in the pair's spreads, and not in the column's unit
_COLUMN_CAP = 400.0
_OTHER_COLUMNS = 0.5  # weight of all columns together, beside that of the subspace
_WANDER_DISCOUNT = 4.0
_MOVE_DISCOUNT = 0.1


class Shapes(NamedTuple):
    """Clusters in common units, as float32 [cluster, column]."""

    centre: np.ndarray  # NaN where unknown
    spread: np.ndarray
    weight: np.ndarray

    def take(self, clusters: np.ndarray | list[int]) -> Shapes:
        return Shapes(*(part[clusters] for part in self))


class Ruler:
    """Common units, in which the columns and directions that clusters usually move along count for less."""

    def __init__(self, history: History, now: Tracks) -> None:
        tracks = history.tracks.take(history.tracks.live).joined(now)
        self._widest = SPIKE * np.nan_to_num(medians(np.where(tracks.spread > 0, tracks.spread, np.nan)), nan=1e32)
        centre = np.where(tracks.spread > self._widest, np.nan, tracks.centre.astype(float))
        count = np.maximum((~np.isnan(centre)).sum(axis=0), 1)
        self._middle = np.nansum(centre, axis=0) / count
        # The small terms give a unit to a column that is constant within every cluster.
        variance = np.nansum(tracks.spread.astype(float) ** 2 + 1e-4 * (centre - self._middle) ** 2, axis=0) / count
        self.unit = np.sqrt(variance + (1e-6 * self._middle) ** 2 + 1e-80)
        self._scale = self.unit * np.sqrt(1 + _WANDER_DISCOUNT * history.wander)
        moves = (history.moves / self._scale).clip(-3, 3) / np.sqrt(max(len(history.moves), 12))
        variances, mixtures = np.linalg.eigh(moves @ moves.T)
        variances = variances.clip(min=1e-9)
        self._directions = mixtures.T @ moves / np.sqrt(variances)[:, None]
        self._discount = 1 - 1 / np.sqrt(1 + _MOVE_DISCOUNT * variances)

    def shapes(self, tracks: Tracks, centre: np.ndarray) -> Shapes:
        centre = np.where(tracks.spread > self._widest, np.nan, (centre - self._middle) / self._scale).clip(-1e9, 1e9)
        centre -= (np.where(np.isnan(centre), 0, centre) @ self._directions.T * self._discount) @ self._directions
        spread = (tracks.spread / self._scale + _SPREAD_FLOOR).clip(max=1e9)
        weight = tracks.weight + _OTHER_COLUMNS / max(len(self._scale), 1)
        return Shapes(*(np.ascontiguousarray(part, np.float32) for part in (centre, spread, weight)))


def unlikeness(ours: Shapes, theirs: Shapes, spread_cost: float = _SPREAD_COST) -> np.ndarray:
    """[ours, theirs]: the mean squared gap over both subspaces. It is infinite if no column is known in both."""
    return _unlikeness(*ours, *theirs, spread_cost)


@vector_kernel
def _unlikeness(
    centre: np.ndarray,
    spread: np.ndarray,
    weight: np.ndarray,
    their_centre: np.ndarray,
    their_spread: np.ndarray,
    their_weight: np.ndarray,
    spread_cost: float,
) -> np.ndarray:
    costs = np.empty((len(centre), len(their_centre)))
    zero, cap, stretch_cost = np.float32(0), np.float32(_COLUMN_CAP), np.float32(spread_cost)
    own, common = np.float32(_OWN_SPREADS), np.float32(1 - _OWN_SPREADS)
    for a in range(len(centre)):
        for b in range(len(their_centre)):
            total = weights = zero
            for column in range(centre.shape[1]):
                ours, theirs = spread[a, column], their_spread[b, column]
                gap, stretch = centre[a, column] - their_centre[b, column], ours - theirs
                cost = gap * gap / (common + own * ours * theirs)
                cost += stretch_cost * stretch * stretch / (ours * ours + theirs * theirs)
                share = weight[a, column] + their_weight[b, column]
                total += share * (cost if cost < cap else cap) if cost == cost else zero
                weights += share if cost == cost else zero
            costs[a, b] = total / weights if weights else np.inf
    return costs
