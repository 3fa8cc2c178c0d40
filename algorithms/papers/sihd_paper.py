"""SIHD as printed: subspaces from dense units, cells filled from their neighbours' intervals, DBSCAN per subspace."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from ..base import NOISE
from ..numeric.jit import kernel, vector_kernel
from .base import LocalClusters, PaperAlgorithm, ScaledRows, outlier_score
from .geometry import assign, components, partial_distances
from .partition import seeds
from .scaling import SAMPLE, draw, grain_of
from .subscale import columns_of, dense_units, most_units, ranking

_MOST_CLUSTERS, _ZONES = 64, 32
_WIDE = 1024  # a unit holds a bit for each column, so past this many the budget shrinks
_IMPUTING_UNITS = 256  # the highest units, whose subspaces guide the filling


@kernel
def _intervals(row: np.ndarray, donors: np.ndarray, order: np.ndarray, count: int, bounds: np.ndarray) -> None:
    """Write the range of each missing cell's nearest donors that have it."""
    for column in range(len(row)):
        if np.isnan(row[column]):
            taken, low, high = 0, np.inf, -np.inf
            for donor in order:
                value = donors[donor, column]
                if not np.isnan(value):
                    taken, low, high = taken + 1, min(low, value), max(high, value)
                    bounds[0, column], bounds[1, column] = low, high
                    if taken == count:
                        break


def neighbour_intervals(points: np.ndarray, donors: np.ndarray, subspaces: np.ndarray, count: int) -> np.ndarray:
    """[row, low or high, column] for the missing cells, judged in the subspaces that hold a row's missing cells."""
    bounds = np.full((len(points), 2, points.shape[1]), np.nan, np.float32)
    missing, gaps = np.isnan(points), np.empty(len(donors))
    incomplete = np.flatnonzero(missing.any(axis=1))
    spaces = subspaces.astype(np.float32)
    used = ((missing[incomplete] @ spaces.T > 0) @ spaces > 0) & ~missing[incomplete]
    used[~used.any(axis=1)] = True
    compared = np.ascontiguousarray(np.where(used, points[incomplete], np.float32(np.nan)))
    for place, row in enumerate(incomplete.tolist()):
        partial_distances(compared, place, donors, gaps)  # formula 1
        order = gaps.argsort(kind="stable")[: np.isfinite(gaps).sum()]
        _intervals(points[row], donors, order, count, bounds[row])
    return bounds


@vector_kernel
def _mean_gaps(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The L1 distance over the number of columns."""
    gaps = np.empty((len(points), len(others)), np.float32)
    for row in range(len(points)):
        for other in range(len(others)):
            total = np.float32(0)
            for column in range(points.shape[1]):
                total += abs(points[row, column] - others[other, column])
            gaps[row, other] = total / points.shape[1]
    return gaps


def dbscan(
    points: np.ndarray, chosen: np.ndarray, radius: float, tau: int, tighten: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """DBSCAN on the `chosen` rows. Returns each row's cluster, and its distance from the nearest core row.

    To `tighten` is to link rows no further apart than most are from their tenth neighbour.
    """
    gaps = _mean_gaps(points[chosen], points[chosen])
    near = gaps <= (min(radius, grain_of(np.sort(gaps, axis=1)) or radius) if tighten else radius)
    core = near.sum(axis=1) > tau
    labels, distance = np.full(len(points), NOISE), np.full(len(points), np.inf)
    if core.any():
        cluster, cores = components(near, core)[core], points[chosen[core]]
        for first in range(0, len(points), 4096):
            part = slice(first, first + 4096)
            gaps = _mean_gaps(points[part], cores)
            labels[part], distance[part] = cluster[gaps.argmin(axis=1)], gaps.min(axis=1)
    return np.where(distance <= radius, labels, NOISE), distance


@dataclass(frozen=True)
class SihdPaper(PaperAlgorithm):
    """DBSCAN in the maximal subspaces of dense units, within a budget. Each window stands alone.

    Reference: "Incomplete high dimensional data streams clustering".
    """

    LIMITS: ClassVar[dict[str, tuple[float, float]]] = {"tau": (1, 8), "budget": (1, 10**8), "subspaces": (1, 10**4)}

    epsilon: Annotated[float | None, "the width of a dense unit, as a share of a column's range"] = None
    tau: Annotated[int, "a dense row has this many neighbours"] = 3
    neighbours: Annotated[int, "the rows that give a missing cell its interval"] = 6
    radius: Annotated[float, "DBSCAN's, in L1, as a share of ε times the subspace's columns"] = 0.5
    budget: Annotated[int, "the most dense units for one source and window"] = 1_000_000
    subspaces: Annotated[int, "the most that DBSCAN runs in"] = 32

    def learn(self, model: None, batch: ScaledRows, rng: np.random.Generator) -> tuple[None, LocalClusters]:
        width, notes = len(batch.columns), []
        epsilon = float(self.epsilon or 2 * batch.grain / np.sqrt(width))
        missing = np.isnan(batch.given)
        holed = np.where(missing, np.float32(np.nan), batch.points)

        complete = np.flatnonzero(~missing.any(axis=1))
        if len(complete) < min(len(holed) / 4, SAMPLE):
            notes.append("found too few complete rows, and learnt from the observed cells of all")
            complete = np.arange(len(holed))
        donors, allowed = rng.permutation(complete)[:SAMPLE], SAMPLE
        budget = self.budget * _WIDE // max(width, _WIDE)
        while most_units(holed[donors[:allowed]], epsilon, self.tau) > budget:
            allowed = allowed * 4 // 5
        if allowed < len(donors):
            notes.append(f"sought subspaces in {allowed} rows of a window, to stay within {budget:,} dense units")
        units, subspaces = dense_units(holed[donors[:allowed]], epsilon, self.tau)
        order = ranking(subspaces)
        units, subspaces = donors[units[order]], subspaces[order]

        points = batch.points
        if missing.any():
            highest = columns_of(subspaces[:_IMPUTING_UNITS], width)
            low, high = neighbour_intervals(holed, holed[donors], highest, self.neighbours).transpose(1, 0, 2)
            drawn = low + rng.random(low.shape, np.float32) * (high - low)  # formula 4
            points = np.ascontiguousarray(np.where(np.isnan(drawn), points, drawn))

        chosen = draw(len(points), SAMPLE, rng)
        if len(chosen) < len(points):
            notes.append(f"learnt from {SAMPLE} rows of a window, and gave each other row to its nearest core row")
        labels, distance, spaces, left = self._cluster(points, chosen, units, subspaces, self.radius * epsilon)
        if left:
            notes.append(f"ran DBSCAN in the {self.subspaces} highest subspaces, and left out the others")

        # The merge of sources needs each cluster's shape, so it is cut into pieces.
        zone = assign(points, seeds(batch.sample, np.ones(len(batch.sample)), _ZONES, rng))[0]
        pieces = np.unique((labels * _ZONES + zone)[labels != NOISE])
        piece = np.where(labels == NOISE, NOISE, pieces.searchsorted(labels * _ZONES + zone))
        score, cluster = outlier_score(distance, self.radius * epsilon), pieces // _ZONES
        said = tuple(f"sihd-paper {note}" for note in notes)
        return None, LocalClusters(piece, score, cluster, batch.grain, spaces[cluster], said)

    def _cluster(
        self, points: np.ndarray, chosen: np.ndarray, units: np.ndarray, subspaces: np.ndarray, radius: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """Subspace clusters overlap and a row has one label, so the highest subspace that holds a row claims it."""
        labels, least = np.full(len(points), NOISE), np.full(len(points), np.inf)
        spaces: list[np.ndarray] = []
        for _ in range(self.subspaces):
            if not len(units):
                break
            columns = columns_of(subspaces[0], points.shape[1])
            found, distance = dbscan(points.compress(columns, axis=1), chosen, radius, self.tau, self.epsilon is None)
            free = labels == NOISE
            for number in range(found.max() + 1):
                members = found == number
                claimed = np.bincount(labels[members & ~free], minlength=1)
                if claimed.sum() < members.sum() / 2 and (members & free).sum() > self.tau:
                    if len(spaces) < _MOST_CLUSTERS:
                        labels[members & free] = len(spaces)
                        spaces.append(columns)
                elif claimed.max() > 0.9 * claimed.sum():  # the same cluster, seen in fewer columns
                    labels[members & free] = claimed.argmax()
            least = np.where(free & (labels != NOISE), distance, np.where(free, np.minimum(least, distance), least))
            waiting = (labels[units] == NOISE).all(axis=1)
            waiting[waiting] = (subspaces[waiting] != subspaces[0]).any(axis=1)
            units, subspaces = units[waiting], subspaces[waiting]
        return labels, least, np.array(spaces, np.float32).reshape(-1, points.shape[1]), len(units)
