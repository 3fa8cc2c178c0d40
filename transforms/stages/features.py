"""A source's cells as features. This runs on a whole window of one source, so no split of the input changes it."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record
from ...algorithms.columns import MAX_CATEGORIES, Columns, indicator, is_indicator, parse
from .arrow import pc
from .block import Block
from .bookkeeping import ENOUGH, Suspect, examine, may_count, text_verdict
from .names import MAX_COLUMNS, fold
from .pivot import pivot

__all__ = ["LARGEST", "Kinds", "count_missing", "encode", "filled_table", "pivot"]

LARGEST = 1e30
_REMEMBERED = 4 * MAX_CATEGORIES
_LONGEST_CATEGORY = 200


@dataclass(frozen=True)
class Wording(Record):
    """What a column that has held text has held so far."""

    numbers: int = 0  # cells
    texts: int = 0
    different: int = 0  # cells that were unlike all those remembered
    seen: tuple[str, ...] = ()  # the categories, and then other texts that are remembered
    categories: int = 0  # how many of `seen` have an indicator
    verdict: str | None = None  # why it is no feature


@dataclass(frozen=True)
class Kinds(Record):
    """A source's memory of its columns."""

    rows: int = 0  # counted up to ENOUGH
    numbers: Columns = ()  # sorted
    suspects: dict[str, Suspect] = field(default_factory=dict)  # those of `numbers` that may be counters or clocks
    worded: dict[str, Wording] = field(default_factory=dict)  # the columns that are, or may yet become, text


def encode(kinds: Kinds | None, block: Block) -> tuple[Kinds, Columns, np.ndarray, tuple[str, ...]]:
    """The source's new memory, its sorted features, their float32 values, and notes for the user.

    `block` is one window of one source, sorted by time and id.
    """
    kinds = kinds or Kinds()
    values = _narrowed(block.values)
    rows = min(ENOUGH, kinds.rows + len(block))
    if block.columns == kinds.numbers and not (block.texts.num_columns or kinds.suspects or kinds.worded):
        return kinds if rows == kinds.rows else replace(kinds, rows=rows), block.columns, values, ()

    notes: list[str] = []
    block = _sent(replace(block, values=values), (*kinds.numbers, *kinds.worded), notes)
    texts = dict(zip(block.texts.column_names, block.texts.columns, strict=True))
    places = _places(block.columns)
    numbers, worded = {*kinds.numbers, *block.columns}, dict(kinds.worded)
    indicators: dict[str, np.ndarray] = {}
    for name in sorted({*texts, *worded}):
        cells = block.values[:, places[name]] if name in places else None
        known = worded.get(name, Wording(numbers=kinds.rows if name in _places(kinds.numbers) else 0))
        room = MAX_COLUMNS - len(numbers) - len(indicators)
        wording, columns = _read_words(name, known, cells, texts.get(name), len(block), room, notes)
        if columns is None:
            numbers.add(name)
        else:
            numbers.discard(name)
            indicators |= columns
        worded[name] = wording
        if columns is None and wording.numbers >= ENOUGH:
            del worded[name]

    names = kinds.numbers if numbers == _places(kinds.numbers).keys() else tuple(sorted(numbers))
    suspects = _suspects(kinds, names, block)
    left_out = {name: suspect.verdict for name, suspect in suspects.items() if suspect.verdict}
    notes += [f"{name} is {verdict}, so it is not a feature" for name, verdict in left_out.items()]
    features = tuple(sorted([*(numbers - left_out.keys()), *indicators])) if left_out or indicators else names
    values = _selected(block.values, block.columns, features)
    for feature, column in indicators.items():
        values[:, _places(features)[feature]] = column
    return Kinds(rows, names, suspects, worded), features, values, tuple(notes)


def _narrowed(values: np.ndarray) -> np.ndarray:
    if values.dtype != np.float32:
        values = np.clip(values, -LARGEST, LARGEST)
    return np.ascontiguousarray(values, np.float32)


@lru_cache(maxsize=64)
def _places(columns: Columns) -> dict[str, int]:
    return {name: place for place, name in enumerate(columns)}


@lru_cache(maxsize=64)
def _index(have: Columns, want: Columns) -> np.ndarray:
    return np.array([_places(have).get(name, -1) for name in want], np.intp)


def _selected(values: np.ndarray, have: Columns, want: Columns) -> np.ndarray:
    """Columns by their exact names, with NaN for those that are absent."""
    if have == want:
        return values
    if not have:
        return np.full((len(values), len(want)), np.nan, values.dtype)
    index = _index(have, want)
    chosen = values.take(index, axis=1, mode="wrap")
    chosen[:, index < 0] = np.nan
    return chosen


@lru_cache(maxsize=64)
def _clashes(names: Columns, known: Columns) -> list[list[str]]:
    """Groups of names that differ only in letter case. Each starts with the spelling to keep."""
    groups = defaultdict(list)
    for name in dict.fromkeys((*known, *sorted(names))):
        groups[fold(name)].append(name)
    return [group for group in groups.values() if len(group) > 1]


def respelt(block: Block, known: Columns) -> Block:
    """Spellings of one name as one column, unless a row has both: t and T side by side are two columns."""
    clashes = _clashes((*block.columns, *block.texts.column_names), known)
    if not clashes:
        return block
    numbers = dict(zip(block.columns, block.values.T, strict=True))
    texts = dict(zip(block.texts.column_names, block.texts.columns, strict=True))

    def present(name: str) -> np.ndarray:
        cells = ~np.isnan(numbers[name]) if name in numbers else np.zeros(len(block), bool)
        return cells | texts[name].is_valid().to_numpy() if name in texts else cells

    for group in clashes:
        group = [name for name in group if name in known or present(name).any()]
        if len(group) < 2 or group[1] in known or np.sum(list(map(present, group)), axis=0).max() > 1:
            continue
        if cells := [numbers.pop(name) for name in group if name in numbers]:
            numbers[group[0]] = np.fmax.reduce(cells)
        if words := [texts.pop(name) for name in group if name in texts]:
            texts[group[0]] = pc.coalesce(*words)
    columns = tuple(sorted(numbers))
    values = np.stack([numbers[name] for name in columns], axis=1) if columns else block.values
    return Block(block.keys, block.times, columns, values, pa.table(dict(sorted(texts.items()))))


def _sent(block: Block, known: Columns, notes: list[str]) -> Block:
    """The block without the columns that hold nothing and are not known, and those past the limit."""
    block = respelt(block, known)
    words = [
        name
        for name, cells in zip(block.texts.column_names, block.texts.columns, strict=True)
        if cells.null_count < len(cells)
    ]
    unknown = _index(known, block.columns) < 0
    kept = ~unknown
    if unknown.any():
        kept |= ~np.isnan(block.values).all(axis=0)
    names = block.columns if kept.all() else tuple(name for name, keep in zip(block.columns, kept, strict=True) if keep)
    if len(known) + len(names) + len(words) > MAX_COLUMNS:
        past = set(sorted({*names, *words} - {*known})[max(0, MAX_COLUMNS - len({*known})) :])
        if past:
            notes.append(f"a source has more than {MAX_COLUMNS:,} columns, so its newest are not features")
        names, words = tuple(name for name in names if name not in past), [name for name in words if name not in past]
    return Block(
        block.keys, block.times, names, _selected(block.values, block.columns, names), block.texts.select(words)
    )


def _suspects(kinds: Kinds, numbers: Columns, block: Block) -> dict[str, Suspect]:
    places, suspects = _places(block.columns), {}
    names = {name for name in kinds.suspects if name in _places(numbers)}
    if numbers is not kinds.numbers:
        likely = {block.columns[place] for place in may_count(block.columns, block.values)}
        names |= likely.intersection(numbers).difference(kinds.numbers)
    for name in sorted(names):
        suspect = kinds.suspects.get(name)
        if name in places:
            suspect = examine(name, block.values[:, places[name]], block.times, suspect)
        if suspect:
            suspects[name] = suspect
    return suspects


def as_words(numbers: np.ndarray | None, texts: pa.ChunkedArray | None, rows: int) -> pa.Array:
    """All the cells of a text column, including those that spell numbers."""
    words = pa.nulls(rows, pa.string()) if texts is None else texts.combine_chunks()
    if numbers is None:
        return words
    return pc.coalesce(words, pa.array(numbers, from_pandas=True).cast(pa.string()))


def _read_words(
    name: str,
    past: Wording,
    numbers: np.ndarray | None,
    texts: pa.ChunkedArray | None,
    rows: int,
    room: int,
    notes: list[str],
) -> tuple[Wording, dict[str, np.ndarray] | None]:
    """The column's new wording, and its indicators: None if it is a number column."""
    found = np.empty(0) if numbers is None else numbers[numbers == numbers]
    coded = pc.utf8_slice_codeunits(as_words(None, texts, rows), 0, _LONGEST_CATEGORY).dictionary_encode()
    spelt = coded.dictionary.to_pylist()
    voting = len(coded) - coded.null_count
    if (len(found) or past.numbers) and "None" in spelt:  # Python's spelling of missing
        voting -= pc.sum(pc.equal(texts, "None")).as_py()
    now = replace(past, numbers=past.numbers + len(found), texts=past.texts + voting)
    many = len(found) > MAX_CATEGORIES and len(np.unique(found)) > max(MAX_CATEGORIES, len(spelt))
    if past.numbers >= max(ENOUGH, past.texts) or now.numbers >= now.texts or many:
        if set(spelt) - {"None"}:
            notes.append(f"{name} is a number column, so its cells of other text count as missing")
        return Wording(now.numbers, now.texts), None

    if len(found):
        coded = pc.utf8_slice_codeunits(as_words(numbers, texts, rows), 0, _LONGEST_CATEGORY).dictionary_encode()
        spelt = coded.dictionary.to_pylist()
    codes = coded.indices.fill_null(-1).to_numpy()
    counts = dict(zip(spelt, np.bincount(codes[codes >= 0], minlength=len(spelt)).tolist(), strict=True))
    categories = past.seen[: past.categories]
    others = sorted(counts.keys() - set(categories), key=lambda text: (-counts[text], text))
    different = past.different + len(counts.keys() - set(past.seen))
    seen = tuple(dict.fromkeys((*categories, *others[:_REMEMBERED], *past.seen)))[:_REMEMBERED]
    verdict = text_verdict(name, seen[:ENOUGH], now.numbers + now.texts, different) if spelt else past.verdict
    if verdict:
        notes.append(f"{name} is {verdict}, so it is not a feature")
        return Wording(now.numbers, now.texts, different, seen, 0, verdict), {}

    categories = seen[: max(len(categories), min(len(categories) + len(others), MAX_CATEGORIES, room))]
    if not counts.keys() <= set(categories):
        notes.append(f"{name} has more than {len(categories)} categories, so its rarer ones are not told apart")
    if len({"".join(filter(str.isalnum, _plain(text))) or text for text in categories}) < len(categories):
        notes.append(f"{name} has categories that differ only in letter case or punctuation, and they are kept apart")
    code = {text: place for place, text in enumerate(spelt)}
    ones = (np.array([code.get(text, -2) for text in categories], np.intp)[:, None] == codes).astype(np.float32)
    ones[:, codes < 0] = np.nan
    columns = {indicator(name, text): column for text, column in zip(categories, ones, strict=True)}
    return Wording(now.numbers, now.texts, different, seen, len(categories)), columns


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


@lru_cache(maxsize=64)
def _by_column(columns: Columns) -> dict[str, list[int]]:
    """The places of each of the user's columns among the features."""
    places = defaultdict(list)
    for place, feature in enumerate(columns):
        places[parse(feature)[0]].append(place)
    return dict(places)


def count_missing(columns: Columns, values: np.ndarray) -> np.ndarray:
    """Each row's missing cells, with a text column counted once."""
    if is_indicator(columns).any():
        values = values[:, [places[0] for places in _by_column(columns).values()]]
    return np.isnan(values).view(np.uint8).sum(axis=1, dtype=np.int32)


def filled_table(block: Block, columns: Columns, filled: np.ndarray) -> pa.Table:
    """The user's columns, with observed cells from `block` and holes from `filled`, whose features are `columns`."""
    by_column = _by_column(columns)
    block = respelt(block, tuple(by_column))
    rows, worded = len(block), is_indicator(columns)
    observed = _selected(block.values, block.columns, columns)
    cells = np.ascontiguousarray(np.where(np.isnan(observed), filled, observed).T)
    holes = np.isnan(cells)
    has_holes = holes.any(axis=1).tolist()
    kind, arrays = pa.from_numpy_dtype(cells.dtype), []
    for name, places in by_column.items():
        if not worded[first := places[0]]:
            valid = pa.py_buffer(np.packbits(~holes[first], bitorder="little")) if has_holes[first] else None
            arrays.append(pa.Array.from_buffers(kind, rows, [valid, pa.py_buffer(cells[first])]))
            continue
        categories = [parse(columns[place])[1] for place in places]
        likeliest = pa.array(np.nan_to_num(cells[places], nan=-1).argmax(axis=0), mask=holes[places].all(axis=0))
        numbers = block.values[:, _places(block.columns)[name]] if name in block.columns else None
        texts = block.texts[name] if name in block.texts.column_names else None
        words = pc.coalesce(as_words(numbers, texts, rows), pa.array(categories, pa.string()).take(likeliest))
        is_boolean = {*categories, *words.unique().to_pylist()} <= {"true", "false", None}
        arrays.append(pc.equal(words, "true") if is_boolean else words)
    return pa.Table.from_arrays(arrays, list(by_column))
