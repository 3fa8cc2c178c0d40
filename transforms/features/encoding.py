"""A source's cells as features. This runs on a whole window of one source, so no split of the input changes it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import compress

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record
from ...algorithms.columns import Columns, is_indicator, parse
from ..io.chunking import grouped
from ..rows.arrow import pc
from ..rows.block import Block
from ..rows.column_names import MAX_COLUMNS, fold, index_in, matches, places_of, selected, tidy, within
from ..rows.windows import JOINED
from ..settings.layout import Layout
from .categories import Coded, TextColumnState, affordable, as_words, read_words
from .id_columns import ENOUGH, IdColumnEvidence, examine, may_count
from .rare_columns import Usage, too_rare
from .raw_columns import RawColumns
from .spellings import clashing, respelt
from .units import with_units_read

_SPARE_CELLS = 1 << 23  # of a window, for its rare columns, and as many for its categories
_OTHERS_ROWS = 4096  # a source cannot see the others' rows, so it takes the window to have at least so many


@dataclass(frozen=True)
class ColumnTypes(Record):
    """A source's memory of its columns."""

    rows: int = 0  # counted up to ENOUGH
    numbers: Columns = ()  # sorted
    id_columns: dict[str, IdColumnEvidence] = field(default_factory=dict)  # `numbers` that may be counters or clocks
    text_columns: dict[str, TextColumnState] = field(default_factory=dict)  # that are, or may yet become, text
    usage: Usage | None = None
    units: dict[str, str] = field(default_factory=dict)  # of the columns whose cells spell one out
    raw: RawColumns | None = None  # with --resample

    @property
    def known(self) -> Columns:
        return (*self.numbers, *self.text_columns) if self.text_columns else self.numbers

    def without(self, names: Collection[str]) -> ColumnTypes:
        return replace(
            self,
            numbers=tuple(name for name in self.numbers if name not in names),
            id_columns={name: own for name, own in self.id_columns.items() if name not in names},
            text_columns={name: own for name, own in self.text_columns.items() if name not in names},
            units={name: own for name, own in self.units.items() if name not in names},
        )


def encode(
    types: ColumnTypes | None, block: Block, layout: Layout = Layout()
) -> tuple[ColumnTypes, Columns, np.ndarray, tuple[str, ...]]:
    """The source's new memory, its sorted features, their values in the block's precision, and notes for the user.

    `block` is one window of one source, sorted by time and id.
    """
    notes: list[str] = []
    joined = len(block) > 0 and block.keys["source"][0].as_py() == JOINED
    is_wanted = partial(is_named, layout.feature_columns, joined)
    types, block = _without_ignored(types or ColumnTypes(), block, layout, joined)
    usage = types.usage or Usage.in_every_row(types.known, types.rows)
    spare = _SPARE_CELLS // max(len(block), _OTHERS_ROWS if layout.has_sources and not joined else 1)
    usage, rare = too_rare(usage, block, types.known, spare, is_wanted, notes)
    if rare or block.listed:
        types, block = types.without(rare), block.without(rare).dense()

    units = types.units
    if block.texts.num_columns:
        units, block = with_units_read(units, respelt(block, types.known), layout, notes)

    values = np.ascontiguousarray(block.values)
    rows = min(ENOUGH, types.rows + len(block))
    if types.rows:
        all_measure = block.columns == types.numbers and not (types.id_columns or types.text_columns)
    else:  # `may_count` also finds a column that holds nothing
        all_measure = not may_count(block.columns, values) and not clashing(block.columns, ())
    if all_measure and not block.texts.num_columns:
        return ColumnTypes(rows, block.columns, usage=usage, units=units), block.columns, values, tuple(notes)

    block = _sent(replace(block, values=values), types.known)
    had_numbers = places_of(types.numbers)
    numbers, text_columns = {*types.numbers, *block.columns}, dict(types.text_columns)
    coded: dict[str, Coded] = {}
    categories = 0
    for name in sorted({*block.texts.column_names, *text_columns}):
        known = text_columns.get(name, TextColumnState(numbers=types.rows if name in had_numbers else 0))
        room = MAX_COLUMNS - len(numbers) - categories
        state, columns = read_words(name, known, block, room, is_wanted(name), notes)
        if columns is None:
            numbers.add(name)
        else:
            numbers.discard(name)
            coded[name], categories = columns, categories + len(columns.categories)
        text_columns[name] = state
        if columns is None and state.numbers >= ENOUGH:
            del text_columns[name]

    names = types.numbers if numbers == had_numbers.keys() else tuple(sorted(numbers))
    id_columns = _id_columns(types, names, block)
    left_out = {name: own.reason for name, own in id_columns.items() if own.reason and not is_wanted(name)}
    notes += [f"{name} is {reason}, so it is not a feature" for name, reason in left_out.items()]
    shown = [column for name, column in coded.items() if is_wanted(name)]
    shown += affordable([column for name, column in coded.items() if not is_wanted(name)], spare, notes)
    features = _features(names, tuple(left_out), tuple(feature for column in shown for feature in column.categories))
    values = selected(block.values, block.columns, features)
    places = places_of(features)
    for column in filter(lambda column: column.categories, shown):
        values[:, [places[feature] for feature in column.categories]] = column.indicators()
    return ColumnTypes(rows, names, id_columns, text_columns, usage, units), features, values, tuple(notes)


def _as_in_flags(name: str, joined: bool) -> str:
    """Joined sources' columns are `source.column`, and flags name the column."""
    return name.partition(".")[2] if joined else name


def is_named(flags: Columns, joined: bool, name: str) -> bool:
    return any(matches(name, flag) or matches(_as_in_flags(name, joined), flag) for flag in flags)


def _without_ignored(types: ColumnTypes, block: Block, layout: Layout, joined: bool) -> tuple[ColumnTypes, Block]:
    """Decoding leaves ignored columns out, but a stream's memory and waiting rows may be older than the flag."""
    if not layout.ignore_columns:
        return types, block
    if not (ignored := _ignored(types.known, block.names, layout.ignore_columns, joined)):
        return types, block
    return types.without(ignored), block.without(ignored)


@lru_cache(maxsize=16)
def _ignored(known: Columns, sent: Columns, flags: Columns, joined: bool) -> frozenset[str]:
    is_sent = set(sent).__contains__

    def covers(flag: str, name: str) -> bool:
        own = _as_in_flags(name, joined)
        # A T that is still sent when t is ignored is another column, which decoding saw beside it.
        return within(own, flag) and (own == tidy(flag) or fold(own) != fold(flag) or not is_sent(name))

    return frozenset(name for name in (*known, *sent) if any(covers(flag, name) for flag in flags))


@lru_cache(maxsize=256)
def _features(numbers: Columns, left_out: Columns, indicators: Columns) -> Columns:
    return tuple(sorted([*({*numbers} - {*left_out}), *indicators]))


def _sent(block: Block, known: Columns) -> Block:
    """The block without the columns that hold nothing and are not known."""
    block = respelt(block, known)
    texts = block.texts.select([at for at, words in enumerate(block.texts.columns) if words.null_count < len(words)])
    kept = index_in(known, block.columns) >= 0
    if not kept.all():
        kept |= ~np.isnan(block.values).all(axis=0)
    names = tuple(compress(block.columns, kept))
    return Block(block.keys, block.times, names, selected(block.values, block.columns, names), texts)


def _id_columns(types: ColumnTypes, numbers: Columns, block: Block) -> dict[str, IdColumnEvidence]:
    places, id_columns = places_of(block.columns), {}
    names = types.id_columns.keys() & places_of(numbers).keys()
    if numbers is not types.numbers:
        likely = {block.columns[place] for place in may_count(block.columns, block.values)}
        names |= likely.intersection(numbers).difference(types.numbers)
    for name in sorted(names):
        evidence = types.id_columns.get(name)
        if name in places:
            evidence = examine(name, block.values[:, places[name]], block.times, evidence)
        if evidence:
            id_columns[name] = evidence
    return id_columns


@lru_cache(maxsize=64)
def _by_column(columns: Columns) -> dict[str, list[int]]:
    """The places of each of the user's columns among the features."""
    return grouped(range(len(columns)), lambda place: parse(columns[place])[0])


def count_missing(columns: Columns, values: np.ndarray) -> np.ndarray:
    """Each row's missing cells, with a text column counted once."""
    if is_indicator(columns).any():
        values = values[:, [places[0] for places in _by_column(columns).values()]]
    return np.isnan(values).view(np.uint8).sum(axis=1, dtype=np.int32)


def filled_table(block: Block, columns: Columns, filled: np.ndarray) -> pa.Table:
    """The user's columns, with observed cells from `block` and holes from `filled`, whose features are `columns`."""
    by_column = _by_column(columns)
    if block.listed:
        shown = set(map(fold, by_column))
        block = block.without({name for name in block.names if fold(name) not in shown}).dense()
    block = respelt(block, tuple(by_column))
    rows, is_text = len(block), is_indicator(columns)
    observed = selected(block.values, block.columns, columns)
    cells = np.ascontiguousarray(np.where(np.isnan(observed), filled, observed).T)
    holes = np.isnan(cells)
    has_holes = np.asarray(holes.any(axis=1)).tolist()
    kind, arrays = pa.from_numpy_dtype(cells.dtype), []
    for name, places in by_column.items():
        if not is_text[first := places[0]]:
            valid = pa.py_buffer(np.packbits(~holes[first], bitorder="little")) if has_holes[first] else None
            arrays.append(pa.Array.from_buffers(kind, rows, [valid, pa.py_buffer(cells[first])]))
            continue
        categories = [parse(columns[place])[1] for place in places]
        likeliest = pa.array(np.nan_to_num(cells[places], nan=-1).argmax(axis=0), mask=holes[places].all(axis=0))
        words = pc.coalesce(as_words(*block.cells(name)), pa.array(categories, pa.string()).take(likeliest))
        is_boolean = {*categories, *words.unique().to_pylist()} <= {"true", "false", None}
        arrays.append(pc.equal(words, "true") if is_boolean else words)
    return pa.Table.from_arrays(arrays, list(by_column))
