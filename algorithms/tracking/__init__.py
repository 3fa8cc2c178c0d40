"""Give clusters numbers that last from window to window, and report what changed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..base import Clustering, Event
from .drift import have_drifted, learn
from .history import History, Tracks
from .lineage import Side, families, origins
from .pairing import inverse
from .shapes import Ruler, Shapes, unlikeness

__all__ = ["Event", "History", "track"]

_MISSED_ROWS = 20  # a cluster that should have had so many rows ends at once, and any other a window later
_DOUBTED_SPREAD_COST = 0.2

Families = dict[int, list[int]]


def track(history: History | None, clustering: Clustering) -> tuple[History, np.ndarray, tuple[Event, ...]]:
    """The new history, each cluster's number, and what changed. A window that was skipped counts for nothing."""
    history = history or History.empty(clustering)
    if len(clustering.size):
        history = history.widened(clustering.columns)
    past, now = history.tracks, Tracks.of(clustering).aligned(clustering.columns, history.columns)

    ruler = Ruler(history, now)
    present = ruler.shapes(now, now.centre)
    apart = unlikeness(present, present)
    np.fill_diagonal(apart, np.inf)
    now = replace(now, room=apart.min(axis=1, initial=np.inf))
    cost = unlikeness(present, ruler.shapes(past, past.centre))
    origin = origins(history, now, _or_at_home(cost, present, ruler, history))
    splits, merges = _split_and_merge(
        Side(past, ruler.shapes(past, past.latest), past.absences == 0), Side(now, present, now.live), origin
    )

    reshaped = set(merges).union(*splits.values())
    kept = np.array([index for index in np.flatnonzero(origin >= 0) if index not in reshaped], np.intp)
    before, after = past.take(origin[kept]), now.take(kept)
    learnt = learn(history, before, after, cost[kept, origin[kept]], ruler.unit)
    # The second window has only its own clusters to say what is usual.
    wander = learnt.wander if history.lessons == 0 and len(kept) > 2 else history.wander
    drifted = have_drifted(wander, before, after, ruler.unit)

    born = origin < 0
    now = replace(now, number=history.issued + born.cumsum() - 1).carrying_on(~born, past.take(origin[~born]))
    now = now.averaged(kept[~drifted], before.take(~drifted))

    absent = inverse(origin, len(past.size)) < 0
    due = (past.share * now.size.sum() >= _MISSED_ROWS) | (past.absences > 0)
    due[[parent for parents in merges.values() for parent in parents]] = True
    ended = absent & past.live & due
    gone = replace(past, live=past.live & ~ended, absences=past.absences + 1).take(absent)
    history = replace(learnt, tracks=now.joined(gone), issued=history.issued + int(born.sum())).bounded()
    return history, now.number, _events(past, now.number, origin, splits, merges, kept[drifted], np.flatnonzero(ended))


def _or_at_home(cost: np.ndarray, present: Shapes, ruler: Ruler, history: History) -> np.ndarray:
    """A change may have been one poor clustering, so a changed cluster is sought at its old home too."""
    past, best = history.tracks, cost.copy()
    changed = np.flatnonzero(past.steady < past.windows)
    home = ruler.shapes(past.take(changed), past.home[changed])
    best[:, changed] = np.minimum(cost[:, changed] + 3 * history.step, unlikeness(present, home))
    # Straight after the change, the spread on record is that clustering's as well.
    fresh = np.flatnonzero((past.steady[changed] <= 2) & (past.windows[changed] > 5))
    lenient = unlikeness(present, home.take(fresh), _DOUBTED_SPREAD_COST) + history.step
    best[:, changed[fresh]] = np.minimum(best[:, changed[fresh]], lenient)
    return best


def _split_and_merge(earlier: Side, later: Side, origin: np.ndarray) -> tuple[Families, Families]:
    """Where a family has broken a pairing, its largest part carries the number on, which updates `origin`."""
    splits = families(earlier, later, inverse(origin, len(earlier.present)))
    for parent, children in splits.items():
        orphans = [child for child in children if origin[child] < 0]
        if orphans and parent not in origin:
            origin[max(orphans, key=lambda child: later.tracks.size[child])] = parent
    merges = families(later, earlier, origin)
    for child, parents in merges.items():
        if origin[child] < 0:
            origin[child] = max(parents, key=lambda parent: earlier.tracks.size[parent])
    return splits, merges


def _events(
    past: Tracks,
    number: np.ndarray,
    origin: np.ndarray,
    splits: Families,
    merges: Families,
    drifted: np.ndarray,
    ended: np.ndarray,
) -> tuple[Event, ...]:
    came_from = {child: [past.number[parent]] for parent, children in splits.items() for child in children}
    went_to = {parent: [number[child]] for child, parents in merges.items() for parent in parents}
    returned = [index for index in np.flatnonzero(origin >= 0) if not past.live[origin[index]]]
    changes = [
        *((number[index], "born", came_from.get(index, [])) for index in np.flatnonzero(origin < 0).tolist()),
        *((number[index], "returned", came_from.get(int(index), [])) for index in returned),
        *((number[index], "drifted", []) for index in drifted),
        *((past.number[parent], "split", number[children]) for parent, children in splits.items()),
        *((number[child], "merged", past.number[parents]) for child, parents in merges.items()),
        *((past.number[index], "ended", went_to.get(index, [])) for index in ended.tolist()),
    ]
    return tuple(
        Event(int(own), kind, tuple(sorted(int(other) for other in others if other != own)))
        for own, kind, others in changes
    )
