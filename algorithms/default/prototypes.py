"""The window's clusters as a classifier of rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..base import NOISE, Record
from ..numeric.jit import vector_kernel
from .projection import whitener
from .scaling import frozen, moments, patched

_SHRINKAGE = 0.03
_FLOOR = 0.02
_TEMPER = 3.0


@dataclass(frozen=True)
class Prototypes(Record):
    """One or more Gaussians a cluster, in scaled units, that share a covariance."""

    cluster: np.ndarray  # [prototype]
    centre: np.ndarray  # [prototype, column]
    precision: np.ndarray  # [prototype, column]
    limit: np.ndarray  # [prototype]: the distance beyond which a row is an outlier
    slope: np.ndarray  # [column, prototype]: the linear discriminant
    bias: np.ndarray  # [prototype]

    @property
    def clusters(self) -> int:
        return int(self.cluster.max()) + 1

    def label(self, scaled: np.ndarray, in_order: bool = False) -> tuple[np.ndarray, np.ndarray]:
        score = scaled @ self.slope + self.bias
        if len(holed := np.flatnonzero(np.isnan(score[:, 0]))):
            score[holed] = self._partial_scores(scaled[holed])
        best = smoothed(score, self.cluster) if in_order else score.argmax(1)
        outlying = self._outlying(scaled, np.arange(len(scaled)), best)
        doubtful = np.flatnonzero(outlying > 0.5)
        if len(doubtful):  # a wide cluster's tail may lie nearer to a tight one
            count = len(self.bias)
            others = self._outlying(scaled, np.tile(doubtful, count), np.repeat(np.arange(count), len(doubtful)))
            others = others.reshape(count, -1)
            best[doubtful], outlying[doubtful] = others.argmin(0), others.min(0)
        return np.where(outlying > 0.5, NOISE, self.cluster[best]), outlying

    def _partial_scores(self, scaled: np.ndarray) -> np.ndarray:
        """Start from the nearest centre by the observed cells, and take the holes to lie at the best centre so far."""
        pooled = patched(1 / moments(1 / self.precision)[1])
        seen = (scaled == scaled).astype(np.float32)
        score = patched(scaled) @ (self.centre * pooled).T - seen @ (self.centre**2 * pooled).T / 2
        for _ in range(2):
            score = patched(scaled, self.centre, score.argmax(1)) @ self.slope + self.bias
        return score

    def _outlying(self, scaled: np.ndarray, rows: np.ndarray, which: np.ndarray) -> np.ndarray:
        """One half at the prototype's limit."""
        distance, cells = _distances(frozen(scaled), frozen(self.centre), frozen(self.precision), rows, which)
        limit = np.maximum(self.limit[which], 1 + 3 / np.sqrt(np.maximum(cells, 1)))
        return np.where(cells > 0, distance**2 / (distance**2 + limit**2), 1)


def prototypes(
    scaled: np.ndarray, group: np.ndarray, cluster: np.ndarray, axes: np.ndarray, scatter: np.ndarray
) -> Prototypes:
    """From the rows of each `group`, the `cluster` of each group, and their covariance along `axes`."""
    seen, centre, spread = moments(scaled, group)
    variance = patched(spread) ** 2
    pooled = (seen * variance).sum(0) / np.maximum(seen.sum(0), 1)
    precision = (1 / ((seen * variance + 5 * pooled) / (seen + 5) + _FLOOR * pooled[seen.any(0)].mean() + 1e-9)).astype(
        np.float32
    )
    precision[seen == 0] = np.nan
    centre = patched(centre)
    distance, _ = _distances(frozen(scaled), frozen(centre), frozen(precision), np.arange(len(group)), group)
    limit = np.array([max(_limit(distance[group == g]), _limit(distance)) for g in range(len(centre))])
    white = whitener(scatter, _SHRINKAGE)
    places = centre @ axes @ white
    return Prototypes(cluster, centre, precision, limit, axes @ (white @ places.T), -np.square(places).sum(1) / 2)


def _limit(distance: np.ndarray) -> float:
    """Well past the bulk of the distances, and the further the heavier their tail."""
    middle, high = np.sort(distance)[[len(distance) // 2, len(distance) * 9 // 10]] + 0.05
    return max(high * (high / middle) ** 1.5, middle + 4 * (high - middle), 1.6 * middle)


@vector_kernel
def _distances(
    scaled: np.ndarray, centre: np.ndarray, precision: np.ndarray, rows: np.ndarray, which: np.ndarray
) -> tuple:
    """Each of `rows`' root mean square gap from its prototype, in deviations, and its number of observed cells."""
    distance, cells = np.empty(len(rows)), np.empty(len(rows))
    terms, known = np.empty(scaled.shape[1], np.float32), np.empty(scaled.shape[1], np.float32)
    zero, one = np.float32(0), np.float32(1)
    for index in range(len(rows)):
        row, middle, weight = scaled[rows[index]], centre[which[index]], precision[which[index]]
        for column in range(len(row)):
            term = (row[column] - middle[column]) ** 2 * weight[column]
            terms[column], known[column] = (term, one) if term == term else (zero, zero)
        total = count = zero
        for column in range(len(row)):
            total += terms[column]
            count += known[column]
        distance[index], cells[index] = np.sqrt(total / max(count, one)), count
    return distance, cells


def smoothed(score: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """The best prototype of each row, with a cost for switching as far as consecutive rows are seen to agree."""
    best = score.argmax(1)
    found = cluster[best]
    share = np.bincount(found) / len(found)
    chance = float(share @ share)
    if len(found) < 16 or chance > 0.999:
        return best
    stay = (np.mean(found[1:] == found[:-1]) - chance) / (1 - chance)
    if stay < max(0.3, 3 / np.sqrt(len(found))):
        return best
    likelihood = np.exp((score - score.max(1, keepdims=True)).astype(float) / _TEMPER) + 1e-12
    return _posterior(likelihood, min(float(stay), 0.98)).argmax(1)


@vector_kernel
def _posterior(likelihood: np.ndarray, stay: float) -> np.ndarray:
    """Forward-backward in a chain that keeps its state with chance `stay`, and otherwise draws one afresh."""
    rows, states = likelihood.shape
    posterior, belief = np.ones((rows, states)), np.empty(states)
    for backward in range(2):
        for state in range(states):
            belief[state] = 1 / states
        for step in range(rows):
            row, total = rows - 1 - step if backward else step, 0.0
            for state in range(states):
                posterior[row, state] *= belief[state] if backward else belief[state] * likelihood[row, state]
                belief[state] *= likelihood[row, state]
                total += belief[state]
            for state in range(states):
                belief[state] = stay * belief[state] / total + (1 - stay) / states
    return posterior
