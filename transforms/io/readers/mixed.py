"""Many small elements, which hold records or Arrow tables, gathered into few batches."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from ...settings.layout import Layout
from . import columnar, objects
from .batch import BLOCK_CELLS, Batch

Item = pa.RecordBatch | tuple[objects.Parsed, Any]  # a table, or a record with its bytes, text or value as it came

_MOST_OBJECTS = 500_000  # cells held as Python objects, which are large


def gathered(elements: Iterable[list[Item]], layout: Layout) -> Iterator[tuple[Batch, np.ndarray, np.ndarray]]:
    """Batches, with each row's element and its place in that element."""
    held: list[Any] = []
    owners: list[int] = []
    rows: list[int] = []
    schema, cells = None, 0

    def flush() -> Iterator[tuple[Batch, np.ndarray, np.ndarray]]:
        if schema is None:
            batches = objects.to_batches(
                [parsed for parsed, _ in held], lambda row, held=held: _text(held[row][1]), layout
            )
        else:
            batches = columnar.to_batches(columnar.merged(held))
        done = 0
        for batch in batches:
            yield batch, np.array(owners[done : done + batch.size]), np.array(rows[done : done + batch.size])
            done += batch.size

    for owner, items in enumerate(elements):
        place = 0
        for item in map(_checked, items):
            if isinstance(item, tuple):
                kind, count, width = None, 1, len(item[0])
            else:
                kind, count, width = item.schema, len(item), item.num_columns
            if not count:
                continue
            alike = kind is schema or (kind is not None and schema is not None and kind.equals(schema))
            if held and (not alike or cells + count * width > (_MOST_OBJECTS if kind is None else BLOCK_CELLS)):
                yield from flush()
                held, owners, rows, cells = [], [], [], 0
            schema = kind
            held.append(item)
            owners.extend([owner] * count)
            rows.extend(range(place, place + count))
            place += count
            cells += count * width
    if held:
        yield from flush()


def _checked(item: Item) -> Item:
    """A table whose names or time zones cannot be read is one refused record."""
    if isinstance(item, tuple):
        return item
    fault = _schema_fault(item.schema.serialize().to_pybytes())
    return (fault, "base64:" + base64.b64encode(item.serialize().to_pybytes()).decode()) if fault else item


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


def _text(record: Any) -> str:
    if isinstance(record, bytes):
        return record.decode(errors="backslashreplace")
    return record if isinstance(record, str) else objects.dump(record)
