"""Parquet and Arrow."""

from __future__ import annotations

import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ....common.errors import SihdError
from ...rows.column_names import MAX_COLUMNS, distinct, find
from ...settings.layout import Layout
from .batch import BLOCK_CELLS, BLOCK_ROWS, TOO_WIDE, Batch, Entries
from .cells import is_number
from .nested import leaves, unwrapped, widths
from .objects import dump
from .times import NO_TIME, read_times

ARROW_FILE, ARROW_STREAM, PARQUET = b"ARROW1", b"\xff\xff\xff\xff", b"PAR1"
_DECODER_BYTES, _HELD_CELLS = 64 << 20, 64 << 20
_STRIPE_COLUMNS, _STRIPES = 16, 64


def to_batches(table: pa.RecordBatch) -> Iterator[Batch]:
    """Batches that hold the rows in order."""
    rows = _rows_for(table.num_columns)
    if len(table) > rows:
        for start in range(0, len(table), rows):
            yield from to_batches(table.slice(start, rows))
        return
    if not len(table):
        return
    arrays = list(map(unwrapped, table.columns))
    too_wide = np.broadcast_to(sum(map(widths, arrays)) > MAX_COLUMNS, len(table))
    if too_wide.any():
        others = pa.array(np.arange(len(table)), mask=too_wide)
        arrays = [array.take(others) if pa.types.is_nested(array.type) else array for array in arrays]
    rare: list[Entries] = []
    named = zip(table.schema.names, arrays, strict=True)
    flat = [leaf for name, array in named for leaf in leaves(name, array, rare)]
    if too_wide.all() and len(flat) > MAX_COLUMNS:
        flat = []
    columns = dict(zip(distinct(tuple(name for name, _ in flat)), (array for _, array in flat), strict=True))
    faults = dict.fromkeys(np.flatnonzero(too_wide).tolist(), TOO_WIDE)
    yield Batch(len(table), columns, lambda row: record_text(table, row), faults, rare=rare)


def record_text(table: pa.RecordBatch, row: int) -> str:
    def value(cell: pa.Scalar) -> Any:
        try:
            # Python's datetime holds neither nanoseconds nor every year.
            return (cell.cast(pa.string()) if pa.types.is_temporal(cell.type) else cell).as_py()
        except (pa.ArrowException, ValueError, OverflowError, KeyError):
            return f"an unreadable {cell.type}"

    names = distinct(tuple(table.schema.names))
    return dump({name: value(column[row]) for name, column in zip(names, table.columns, strict=True)})


def _rows_for(columns: int) -> int:
    return max(1, min(BLOCK_ROWS, BLOCK_CELLS // max(columns, 1)))


def arrow_tables(stream: pa.NativeFile, start: bytes) -> Iterator[pa.RecordBatch]:
    """The batches of an Arrow IPC file or stream, which begins with `start`."""
    if start.startswith(ARROW_FILE):
        reader = pa.ipc.open_file(stream)
        tables = map(reader.get_batch, range(reader.num_record_batches))
    else:
        tables = pa.ipc.open_stream(stream)
    for table in tables:
        table.validate(full=True)  # IPC is not checked on reading, and bad offsets would crash the process
        yield table


def merged(tables: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Batches of one schema as one."""
    return tables[0] if len(tables) == 1 else pa.Table.from_batches(tables).combine_chunks().to_batches()[0]


def arrow_batches(stream: pa.NativeFile, start: bytes) -> Iterator[Batch]:
    held: list[pa.RecordBatch] = []
    rows = 0
    for table in filter(len, arrow_tables(stream, start)):
        if held and rows + len(table) > _rows_for(table.num_columns) // 4:  # only small ones are worth a copy
            yield from to_batches(merged(held))
            held, rows = [], 0
        held.append(table)
        rows += len(table)
    if held:
        yield from to_batches(merged(held))


def parquet_batches(
    stream: pa.NativeFile, layout: Layout, start: int | None, end: int | None, glance: bool
) -> Iterator[tuple[int, Batch]]:
    """Batches, each with the number of its first row, from the row groups that may hold times in [start, end)."""
    import pyarrow.parquet as pq

    # With a buffer, a column is read page by page and not a row group at a time.
    file = pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True)
    if (glance or not file.metadata.num_rows) and not any(map(pa.types.is_nested, file.schema_arrow.types)):
        names = distinct(tuple(file.schema_arrow.names))
        if len(names) > MAX_COLUMNS:
            raise SihdError(TOO_WIDE)
        yield 0, Batch(0, dict.fromkeys(names, pa.nulls(0)), str)
        return
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    runs: list[tuple[int, list[int]]] = []
    first = 0
    for index, group in enumerate(groups):
        if group.num_rows and _may_hold(file, group, layout, start, end):
            if not runs or runs[-1][1][-1] != index - 1:
                runs.append((first, []))
            runs[-1][1].append(index)
        first += group.num_rows
    lists = [place for place in range(len(file.schema)) if file.schema.column(place).max_repetition_level]
    for first, run in runs:
        items = max(sum(groups[at].column(p).num_values for p in lists) // groups[at].num_rows for at in run)
        rows = 1 if glance else _rows_for(len(file.schema) + items)
        striped = not glance and any(_needs_stripes(file, groups[at]) for at in run)
        for table in _by_stripes(file, run, rows) if striped else file.iter_batches(rows, run):
            for batch in to_batches(table):
                yield first, batch
                first += batch.size


def _needs_stripes(file: Any, group: Any) -> bool:
    """The decoder holds a page and a dictionary, of a megabyte each, for every column that it reads at once."""
    held = min(group.total_byte_size, group.num_columns * 2 << 20)
    return held > _DECODER_BYTES and not any(map(pa.types.is_nested, file.schema_arrow.types))


def _by_stripes(file: Any, run: list[int], rows: int) -> Iterator[pa.RecordBatch]:
    """Wide row groups, decoded a few columns at a time and set aside."""
    columns = range(len(file.schema))
    width = max(_STRIPE_COLUMNS, len(columns) // _STRIPES)
    for group in run:
        fits = file.metadata.row_group(group).num_rows * len(columns) <= _HELD_CELLS
        stripes = [
            (_held if fits else _spilled)(file.reader.iter_batches(rows, [group], list(columns[left : left + width])))
            for left in columns[::width]
        ]
        for pieces in zip(*stripes, strict=True):
            yield pa.RecordBatch.from_arrays([c for piece in pieces for c in piece.columns], file.schema_arrow.names)


def _held(tables: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    held = deque(tables)
    return (held.popleft() for _ in range(len(held)))


def _spilled(tables: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    first, spill = next(tables), tempfile.TemporaryFile(prefix="sihd-")  # noqa: SIM115
    with pa.ipc.new_stream(spill, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_batch(table)
    spill.seek(0)
    return iter(pa.ipc.open_stream(spill))


def _may_hold(file: Any, group: Any, layout: Layout, start: int | None, end: int | None) -> bool:
    if (start is None and end is None) or len(layout.time_column) != 1 or "%" in (layout.time_format or ""):
        return True
    paths = distinct(tuple(file.schema.column(place).path for place in range(group.num_columns)))
    name = find(layout.time_column[0], paths)
    known = group.column(paths.index(name)).statistics if name else None
    if known is None or not known.has_min_max or not known.has_null_count or known.null_count:
        return True
    path = file.schema.column(paths.index(name)).path if name else ""
    if file.schema_arrow.get_field_index(path) < 0:
        return True
    kind = file.schema_arrow.field(path).type
    if pa.types.is_timestamp(kind) and known.physical_type == "INT64":
        # The stored unit, which is not the column's when that is seconds.
        unit = {"milli": "ms", "micro": "us", "nanos": "ns"}[str(known.logical_type).split("timeUnit=")[1][:5]]
        bounds = pa.array([known.min_raw, known.max_raw], pa.timestamp(unit, kind.tz))
    elif pa.types.is_date(kind):
        bounds = pa.array([known.min_raw, known.max_raw], pa.date32())
    elif is_number(kind) and known.min >= 0 and (known.max < 1e11 or known.max < 10 * known.min):
        bounds = pa.array([float(known.min), float(known.max)])  # both in one unit
    else:
        return True
    low, high = read_times(bounds, layout).tolist()
    if NO_TIME in (low, high) or low > high:
        return True
    return (start is None or high >= start) and (end is None or low < end)
