"""Mutual subspace k-medoids: clusters that hold in a signature subspace of each of several views of the same rows."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, ClassVar, Literal

import numpy as np

from ...common.errors import SihdError
from ..base import NOISE, Record
from ..columns import Columns, parse
from ..numeric.jit import vector_kernel
from .base import DEVIATIONS, LocalClusters, PaperAlgorithm, ScaledRows, outlier_score
from .geometry import assign
from .partition import partition

_SWAPS, _ROUNDS = 16, 20
_GAP = 0.2  # a smaller step in compactness is no reason to leave a column out


def find_views(views: str | None, columns: Columns, strict: bool = True) -> list[np.ndarray]:
    """Each view's column positions: as named, or by the start of the columns' names, or else the two halves."""
    names = [parse(column)[0] for column in columns]
    if views is None:
        for end in (r"\.", "_", r"\d*$"):
            prefixes = np.array([re.split(end, name, maxsplit=1)[0] for name in names])
            groups = [np.flatnonzero(prefixes == prefix) for prefix in np.unique(prefixes)]
            joined = all("." in name for name in names)  # as --join_sources names them
            if 2 <= len(groups) <= (32 if joined else 8) and (joined or min(map(len, groups)) > 1):
                return groups
        return np.array_split(np.arange(len(names)), min(2, len(names)))
    groups = []
    for view in views.split(";"):
        patterns = [pattern.strip() for pattern in view.split("=", 1)[-1].split(",")]
        groups.append(np.flatnonzero([any(name == p or fnmatchcase(name, p) for p in patterns) for name in names]))
        if strict and not len(groups[-1]):
            raise SihdError(f"the view {view!r} matches no column with values; there are {', '.join(names[:5])}, ...")
    if (shared := np.flatnonzero(np.bincount(np.concatenate(groups)) > 1)).size:
        raise SihdError(f"column {names[shared[0]]!r} is in two views, and views must not overlap")
    return [group for group in groups if len(group)] or [np.arange(len(names))]


def pairwise_spread(points: np.ndarray) -> np.ndarray:
    """Each column's average distance between two rows."""
    count = len(points)
    return (2 * np.arange(count) - count + 1) @ np.sort(points, axis=0) / max(1, count * (count - 1) // 2)


def signature(members: np.ndarray, overall: np.ndarray) -> np.ndarray:
    """The columns in which a cluster is most compact, cut at the largest gap."""
    varying = overall > 1e-9
    if varying.sum() < 2:
        return varying if varying.any() else ~varying
    ratio = np.where(varying, pairwise_spread(members) / np.maximum(overall, 1e-9), np.inf)
    ordered = np.minimum(np.sort(ratio[varying]), 1)
    steps = np.diff(ordered)
    return ratio <= ordered[steps.argmax()] if steps.max() >= _GAP else varying


@vector_kernel
def _segmental(points: np.ndarray, centres: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """[centre, row]: the mean absolute difference over each centre's subspace."""
    table = np.empty((len(centres), len(points)))
    for row in range(len(points)):
        for index in range(len(centres)):
            total = np.float32(0)
            for column in range(points.shape[1]):
                total += shares[index, column] * abs(points[row, column] - centres[index, column])
            table[index, row] = total
    return table


@dataclass(frozen=True)
class ViewsSeen(Record):
    """The named views matched once. So one that is empty later is a silent sensor, and no mistake."""

    POINTS: ClassVar[tuple[str, ...]] = ()


class _View:
    def __init__(self, sample: np.ndarray, columns: np.ndarray, centres: np.ndarray) -> None:
        self.columns, self.points = columns, sample.take(columns, axis=1)
        self.overall = pairwise_spread(self.points)
        self.centres = self.points[assign(centres.take(columns, axis=1), self.points)[0]]
        self.signatures = np.ones(self.centres.shape, bool)

    def distances(self, points: np.ndarray, centres: np.ndarray, signatures: np.ndarray) -> np.ndarray:
        return _segmental(points, centres, (signatures / signatures.sum(axis=1, keepdims=True)).astype(np.float32))

    def refine(self, labels: np.ndarray, means: bool, rng: np.random.Generator) -> np.ndarray:
        """Take signatures and centres from the clusters of the view before, and assign the rows by them."""
        for index in np.unique(labels[labels != NOISE]):
            members = self.points[labels == index]
            self.signatures[index] = signature(members, self.overall)
            if means:
                self.centres[index] = members.mean(axis=0)
                continue
            # The medoid comes first, so that it is swapped only for a row that lowers the cost.
            trials = np.vstack([self.centres[index], members[rng.integers(len(members), size=_SWAPS)]])
            cost = self.distances(members, trials, np.tile(self.signatures[index], (len(trials), 1))).sum(axis=1)
            self.centres[index] = trials[cost.argmin()]
        return self.distances(self.points, self.centres, self.signatures).argmin(axis=0)


@dataclass(frozen=True)
class MutualKMedoids(PaperAlgorithm):
    """k-medoids in each view (group of columns) in turn. Rows on which the views conflict are noise.

    Reference: "A top-down partitional method for mutual subspace clusters using k-medoids clustering" (2017).
    """

    LIMITS: ClassVar[dict[str, tuple[float, float]]] = {"theta": (0, 1)}

    views: Annotated[str | None, "the columns of each view, such as clinical=age,weight;genes=g*"] = None
    theta: Annotated[float, "stop when a smaller share of the rows is misassigned"] = 0.01
    centres: Annotated[Literal["medoids", "means"], "medoids, or means for k-means"] = "medoids"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.views is not None and ";" not in self.views:
            raise SihdError(f"views needs two or more, as in 'clinical=age,weight;genes=g*', not {self.views!r}")

    def learn(
        self, model: ViewsSeen | None, batch: ScaledRows, rng: np.random.Generator
    ) -> tuple[ViewsSeen, LocalClusters]:
        groups = find_views(self.views, batch.columns, strict=model is None)
        used = np.isin(np.arange(len(batch.columns)), np.concatenate(groups))
        sample = batch.sample * used
        centres = partition(sample, np.ones(len(sample)), self.clusters, rng)
        labels = assign(sample, centres)[0]
        views = [_View(sample, columns, centres) for columns in groups]
        self._refine(views, labels, rng)
        return ViewsSeen(), _label(views, batch)

    def _refine(self, views: list[_View], labels: np.ndarray, rng: np.random.Generator) -> None:
        conflict, before, signatures, calm = np.zeros(len(labels), bool), None, b"", 0
        for _ in range(_ROUNDS):
            votes = np.empty((len(views), len(labels)), np.int64)
            for place, view in enumerate(views):
                votes[place] = view.refine(labels, self.centres == "means", rng)
                labels = np.where(conflict | (votes[place] != labels), NOISE, labels)
            disputed = (votes != votes[0]).any(axis=0)
            if before is not None:  # the same dispute twice would go on for ever
                conflict |= disputed & (votes == before).all(axis=0)
            labels = np.where(conflict | disputed, NOISE, votes[0])
            now = b"".join(view.signatures.tobytes() for view in views)
            calm = calm + 1 if now == signatures and (disputed & ~conflict).mean() <= self.theta else 0
            if calm == 2:
                break
            before, signatures = votes, now


def _label(views: list[_View], batch: ScaledRows) -> LocalClusters:
    """A row joins the cluster that is nearest over all views, unless it lies outside that cluster in one of them."""

    def tables(points: np.ndarray) -> np.ndarray:
        return np.stack([v.distances(points.take(v.columns, axis=1), v.centres, v.signatures) for v in views])

    count, known = len(views[0].centres), tables(batch.sample)
    member = known.sum(axis=0).argmin(axis=0) == np.arange(count)[:, None]
    usual = (known * member).sum(axis=2) / np.maximum(member.sum(axis=1), 1)
    limit = np.maximum((DEVIATIONS + 1) * usual, batch.grain / np.sqrt(len(batch.columns)))
    table = tables(batch.points)
    labels = table.sum(axis=0).argmin(axis=0)
    excess = (table[:, labels, np.arange(len(labels))] / limit[:, labels]).max(axis=0)
    subspace = np.zeros((count, len(batch.columns)))
    for view in views:
        subspace[:, view.columns] = view.signatures
    return LocalClusters(
        np.where(excess <= 1, labels, NOISE), outlier_score(excess, 1), np.arange(count), batch.grain, subspace
    )
