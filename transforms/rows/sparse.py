"""Cells as a list, for columns that few rows have. A matrix would cost rows times columns."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa

from ...algorithms.columns import RARE as RARE
from ...algorithms.columns import Columns
from .arrow import pc

# In order of row. A cell has a number or a text, and the other is null.
CELLS = pa.schema([("row", pa.int64()), ("name", pa.string()), ("number", pa.float64()), ("text", pa.string())])

FEW_COLUMNS = 64  # so many cost little, however rare they are


def cell_list(
    rows: np.ndarray, names: pa.Array, numbers: np.ndarray | None, texts: pa.Array | pa.ChunkedArray | None
) -> pa.Table:
    """Those of the cells that are not missing, in the order given."""
    table = pa.table(
        [
            rows,
            names,
            pa.nulls(len(rows), pa.float64()) if numbers is None else pa.array(numbers, from_pandas=True),
            pa.nulls(len(rows), pa.string()) if texts is None else texts,
        ],
        schema=CELLS,
    )
    return where(table, pc.or_(table["number"].is_valid(), table["text"].is_valid()))


def where(cells: pa.Table, mask: pa.ChunkedArray) -> pa.Table:
    """A filter that copies nothing if all pass, as they mostly do."""
    return cells if pc.all(mask).as_py() else cells.filter(mask)


def joined(lists: Iterable[pa.Table | None]) -> pa.Table | None:
    """Lists as one, in order of row. None stands for a list of no cells."""
    if not (tables := [cells for cells in lists if cells]):
        return None
    cells = pa.concat_tables(tables).combine_chunks()
    rows = cells["row"].to_numpy()
    return cells.take(np.argsort(rows, kind="stable")) if (np.diff(rows) < 0).any() else cells


def in_rows(cells: pa.Table, rows: np.ndarray) -> pa.Table:
    return cells.set_column(0, "row", pa.array(rows, pa.int64()))


def taken(cells: pa.Table, rows: np.ndarray) -> pa.Table | None:
    """The cells of these rows, which are numbered again from 0."""
    own = cells["row"].to_numpy()
    starts = own.searchsorted(rows)
    owners, places = runs(own.searchsorted(rows, "right") - starts)
    return in_rows(cells.take(starts[owners] + places), owners) if len(owners) else None


def runs(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the items of consecutive runs of these lengths: each one's run, and its place in that run."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]


def is_named(cells: pa.Table, names: Collection[str]) -> pa.ChunkedArray:
    return pc.is_in(cells["name"], pa.array(list(names), pa.string()))


def coded_names(cells: pa.Table) -> tuple[Columns, np.ndarray]:
    """The different names, and each cell's index in them."""
    coded = cells["name"].combine_chunks().dictionary_encode()
    return tuple(coded.dictionary.to_pylist()), coded.indices.to_numpy()
