"""The columns behind an event: those that it names, or else those in which its cluster moved between two windows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .snapshot import Snapshot
from .wording import quantity

_NAMED = 2
_LEAST = 0.25  # standard deviations, under which a move is not worth naming


class Move(NamedTuple):
    column: str
    words: str


def shifted(event: dict[str, Any]) -> list[Move]:
    """A drift is measured from where the cluster was, and a new cluster from the nearest old one."""
    return [
        Move(column, f"{'higher' if shift > 0 else 'lower'} by {quantity(abs(shift))}")
        for column, shift in zip(event.get("columns") or (), event.get("shifts") or (), strict=True)
    ]


def moves(snapshot: Snapshot, cluster: int, since: int, window: int) -> list[Move]:
    """The columns of its subspace whose centre moved furthest for their spread."""
    before, after = (_shape(snapshot, cluster, place) for place in (since, window))
    found = []
    for column in before.keys() & after.keys():
        (old, old_spread), (new, new_spread) = before[column], after[column]
        spread = float(np.hypot(old_spread, new_spread) / np.sqrt(2)) + _rounding(old) + 1e-300
        if (gap := abs(new - old)) >= _LEAST * spread:
            found.append((-gap / spread, Move(column, f"from {quantity(old, gap)} to {quantity(new, gap)}")))
    return [move for _, move in sorted(found)[:_NAMED]]


def _rounding(centre: float) -> float:
    """A move smaller than this may be no more than the error of the type that held the centre."""
    return abs(centre) * (1e-6 if float(np.float32(centre)) == centre else 1e-14)


def _shape(snapshot: Snapshot, cluster: int, window: int) -> dict[str, tuple[float, float]]:
    table = snapshot.window("clusters", window, ("cluster", "subspace", "centre", "spread"))
    rows = table.filter(table["cluster"].to_numpy() == cluster).to_pylist() if table else []
    return {
        column: (centre, spread)
        for row in rows
        for column, centre, spread in zip(row["subspace"], row["centre"], row["spread"], strict=True)
    }
