"""What the user is told of the catalogue's clusters, in the units of the rows."""

from __future__ import annotations

import numpy as np

from ..base import Clustering
from ..columns import Columns
from . import thresholds as t
from .classifier import Classifier
from .dense_regions import Subspaces
from .reservoir import Reservoir
from .scaling import moments

_NAMED_COLUMNS = 5


def nothing(columns: Columns) -> Clustering:
    none = np.zeros((0, len(columns)), np.float32)
    return Clustering(columns, np.zeros(0), none, none, none, numbers=np.zeros(0, int), stability=np.zeros(0))


def described(reservoir: Reservoir, scaled: np.ndarray, cluster: np.ndarray, classifier: Classifier) -> Clustering:
    # A cluster that no point fell in is still one of the classifier's.
    padding = np.full((1, len(reservoir.columns)), np.nan, np.float32)
    cluster, size = np.append(cluster, classifier.model.clusters - 1), np.append(reservoir.size, 0)
    _, centre, spread = moments(np.vstack((reservoir.observed, padding)), cluster, size)
    if isinstance(classifier.model, Subspaces):
        weight = classifier.model.weights(len(reservoir.columns))
    else:
        weight = _telling(np.vstack((scaled, padding)), cluster)
    weight = (weight / np.maximum(weight.sum(1, keepdims=True), 1e-30)).astype(np.float32)
    size = np.bincount(cluster[cluster >= 0], size[cluster >= 0])
    return Clustering(reservoir.columns, size, centre, spread, weight, classifier)


def changed_columns(clustering: Clustering, cluster: int, shift: np.ndarray) -> tuple[Columns, tuple[float, ...]]:
    """The columns in which a shift is largest beside the cluster's spread, and the shift in each."""
    spread = np.hypot(clustering.spread[cluster], t.RESOLUTION * moments(clustering.spread)[1][0], dtype=float)
    size = np.nan_to_num(np.abs(shift) / (spread + 1e-6 * np.abs(shift) + 1e-300))
    size *= clustering.detail.view.scale.gain > 0
    columns = np.argsort(-size, kind="stable")[: min(_NAMED_COLUMNS, np.count_nonzero(size > size.max() / 2))]
    return tuple(clustering.columns[column] for column in columns), tuple(shift[columns].tolist())


def _telling(scaled: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """How far each column sets each cluster apart from all, in level and in tightness. A lone cluster has none."""
    cells, centre, spread = moments(scaled, cluster)
    mean, variance = np.nan_to_num(centre).astype(float), np.nan_to_num(spread).astype(float) ** 2
    share, count = cells / (cells.sum(0) + 1e-300), np.maximum(cells, 1)
    shift = (mean - (share * mean).sum(0)) ** 2
    overall = (share * (shift + variance)).sum(0) + 1e-300
    # A few cells lie together, or off the mean, by chance.
    ratio = np.clip((variance + 1e-300) / overall + 1 / count**2, 0.01, 1)
    telling = np.where(cells > 0, shift / overall * (1 - 1 / count) + ratio - 1 - np.log(ratio), 0)
    return np.where(telling < np.maximum(t.TELLING * telling.max(1, keepdims=True), 1e-6), 0, telling)
