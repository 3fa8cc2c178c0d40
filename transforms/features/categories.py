"""Whether a column that has held text is a number column, no feature, or one indicator a category."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record, stable_hash
from ...algorithms.columns import MAX_CATEGORIES, indicator
from ..rows.arrow import pc
from ..rows.block import Block, as_written
from .id_columns import ENOUGH, reason_to_leave_out

_REMEMBERED = 4 * MAX_CATEGORIES
_LONGEST_CATEGORY = 200
_INDICATORS, _INDICATORS_A_COLUMN = 1024, 4  # that a window may have however long it is; the greater holds
_WITH_UNIT = re.compile(r"-?([$€£¥]?) ?-?\d[\d.,]* ?([^\d\s]{0,5})")


@dataclass(frozen=True)
class TextColumnState(Record):
    """What a column that has held text has held so far."""

    numbers: int = 0  # cells
    texts: int = 0
    different: int = 0  # cells that were unlike all those remembered
    seen: tuple[str, ...] = ()  # the categories, and then other texts that are remembered
    categories: int = 0  # how many of `seen` have an indicator
    reason: str | None = None  # to leave it out


class Coded(NamedTuple):
    """A text column's cells in one window."""

    codes: np.ndarray  # [row], and -1 for missing
    categories: dict[str, int]  # each indicator's code, which no row need have

    def indicators(self) -> np.ndarray:
        """[row, category]"""
        ones = (self.codes[:, None] == np.array([*self.categories.values()], np.intp)).astype(np.float32)
        ones[self.codes < 0] = np.nan
        return ones


def as_words(numbers: np.ndarray | None, texts: pa.Array) -> pa.Array:
    """All the cells of a text column, including those that spell numbers."""
    if numbers is None:
        return texts
    return pc.coalesce(texts, pa.array(as_written(numbers), from_pandas=True).cast(pa.string()))


def read_words(
    name: str, past: TextColumnState, block: Block, room: int, wanted: bool, notes: list[str]
) -> tuple[TextColumnState, Coded | None]:
    """The column's new state, and its cells: None if it is a number column. One that is `wanted` is a feature."""
    numbers, texts = block.cells(name)
    found = np.empty(0) if numbers is None else numbers[~np.isnan(numbers)]
    codes, spelt = _coded(texts)
    voting = int(np.count_nonzero(codes >= 0))
    if (len(found) or past.numbers) and "None" in spelt:  # Python's spelling of missing
        voting -= pc.sum(pc.equal(texts, "None")).as_py()
    now = replace(past, numbers=past.numbers + len(found), texts=past.texts + voting)
    many = len(found) > MAX_CATEGORIES and len(np.unique(found)) > max(MAX_CATEGORIES, len(spelt))
    if past.numbers >= max(ENOUGH, past.texts) or now.numbers >= now.texts or many:
        if set(spelt) - {"None"}:
            notes.append(f"{name} is a number column, so its cells of other text count as missing")
        return TextColumnState(now.numbers, now.texts), None

    if len(found):
        codes, spelt = _coded(as_words(numbers, texts))
    counts = dict(zip(spelt, np.bincount(codes[codes >= 0], minlength=len(spelt)).tolist(), strict=True))
    categories = past.seen[: past.categories]
    others = sorted(counts.keys() - set(categories), key=lambda text: (-counts[text], text))
    different = past.different + len(counts.keys() - set(past.seen))
    seen = tuple(dict.fromkeys((*categories, *others[:_REMEMBERED], *past.seen)))[:_REMEMBERED]
    reason = reason_to_leave_out(name, seen[:ENOUGH], now.numbers + now.texts, different) if spelt else past.reason
    reason = None if wanted else reason
    # No example in the note, or each source and window would add its own.
    if len(seen) >= ENOUGH and _have_one_unit(seen[:ENOUGH]):
        notes.append(f"{name} has numbers with a unit, which count as text: remove the unit to have them read")
    if reason:
        notes.append(f"{name} is {reason}, so it is not a feature")
        return TextColumnState(now.numbers, now.texts, different, seen, 0, reason), Coded(codes, {})

    categories = seen[: max(len(categories), min(len(categories) + len(others), MAX_CATEGORIES, room))]
    if not counts.keys() <= set(categories):
        notes.append(f"{name} has more than {len(categories)} categories, so its rarer ones are not told apart")
    plain = {text: unicodedata.normalize("NFKC", text).casefold() for text in categories}
    if len({"".join(filter(str.isalnum, plain[text])) or text for text in categories}) < len(categories):
        notes.append(f"{name} has categories that differ only in letter case or punctuation, and they are kept apart")
    code = {text: place for place, text in enumerate(spelt)}
    own = {indicator(name, text): code.get(text, len(spelt)) for text in categories}
    return TextColumnState(now.numbers, now.texts, different, seen, len(categories)), Coded(codes, own)


def affordable(columns: list[Coded], spare: int, notes: list[str]) -> list[Coded]:
    """The columns with as many indicators as there is room for, which is `spare` or the least that any window has.

    They take turns, each with its commonest category first. Of those that are about as common, the lowest hash goes
    first, so that sources and windows choose alike.
    """
    room = max(spare, _INDICATORS, _INDICATORS_A_COLUMN * len(columns))
    if sum(len(column.categories) for column in columns) <= room:
        return columns
    turns = []
    for codes, categories in filter(lambda column: column.categories, columns):
        shares = np.bincount(codes[codes >= 0], minlength=max(categories.values()) + 1) / len(codes)
        with np.errstate(divide="ignore"):
            bands = np.floor(np.log(0.7 / shares) / np.log(4)).tolist()  # no edge is at a round share such as 1/64
        own = sorted((bands[code], stable_hash(feature), feature) for feature, code in categories.items())
        turns += [(turn, *category) for turn, category in enumerate(own)]
    turns.sort()
    if any(band < np.inf for _, band, _, _ in turns[room:]):
        notes.append("the text columns have too many categories in all, so the rarer ones are not told apart")
    kept = {feature for *_, feature in turns[:room]}
    return [Coded(codes, {f: code for f, code in own.items() if f in kept}) for codes, own in columns]


def _coded(words: pa.Array) -> tuple[np.ndarray, list[str]]:
    coded = pc.utf8_slice_codeunits(words, 0, _LONGEST_CATEGORY).dictionary_encode()
    return coded.indices.fill_null(-1).to_numpy(), coded.dictionary.to_pylist()


def _have_one_unit(texts: tuple[str, ...]) -> bool:
    """Whether most are numbers with the same unit, such as 45.3%, $1,200 or 12 kg."""
    units = Counter(match.groups() for text in texts if (match := _WITH_UNIT.fullmatch(text)))
    return any(any(unit) and count > 0.75 * len(texts) for unit, count in units.items())
