"""Sources of one kind each lie a little off their cluster's centre. Groups that differ only by that are one family.

Distances are in displacements: the usual distance from a source to the nearest other source.
"""

from __future__ import annotations

import numpy as np

from .frames import WIDE
from .neighbours import squares
from .projection import group_means, renumber, whitener, within

_NEAR, _FURTHEST = 1.35, 2.0
_GAP = 1.5  # between families, in times the longest link inside any
_SHARED = 0.2  # of two groups' rows, from which the same sources have both, and so tell them apart
_FEW_GROUPS = 10
_SLIGHT = 0.4  # of the variance between sources. So is a displacement within a source's own scatter
# Fewer sources in few columns have gaps by chance. At more times its own scatter, a source is not just displaced.
_LEAST_SOURCES, _MOST_SCATTERS = 5, 3.5
_LEAST_VISIT, _MOST_VISITS = 3, 512


def families(points: np.ndarray, group: np.ndarray, source: np.ndarray, columns: int) -> tuple[np.ndarray, float]:
    """Each group's family, and the least gap between two: if possible, between two that no source tells apart.

    Groups are joined up to a clear gap. Many groups in many `columns` need none, if the displacement is slight.
    """
    count, source = int(group.max()) + 1, renumber(source)
    if count == 1:
        return np.arange(count), np.inf
    visit = renumber(source * count + group)
    points = points @ whitener(within(points, visit), 1.0)
    scatter = float(within(points, visit).trace())
    if not (displacement := _displacement(points, visit, source, scatter)):
        return np.arange(count), np.inf
    may_join = source.max() + 1 >= _LEAST_SOURCES or columns >= 2 * WIDE
    may_join &= displacement**2 < _MOST_SCATTERS**2 * scatter
    is_slight = displacement**2 < max(scatter * columns / points.shape[1], _SLIGHT * (points.var(0).sum() - scatter))
    needs_gap = not (columns >= WIDE and count > _FEW_GROUPS and is_slight)
    centre, rows = group_means(points, group) / displacement, np.zeros((count, source.max() + 1))
    np.add.at(rows, (group, source), 1)
    share = rows / rows.sum(1, keepdims=True)
    apart = np.array([np.minimum(share, own).sum(1) >= _SHARED for own in share])
    family, longest = np.arange(count), 0.0
    best = family, np.inf
    while True:
        live = np.unique(family)
        distance = _distances(centre[live], rows[live])
        links = np.where(apart[np.ix_(live, live)], np.inf, distance)
        link = float(links.min())
        gap = link if link < np.inf else float(distance.min())
        if len(live) == count or _GAP * longest <= gap < np.inf or (longest <= _NEAR and not needs_gap):
            best = renumber(family), gap
        if link > _FURTHEST or not may_join:
            return best
        a, b = live[list(divmod(int(links.argmin()), len(live)))]
        centre[a] = np.average(centre[[a, b]], axis=0, weights=rows[[a, b]].sum(1))
        apart[a] = apart[:, a] = apart[a] | apart[b]
        rows[a] += rows[b]
        family, longest = np.where(family == b, a, family), max(longest, link)


def _distances(centre: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The centre of many sources is displaced less than that of one, so the same gap between two counts for more."""
    sources = rows.sum(1) ** 2 / np.square(rows).sum(1)
    distance = np.sqrt(squares(centre, centre).clip(0)) * np.minimum(sources, sources[:, None]) ** 0.3
    np.fill_diagonal(distance, np.inf)
    return distance


def _displacement(points: np.ndarray, visit: np.ndarray, source: np.ndarray, scatter: float) -> float:
    """From a source's visit to a group to the nearest visit of another source, less what sampling explains."""
    size, owner = np.bincount(visit), np.zeros(visit.max() + 1, int)
    owner[visit] = source
    kept = np.argsort(-size, kind="stable")[: min(_MOST_VISITS, np.count_nonzero(size >= _LEAST_VISIT))]
    if len(np.unique(owner[kept])) < 2:
        return 0.0
    centre, chance = group_means(points, visit)[kept], scatter / size[kept]
    square = squares(centre, centre) - chance - chance[:, None]
    square[owner[kept, None] == owner[kept]] = np.inf
    return float(np.sqrt(max(np.median(square.min(1)), 0)))
