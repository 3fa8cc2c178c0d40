"""With the number of clusters fixed, give up the smallest for a much larger one that hides inside another.

A graph misses two modes that differ in a few quiet columns. Time shows them: each source dwells in one, then the other.
"""

from __future__ import annotations

import numpy as np

from . import thresholds as t
from .kmeans import refined
from .neighbours import squares
from .projection import group_means, renumber, whitener, within
from .separation import evidence

_SLOW_DIRECTIONS = 2


def traded(
    points: np.ndarray, source: np.ndarray, group: np.ndarray, incumbent: np.ndarray | None, count: int
) -> np.ndarray:
    """The points are sorted by source, and then by time."""
    size = np.bincount(group)
    halves = {c: _half(points, source, group == c, incumbent) for c in np.flatnonzero(size > 4 * t.KEPT_POINTS)}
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


def _half(points: np.ndarray, source: np.ndarray, members: np.ndarray, incumbent: np.ndarray | None) -> np.ndarray:
    """The smaller part of the best division of a cluster into two distinct ones. It is empty if there is none."""
    points, source = points[members], renumber(source[members])
    about, follows = points - group_means(points, source)[source], np.diff(source) == 0
    steps = np.diff(about, axis=0)[follows]
    white = about @ whitener(steps.T @ steps, t.SHRINKAGE / 3)
    lagged = white[1:][follows].T @ white[:-1][follows]
    starts = list((white @ np.linalg.eigh(lagged + lagged.T)[1][:, -_SLOW_DIRECTIONS:]).T > 0)
    if incumbent is not None:
        starts.append(incumbent[members] == np.bincount(incumbent[members]).argmax())
    best, most = np.zeros(len(points), bool), 0.0
    for start in starts:
        if not 0 < (side := refined(points, renumber(start.astype(int)), 4)).sum() < len(points):
            continue
        # How much more often a point is on the side of the one before than its source's share of each side implies.
        share = (np.bincount(source, side) / np.bincount(source))[source[1:]]
        dwell = np.sum(((side[1:] == side[:-1]) - share**2 - (1 - share) ** 2)[follows]) / len(points)
        if dwell > max(most, t.DWELL) and evidence(points, side, t.HIDDEN_SEPARATION) >= 1:
            best, most = side == np.bincount(side).argmin(), dwell
    return np.flatnonzero(members)[best]
