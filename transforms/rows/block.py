"""The elements of the job: blocks of decoded rows, and the records that were refused."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record
from ...algorithms.columns import Columns
from . import sparse
from .arrow import pc
from .column_names import index_in, places_of, selected

TIME = pa.timestamp("us", tz="UTC")
KEYS = pa.schema([("id", pa.string()), ("source", pa.string()), ("label", pa.string()), ("origin", pa.string())])
REJECTED = pa.schema([("record", pa.string()), ("origin", pa.string()), ("reason", pa.string()), ("time", TIME)])


@dataclass(frozen=True)
class Block(Record):
    """Many rows. Cells are typed one by one, so that how the input was split cannot change what a column is.

    A column's cells are either in `values` and `texts`, or in `listed`. Which it is depends on the other rows, and so
    must never change a result.
    """

    keys: pa.Table  # KEYS; only `label` may be null
    times: np.ndarray  # int64 microseconds since 1970; for files without a time column, the row's place
    columns: Columns  # sorted names of `values`
    values: np.ndarray  # float32 or float64 [row, column]: the cells that are numbers, else NaN
    texts: pa.Table  # string columns, sorted by name: the cells that are neither numbers nor missing, else null
    listed: pa.Table | None = None  # sparse.CELLS: the cells of rare columns, if there are any

    def __len__(self) -> int:
        return len(self.times)

    @property
    def names(self) -> Columns:
        """All the columns. One that has both numbers and texts may come twice."""
        listed = self.listed["name"].unique().to_pylist() if self.listed else ()
        return (*self.columns, *self.texts.column_names, *listed)

    @property
    def nbytes(self) -> int:
        """The size of the cells."""
        return self.values.nbytes + self.texts.nbytes + (self.listed.nbytes if self.listed else 0)

    def cells(self, name: str) -> tuple[np.ndarray | None, pa.Array]:
        """A column's numbers, if it is in `values`, and its texts."""
        among_numbers, among_texts = places_of(self.columns).get(name), self.texts.schema.get_field_index(name)
        texts = pa.nulls(len(self), pa.string()) if among_texts < 0 else self.texts[among_texts].combine_chunks()
        return None if among_numbers is None else self.values[:, among_numbers], texts

    def take(self, rows: np.ndarray | slice) -> Block:
        def taken(table: pa.Table) -> pa.Table:
            if not table.num_columns:
                return table
            return table[rows] if isinstance(rows, slice) else table.take(rows)

        listed = self.listed and sparse.taken(
            self.listed, np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        )
        return Block(taken(self.keys), self.times[rows], self.columns, self.values[rows], taken(self.texts), listed)

    def without_cells(self) -> Block:
        return Block(self.keys, self.times, (), self.values[:, :0], pa.table({}))

    def counts(self) -> tuple[Columns, np.ndarray]:
        """Names, and how many cells each has. One that has both numbers and texts may come twice."""
        names, counts = self.columns, len(self) - count_holes(self.values).astype(np.int64)
        if self.texts.num_columns:
            names += tuple(self.texts.column_names)
            counts = np.append(counts, [len(self) - words.null_count for words in self.texts.columns])
        if self.listed:
            rare, codes = sparse.coded_names(self.listed)
            names, counts = names + rare, np.append(counts, np.bincount(codes))
        return names, counts

    def with_dense(self, names: Collection[str]) -> Block:
        """The same cells, with those of these columns in `values` and `texts`, and all the others listed."""
        columns = tuple(name for name in self.columns if name in names)
        texts, lists = {}, []
        if len(columns) < len(self.columns):
            leaving = np.array([name not in names for name in self.columns])
            row, column = np.nonzero(~np.isnan(self.values) & leaving)
            spelt = pa.array(self.columns, pa.string()).take(column)
            lists.append(sparse.cell_list(row, spelt, self.values[row, column], None))
        for name, words in zip(self.texts.column_names, self.texts.columns, strict=True):
            if name in names:
                texts[name] = words
            else:
                row = np.flatnonzero(words.is_valid().to_numpy())
                lists.append(sparse.cell_list(row, pa.repeat(name, len(row)), None, words.take(row)))
        values = selected(self.values, self.columns, columns)
        if self.listed:
            entering = sparse.is_named(self.listed, names)
            lists.append(self.listed.filter(pc.invert(entering)))
            cells = sparse.where(self.listed, entering)
            columns, values = _with_numbers(columns, values, sparse.where(cells, cells["number"].is_valid()))
            texts = _with_texts(texts, len(self), cells.filter(cells["text"].is_valid()))
        return Block(self.keys, self.times, columns, values, pa.table(texts), sparse.joined(lists))

    def without(self, names: Collection[str]) -> Block:
        """The same rows without these columns."""
        columns = tuple(name for name in self.columns if name not in names)
        texts = self.texts.select([name for name in self.texts.column_names if name not in names])
        listed = self.listed and self.listed.filter(pc.invert(sparse.is_named(self.listed, names)))
        return Block(
            self.keys, self.times, columns, selected(self.values, self.columns, columns), texts, listed or None
        )

    def dense(self) -> Block:
        """The same cells, with none listed."""
        return self.with_dense(set(self.names)) if self.listed else self

    def compacted(self) -> Block:
        """The same cells, in a size that is in proportion to their number."""
        return self.with_dense(_worth_a_column([self]))

    @staticmethod
    def concat(blocks: Sequence[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]
        layouts = {(block.columns, tuple(block.texts.column_names)) for block in blocks}
        if len(layouts) > 1 or any(block.listed for block in blocks):
            dense = _worth_a_column(blocks)
            blocks = [b if not b.listed and dense.issuperset(b.names) else b.with_dense(dense) for b in blocks]
        columns = tuple(sorted(set().union(*{block.columns for block in blocks})))
        texts = sorted({name for block in blocks for name in block.texts.column_names})

        def text(block: Block, name: str) -> list[pa.Array]:
            present = block.texts.schema.get_field_index(name) >= 0
            return block.texts[name].chunks if present else [pa.nulls(len(block), pa.string())]

        firsts = accumulate(map(len, blocks), initial=0)
        return Block(
            pa.concat_tables(block.keys for block in blocks).combine_chunks(),
            np.concatenate([block.times for block in blocks]),
            columns,
            np.concatenate([selected(block.values, block.columns, columns) for block in blocks]),
            pa.table({name: pa.concat_arrays([c for block in blocks for c in text(block, name)]) for name in texts}),
            sparse.joined(
                sparse.in_rows(block.listed, block.listed["row"].to_numpy() + first)
                for block, first in zip(blocks, firsts, strict=False)
                if block.listed
            ),
        )


def count_holes(values: np.ndarray) -> np.ndarray:
    """Of each column, in the narrowest type that will do, which sums several times as fast."""
    return np.isnan(values).view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(len(values)))


def as_written(numbers: np.ndarray) -> np.ndarray:
    """As float64. A number that float32 seems to have rounded gets its shortest digits: 0.1, not 0.10000000149."""
    with np.errstate(over="ignore"):
        narrow = numbers.astype(np.float32)
    wide = numbers.astype(np.float64)
    is_exact = (np.abs(wide) < 2.0**63) & (wide % (1 / 256) == 0)  # such as 1000000064 or 1234567.125
    short = (narrow == wide) & ~is_exact
    wide[short] = pa.array(narrow[short]).cast(pa.string()).cast(pa.float64()).to_numpy()
    return wide


def _worth_a_column(blocks: Sequence[Block]) -> set[str]:
    """The columns that are not rare in these rows, or all of them if few are."""
    by_layout: dict[Columns, np.ndarray] = {}
    for block in blocks:
        names, counts = block.counts()
        by_layout[names] = by_layout.get(names, 0) + counts
    cells: Counter[str] = Counter()
    for names, counts in by_layout.items():
        for name, count in zip(names, counts.tolist(), strict=True):
            cells[name] += count
    rows = sum(map(len, blocks))
    common = {name for name, count in cells.items() if count * sparse.RARE >= rows}
    return common if len(cells) - len(common) > sparse.FEW_COLUMNS else set(cells)


def _with_numbers(columns: Columns, values: np.ndarray, cells: pa.Table) -> tuple[Columns, np.ndarray]:
    if not cells:
        return columns, values
    (names, codes), numbers = sparse.coded_names(cells), cells["number"].to_numpy()
    wider = tuple(sorted({*columns, *names}))
    with np.errstate(over="ignore"):
        fits = (numbers.astype(values.dtype) == numbers).all()
    values = selected(values, columns, wider).astype(values.dtype if fits else np.float64, copy=wider == columns)
    values[cells["row"].to_numpy(), index_in(wider, names)[codes]] = numbers
    return wider, values


def _with_texts(texts: dict[str, pa.ChunkedArray], rows: int, cells: pa.Table) -> dict[str, pa.ChunkedArray]:
    if not cells:
        return texts
    (names, codes), texts = sparse.coded_names(cells), dict(texts)
    places = np.full((len(names), rows), -1, np.int32)
    places[codes, cells["row"].to_numpy()] = np.arange(len(cells))
    for name, place in zip(names, places, strict=True):
        words = cells["text"].take(pa.array(place, mask=place < 0))
        texts[name] = pc.coalesce(texts[name], words) if name in texts else words
    return dict(sorted(texts.items()))


@dataclass(frozen=True)
class Rejects(Record):
    """Refused records."""

    table: pa.Table  # REJECTED; `time` is null where it could not be read

    def __len__(self) -> int:
        return len(self.table)
