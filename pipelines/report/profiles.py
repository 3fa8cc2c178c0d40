"""What sets each cluster apart: its centre and spread in its subspace, against those of the other rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...algorithms.base import NOISE
from ...algorithms.columns import align, display, parse
from ...algorithms.offsets import own_offsets
from ...transforms.rows.arrow import pc
from .evidence import Points
from .snapshot import Snapshot
from .tally import Names

_APART = 0.5  # standard deviations between two centres, from which one is called high or low
_TIGHTER = 0.5  # ratio of spreads, under which a column is called steady
_ALIKE = 0.95  # correlation from which a column only repeats another
_USUAL = 2.5  # standard deviations from a cluster's centre, within which a cell looks like its own
_MOSTLY, _ENOUGH = 0.9, 20  # the share of its rows, or else the sampled rows, that can speak for a cluster
_CANDIDATES, _JUDGING_ROWS = 400, 1000


@dataclass(frozen=True)
class Trait:
    """One column of one cluster. For a category, the centres are shares of the rows."""

    column: str
    category: str | None
    weight: float
    centre: float
    spread: float
    other_centre: float  # NaN if there is nothing to compare with
    other_spread: float
    gap: float

    @property
    def word(self) -> str:
        if abs(self.gap) >= _APART:
            return "high" if self.gap > 0 else "low"
        return "steady" if self.category is None and self.spread < _TIGHTER * self.other_spread else "usual"


class Profiles:
    """Arrays are [cluster, column], in the order of `numbers`. A cluster's windows count by their rows."""

    def __init__(self, snapshot: Snapshot, numbers: Sequence[int], points: Points | None) -> None:
        self.numbers = list(numbers)
        features = points.columns if points else ()
        names = Names({display(feature): place for place, feature in enumerate(features)})
        # Sums of squares are taken about these, or a column far from 0 would lose its spread.
        origin = own_offsets(points.values) if points else np.empty(0)
        self.weight, listed, self.centre, self.spread = _from_clusters(snapshot, self.numbers, names, origin)
        origin = np.pad(origin, (0, len(names) - len(origin)))
        self.features = (*features, *list(names)[len(features) :])
        self.values = align(points.values, features, self.features) if points else np.empty((0, len(names)))
        self._clusters = points.clusters if points else np.empty(0, np.int64)
        self.other_centre, self.other_spread = np.full((2, *self.weight.shape), np.nan)
        unrecorded = np.count_nonzero(self.weight > 0, axis=1) == 0  # a lone cluster, or any from `sihd assign`
        if points:
            own, (self.other_centre, self.other_spread) = _from_sample(self.values - origin, points, self.numbers)
            # A column is listed only in the windows where it stood out, and those alone would flatter it.
            partly = (listed > 0) & (listed < _MOSTLY * listed.max(axis=1, keepdims=True, initial=0))
            enough = (np.array(self.numbers)[:, None] == points.clusters).sum(axis=1, keepdims=True) >= _ENOUGH
            sampled = unrecorded[:, None] | (partly & enough & np.isfinite(own[0]))
            self.centre[sampled], self.spread[sampled] = own[0][sampled], own[1][sampled]
        with np.errstate(all="ignore"):
            pooled = np.hypot(self.spread, self.other_spread) / np.sqrt(2) + 1e-6 * np.abs(self.centre)
            self.gap = np.nan_to_num((self.centre - self.other_centre) / pooled).clip(-99, 99)
            tightness = np.nan_to_num(1 - self.spread / self.other_spread).clip(0, 1)
        self.centre, self.other_centre = self.centre + origin, self.other_centre + origin
        contrast = (np.tanh(np.abs(self.gap) / 3) + tightness / 8 + 1e-3) * np.isfinite(self.centre)
        self.weight[unrecorded] = (contrast * np.isfinite(self.other_centre))[unrecorded] ** 2
        self.weight /= np.maximum(self.weight.sum(axis=1, keepdims=True), 1e-300)
        # Weights alone will not do: some algorithms weigh all columns alike.
        self.telling = np.sqrt(self.weight) * contrast

    def ranked(self, cluster: int) -> np.ndarray:
        """The columns of a cluster's subspace, most telling first."""
        telling = self.telling[cluster]
        return np.argsort(-telling, kind="stable")[: np.count_nonzero(telling > 0)]

    def trait(self, cluster: int, column: int) -> Trait:
        arrays = self.weight, self.centre, self.spread, self.other_centre, self.other_spread, self.gap
        return Trait(*parse(self.features[column]), *(float(array[cluster, column]) for array in arrays))

    def traits(self, cluster: int, count: int) -> list[Trait]:
        """The most telling column, then those that best rule out the other rows which still look like the cluster."""
        columns = self.ranked(cluster)[:_CANDIDATES]
        rows = slice(None, None, len(self.values) // _JUDGING_ROWS + 1)
        values, clusters = self.values[rows, columns], self._clusters[rows]
        alike = np.abs(values - self.centre[cluster, columns]) <= _USUAL * self.spread[cluster, columns]
        unlike = ~alike & ~np.isnan(values)
        cells = np.nan_to_num(standardised(values))
        cells /= np.maximum(np.linalg.norm(cells, axis=0), 1e-300)
        names, categories = np.array([parse(self.features[column]) for column in columns], object).reshape(-1, 2).T
        # Of two categories that exclude each other, the one that the cluster has says more.
        merit = self.telling[cluster, columns] / (1 + categories.astype(bool) * (self.gap[cluster, columns] < 0))
        left, traits = (clusters != self.numbers[cluster]) & (clusters != NOISE), []
        while len(traits) < count and merit.any():
            is_confused = traits and left.sum() > max(5, len(left) / 50)
            best = (np.sqrt(merit) * (unlike[left].mean(axis=0) + 0.02) if is_confused else merit).argmax()
            traits.append(self.trait(cluster, int(columns[best])))
            merit[(names == names[best]) | (np.abs(cells[:, best] @ cells) >= _ALIKE)] = 0
            left &= alike[:, best]
        return [trait for trait in traits if trait.word != "usual"] or traits


def standardised(values: np.ndarray) -> np.ndarray:
    """In standard deviations from the column's mean. Holes stay."""
    seen = ~np.isnan(values)
    counts = np.maximum(seen.sum(axis=0), 1)
    centred = np.where(seen, values - np.nansum(values, axis=0) / counts, 0)
    deviation = np.sqrt((centred**2).sum(axis=0) / counts)
    varies = deviation > 1e-14 * np.abs(np.nan_to_num(values)).max(axis=0, initial=0)
    return np.where(seen, centred / np.where(varies, deviation, np.inf), np.nan)


def _from_clusters(snapshot: Snapshot, numbers: list[int], names: Names, origin: np.ndarray) -> tuple[np.ndarray, ...]:
    """Weight, rows of the windows that list the column, centre, and a spread that takes in any drift between them."""
    place = {number: index for index, number in enumerate(numbers)}
    sums = np.zeros((4, len(numbers), len(names)))
    for _, table in snapshot.tables("clusters", ("cluster", "size", "subspace", "weights", "centre", "spread")):
        subspaces = table["subspace"].combine_chunks()
        row = pc.list_parent_indices(subspaces).to_numpy()
        column = names.numbers(subspaces.flatten())
        if len(names) > sums.shape[2]:
            sums = np.pad(sums, ((0, 0), (0, 0), (0, len(names) - sums.shape[2])))
        cluster = np.array([place.get(number, -1) for number in table["cluster"].to_pylist()])[row]
        weight, centre, spread = (
            table[name].combine_chunks().flatten().to_numpy(zero_copy_only=False).astype(float)
            for name in ("weights", "centre", "spread")
        )
        centre -= np.pad(origin, (0, len(names) - len(origin)))[column]
        terms = np.stack([weight, np.ones(len(row)), centre, centre**2 + np.nan_to_num(spread) ** 2])
        kept = (cluster >= 0) & np.isfinite(centre)
        sums[:, cluster[kept], column[kept]] += (terms * table["size"].to_numpy()[row])[:, kept]
    return *sums[:2], *_moments(*sums[1:])


def _from_sample(values: np.ndarray, points: Points, numbers: list[int]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Centre and spread of each cluster, and of the other clusters' rows."""
    seen = ~np.isnan(values)
    cells = np.nan_to_num(values)
    own = np.array(numbers)[:, None] == points.clusters
    sides = []
    for members in (own, ~own & (points.clusters != NOISE)):
        weights = members * points.weights
        sides.append(_moments(weights @ seen, weights @ cells, weights @ cells**2))
    return sides


def _moments(count: np.ndarray, total: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(invalid="ignore"):
        centre = total / count
        spread = np.sqrt(np.maximum(squares / count - centre**2, 0))
    return centre, spread * (spread > 3e-7 * np.abs(centre))  # less than that is rounding
