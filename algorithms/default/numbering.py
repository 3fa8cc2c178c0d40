"""Carry the clusters' numbers through a revision, by the points that they share, and say what changed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..base import Clustering, Event, Record
from ..columns import Columns, align
from ..tracking.pairing import cheapest_pairs, inverse
from . import thresholds as t
from .description import changed_columns
from .reservoir import Reservoir
from .scaling import moments


@dataclass(frozen=True)
class Retired(Record):
    """Clusters that have left the catalogue, latest first. One that comes back gets its number again."""

    LEVELS = ("centre",)

    columns: Columns
    number: np.ndarray
    centre: np.ndarray  # [cluster, column]
    has_ended: np.ndarray  # false only for those of format 1, which the catalogue has yet to meet
    issued: int  # numbers so far

    @staticmethod
    def none() -> Retired:
        return Retired((), np.zeros(0, int), np.zeros((0, 0), np.float32), np.zeros(0, bool), 0)


class Numbering(NamedTuple):
    numbers: np.ndarray
    events: tuple[Event, ...]
    origin: np.ndarray  # each cluster's place in the old catalogue, or -1
    retired: Retired


def renumbered(
    old: Clustering, reservoir: Reservoir, new: Clustering, cluster: np.ndarray, retired: Retired
) -> Numbering:
    """The reservoir's points have their old clusters, and `cluster` has their new ones."""
    assert old.numbers is not None and old.stability is not None
    both, shared = (cluster >= 0) & (reservoir.cluster >= 0), np.zeros((len(new.size), len(old.size)))
    # What a number has meant is the rows that it was given to, and not those that have only just been classified.
    weight = reservoir.size * np.where(reservoir.window < reservoir.window.max(), 1, 0.01)
    np.add.at(shared, (cluster[both], reservoir.cluster[both]), weight[both])
    origin = cheapest_pairs(-shared, -1e-9)
    numbers, orphans = np.append(old.numbers, -1)[origin], np.flatnonzero(origin < 0)
    orphans = orphans[np.argsort(-new.size[orphans], kind="stable")]
    twins = _twins(new, orphans, retired)
    numbers[orphans] = np.where(
        twins >= 0, np.append(retired.number, -1)[twins], retired.issued + np.cumsum(twins < 0) - 1
    )

    events, splits, merges = [], {}, {}
    for index, twin in zip(orphans.tolist(), twins.tolist(), strict=True):
        is_part = shared[index].sum() > weight[cluster == index].sum() / 2
        parents = (int(old.numbers[shared[index].argmax()]),) if is_part else ()
        for parent in set(parents).intersection(numbers.tolist()):
            splits.setdefault(parent, []).append(int(numbers[index]))
        if twin < 0 or retired.has_ended[twin]:
            kind = "born" if twin < 0 else "returned"
            events.append(Event(int(numbers[index]), kind, parents, *_difference(new, index, old)))
    gone = np.flatnonzero(inverse(origin, len(old.size)) < 0)
    has_ended = shared.any(0) | ~np.isnan(old.stability)  # one of format 1 that has no points is only not in use
    for index in gone[has_ended[gone]].tolist():
        heirs = (int(numbers[shared[:, index].argmax()]),) if shared[:, index].any() else ()
        for heir in heirs:
            merges.setdefault(heir, []).append(int(old.numbers[index]))
        events.append(Event(int(old.numbers[index]), "ended", heirs))
    for kind, families in (("split", splits), ("merged", merges)):
        events += [Event(number, kind, tuple(sorted(others))) for number, others in families.items()]

    stay, room = ~np.isin(retired.number, numbers), slice(2 * t.MOST_CLUSTERS)
    centres = align(old.centre[gone], old.columns, new.columns), align(retired.centre, retired.columns, new.columns)
    retired = Retired(
        new.columns,
        np.concatenate((old.numbers[gone], retired.number[stay]))[room],
        np.vstack((centres[0], centres[1][stay]))[room],
        np.concatenate((has_ended[gone], retired.has_ended[stay]))[room],
        retired.issued + int(np.sum(twins < 0)),
    )
    return Numbering(numbers, tuple(events), origin, retired)


def _twins(new: Clustering, orphans: np.ndarray, retired: Retired) -> np.ndarray:
    """For each of these clusters, a retired one whose centre lies within it, or -1."""
    centre = align(retired.centre, retired.columns, new.columns)
    costs = np.array([_gaps(new, index, centre) for index in orphans]).reshape(len(orphans), len(centre))
    return cheapest_pairs(costs, 1.0)


def _gaps(new: Clustering, index: int, centres: np.ndarray) -> np.ndarray:
    """From a cluster to each of the centres: the mean square in its deviations, half of it over its subspace."""
    spread = np.hypot(new.spread[index], 0.2 * moments(new.spread)[1][0], dtype=float)
    square = np.square(((centres - new.centre[index]) / (spread + 1e-150)).clip(-100, 100))
    weight = ~np.isnan(square) * (new.weight[index] + 1 / len(new.columns)) * (new.detail.view.scale.gain > 0)
    return np.where(weight.any(1), np.nansum(weight * square, axis=1) / (weight.sum(1) + 1e-30), 1e4)


def _difference(new: Clustering, index: int, old: Clustering) -> tuple[Columns, tuple[float, ...]]:
    """How a new cluster differs from the nearest old one."""
    if not len(old.size):
        return (), ()
    centres = align(old.centre, old.columns, new.columns)
    return changed_columns(new, index, new.centre[index] - centres[_gaps(new, index, centres).argmin()].astype(float))
