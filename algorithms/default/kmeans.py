"""K-means, as it is and under the clusters' own covariance."""

from __future__ import annotations

import numpy as np

from . import thresholds as t
from .projection import group_means, renumber, whitener, within


def kmeans(points: np.ndarray, count: int, rng: np.random.Generator, rounds: int = 10) -> np.ndarray:
    """At most `count` groups, from the greedy seeds of k-means++."""
    length = np.einsum("ij,ij->i", points, points)
    group, square = np.zeros(len(points), np.int64), np.square(points - points[rng.integers(len(points))]).sum(1)
    for index in range(1, count):
        tries = np.searchsorted(np.cumsum(square, dtype=float), rng.random(3) * square.sum()).clip(max=len(points) - 1)
        after = np.minimum(length[tries, None] - 2 * points[tries] @ points.T + length, square).clip(min=0)
        after = after[after.sum(1).argmin()]
        group[after < square], square = index, after
    for _ in range(rounds):
        group = _reassigned(points, renumber(group))
    return renumber(group)


def tightest(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The best of a few runs of k-means."""
    runs = (kmeans(points, count, rng) for _ in range(t.RESTARTS))
    return max(runs, key=lambda group: np.bincount(group) @ np.square(group_means(points, group)).sum(1))


def refined(points: np.ndarray, group: np.ndarray, rounds: int = 3) -> np.ndarray:
    """The groups as Gaussians that share one covariance."""
    for _ in range(rounds):
        group = renumber(_reassigned(points @ whitener(within(points, group), t.DISCRIMINANT_SHRINKAGE), group))
    return group


def _reassigned(points: np.ndarray, group: np.ndarray) -> np.ndarray:
    centres = group_means(points, group)
    return (np.square(centres).sum(1) / 2 - points @ centres.T).argmin(1)
