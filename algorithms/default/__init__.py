"""The default algorithm."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base import NOISE, Algorithm, Clustering, Rows, Summary
from ..columns import align, union

SAMPLE_ROWS = 256


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    seen = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        mean = np.where(seen, values, 0).sum(0, dtype=float) / seen.sum(0)
        return mean, np.sqrt((np.where(seen, values - mean, 0) ** 2).sum(0) / seen.sum(0))


def _squares(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum((a * a).sum(1)[:, None] - 2 * a @ b.T + (b * b).sum(1), 0)


def _kmeans(points: np.ndarray, count: int, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    centres = points[rng.integers(len(points), size=1)]
    while len(centres) < count and (gap := _squares(points, centres).min(1)).max() > 1e-9:
        centres = np.vstack([centres, points[rng.choice(len(points), p=gap / gap.sum())]])
    for _ in range(8):
        member = _squares(points, centres).argmin(1)
        centres = np.array([points[member == cluster].mean(0) for cluster in np.unique(member)])
    near = np.sort(np.sqrt(squares := _squares(points, centres)), 1)
    silhouette = 0.25 if len(centres) == 1 else float(np.mean(1 - near[:, 0] / (near[:, 1] + 1e-12)))
    return silhouette, np.unique(squares.argmin(1), return_inverse=True)[1]


@dataclass(frozen=True)
class Sihd(Algorithm):
    def step(self, state: Any, rows: Rows, rng: np.random.Generator) -> tuple[Any, Summary, Any]:
        centre, spread = (moment[None].astype(np.float32) for moment in _moments(rows.values))
        sample = rows.values[rng.permutation(len(rows.values))[:SAMPLE_ROWS]]
        size = np.array([len(rows.values)], float)
        return None, Summary(rows.source, rows.window, rows.columns, size, centre, spread, sample), rows

    def merge(self, memory: Any, summaries: Sequence[Summary], rng: np.random.Generator) -> tuple[Any, Clustering]:
        columns = union(summary.columns for summary in summaries)
        values = np.vstack([align(summary.detail, summary.columns, columns) for summary in summaries])
        mass = np.concatenate([np.full(len(s.detail), s.size.sum() / len(s.detail)) for s in summaries])
        mean, deviation = _moments(values)
        scale = np.where(deviation > 0, deviation, 1)
        points = np.nan_to_num((values - mean) / scale)
        counts = [self.clusters] * 4 if self.clusters else [1, *range(2, 9), *range(2, 9)]
        member = max((_kmeans(points, count, rng) for count in counts), key=lambda fit: fit[0])[1]
        moments = np.array([_moments(values[member == cluster]) for cluster in range(member.max() + 1)], np.float32)
        centre, spread = moments[:, 0], moments[:, 1]
        weight = np.nan_to_num(np.abs(centre - mean) / (spread + 0.1 * scale)) + 1e-9
        weight = (weight / weight.sum(1, keepdims=True)).astype(np.float32)
        return None, Clustering(columns, np.bincount(member, mass), centre, spread, weight, detail=scale)

    def label(self, clustering: Clustering, local: Any) -> tuple[np.ndarray, np.ndarray]:
        values = align(local.values, local.columns, clustering.columns)
        gaps = np.array([_moments(((values - centre) / clustering.detail).T ** 2)[0] for centre in clustering.centre])
        gap = np.nan_to_num(gaps, nan=1e30).min(0)
        return np.where(gap < 9, np.nan_to_num(gaps, nan=1e30).argmin(0), NOISE), gap / (gap + 9)

    def predict(self, clustering: Clustering, state: Any, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return self.label(clustering, rows)
