"""What the order of rows adds to a partition: a source dwells in one mode for a while, and then in another."""

from __future__ import annotations

import numpy as np

from . import thresholds as t
from .kmeans import refined
from .neighbours import squares
from .projection import group_means, overlap, renumber, whitener, within
from .prototypes import smoothed
from .separation import evidence


def traded(points: np.ndarray, source: np.ndarray, group: np.ndarray, incumbent: np.ndarray, count: int) -> np.ndarray:
    """With the number of clusters fixed, give up the smallest for a much larger one that hides inside another.

    A graph misses two modes that differ in a few quiet columns. The points are sorted by source, and then by time.
    """
    size = np.bincount(group)
    halves = {
        c: _half(points, source, group == c, incumbent)
        for c in np.flatnonzero(size > max(4 * t.KEPT_POINTS, 3 * points.shape[1]))
    }
    for half in sorted(halves.values(), key=len, reverse=True):
        size = np.bincount(group)
        if not len(half) or (len(size) == count and len(half) < t.TRADE * size.min()):
            break
        group = group.copy()
        group[half] = len(size)
        if len(size) == count:
            spare, white = group == size.argmin(), whitener(within(points, group), t.DISCRIMINANT_SHRINKAGE)
            square = squares(points[spare] @ white, group_means(points, group) @ white)
            square[:, size.argmin()] = np.inf
            group[spare] = square.argmin(1)
            group = renumber(group)
    return group


def _half(points: np.ndarray, source: np.ndarray, members: np.ndarray, incumbent: np.ndarray) -> np.ndarray:
    """The smaller part of the best division of a cluster into two distinct ones. It is empty if there is none."""
    points, source = points[members], renumber(source[members])
    about, follows = points - group_means(points, source)[source], np.diff(source) == 0
    steps = np.diff(about, axis=0)[follows]
    white = about @ whitener(steps.T @ steps, t.SHRINKAGE / 3)
    lagged = white[1:][follows].T @ white[:-1][follows]
    starts = list((white @ np.linalg.eigh(lagged + lagged.T)[1][:, -t.SLOW_DIRECTIONS :]).T > 0)
    before = renumber(incumbent[members]) + 1
    starts.append(before == np.bincount(before).argmax())
    best, most = np.zeros(len(points), bool), 0.0
    for start in starts:
        if not 0 < (side := refined(points, renumber(start.astype(int)), t.DWELL_ROUNDS)).sum() < len(points):
            continue
        if (dwell := _dwell(source, side)) > max(most, t.DWELL) and evidence(points, side, t.HIDDEN_SEPARATION) >= 1:
            best, most = side == np.bincount(side).argmin(), dwell
    return np.flatnonzero(members)[best]


def steadied(points: np.ndarray, source: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The groups as Gaussians in a hidden Markov chain, if sources dwell in them."""
    for _ in range(t.DWELL_ROUNDS if _dwell(source, group) > t.DWELL else 0):
        white = points @ whitener(within(points, group), t.DISCRIMINANT_SHRINKAGE)
        group = renumber(smoothed(-squares(white, group_means(white, group)) / 2, np.arange(group.max() + 1)))
    return group


def _dwell(source: np.ndarray, group: np.ndarray) -> float:
    """How much more often a point is in the group of the one before than its source's shares of the groups imply."""
    chance = np.square(overlap(source, group) / np.bincount(source)[:, None]).sum(1)[source[1:]]
    return float(((group[1:] == group[:-1]) - chance) @ (np.diff(source) == 0) / len(group))
