"""From parsed records, of whatever format, to blocks and rejects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....algorithms.columns import Columns
from ....common.errors import SihdError
from ....common.phrases import suggestion
from ...features.long_form import spread
from ...rows import sparse
from ...rows.arrow import pc
from ...rows.block import KEYS, REJECTED, TIME, Block, Rejects
from ...rows.column_names import MAX_COLUMNS, find, fold, matches, tidy, within
from ...settings.layout import Layout
from ..chunking import grouped
from .cells import Notation, escaped, key_strings, notation, strings, to_matrix
from .time_parts import joined
from .times import NO_TIME, TimeRange, read_times, why_not

BLOCK_CELLS = 6_000_000
BLOCK_ROWS = 200_000
TOO_WIDE = f"more than {MAX_COLUMNS:,} columns, which is the limit"
DELETE = "a delete"  # the fault of a change event that has no row. It is counted, and is neither a row nor a reject


class Entries(NamedTuple):
    """Some cells of rare columns, as they were parsed."""

    rows: np.ndarray
    names: pa.Array  # tidy
    cells: pa.Array


@dataclass
class ParsedBatch:
    """Consecutive records. One that could not be parsed keeps its place, with no cells and a fault."""

    size: int
    columns: dict[str, pa.Array | np.ndarray]  # by tidy name; a NumPy column is float64, with NaN for missing
    record: Callable[[int], str]  # a row as it came
    faults: dict[int, str] = field(default_factory=dict)
    decimal: str | None = None
    rare: list[Entries] = field(default_factory=list)  # the columns that are not in `columns`

    def column(self, name: str) -> pa.Array:
        """The column that a flag names. It is all null if these records lack it."""
        found = find(name, self.columns)
        if found is None and (found := find(name, self.rare_names)):
            return self.rare_columns(0, self.size, found)[found]
        cells = pa.nulls(self.size, pa.string()) if found is None else self.columns[found]
        return pa.array(cells, from_pandas=True) if isinstance(cells, np.ndarray) else cells

    def time_cells(self, layout: Layout) -> pa.Array:
        return joined([self.column(name) for name in layout.time_column], layout)

    @property
    def deletes(self) -> list[int]:
        return [row for row, fault in self.faults.items() if fault == DELETE]

    @cached_property
    def rare_names(self) -> Columns:
        return tuple(dict.fromkeys(name for entries in self.rare for name in entries.names.unique().to_pylist()))

    def rare_columns(self, start: int, stop: int, only: str | None = None) -> dict[str, pa.Array]:
        """The rare columns that a range of rows has, in full."""
        pieces = defaultdict(list)
        for rows, names, cells in self.rare:
            inside = np.flatnonzero((rows >= start) & (rows < stop))
            for name, own in grouped(range(len(inside)), names.take(inside).to_pylist().__getitem__).items():
                if only in (None, name):
                    pieces[name].append(at_rows(cells, inside[own], rows[inside[own]] - start, stop - start))
        return {name: own[0] if len(own) == 1 else pc.coalesce(*map(strings, own)) for name, own in pieces.items()}


def placed(batches: Iterable[ParsedBatch], first: int = 0) -> Iterator[tuple[np.ndarray, ParsedBatch]]:
    """Consecutive batches, each with the numbers of its rows."""
    for batch in batches:
        yield np.arange(first, first := first + batch.size), batch


def at_rows(cells: pa.Array, chosen: np.ndarray, rows: np.ndarray, size: int) -> pa.Array:
    """A column that has the chosen cells in these rows, and nulls in the others."""
    index = np.full(size, -1)
    index[rows] = chosen
    return cells.take(pa.array(index, mask=index < 0))


class RowOrigins(NamedTuple):
    """Where a batch's rows came from, and what stands in for an id or time column that was not named."""

    origins: pa.Array
    ids: pa.Array
    times: np.ndarray


def numbered(prefix: str | pa.Array, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


@lru_cache(maxsize=8)
def feature_names(names: Columns, layout: Layout) -> Columns:
    unused = {find(name, names) for name in layout.keys}
    for ignored in layout.ignore_columns:
        unused.add(find(ignored, names))
        unused.update(name for name in names if within(name, ignored) and fold(name) != fold(ignored))
    return tuple(sorted(name for name in names if name not in unused))


def check_feature_columns(names: Columns, layout: Layout) -> None:
    """Given all the columns of an input's headers: each of --feature_columns must stand for a feature."""
    features = feature_names(names, layout)
    # A header does not show every place or key that a list or a map will have.
    parents = {name.partition(".")[0] for name in features}
    for pattern in layout.feature_columns:
        parent, nested, _ = pattern.partition(".")
        if not (any(matches(name, pattern) for name in features) or (nested and find(parent, parents))):
            hint = suggestion(pattern, features, repr)
            raise SihdError(f"--feature_columns {pattern!r} matches no column that could be a feature{hint}")


def decode(
    batch: ParsedBatch, places: RowOrigins, layout: Layout, exact: bool, during: TimeRange = TimeRange()
) -> Iterator[Block | Rejects]:
    """Each record of the batch, once. One with a time outside the range is left out."""
    reasons = dict(batch.faults)

    def refuse(rows: np.ndarray, reason: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            reasons.setdefault(row, reason)

    def required(name: str, what: str) -> pa.Array:
        cells = key_strings(batch.column(name))
        if cells.null_count:
            refuse(cells.is_null().to_numpy(zero_copy_only=False), f"no {what} in {name}")
        return cells

    times = places.times
    if layout.time_column:
        written = batch.time_cells(layout)
        times = read_times(written, layout)
        untimed = np.flatnonzero(times == NO_TIME)
        for row, cell in zip(untimed.tolist(), key_strings(written.take(untimed)).to_pylist(), strict=True):
            reasons.setdefault(row, why_not(cell, layout))
    wanted = during.holds(times)
    wanted[batch.deletes] = False
    if not wanted.any():
        return

    style = notation(layout.decimal or batch.decimal, layout.missing_values)
    sources = required(layout.source_column, "source") if layout.source_column else pa.repeat("", batch.size)
    if layout.source_from_file:  # by the origin, which a record keeps in a `rejected` table too
        sources = pc.replace_substring_regex(places.origins, r"(:| row )\d+$", "")
    ids = key_strings(batch.column(layout.id_column)) if layout.id_column else places.ids
    labels = pa.nulls(batch.size, pa.string())
    if layout.label_column:
        labels = key_strings(batch.column(layout.label_column))
        labels = pc.if_else(pc.is_in(pc.utf8_lower(labels), pa.array(style.missing)), None, labels)
    keys = pa.Table.from_arrays([pc.coalesce(ids, places.origins), sources, labels, places.origins], schema=KEYS)

    sensors = None
    if layout.sensor_column and layout.value_column:
        sensors = required(layout.sensor_column, "sensor")
        block = _block(keys, times, {"value": batch.column(layout.value_column)}, style, exact)
    else:
        names = feature_names((*batch.columns, *batch.rare_names), layout)
        columns = {name: batch.columns[name] for name in names if name in batch.columns}
        block = _block(keys, times, columns, style, exact)
        if batch.rare:
            features = pa.array(names, pa.string())
            block = replace(block, listed=sparse.joined(_listed(e, features, style, exact) for e in batch.rare))
        if block.listed or _is_mostly_missing(block):
            block = block.compacted()
        refuse(_is_empty(block), "every feature is missing")

    if refused := sorted(row for row in reasons if wanted[row]):
        wanted[refused] = False
        records, why = map(batch.record, refused), [reasons[row] for row in refused]
        yield rejects(records, places.origins.take(refused), why, times[refused])
    if len(rows := np.flatnonzero(wanted)):
        block = block if wanted.all() else block.take(rows)
        yield block if sensors is None else spread(block, *_sensor_names(sensors.take(rows), layout))


def rejects(records: Iterable[str], origins: pa.Array, reasons: Iterable[str], times: np.ndarray) -> Rejects:
    known = pa.array(times, TIME, mask=times == NO_TIME)
    return Rejects(pa.table([escaped(records), origins, escaped(reasons), known], schema=REJECTED))


def _block(
    keys: pa.Table, times: np.ndarray, columns: dict[str, pa.Array | np.ndarray], style: Notation, exact: bool
) -> Block:
    split = {name: style.split(cells) for name, cells in columns.items()}
    numbers = {name: own for name, (own, _) in split.items() if own is not None}
    texts = {name: own for name, (_, own) in split.items() if own is not None}
    values = to_matrix(list(numbers.values()), len(times), style.sentinels, exact)
    return Block(keys, times, tuple(numbers), values, pa.table(texts))


def _listed(entries: Entries, features: pa.Array, style: Notation, exact: bool) -> pa.Table:
    numbers, texts = style.split(entries.cells)
    if numbers is not None:
        numbers = to_matrix([numbers], len(entries.rows), style.sentinels, exact)[:, 0]
    cells = sparse.cell_list(entries.rows, entries.names, numbers, texts)
    return sparse.where(cells, pc.is_in(cells["name"], features))


def _is_mostly_missing(block: Block) -> bool:
    """Going by a sample of the rows, which is all that an ordinary block then pays for."""
    width, sample = len(block.columns) + block.texts.num_columns, block.values[:: sparse.RARE]
    missing = np.isnan(sample).sum() / len(sample) + sum(words.null_count for words in block.texts.columns) / len(block)
    return width > sparse.FEW_COLUMNS and missing > 0.75 * width


def _is_empty(block: Block) -> np.ndarray:
    # A few columns clear nearly every row.
    empty = np.asarray(np.isnan(block.values[:, :8]).all(axis=1))
    empty[empty] = np.isnan(block.values[empty]).all(axis=1)
    for words in block.texts.columns:
        if empty.any():
            empty &= words.is_null().to_numpy()
    if block.listed:
        empty[block.listed["row"].to_numpy()] = False
    return empty


def _sensor_names(sensors: pa.Array, layout: Layout) -> tuple[np.ndarray, list[str | None]]:
    """Each record's index in a list of names, in which an ignored sensor is None."""
    coded = sensors.dictionary_encode()
    names = list(map(tidy, coded.dictionary.to_pylist()))
    ignored = layout.ignore_columns
    return coded.indices.to_numpy(), [None if any(within(name, skip) for skip in ignored) else name for name in names]
