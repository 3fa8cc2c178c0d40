"""How far clusters move when nothing happens, and which have moved further. `before` and `after` are paired."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..numeric.medians import medians
from .history import History, Tracks

LARGEST_STEP = 1.0  # in squared standard deviations, as are the next two
_SUBSPACE_DRIFT = 0.2
_COLUMN_DRIFT = 1.0
_STRETCH = 0.4  # relative change of spread
_CHANCE = 20  # times the variance that chance gives: 4.5 standard errors
_SPREAD_FLOOR = 0.05  # in units


def learn(history: History, before: Tracks, after: Tracks, costs: np.ndarray, unit: np.ndarray) -> History:
    """Medians over the clusters keep one cluster's change out of what is usual."""
    if not len(costs):
        return history
    squares = (after.centre.astype(float) - before.latest) ** 2 / _variance(before, after, unit)
    typical = medians(squares)
    # The median of a squared normal variable is about half its mean.
    wander = np.fmax(2 * typical - medians(1 / before.size + 1 / after.size), 0).clip(max=4)
    step = min(float(medians(costs)), LARGEST_STEP)
    if history.lessons > 2:  # nor does one window in which all of them change teach much
        wander, step = np.minimum(wander, 6 * history.wander + 0.05), min(step, 4 * history.step + 0.02)
    rate = max(1 / (history.lessons + 1), 0.1)
    return replace(
        history,
        wander=history.wander + rate * (wander - history.wander) * ~np.isnan(typical),
        moves=np.concatenate((np.nan_to_num(after.centre - before.centre), history.moves)),
        step=history.step + rate * (step - history.step),
        lessons=history.lessons + 1,
    )


def have_drifted(wander: np.ndarray, before: Tracks, after: Tracks, unit: np.ndarray) -> np.ndarray:
    """Which clusters have left their usual shape, by enough to matter and by more than chance explains."""
    variance, gap = _variance(before, after, unit), after.centre.astype(float) - before.centre
    sampling = 1 / after.size + 1 / (before.size * before.steady.clip(max=10))
    chance = sampling[:, None] + np.maximum(wander, medians(wander))
    weight = before.weight + after.weight
    moved = np.nansum(weight * (gap**2 / variance - _SUBSPACE_DRIFT - _CHANCE * chance), axis=1) > 0

    varies = (before.spread > 0) & (after.spread > 0)
    stretch = np.where(varies, (after.spread - before.spread) / np.sqrt(variance), 0).clip(-1, 1)
    stretched = np.abs((weight * stretch).sum(axis=1)) > (weight * (_STRETCH + 2 * np.sqrt(chance))).sum(axis=1)

    # One column may rest on a few cells, so it counts only if it is out two windows running.
    lasting = gap * (before.latest.astype(float) - before.centre) / variance
    return moved | stretched | (lasting > _COLUMN_DRIFT + 2 * _CHANCE * chance).any(axis=1)


def _variance(before: Tracks, after: Tracks, unit: np.ndarray) -> np.ndarray:
    return (before.spread.astype(float) ** 2 + after.spread.astype(float) ** 2) / 2 + (_SPREAD_FLOOR * unit) ** 2
