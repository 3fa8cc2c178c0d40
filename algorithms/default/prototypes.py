"""The catalogue's clusters as a classifier of rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..base import NOISE, Record
from ..numeric.jit import vector_kernel
from ..numeric.precision import frozen
from . import thresholds as t
from .neighbours import squares
from .projection import sums, whitener
from .scaling import moments, patched, with_holes


class Labels(NamedTuple):
    cluster: np.ndarray  # or NOISE
    score: np.ndarray  # above one half for noise
    unfamiliar: np.ndarray  # noise, or far out in one column


@dataclass(frozen=True)
class Prototypes(Record):
    """One or more Gaussians a cluster, in scaled units, that share a covariance."""

    cluster: np.ndarray  # [prototype]
    centre: np.ndarray  # [prototype, column]
    precision: np.ndarray  # [prototype, column]
    limit: np.ndarray  # [prototype]: the distance beyond which a row is an outlier
    slope: np.ndarray  # [column, prototype]: the linear discriminant
    bias: np.ndarray  # [prototype]
    reach: float = t.UNFAMILIAR  # the deviations in one column beyond which a row is unfamiliar
    remoteness: np.ndarray | None = None  # [prototype], from 0 to 1

    @property
    def clusters(self) -> int:
        return int(self.cluster.max()) + 1

    def label(self, scaled: np.ndarray, in_order: bool = False, holes: np.ndarray | None = None) -> Labels:
        """The cells at `holes` were filled. They help to choose a prototype, but not to judge the fit."""
        score = self._scores(scaled)
        scaled = scaled if holes is None else with_holes(scaled, holes)
        best = smoothed(score, self.cluster) if in_order else score.argmax(1)
        outlying, worst = self._outlying(scaled, np.arange(len(scaled)), best)
        if len(odd := np.flatnonzero((outlying > 0.5) | (worst > self.reach))):
            # The discriminant sees only the leading axes. A row that its choice does not fit may fit another.
            misfit = _misfits(frozen(scaled[odd]), frozen(self.centre), frozen(self.precision))
            other = (misfit / self.limit**2).argmin(1)
            its_outlying, its_worst = self._outlying(scaled, odd, other)
            fits = np.where(outlying[odd] > 0.5, its_outlying < outlying[odd], 2 * its_worst < worst[odd])
            best[odd[fits]], outlying[odd[fits]], worst[odd[fits]] = other[fits], its_outlying[fits], its_worst[fits]
        noise = outlying > 0.5
        if self.remoteness is not None:  # a row is unusual too if all that are like it are few and far from the rest
            outlying = np.where(noise, outlying, outlying + (0.5 - outlying) * self.remoteness[best])
        return Labels(np.where(noise, NOISE, self.cluster[best]), outlying, noise | (worst > self.reach))

    def _scores(self, scaled: np.ndarray) -> np.ndarray:
        """Log likelihood by [row, prototype]."""
        score = scaled @ self.slope + self.bias
        if len(holed := np.flatnonzero(np.isnan(score[:, 0]))):
            score[holed] = self._holed_scores(scaled[holed])
        return score

    def _holed_scores(self, scaled: np.ndarray) -> np.ndarray:
        """Start from the nearest centre by the observed cells, and take the holes to lie at the best centre so far."""
        score = -_misfits(frozen(scaled), frozen(self.centre), frozen(self.precision))
        for _ in range(2):
            score = patched(scaled, self.centre, score.argmax(1)) @ self.slope + self.bias
        return score

    def _outlying(self, scaled: np.ndarray, rows: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A score that is one half at the prototype's limit, and the largest gap in one column, in deviations."""
        distance, worst, cells = _distances(frozen(scaled), frozen(self.centre), frozen(self.precision), rows, which)
        limit = np.maximum(self.limit[which], 1 + 3 / np.sqrt(np.maximum(cells, 1)))
        return np.where(cells > 0, distance**2 / (distance**2 + limit**2), 1), worst


def prototypes(
    rows: np.ndarray, group: np.ndarray, cluster: np.ndarray, axes: np.ndarray, scatter: np.ndarray, floor: np.ndarray
) -> Prototypes:
    """From the scaled rows of each `group`, the `cluster` of each group, and their covariance along `axes`.

    No deviation is taken to be under `floor` [column].
    """
    seen, centre, spread = moments(rows, group)
    scatters = seen * patched(spread) ** 2
    overall = scatters.sum(0) / np.maximum(seen.sum(0), 1)
    usual = ((sums(scatters, cluster) + 5 * overall) / (sums(seen, cluster) + 5))[cluster]
    variance = (scatters + 10 * usual) / (seen + 9) + floor**2 + t.VARIANCE_FLOOR * overall.mean()
    precision = (1 / variance).astype(np.float32)
    precision[(sums(seen, cluster) == 0)[cluster]] = np.nan
    centre = patched(patched(centre, moments(rows, cluster[group])[1], cluster), moments(rows)[1], 0 * cluster)
    centre = patched(centre)
    distance, worst, _ = _distances(frozen(rows), frozen(centre), frozen(precision), np.arange(len(group)), group)
    limit = np.array([max(_limit(distance[cluster[group] == c]), _limit(distance)) for c in range(cluster.max() + 1)])
    white = whitener(scatter, t.DISCRIMINANT_SHRINKAGE)
    places = centre @ axes @ white
    slope, bias = axes @ (white @ places.T), -np.square(places).sum(1) / 2
    # A row that shaped its prototype lies nearer to it than a new one will.
    reach = max(t.UNFAMILIAR, t.NEW_ROWS * float(np.quantile(worst, t.FAMILIAR_SHARE)))
    return Prototypes(cluster, centre, precision, limit[cluster], slope, bias, reach, _remoteness(centre, group))


def _remoteness(centre: np.ndarray, group: np.ndarray) -> np.ndarray:
    """By how far each prototype must look to find a tenth of the rows, beside how far a typical row's must."""
    square = squares(centre, centre).clip(min=0)
    order = square.argsort(1)
    enough = (np.bincount(group)[order].cumsum(1) >= t.COMMON * len(group)).argmax(1)
    reach = np.take_along_axis(square, order, 1)[np.arange(len(centre)), enough]
    excess = np.maximum(reach - np.median(reach[group]), 0)
    return excess / (excess + 2 * np.median(reach[group]) + centre[group].var(0).sum() + 1e-12)


def _limit(distance: np.ndarray) -> float:
    """Well past the bulk of the distances, and the further the heavier their tail."""
    middle, high = np.sort(distance)[[len(distance) // 2, len(distance) * 9 // 10]] + 0.05
    return max(high * (high / middle) ** 1.5, middle + 4 * (high - middle), 1.6 * middle)


@vector_kernel
def _gap(row: np.ndarray, middle: np.ndarray, weight: np.ndarray, terms: np.ndarray, known: np.ndarray) -> tuple:
    """The sum of a row's weighted squared gaps, and how many there are. Each is left in `terms`, and 0 for a hole."""
    zero, one = np.float32(0), np.float32(1)
    for column in range(len(row)):
        term = (row[column] - middle[column]) ** 2 * weight[column]
        terms[column], known[column] = (term, one) if term == term else (zero, zero)
    total = count = zero
    for column in range(len(row)):  # a loop of its own, so that both vectorise
        total += terms[column]
        count += known[column]
    return total, count


@vector_kernel
def _distances(
    scaled: np.ndarray, centre: np.ndarray, precision: np.ndarray, rows: np.ndarray, which: np.ndarray
) -> tuple:
    """Each of `rows`' gap from its prototype in deviations, as a root mean square and at most, and its cells."""
    distance, worst, cells = np.empty(len(rows)), np.zeros(len(rows)), np.empty(len(rows))
    terms, known = np.empty(scaled.shape[1], np.float32), np.empty(scaled.shape[1], np.float32)
    for index in range(len(rows)):
        total, count = _gap(scaled[rows[index]], centre[which[index]], precision[which[index]], terms, known)
        distance[index], cells[index] = np.sqrt(total / max(count, np.float32(1))), count
        most, bits = np.int32(0), terms.view(np.int32)  # positive floats sort as their bits do, and those vectorise
        for column in range(len(bits)):
            most = max(most, bits[column])
        bits[0] = most
        worst[index] = np.sqrt(terms[0])
    return distance, worst, cells


@vector_kernel
def _misfits(scaled: np.ndarray, centre: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """[row, prototype]: the mean squared gap in deviations, over the cells that both have."""
    misfit = np.empty((len(scaled), len(centre)), np.float32)
    terms, known = np.empty(scaled.shape[1], np.float32), np.empty(scaled.shape[1], np.float32)
    for row in range(len(scaled)):
        for index in range(len(centre)):
            total, count = _gap(scaled[row], centre[index], precision[index], terms, known)
            misfit[row, index] = total / count if count else np.inf
    return misfit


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
    # Prototypes are sorted by cluster, and the chain's states are the clusters.
    evidence = np.maximum.reduceat(score, np.flatnonzero(np.diff(cluster, prepend=-1)), axis=1)
    likelihood = np.exp((evidence - evidence.max(1, keepdims=True)).astype(float) / t.TEMPER) + 1e-12
    chosen = _posterior(likelihood, min(float(stay), 0.98)).argmax(1)
    moved = np.flatnonzero(chosen != found)
    best[moved] = np.where(cluster == chosen[moved, None], score[moved], -np.inf).argmax(1)
    return best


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
