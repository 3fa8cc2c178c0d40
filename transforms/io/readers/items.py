"""Many small elements, which hold records or Arrow tables, gathered into few batches."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...rows.sparse import runs
from ...settings.layout import Layout
from ..chunking import chunks
from . import columnar, objects
from .batch import BLOCK_CELLS, ParsedBatch, placed
from .debezium import unwrapped_columns

Item = pa.RecordBatch | tuple[objects.Parsed, object]  # a table, or a record with its bytes, text or value as it came

_MOST_OBJECTS = 500_000  # cells held as Python objects, which are large


class _Held(NamedTuple):
    item: Item
    schema: pa.Schema | None  # None for a record
    rows: int
    width: int
    owner: int  # its element
    first: int  # the place of its first row in that element


def gathered(elements: Iterable[list[Item]], layout: Layout) -> Iterator[tuple[ParsedBatch, np.ndarray, np.ndarray]]:
    """Batches, with each row's element and its place in that element."""
    for schema, alike in groupby(_held(elements), lambda held: held.schema):
        limit = _MOST_OBJECTS if schema is None else BLOCK_CELLS
        for chunk in chunks(alike, lambda held: held.rows * held.width, limit):
            items, _, lengths, _, owners, firsts = zip(*chunk, strict=True)
            index, places = runs(np.array(lengths))
            if schema is None:
                batches = objects.to_batches([own for own, _ in items], lambda row, at=items: _text(at[row][1]), layout)
            else:
                batches = (unwrapped_columns(batch, layout) for batch in columnar.to_batches(columnar.merged(items)))
            for rows, batch in placed(batches):
                yield batch, np.take(owners, index[rows]), np.take(firsts, index[rows]) + places[rows]


def _held(elements: Iterable[list[Item]]) -> Iterator[_Held]:
    for owner, items in enumerate(elements):
        first = 0
        for item in map(_checked, items):
            shape = (None, 1, len(item[0])) if isinstance(item, tuple) else (item.schema, len(item), item.num_columns)
            if shape[1]:
                yield _Held(item, *shape, owner, first)
            first += shape[1]


def in_base64(data: bytes) -> str:
    return "base64:" + base64.b64encode(data).decode()


def _checked(item: Item) -> Item:
    """A table whose names or time zones cannot be read is one refused record."""
    if isinstance(item, tuple):
        return item
    fault = _schema_fault(item.schema.serialize().to_pybytes())
    return (fault, in_base64(item.serialize().to_pybytes())) if fault else item


@lru_cache(maxsize=64)
def _schema_fault(schema: bytes) -> str | None:
    def check(fields: Iterable[pa.Field]) -> None:
        for field in fields:
            if field.name is not None and pa.types.is_timestamp(field.type):
                pa.array([0], field.type).cast(pa.string())
            check(map(field.type.field, range(field.type.num_fields)))

    try:
        check(pa.ipc.read_schema(pa.py_buffer(schema)))
    except (pa.ArrowException, OSError, ValueError):
        return "an Arrow table with a column name or a time zone that cannot be read"
    return None


def _text(record: object) -> str:
    if isinstance(record, bytes):
        return record.decode(errors="backslashreplace")
    return record if isinstance(record, str) else objects.dump(record)
