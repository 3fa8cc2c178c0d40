"""Clusters that are tight in a few columns of their own, grown from one-dimensional dense regions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..base import NOISE, Record
from ..numeric.jit import kernel
from .projection import principal_axes, renumber
from .prototypes import Labels
from .scaling import moments, patched, with_holes
from .thresholds import BINS, DENSE, DENSE_GAIN, SHARED, TIGHT, UNCORRELATED

_REGIONS = 384
_SEEDS = 64
_MISS = 0.01
_LEAST_ROWS = 8


@kernel
def _binned(scaled: np.ndarray, low: np.ndarray) -> tuple:
    """Each cell's bin, -1 for a hole, and the counts by [column, bin]. The outer two bins hold all beyond the range."""
    bins, counts = np.empty(scaled.shape, np.int8), np.zeros((scaled.shape[1], BINS + 2))
    for row in range(scaled.shape[0]):
        for column in range(scaled.shape[1]):
            place = (scaled[row, column] - low[column]) * BINS + 1
            bins[row, column] = -1
            if place == place:
                bins[row, column] = index = int(min(max(place, 0), BINS + 1))
                counts[column, index] += 1
    return bins, counts


def _dense_regions(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The column, first bin and last bin of the runs of bins that stand furthest above their flanks."""
    below = np.cumsum(np.pad(counts, ((0, 0), (1, 0))), axis=1)
    width = np.repeat((2, 3, 5, 8), BINS + 2)
    start = np.tile(np.arange(BINS + 2), 4)
    end = np.minimum(start + width, BINS + 2)
    left, right = np.maximum(start - 2 * width, 0), np.minimum(end + 2 * width, BINS + 2)
    inside = below[:, end] - below[:, start]
    before = (below[:, start] - below[:, left]) / np.maximum(start - left, 1)
    after = (below[:, right] - below[:, end]) / np.maximum(right - end, 1)
    expected = (0.75 * np.maximum(before, after) + 0.25 * np.minimum(before, after)) * (end - start)
    excess = np.where(inside > 1.3 * expected, (inside - expected) / np.sqrt(inside / 2 + expected + 1), 0)
    found = []
    for _ in range(4):
        best = excess.argmax(1)
        found.append((excess.max(1), np.arange(len(counts)), start[best], end[best] - 1))
        excess[(start < end[best, None]) & (end > start[best, None])] = 0
    height, column, first, last = map(np.concatenate, zip(*found, strict=True))
    kept = np.argsort(-height)[: min(_REGIONS, np.count_nonzero(height > DENSE))]
    return column[kept], first[kept], last[kept]


def _seeds(bins: np.ndarray, column: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Each row's seed cluster or NOISE: the rows that lie together in most of a set of dense regions."""
    seen = (bins[:, column] >= 0).astype(np.float32)
    inside = ((bins[:, column] >= first) & (bins[:, column] <= last)).astype(np.float32)
    share = inside.sum(0) / seen.sum(0)
    score = (inside - share * seen) / np.sqrt(share * (1 - share) + 1e-6)
    overlap = score.T @ score / np.sqrt(seen.T @ seen + 1)
    overlap[column[:, None] == column] = 0
    group = np.full(len(bins), NOISE)
    support, failures = np.zeros(len(bins)), 0
    for seed in range(_SEEDS):
        if not overlap.size or overlap.max() < SHARED or failures > 8:
            break
        pair = list(divmod(int(overlap.argmax()), len(overlap)))
        members, regions = inside[:, pair].all(1), np.zeros(len(overlap), bool)
        for _ in range(2):
            regions = members @ inside > (0.45 + 0.55 * share) * (members @ seen + 1)
            regions[pair] = True
            hits = inside @ regions
            members = (hits >= 2) & (hits > 0.62 * (seen @ regions))
        overlap[np.ix_(regions, regions)] = 0
        free = members & (2 * support < regions.sum())  # two clusters that share a few regions give way to each
        if free.sum() >= max(_LEAST_ROWS, members.sum() / 2):
            group[free], support[free] = seed, regions.sum()
        else:
            failures += 1
    if group.max() < 0 and len(column) >= 2:  # no overlap stands out when most rows are in all the regions
        members = inside.sum(1) > 0.62 * seen.sum(1)
        group[members & (members.mean() > 0.5)] = 0
    return renumber(group)


@dataclass(frozen=True)
class Subspaces(Record):
    """Each cluster is Gaussian in its own columns, and in the others like all rows. A row that fits none is noise."""

    columns: np.ndarray  # those in some cluster's subspace, which the other fields are about
    tight: np.ndarray  # bool [cluster, column]
    centre: np.ndarray
    spread: np.ndarray
    prior: np.ndarray  # log share of each cluster, and last of noise
    low: np.ndarray
    density: np.ndarray  # [column, bin] of all rows

    @property
    def clusters(self) -> int:
        return len(self.tight)

    def weights(self, columns: int) -> np.ndarray:
        """How much each of all the columns tells of each cluster: the log of how much it narrows the range."""
        weight = np.zeros((self.clusters, columns))
        weight[:, self.columns] = np.where(self.tight, np.maximum(-np.log(3 * self.spread), 0.1), 0)
        return weight

    def likelihood(self, scaled: np.ndarray) -> np.ndarray:
        """Log likelihood by [row, cluster or noise], relative to independent columns."""
        values = np.ascontiguousarray(scaled[:, self.columns])
        usual = self.density[np.arange(len(self.columns)), _binned(values, np.array(self.low))[0]]
        score = np.tile(self.prior, (len(values), 1))
        for cluster, own in enumerate(self.tight):
            spread = self.spread[cluster, own]
            gap = np.minimum(np.abs(values[:, own] - self.centre[cluster, own]) / spread, 10)
            ratio = np.exp(-gap * gap / 2) / (np.float32(2.5066) * spread * usual[:, own])
            score[:, cluster] += patched(np.log(np.float32(1 - _MISS) * ratio + np.float32(_MISS))).sum(1)
        return score

    def label(self, scaled: np.ndarray, in_order: bool = False, holes: np.ndarray | None = None) -> Labels:
        """The cells at `holes` were filled from rows that are near in all columns, which misleads in a subspace."""
        scaled = scaled if holes is None else with_holes(scaled, holes)
        score = self.likelihood(scaled)
        outlying = 0.5 + 0.5 * np.tanh((score[:, -1] - score[:, :-1].max(1)) / 8)
        outlying[np.isnan(scaled[:, self.columns]).all(1)] = 1
        return Labels(np.where(outlying > 0.5, NOISE, score[:, :-1].argmax(1)), outlying, outlying > 0.5)


def subspace_clusters(scaled: np.ndarray, most: int | None, rng: np.random.Generator) -> Subspaces | None:
    """At most `most` clusters, if they explain clearly more than the correlations between the columns do."""
    if scaled.shape[1] < 6 or len(scaled) < 64 or (related := _correlation(scaled, rng)) > UNCORRELATED:
        return None
    if (mined := _mine(scaled, most)) is None:
        return None
    model, gain = mined
    gain -= model.tight.sum() * np.log(scaled.size) / len(scaled)  # the price of choosing and fitting the columns
    # Correlated columns are tight together for the one reason, which the gain counts many times.
    return model if model.tight.sum(1).mean() <= scaled.shape[1] / 2 and gain > DENSE_GAIN + 2 * related else None


def _correlation(scaled: np.ndarray, rng: np.random.Generator) -> float:
    """The log likelihood that a row gains from the linear relations between columns. It is 0 for noise."""
    _, mean, deviation = moments(scaled)
    standard = patched((scaled - mean) / (deviation + np.float32(1e-9)))
    points = standard @ principal_axes(standard, 24, rng, 2)
    variance = np.linalg.eigvalsh(points.T @ points / len(points))
    noise = (1 + np.sqrt(scaled.shape[1] / len(scaled))) ** 2  # the most that chance gives, after Marchenko and Pastur
    variance = variance[variance > 1.15 * noise]
    return float(np.sum(variance - 1 - np.log(variance)) / 2)


def _mine(scaled: np.ndarray, most: int | None) -> tuple[Subspaces, float] | None:
    """At most `most` clusters, and the log likelihood that they gain for a row."""
    ordered = np.sort(scaled[:: -(-len(scaled) // 512)].T)
    low = ordered[:, ordered.shape[1] // 100].copy()
    bins, counts = _binned(scaled, low)
    smooth = np.count_nonzero(counts, axis=1) >= BINS // 4  # a column of a few values has no density to speak of
    counts = np.pad(counts, ((0, 0), (1, 1)), mode="edge")
    density = (counts[:, :-2] + 2 * counts[:, 1:-1] + counts[:, 2:]) / 4 + 0.5
    density = (density * BINS / density.sum(1, keepdims=True)).astype(np.float32)
    deviation = np.where(smooth, moments(scaled)[2][0], 0)

    group, found = np.full(len(scaled), NOISE), None
    for _ in range(3):  # a cluster that others overshadow stands out among the rows that they leave
        rest = np.flatnonzero(group < 0)
        if len(rest) < 2 * _LEAST_ROWS:
            break
        bins, counts = _binned(scaled[rest], low)
        seeds = _seeds(bins, *_dense_regions(counts * smooth[:, None]))
        if seeds.max() < 0:
            break
        group[rest] = np.where(seeds < 0, NOISE, seeds + group.max() + 1)
        for _ in range(3):
            model = _fitted(scaled, group, most, deviation, low, density)
            if model is None:
                return None
            score = model.likelihood(scaled)
            group = np.where(score.argmax(1) < model.clusters, score.argmax(1), NOISE)
            found = model, float(score.max(1).mean())
    return found


def _fitted(
    scaled: np.ndarray, group: np.ndarray, most: int | None, deviation: np.ndarray, low: np.ndarray, density: np.ndarray
) -> Subspaces | None:
    """The largest groups that are tight in two columns or more, by more than chance allows."""
    size = np.bincount(group[group >= 0])
    seen, centre, spread = moments(scaled, group)
    ratio = np.clip((spread + 1e-9) / (deviation + 1e-12), 0.01, 1)
    tight = (ratio < TIGHT) & (seen * (ratio**2 / 2 - 0.5 - np.log(ratio)) > np.log(len(low)) + 2)
    kept = np.argsort(-size, kind="stable")
    kept = kept[(tight[kept].sum(1) >= 2) & (size[kept] >= _LEAST_ROWS)][:most]
    if not len(kept):
        return None
    columns = np.flatnonzero(tight[kept].any(0))
    share = np.append(size[kept], max(len(group) - size[kept].sum(), 0.02 * len(group)))
    cells = np.ix_(kept, columns)
    spread = np.maximum(spread[cells], np.float32(0.25 / BINS))
    prior = np.log(share / share.sum())
    return Subspaces(columns, tight[cells], centre[cells], spread, prior, low[columns], density[columns])
