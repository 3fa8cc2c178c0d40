"""The Parquet files of a Delta Lake table, as rows of that table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa

from ...rows.column_names import find
from ...settings.layout import Layout
from ..delta_log import DeltaFile
from . import columnar
from .batch import ParsedBatch
from .times import TimeRange

_Field = dict[str, Any]  # of the table's schema


def delta_batches(
    stream: IO[bytes], file: DeltaFile, layout: Layout, during: TimeRange, glance: bool
) -> Iterator[tuple[np.ndarray, ParsedBatch]]:
    """Batches of the rows that are not deleted, each with their numbers in the file."""
    stored = {field["name"]: _stored_name(field) for field in file.fields}
    timed = tuple(stored.get(find(name, stored) or "", name) for name in layout.time_column)
    deleted, partition = file.deleted_rows(), dict(file.partition)

    def live(rows: np.ndarray, table: pa.RecordBatch) -> tuple[np.ndarray, pa.RecordBatch]:
        columns = _members(dict(zip(table.schema.names, table.columns, strict=True)), file.fields, len(table))
        columns |= {key: pa.repeat(pa.scalar(cell, pa.string()), len(table)) for key, cell in partition.items()}
        table, kept = pa.record_batch(columns), ~np.isin(rows, deleted)
        return (rows, table) if kept.all() else (rows[kept], table.filter(pa.array(kept)))

    return columnar.parquet_batches(stream, replace(layout, time_column=timed), during, glance, live)


def _stored_name(field: _Field) -> str:
    """With column mapping, a column keeps its name in the files when it is renamed."""
    return field["metadata"].get("delta.columnMapping.physicalName", field["name"])


def _members(stored: dict[str, pa.Array], fields: list[_Field], size: int) -> dict[str, pa.Array]:
    """A file lacks the columns that were added after it, and has those that were dropped."""
    absent = pa.nulls(size)
    return {field["name"]: _as_declared(stored.get(_stored_name(field), absent), field["type"]) for field in fields}


def _as_declared(array: pa.Array, declared: str | _Field) -> pa.Array:
    kind = array.type
    if declared == "timestamp" and pa.types.is_timestamp(kind):  # Spark stores instants as INT96, which names no zone
        return array.cast(pa.timestamp(kind.unit, "UTC"))
    if isinstance(declared, str):  # `deltalake` may store text as views, which Arrow cannot filter
        return array.cast(declared) if declared in ("string", "binary") else array
    if pa.types.is_struct(kind):
        stored = dict(zip((member.name for member in kind), array.flatten(), strict=True))
        members = _members(stored, declared["fields"], len(array))
        return pa.StructArray.from_arrays(list(members.values()), list(members))
    if pa.types.is_map(kind):
        return pa.MapArray.from_arrays(_offsets(array), array.keys, _as_declared(array.items, declared["valueType"]))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return type(array).from_arrays(_offsets(array), _as_declared(array.values, declared["elementType"]))
    return array


def _offsets(array: pa.Array) -> pa.Array:
    """Null where a list or a map is."""
    return pa.array(array.offsets.to_numpy(), mask=np.append(array.is_null().to_numpy(zero_copy_only=False), False))
