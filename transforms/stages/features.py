"""A source's cells as features. This runs on a whole window of one source, so no split of the input changes it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record
from ...algorithms.columns import Columns, is_indicator, parse
from ..reading.layout import Layout
from .arrow import pc
from .block import Block
from .bookkeeping import ENOUGH, Suspect, examine, may_count
from .categories import Wording, as_words, read_words
from .matching import index_in, is_plain, places_of, respelt, selected
from .names import MAX_COLUMNS


@dataclass(frozen=True)
class Kinds(Record):
    """A source's memory of its columns."""

    rows: int = 0  # counted up to ENOUGH
    numbers: Columns = ()  # sorted
    suspects: dict[str, Suspect] = field(default_factory=dict)  # those of `numbers` that may be counters or clocks
    worded: dict[str, Wording] = field(default_factory=dict)  # the columns that are, or may yet become, text


def encode(
    kinds: Kinds | None, block: Block, layout: Layout = Layout()
) -> tuple[Kinds, Columns, np.ndarray, tuple[str, ...]]:
    """The source's new memory, its sorted features, their values in the block's precision, and notes for the user.

    `block` is one window of one source, sorted by time and id.
    """
    kinds = kinds or Kinds()
    values = np.ascontiguousarray(block.values)
    rows = min(ENOUGH, kinds.rows + len(block))
    if block.columns == kinds.numbers and not (block.texts.num_columns or kinds.suspects or kinds.worded):
        return kinds if rows == kinds.rows else replace(kinds, rows=rows), block.columns, values, ()

    if not (kinds.rows or block.texts.num_columns or may_count(block.columns, values)) and is_plain(block.columns):
        return Kinds(rows, block.columns), block.columns, values, ()  # a column that holds nothing may_count too

    notes: list[str] = []
    block = _sent(replace(block, values=values), (*kinds.numbers, *kinds.worded), notes)
    texts = dict(zip(block.texts.column_names, block.texts.columns, strict=True))
    places = places_of(block.columns)
    numbers, worded = {*kinds.numbers, *block.columns}, dict(kinds.worded)
    indicators: dict[str, np.ndarray] = {}
    for name in sorted({*texts, *worded}):
        cells = block.values[:, places[name]] if name in places else None
        known = worded.get(name, Wording(numbers=kinds.rows if name in places_of(kinds.numbers) else 0))
        room = MAX_COLUMNS - len(numbers) - len(indicators)
        wording, columns = read_words(name, known, cells, texts.get(name), len(block), room, notes)
        if columns is None:
            numbers.add(name)
        else:
            numbers.discard(name)
            indicators |= columns
        worded[name] = wording
        if columns is None and wording.numbers >= ENOUGH:
            del worded[name]

    names = kinds.numbers if numbers == places_of(kinds.numbers).keys() else tuple(sorted(numbers))
    suspects = _suspects(kinds, names, block)
    left_out = {name: suspect.verdict for name, suspect in suspects.items() if suspect.verdict}
    notes += [f"{name} is {verdict}, so it is not a feature" for name, verdict in left_out.items()]
    features = _features(names, tuple(left_out), tuple(indicators))
    values = selected(block.values, block.columns, features)
    for feature, column in indicators.items():
        values[:, places_of(features)[feature]] = column
    return Kinds(rows, names, suspects, worded), features, values, tuple(notes)


@lru_cache(maxsize=256)
def _features(numbers: Columns, left_out: Columns, indicators: Columns) -> Columns:
    return tuple(sorted([*({*numbers} - {*left_out}), *indicators]))


def _sent(block: Block, known: Columns, notes: list[str]) -> Block:
    """The block without the columns that hold nothing and are not known, and those past the limit."""
    block = respelt(block, known)
    words = [
        name
        for name, cells in zip(block.texts.column_names, block.texts.columns, strict=True)
        if cells.null_count < len(cells)
    ]
    unknown = index_in(known, block.columns) < 0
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
        block.keys, block.times, names, selected(block.values, block.columns, names), block.texts.select(words)
    )


def _suspects(kinds: Kinds, numbers: Columns, block: Block) -> dict[str, Suspect]:
    places, suspects = places_of(block.columns), {}
    names = {name for name in kinds.suspects if name in places_of(numbers)}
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
    observed = selected(block.values, block.columns, columns)
    cells = np.ascontiguousarray(np.where(np.isnan(observed), filled, observed).T)
    holes = np.isnan(cells)
    has_holes = np.asarray(holes.any(axis=1)).tolist()
    kind, arrays = pa.from_numpy_dtype(cells.dtype), []
    for name, places in by_column.items():
        if not worded[first := places[0]]:
            valid = pa.py_buffer(np.packbits(~holes[first], bitorder="little")) if has_holes[first] else None
            arrays.append(pa.Array.from_buffers(kind, rows, [valid, pa.py_buffer(cells[first])]))
            continue
        categories = [parse(columns[place])[1] for place in places]
        likeliest = pa.array(np.nan_to_num(cells[places], nan=-1).argmax(axis=0), mask=holes[places].all(axis=0))
        numbers = block.values[:, places_of(block.columns)[name]] if name in block.columns else None
        texts = block.texts[name] if name in block.texts.column_names else None
        words = pc.coalesce(as_words(numbers, texts, rows), pa.array(categories, pa.string()).take(likeliest))
        is_boolean = {*categories, *words.unique().to_pylist()} <= {"true", "false", None}
        arrays.append(pc.equal(words, "true") if is_boolean else words)
    return pa.Table.from_arrays(arrays, list(by_column))
