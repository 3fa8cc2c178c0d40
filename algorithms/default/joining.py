"""From distinct groups of rows to the clusters that are reported."""

from __future__ import annotations

import numpy as np

from ..numeric.ward import cut, ward
from .neighbours import squares
from .projection import group_means, whitener, within
from .scaling import some

_MANY = 10
_WIDTHS = 2.5
_CATEGORY = 0.4
_EM_ROUNDS = 20


def solid(points: np.ndarray, group: np.ndarray, wanted: int) -> np.ndarray:
    """Which groups are clusters: not a thin scatter over much of the space, nor a handful of rows unless wanted."""
    size = np.bincount(group)
    width = np.bincount(group, np.square(points - group_means(points, group)[group]).sum(1)) / size
    wide = width > max(6 * np.median(width[group]), 0.05 * points.var(0).sum())
    size = np.where(wide & (size < 0.04 * len(group)), 0, size)
    least = min(max(3, np.sort(size)[-wanted:][0]), np.clip(len(group) / 60, 3, 8), size.max())
    return size >= least


def without_splinters(points: np.ndarray, group: np.ndarray, crowded: bool) -> np.ndarray:
    """Each group's cluster. Of many groups, those are joined that lie within the width of the wide ones.

    Where displaced sources make them `crowded`, that would join most, so the width of a usual one counts.
    """
    centre, size = group_means(points, group), np.bincount(group)
    if len(size) <= _MANY:
        return np.arange(len(size))
    gaps = points - centre[group]
    width = np.array([np.linalg.norm(gaps[group == g], 2) ** 2 for g in range(len(size))]) / size
    return _joined(centre, size, _MANY, _WIDTHS**2 * np.quantile(width[group], 0.5 if crowded else 0.9))


def down_to(
    count: int, values: np.ndarray, category: np.ndarray, group: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each group's cluster, of `count`. Columns that repeat each other share one vote, as a text's categories do."""
    values = values - values.mean(0)
    deviation = values.std(0)
    partners = some(values.shape[1], 256, rng)
    related = values.T @ values[:, partners] / (len(values) * np.outer(deviation, deviation[partners]) + 1e-12)
    repeats = np.maximum(np.square(related).sum(1) * values.shape[1] / len(partners), 1)
    weight = (
        np.where(category, _CATEGORY, 1) / repeats**0.9 / (deviation + 0.05 * np.maximum(np.ptp(values, axis=0), 1))
    )
    return _joined(group_means(values, group) * weight, np.bincount(group), count, np.inf)


def _joined(centre: np.ndarray, size: np.ndarray, count: int, reach: float) -> np.ndarray:
    """Ward's method, until `count` are left or no two have a squared distance within `reach`."""
    return cut(ward(squares(centre, centre), size, reach), count)


def convex(points: np.ndarray, group: np.ndarray) -> bool:
    """Whether one centre a group puts nearly every point in its own."""
    white = points @ whitener(within(points, group), 0.03)
    return bool(np.mean(squares(white, group_means(white, group)).argmin(1) == group) >= 0.97)


def refined(points: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Expectation-maximisation for Gaussians with one covariance, unless a cluster would be lost."""
    share, scatter = np.eye(group.max() + 1, dtype=np.float32)[group], points.T @ points
    for _ in range(_EM_ROUNDS):
        size = share.sum(0) + 1e-6
        centre = share.T @ points / size[:, None]
        white = whitener((scatter - (centre.T * size) @ centre) / len(points), 0.1)
        places = centre @ white
        score = points @ (white @ places.T) - np.square(places).sum(1) / 2
        share = np.exp(np.maximum(score - score.max(1, keepdims=True), -30))
        share /= share.sum(1, keepdims=True)
    best = share.argmax(1)
    return best if np.bincount(best, minlength=share.shape[1]).min() else group
