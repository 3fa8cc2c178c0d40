"""Weighted k-means, and the choice of k by silhouette."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..numeric.jit import kernel, vector_kernel
from .geometry import assign, squared_distance

MOST_CLUSTERS = 20
_TRIALS = 4


@kernel
def _seeds(points: np.ndarray, weight: np.ndarray, chances: np.ndarray) -> np.ndarray:
    chosen = np.empty(len(chances), np.int64)
    gap = np.full(len(points), 1e20)
    total = 1e20 * weight.sum()
    for seed in range(len(chances)):
        least = np.inf
        for chance in chances[seed]:
            trial, passed = 0, gap[0] * weight[0]
            while passed <= chance * total and trial < len(points) - 1:
                trial += 1
                passed += gap[trial] * weight[trial]
            cost = 0.0
            for row in range(len(points)):
                cost += weight[row] * min(gap[row], squared_distance(points, row, points, trial))
            if cost < least:
                chosen[seed], least = trial, cost
        for row in range(len(points)):
            gap[row] = min(gap[row], squared_distance(points, row, points, chosen[seed]))
        total = least
    return chosen


def seeds(points: np.ndarray, weight: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Greedy k-means++. The first k of the seeds are a seeding for k."""
    return points[_seeds(points, weight, rng.random((min(count, len(points)), _TRIALS)))]


@vector_kernel
def _sums(points: np.ndarray, weight: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, points.shape[1]))
    for row in range(len(points)):
        for column in range(points.shape[1]):
            sums[groups[row], column] += weight[row] * points[row, column]
    return sums


def centroids(points: np.ndarray, weight: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The weighted mean of each group that has any weight."""
    mass = np.bincount(groups, weight)
    return (_sums(points, weight, groups, len(mass))[mass > 0] / mass[mass > 0, None]).astype(np.float32)


def kmeans(points: np.ndarray, weight: np.ndarray, centres: np.ndarray, rounds: int = 10) -> np.ndarray:
    """Lloyd's rounds from these centres. Those that win no point are dropped."""
    for _ in range(rounds):
        before, centres = centres, centroids(points, weight, assign(points, centres)[0])
        if np.array_equal(before, centres):
            break
    return centres


@kernel
def silhouettes(points: np.ndarray, variance: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The simplified silhouette, which measures to centres. A point may stand for rows with some variance."""
    widths = np.zeros(len(points))
    for row in range(len(points)):
        own = other = np.inf
        for index in range(len(centres)):
            gap = squared_distance(points, row, centres, index) + variance[row]
            own, other = min(own, gap), min(other, max(own, gap))
        if 0 < other < np.inf:
            widths[row] = 1 - np.sqrt(own / other)
    return widths


def best_of(
    candidates: Iterable[np.ndarray], points: np.ndarray, weight: np.ndarray, variance: np.ndarray | None = None
) -> np.ndarray:
    """The centres with the best silhouette."""
    variance = np.zeros(len(points)) if variance is None else variance
    return max(candidates, key=lambda centres: weight @ silhouettes(points, variance, centres))


def partition(
    points: np.ndarray,
    weight: np.ndarray,
    clusters: int | None,
    rng: np.random.Generator,
    variance: np.ndarray | None = None,
) -> np.ndarray:
    """k-means centres: the tightest of three tries for a known k, or else those of the k with the best silhouette."""
    if clusters:
        tries = (kmeans(points, weight, seeds(points, weight, clusters, rng)) for _ in range(3))
        return min(tries, key=lambda centres: weight @ assign(points, centres)[1] ** 2)
    start = seeds(points, weight, most_clusters(weight.sum()), rng)
    tries = (kmeans(points, weight, start[:k], 3) for k in range(min(2, len(start)), len(start) + 1))
    return kmeans(points, weight, best_of(tries, points, weight, variance))


def most_clusters(rows: float) -> int:
    return max(1, min(MOST_CLUSTERS, int(rows**0.5)))
