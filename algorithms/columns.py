"""Feature names. A number column keeps its name; a text column becomes one 0/1 indicator a category."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

Columns = tuple[str, ...]

MAX_CATEGORIES = 64
MAX_COLUMNS = 10_000
RARE = 32  # a column is rare if fewer than one row in this many has it
MOST_RARE = 512  # rare features that are worth their room in every row
_SEPARATOR = "\x1f"


def indicator(column: str, category: str) -> str:
    return f"{column}{_SEPARATOR}{category}"


def parse(feature: str) -> tuple[str, str | None]:
    """The user's column, and the category if the feature is an indicator."""
    column, separator, category = feature.partition(_SEPARATOR)
    return column, category if separator else None


def display(feature: str) -> str:
    return feature.replace(_SEPARATOR, "=", 1)


@lru_cache(maxsize=64)
def is_indicator(columns: Columns) -> np.ndarray:
    return np.array([_SEPARATOR in feature for feature in columns], bool)


def union(many: Iterable[Columns]) -> Columns:
    """All the features, sorted, in one spelling each, less the rarest categories of a column that has too many."""
    layouts = Counter(many)
    if len(layouts) == 1:
        return next(iter(layouts))
    seen: Counter[str] = Counter()
    spelling: dict[str, str] = {}
    for columns, count in sorted(layouts.items()):
        usual = {feature: spelling.setdefault(key, feature) for key, feature in _by_folded_name(columns).items()}
        seen.update({usual.get(feature, feature): count for feature in columns})
    taken: Counter[str] = Counter()
    kept = []
    for feature in sorted(seen, key=lambda feature: (-seen[feature], feature)):
        column, category = parse(feature)
        taken[column] += category is not None
        if category is None or taken[column] <= MAX_CATEGORIES:
            kept.append(feature)
    return tuple(sorted(kept))


def shared(sources: Iterable[tuple[Columns, float]]) -> Columns:
    """The `union` of sources, given as features and rows, less the rare features of any that has too many for its rows.

    A source cannot tell that its few wide rows are exceptions, yet their columns would widen every other source's rows.
    """
    sources = list(sources)
    columns, rows = union(own for own, _ in sources), Counter[Columns]()
    if len(columns) <= MOST_RARE:
        return columns
    for own, count in sources:
        rows[own] += count  # type: ignore[assignment]
    if len(rows) == 1:
        return columns
    total, behind = rows.total(), Counter[str]()
    for own, count in sorted(rows.items()):
        behind.update(dict.fromkeys(map(str.casefold, own), count))
    rare = {feature for feature, count in behind.items() if count * RARE < total}
    if len(rare) <= MOST_RARE:
        return columns
    refused, heaviest = set(rare), max(sorted(rows), key=rows.__getitem__)
    for own, count in rows.items():
        its_rare = rare.intersection(map(str.casefold, own))
        if own == heaviest or len(its_rare) <= MAX_COLUMNS * count / total:  # its share of the limit
            refused -= its_rare
    return tuple(feature for feature in columns if feature.casefold() not in refused)


@lru_cache(maxsize=256)
def _by_folded_name(columns: Columns) -> dict[str, str]:
    """Sources may write a name in another letter case. `t` and `T` side by side match only themselves."""
    keys = [
        column.casefold() + separator + rest for column, separator, rest in (f.partition(_SEPARATOR) for f in columns)
    ]
    counts = Counter(keys)
    return {key: feature for key, feature in zip(keys, columns, strict=True) if counts[key] == 1}


@lru_cache(maxsize=256)
def _places(have: Columns, want: Columns) -> tuple[np.ndarray, np.ndarray]:
    place = {feature: index for index, feature in enumerate(have)}
    ours, theirs = _by_folded_name(have), _by_folded_name(want)
    place |= {theirs[key]: place[ours[key]] for key in ours.keys() & theirs.keys()}
    texts = {parse(feature)[0].casefold() for feature in have if _SEPARATOR in feature}
    index = np.array([place.get(feature, -1) for feature in want], np.intp)
    unseen_category = np.array([_SEPARATOR in f and parse(f)[0].casefold() in texts for f in want], bool)
    return index, unseen_category & (index < 0)


def align(values: np.ndarray, have: Columns, want: Columns, fill: float = np.nan) -> np.ndarray:
    """Rearrange the last axis by name. An absent column gets `fill`, and an absent category of a present one 0."""
    if have == want:
        return values
    index, unseen_category = _places(have, want)
    aligned = np.full((*values.shape[:-1], len(want)), fill, values.dtype)
    aligned[..., index >= 0] = values[..., index[index >= 0]]
    aligned[..., unseen_category] = 0
    return aligned


def align_counts(cells: np.ndarray, have: Columns, want: Columns) -> np.ndarray:
    """`align` for counts of observed cells. An absent category was observed, as 0, wherever its column was."""
    aligned = align(cells, have, want, 0)
    if have != want and len(unseen := np.flatnonzero(_places(have, want)[1])):
        sibling = {parse(have[place])[0].casefold(): place for place in np.flatnonzero(is_indicator(have))}
        aligned[..., unseen] = cells[..., [sibling[parse(want[place])[0].casefold()] for place in unseen]]
    return aligned
