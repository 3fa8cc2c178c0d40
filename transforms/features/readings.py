"""A block's cells column by column, in one form whether the block was wide or long, dense or sparse."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ...algorithms.columns import Columns
from ..rows import sparse
from ..rows.arrow import pc
from ..rows.block import Block
from ..rows.column_names import index_in

NO_WORD = -1


@dataclass(frozen=True)
class Readings:
    """In order of column, and then of row."""

    names: Columns  # sorted
    words: pa.Array  # the different texts, sorted
    column: np.ndarray  # in `names`
    row: np.ndarray
    number: np.ndarray  # float64, and NaN for a text
    word: np.ndarray  # in `words`, and NO_WORD for a number

    @staticmethod
    def of(block: Block) -> Readings:
        present = ~np.isnan(block.values.T)
        (column, row), number = np.nonzero(present), block.values.T[present].astype(np.float64, copy=False)
        dense = Readings(block.columns, pa.array([], pa.string()), column, row, number, np.full(len(row), NO_WORD))
        return dense.with_cells(replace(block, columns=(), values=block.values[:, :0]).with_dense(()).listed)

    def with_cells(self, cells: pa.Table | None) -> Readings:
        """These readings and those of a list of sparse.CELLS."""
        if not cells:
            return self
        others, codes = sparse.coded_names(cells)
        names = tuple(sorted({*self.names, *others}))
        words, spelt = coded(pa.chunked_array([*cells["text"].chunks, self.words, pa.nulls(1, pa.string())]))
        column = np.append(index_in(names, self.names)[self.column], index_in(names, others)[codes])
        row, number = np.append(self.row, cells["row"].to_numpy()), np.append(self.number, cells["number"].to_numpy())
        word = np.append(spelt[len(cells) :][self.word], spelt[: len(cells)])
        order = np.argsort(column * (np.ptp(row) + 1) + row, kind="stable")
        return Readings(names, words, column, row, number, word).take(order)

    def take(self, which: np.ndarray) -> Readings:
        if which.dtype == bool and which.all():
            return self
        return Readings(self.names, self.words, *(a[which] for a in (self.column, self.row, self.number, self.word)))

    def distinct(self, times: np.ndarray) -> Readings:
        """Without copies, and with a column's readings of one time in order of value. `times` are the rows'."""
        if len(run_starts(self.column, times[self.row])) == len(self.row):
            return self
        ordered = self.take(np.lexsort((self.word, self.number, times[self.row], self.column)))
        return ordered.take(run_starts(ordered.column, times[ordered.row], ordered.word, np.nan_to_num(ordered.number)))

    def cells(self, rows: np.ndarray) -> pa.Table:
        """As sparse.CELLS, in these rows."""
        texts = self.words.take(pa.array(self.word, mask=self.word == NO_WORD))
        return sparse.cell_list(rows, pa.array(self.names, pa.string()).take(self.column), self.number, texts)


def coded(texts: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The different texts, sorted, and each cell's place among them."""
    words = texts.unique().drop_null().sort()
    return words, pc.index_in(texts, words).fill_null(NO_WORD).to_numpy()


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """Where the runs start in which all the keys stay the same."""
    is_new = np.ones(len(keys[0]), bool)
    is_new[1:] = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return np.flatnonzero(is_new)
