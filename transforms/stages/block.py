"""The elements of the job: blocks of decoded rows, and the records that were refused."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record
from ...algorithms.columns import Columns, align

TIME = pa.timestamp("us", tz="UTC")
KEYS = pa.schema([("id", pa.string()), ("source", pa.string()), ("label", pa.string()), ("origin", pa.string())])
REJECTED = pa.schema([("record", pa.string()), ("origin", pa.string()), ("reason", pa.string()), ("time", TIME)])


@dataclass(frozen=True)
class Block(Record):
    """Many rows. Cells are typed one by one, so that how the input was split cannot change what a column is."""

    keys: pa.Table  # KEYS; only `label` may be null
    times: np.ndarray  # int64 microseconds since 1970; for files without a time column, the row's place
    columns: Columns  # sorted names of `values`
    values: np.ndarray  # float32 or float64 [row, column]: the cells that are numbers, else NaN
    texts: pa.Table  # string columns, sorted by name: the cells that are neither numbers nor missing, else null

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: np.ndarray | slice) -> Block:
        def taken(table: pa.Table) -> pa.Table:
            if not table.num_columns:
                return table
            return table[rows] if isinstance(rows, slice) else table.take(rows)

        return Block(taken(self.keys), self.times[rows], self.columns, self.values[rows], taken(self.texts))

    def without_cells(self) -> Block:
        return Block(self.keys, self.times, (), self.values[:, :0], pa.table({}))

    @staticmethod
    def concat(blocks: Sequence[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]
        columns = tuple(sorted(set().union(*{block.columns for block in blocks})))
        texts = sorted({name for block in blocks for name in block.texts.column_names})

        def text(block: Block, name: str) -> list[pa.Array]:
            present = name in block.texts.column_names
            return block.texts[name].chunks if present else [pa.nulls(len(block), pa.string())]

        return Block(
            pa.concat_tables(block.keys for block in blocks).combine_chunks(),
            np.concatenate([block.times for block in blocks]),
            columns,
            np.concatenate([align(block.values, block.columns, columns) for block in blocks]),
            pa.table({name: pa.concat_arrays([c for block in blocks for c in text(block, name)]) for name in texts}),
        )


@dataclass(frozen=True)
class Rejects(Record):
    """Refused records."""

    table: pa.Table  # REJECTED; `time` is null where it could not be read

    def __len__(self) -> int:
        return len(self.table)
