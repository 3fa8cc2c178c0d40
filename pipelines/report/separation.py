"""How well the sampled rows of the clusters keep apart, and a flat map of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...algorithms.base import NOISE
from ...algorithms.impute.similar_rows import fill

FEWEST = 5  # sampled rows, under which a cluster is not judged
_ROWS = 1500
_FARTHEST = 6  # standard deviations, so that one wild cell cannot decide a distance
_PLANES = 3000


@dataclass(frozen=True)
class Separation:
    rows: int
    silhouette: float
    agreement: float  # share of the rows whose nearest other row is in the same cluster
    closest: int


def balanced(clusters: np.ndarray) -> np.ndarray:
    """A bounded choice of rows, in which large clusters give way to small ones."""
    order = np.random.default_rng(0).permutation(len(clusters))
    order = order[np.argsort(clusters[order], kind="stable")]
    rank = np.arange(len(order)) - np.searchsorted(clusters[order], clusters[order])
    return np.sort(order[np.argsort(rank, kind="stable")[:_ROWS]])


def separation(points: np.ndarray, clusters: np.ndarray, number: int, weight: np.ndarray) -> Separation | None:
    """One cluster against the others, by distance in its own subspace. `points` are standardised."""
    numbers, counts = np.unique(clusters[clusters != NOISE], return_counts=True)
    numbers, counts = numbers[counts >= FEWEST], counts[counts >= FEWEST]
    if number not in numbers or len(numbers) < 2 or not weight.any():
        return None
    judged = np.isin(clusters, numbers)
    points, clusters, weight = points[judged][:, weight > 0], clusters[judged], weight[weight > 0]
    own = np.flatnonzero(clusters == number)
    distance = _distances(points.clip(-_FARTHEST, _FARTHEST), own, weight)
    mean = distance @ (clusters[:, None] == numbers) / (counts - (numbers == number))
    within, between = mean[:, numbers == number][:, 0], mean[:, numbers != number]
    nearest = between.min(axis=1)
    silhouette = np.mean((nearest - within) / np.maximum(np.maximum(nearest, within), 1e-300))
    distance[np.arange(len(own)), own] = np.inf
    agreement = np.mean(clusters[distance.argmin(axis=1)] == number)
    closest = numbers[numbers != number][between.mean(axis=0).argmin()]
    return Separation(len(own), float(silhouette), float(agreement), int(closest))


def _distances(points: np.ndarray, own: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """From the `own` rows to all, over the columns that both have. With none in common, two rows are as far as any."""
    seen, cells = (~np.isnan(points)).astype(float), np.nan_to_num(points)
    own_seen, own_cells = seen[own] * weight, cells[own] * weight
    squares = (own_cells * cells[own]) @ seen.T + own_seen @ (cells**2).T - 2 * own_cells @ cells.T
    shared = own_seen @ seen.T
    squares = np.divide(squares, shared, out=np.full(shared.shape, 2.0), where=shared > 0)
    squares[np.arange(len(own)), own] = 0
    return np.sqrt(squares.clip(0))


def flat_map(points: np.ndarray, clusters: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """[row, 2]: the rows' shadow on a plane. It is linear, so it can hide a gap but cannot bend rows apart."""
    points = np.ascontiguousarray(points[:, weight > 0].clip(-_FARTHEST, _FARTHEST), np.float32)
    filled = fill(points)
    points = np.nan_to_num(filled) * np.sqrt(weight[weight > 0])
    points = np.pad(points - points.mean(axis=0), ((0, 0), (0, 2)))
    numbers, counts = np.unique(clusters[clusters != NOISE], return_counts=True)
    numbers = numbers[counts >= FEWEST]
    # Few axes for the number of rows, or chance alone would find a plane that parts any clusters.
    points = points @ _main_axes(points, max(2, min(40, len(points) // 20)))
    if len(numbers) < 2:
        return np.pad(points, ((0, 0), (0, 2)))[:, :2]
    centres = np.array([points[clusters == number].mean(axis=0) for number in numbers])
    judged = np.isin(clusters, numbers)
    residuals = points[judged] - centres[np.searchsorted(numbers, clusters[judged])]
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    rounding = axes / np.sqrt(variances.clip(0) + 0.1 * variances.mean() + 1e-9)  # makes the clusters round
    points, centres = points @ rounding, centres @ rounding
    if len(numbers) == 2:
        along = (centres[1] - centres[0]) / max(float(np.linalg.norm(centres[1] - centres[0])), 1e-300)
        across = points - np.outer(points @ along, along)
        return np.column_stack([points @ along, across @ _main_axes(across, 1)])
    flat = points @ _clearest_plane(centres)
    return flat @ _main_axes(flat - flat.mean(axis=0), 2)


def _main_axes(points: np.ndarray, count: int) -> np.ndarray:
    """[column, axis]: the directions in which the rows vary most."""
    if points.shape[1] > len(points):
        return np.linalg.svd(points, full_matrices=False)[2][:count].T
    return np.linalg.eigh(points.T @ points)[1][:, ::-1][:, :count]


def _clearest_plane(centres: np.ndarray) -> np.ndarray:
    """The plane on which fewest centres fall together, by a random search that narrows round its best."""
    span = _main_axes(centres - centres.mean(axis=0), len(centres) - 1)
    first, second = np.triu_indices(len(centres), 1)
    gaps = (centres[first] - centres[second]) @ span
    gaps /= np.maximum(np.linalg.norm(gaps, axis=1, keepdims=True), 1e-9) ** 0.5  # far pairs must look far, too
    rng, best = np.random.default_rng(0), np.eye(span.shape[1], 2)
    for reach in np.geomspace(1, 0.02, 15):
        tries = np.linalg.qr(best + reach * rng.standard_normal((_PLANES // 15, *best.shape)))[0]
        tries[0] = best
        best = tries[(1 / (((gaps @ tries) ** 2).sum(axis=2) + 0.1)).sum(axis=1).argmin()]
    return span @ best
