"""Where a cluster that drifted has moved, by its rows of `clusters` in two windows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .snapshot import Snapshot
from .wording import quantity

_NAMED = 2
_LEAST = 0.25  # standard deviations, under which a move is not worth naming


class Move(NamedTuple):
    column: str
    before: str
    after: str


def moves(snapshot: Snapshot, cluster: int, since: int, window: int) -> list[Move]:
    """The columns of its subspace whose centre moved furthest for their spread."""
    before, after = (_shape(snapshot, cluster, place) for place in (since, window))
    found = []
    for column in before.keys() & after.keys():
        (old, old_spread), (new, new_spread) = before[column], after[column]
        spread = float(np.hypot(old_spread, new_spread) / np.sqrt(2)) + _rounding(old) + 1e-300
        if (gap := abs(new - old)) >= _LEAST * spread:
            found.append((-gap / spread, Move(column, quantity(old, gap), quantity(new, gap))))
    return [move for _, move in sorted(found)[:_NAMED]]


def _rounding(centre: float) -> float:
    """A move smaller than this may be no more than the error of the type that held the centre."""
    return abs(centre) * (1e-6 if float(np.float32(centre)) == centre else 1e-14)


def _shape(snapshot: Snapshot, cluster: int, window: int) -> dict[str, tuple[float, float]]:
    table = snapshot.read(f"clusters/{snapshot.windows[window]}.parquet", ("cluster", "subspace", "centre", "spread"))
    rows = table.filter(table["cluster"].to_numpy() == cluster).to_pylist() if table else []
    return {
        column: (centre, spread)
        for row in rows
        for column, centre, spread in zip(row["subspace"], row["centre"], row["spread"], strict=True)
    }
