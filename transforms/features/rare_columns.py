"""Which of a source's columns are too rare to be features. A feature takes room in every row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...algorithms.base import Record, stable_hash
from ...algorithms.columns import MOST_RARE, Columns
from ..rows.block import Block
from ..rows.column_names import MAX_COLUMNS, fold
from ..rows.sparse import FEW_COLUMNS, RARE
from .id_columns import ENOUGH

_PAST_ROWS = 256  # the most that all earlier windows weigh together
_TOO_MANY = f"a source has more than {MAX_COLUMNS:,} columns, so only its commonest are features"


@dataclass(frozen=True)
class Usage(Record):
    """How often a source has lately sent each column."""

    names: Columns  # folded and sorted
    shares: np.ndarray  # of its rows
    rows: int  # that the shares stand for

    @staticmethod
    def in_every_row(columns: Columns, rows: int) -> Usage:
        names = _aligned((), (), columns).names
        return Usage(names, np.ones(len(names)), rows)


class _Aligned(NamedTuple):
    names: Columns
    past: np.ndarray  # places in `names`
    sent: np.ndarray  # likewise
    known: np.ndarray  # a mask of `names`


def too_rare(
    usage: Usage, block: Block, known: Columns, spare: int, is_wanted: Callable[[str], bool], notes: list[str]
) -> tuple[Usage, set[str]]:
    """The usage after this window, and the columns to leave out of it. It has room for `spare` rare ones."""
    sent, counts = block.counts()
    names, past, present, is_known = _aligned(usage.names, sent, known)
    cells, rows = np.bincount(present, counts, len(names)), usage.rows + len(block)
    shares = cells / rows
    shares[past] += usage.shares * (usage.rows / rows)
    candidates = is_known | (cells > 0)
    kept, left_out = candidates.copy(), set()
    if np.count_nonzero(rare := candidates & (shares * RARE < 1)) > FEW_COLUMNS or len(names) > MAX_COLUMNS:
        wanted = np.fromiter(map(is_wanted, names), bool, len(names))
        rare &= ~wanted
        established = is_known | (cells >= ENOUGH)
        for group, least in (rare & established, MOST_RARE), (rare & ~established, FEW_COLUMNS):
            if np.count_nonzero(group) > least:  # then one cell is not enough, as it makes no two rows alike
                repeated = np.flatnonzero(group & (shares * rows > 1.5)).tolist()
                repeated.sort(key=lambda place: (-shares[place], stable_hash(names[place])))
                kept[group], kept[repeated[: max(least, spare)]] = False, True
        if refused := [names[place] for place in np.flatnonzero(candidates & ~kept)]:
            notes.append(_note(refused))
        ranked = np.lexsort((~is_known, -shares, ~wanted, ~kept))
        if kept[ranked[MAX_COLUMNS:]].any():
            notes.append(_TOO_MANY)
            kept[ranked[MAX_COLUMNS:]] = False
        folded = {names[place] for place in np.flatnonzero(~kept)}
        left_out = {name for name in (*known, *sent) if fold(name) in folded}

    rows = min(rows, _PAST_ROWS)
    if not kept.all():  # a column that is left out is remembered while it weighs half a cell
        worth = np.flatnonzero(kept | (shares * rows >= 0.5))
        worth = np.sort(worth[np.lexsort((-shares[worth], ~kept[worth]))[:MAX_COLUMNS]])
        names, shares = tuple(names[place] for place in worth), shares[worth]
    return Usage(names, shares, rows), left_out


def _note(names: list[str]) -> str:
    """It has no count or example, or each source and window would add its own."""
    parents = {name.partition(".")[0] for name in names}
    under = f" under {parents.pop()[:80]}" if len(parents) == 1 else ""
    return f"many columns{under} are in too few rows to be features: --feature_columns would keep them"


@lru_cache(maxsize=16)
def _aligned(past: Columns, sent: Columns, known: Columns) -> _Aligned:
    folded = [past, list(map(fold, sent)), list(map(fold, known))]
    names = tuple(sorted(set().union(*folded)))
    place = {name: index for index, name in enumerate(names)}
    in_past, in_sent, in_known = (np.array([place[name] for name in some], np.intp) for some in folded)
    return _Aligned(names, in_past, in_sent, np.bincount(in_known, minlength=len(names)) > 0)
