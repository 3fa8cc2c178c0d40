"""Column names, which match whatever their letter case and extra spaces."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

import numpy as np

from ...algorithms.columns import MAX_COLUMNS as MAX_COLUMNS
from ...algorithms.columns import Columns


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


def within(name: str, parent: str) -> bool:
    """Whether a column is `parent` or nested in it."""
    return fold(name) == fold(parent) or fold(name).startswith(fold(parent) + ".")


def matches(name: str, pattern: str) -> bool:
    """Whether a column is within what the user named, or fits it as a glob."""
    return within(name, pattern) or fnmatchcase(fold(name), fold(pattern))


@lru_cache(maxsize=64)
def places_of(columns: Columns) -> dict[str, int]:
    return {name: place for place, name in enumerate(columns)}


@lru_cache(maxsize=64)
def index_in(have: Columns, want: Columns) -> np.ndarray:
    places = places_of(have)
    return np.array([places.get(name, -1) for name in want], np.intp)


def selected(values: np.ndarray, have: Columns, want: Columns) -> np.ndarray:
    """Columns by their exact names, with NaN for those that are absent."""
    if have == want:
        return values
    if not have:
        return np.full((len(values), len(want)), np.nan, values.dtype)
    index = index_in(have, want)
    chosen = values.take(index, axis=1, mode="wrap")
    chosen[:, index < 0] = np.nan
    return chosen


def find(name: str, among: Iterable[str]) -> str | None:
    """The column that the user means by `name`. Its exact spelling wins, since a table may have both t and T."""
    key = fold(name)
    alike = [column for column in among if fold(column) == key]
    return tidy(name) if tidy(name) in alike else min(alike, default=None)
