"""Column names, which match whatever their letter case and stray spaces."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from ...algorithms.columns import Columns

MAX_COLUMNS = 10_000


def tidy(name: str) -> str:
    """The spelling that outputs show."""
    return " ".join(unicodedata.normalize("NFC", name).split())


@lru_cache(maxsize=4 * MAX_COLUMNS)
def fold(name: str) -> str:
    """What the spellings of one name share."""
    return tidy(name).casefold()


@lru_cache(maxsize=64)
def distinct(header: Columns) -> Columns:
    """Tidy names, with none empty or repeated: `a,a,` gives a, a_2 and unnamed3."""
    names = [tidy(name) or f"unnamed{place}" for place, name in enumerate(header, 1)]
    given, taken = set(names), {}
    for name in names:
        free, count = name, 1
        while free in taken or (count > 1 and free in given):
            count += 1
            free = f"{name}_{count}"
        taken[free] = None
    return tuple(taken)


def find(name: str, among: Iterable[str]) -> str | None:
    """The column that the user means by `name`. Its exact spelling wins, since a table may have both t and T."""
    key = fold(name)
    matches = [column for column in among if fold(column) == key]
    return tidy(name) if tidy(name) in matches else min(matches, default=None)
