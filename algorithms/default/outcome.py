"""From a classifier to the window's `Clustering`, and back to labels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..base import NOISE, Clustering, Record
from ..columns import Columns, align, union
from .frames import RAW, Units
from .local import FilledRows
from .pool import Pool
from .prototypes import Prototypes
from .scaling import Scale, moments
from .subspaces import Subspaces

LEAST_ROWS = 3
_TELLING = 0.2  # of the most telling column


@dataclass(frozen=True)
class Labeller(Record):
    classifier: Prototypes | Subspaces
    scale: Scale
    units: Units
    local_fills: bool  # the classifier learnt from the fills that each source made for itself
    index: np.ndarray | None = None  # in the clustering, of each of the classifier's clusters, and last of noise
    columns: Columns = ()

    @property
    def LEVELS(self) -> tuple[str, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return ("units",) if self.units.usual else ("scale",)  # in a source's own units, the scale has no level


def label(clustering: Clustering, rows: FilledRows, in_order: bool) -> tuple[np.ndarray, np.ndarray]:
    if not len(clustering.size):
        return np.full(len(rows.values), NOISE), np.ones(len(rows.values))
    labeller, columns = clustering.detail, clustering.detail.columns
    scale = labeller.units.before(labeller.scale, columns, rows.frame)
    values = rows.values if labeller.local_fills else rows.observed()
    found, outlying = labeller.classifier.label(scale(align(values, rows.columns, columns)), in_order)
    found = labeller.index[found]
    return found, np.where(found < 0, np.maximum(outlying, 0.5), outlying)


def nothing(columns: Columns) -> Clustering:
    none = np.zeros((0, len(columns)), np.float32)
    return Clustering(columns, np.zeros(0), none, none, none)


def widened(clustering: Clustering, empty: Iterable[Columns]) -> Clustering:
    """With the columns in which no source had a cell, as unknown."""
    have = clustering.columns
    want = union([have, *filter(None, empty)])
    centre, spread = (align(part, have, want) for part in (clustering.centre, clustering.spread))
    return replace(
        clustering, columns=want, centre=centre, spread=spread, weight=align(clustering.weight, have, want, 0)
    )


def describe(pool: Pool, group: np.ndarray, labeller: Labeller) -> Clustering:
    """The clusters, largest first, from the classifier's `group` of each pooled row."""
    real = group >= 0
    rows = np.bincount(group[real])
    size = np.bincount(group[real], pool.mass[real]) * (rows >= LEAST_ROWS)
    kept = np.argsort(-size, kind="stable")[: np.count_nonzero(size)]
    if not len(kept):
        return nothing(pool.columns)
    index = np.full(labeller.classifier.clusters + 1, NOISE)
    index[kept] = np.arange(len(kept))
    values = pool.values(labeller.units if labeller.units.standard else RAW)
    seen, centre, spread = moments(values, index[group], pool.mass)
    cells = seen * (rows[kept] / size[kept])[:, None]  # `seen` counts each by its row's mass
    weight = _weights(seen, np.maximum(cells, 1), centre, spread)
    if isinstance(labeller.classifier, Subspaces):
        weight = labeller.classifier.weights(len(pool.columns))[kept]
    weight = (weight / weight.sum(1, keepdims=True)).astype(np.float32)
    centre, spread = labeller.units.of_the_user(centre, spread)
    return Clustering(
        pool.columns, size[kept], centre, spread, weight, detail=replace(labeller, index=index, columns=pool.columns)
    )


def _weights(seen: np.ndarray, cells: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """How much each column tells: the divergence of the cluster from all clusters, in level and in tightness.

    A few `cells` lie together, or off the mean, by chance.
    """
    mean, variance = np.nan_to_num(centre).astype(float), np.nan_to_num(spread).astype(float) ** 2
    share = seen / (seen.sum(0) + 1e-300)
    shift = (mean - (share * mean).sum(0)) ** 2
    overall = (share * (shift + variance)).sum(0) + 1e-300
    ratio = np.clip((variance + 1e-300) / overall + 1 / cells**2, 0.01, 1)
    telling = np.where(seen > 0, shift / overall * (1 - 1 / cells) + ratio - 1 - np.log(ratio), 0)
    telling[telling < np.maximum(_TELLING * telling.max(1, keepdims=True), 1e-6)] = 0
    return np.where(telling.any(1, keepdims=True), telling, seen > 0)


def carried(last: Clustering, pool: Pool) -> Clustering | None:
    """The last window's clusters that hold the pooled rows, if they hold most of them."""
    found = np.concatenate([label(last, s.detail.sample, False)[0][rows] for s, rows in pool.parts()])
    if np.mean(found >= 0) <= 0.5:
        return None
    size = np.bincount(found[found >= 0], pool.mass[found >= 0])
    kept = np.flatnonzero(size)
    index = np.full(len(last.size) + 1, NOISE)
    index[kept] = np.arange(len(kept))
    labeller = replace(last.detail, index=index[last.detail.index])
    parts = (part[kept] for part in (last.centre, last.spread, last.weight))
    return Clustering(last.columns, size[kept], *parts, detail=labeller)
