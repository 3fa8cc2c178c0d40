"""Parquet and Arrow."""

from __future__ import annotations

import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, groupby
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ....common.errors import SihdError
from ...rows.column_names import MAX_COLUMNS, distinct, find
from ...settings.layout import Layout
from ..chunking import chunks
from .batch import BLOCK_CELLS, BLOCK_ROWS, TOO_WIDE, Entries, ParsedBatch, placed
from .cells import is_number
from .nested import is_plain, leaves, unwrapped, widths
from .objects import dump
from .times import NO_TIME, TimeRange, read_times

ARROW_FILE, ARROW_STREAM, PARQUET = b"ARROW1", b"\xff\xff\xff\xff", b"PAR1"
_DECODER_BYTES, _HELD_CELLS = 64 << 20, 64 << 20
_THREADED_BYTES = 1 << 20  # with less, waking Arrow's threads costs more than they save
_STRIPE_COLUMNS, _STRIPES = 16, 64


def to_batches(table: pa.RecordBatch) -> Iterator[ParsedBatch]:
    """Batches that hold the rows in order."""
    rows = _rows_for(table.num_columns)
    return (_flattened(table.slice(start, rows)) for start in range(0, len(table), rows))


def _flattened(table: pa.RecordBatch) -> ParsedBatch:
    arrays = table.columns
    odd = {place for place, array in enumerate(arrays) if not is_plain(array.type)}
    arrays = [unwrapped(array) if place in odd else array for place, array in enumerate(arrays)]
    width = len(arrays) + sum(widths(arrays[place]) - 1 for place in odd)
    too_wide = np.broadcast_to(width > MAX_COLUMNS, len(table))
    if too_wide.any():
        others = pa.array(np.arange(len(table)), mask=too_wide)
        arrays = [array.take(others) if pa.types.is_nested(array.type) else array for array in arrays]
    rare: list[Entries] = []
    named = enumerate(zip(table.schema.names, arrays, strict=True))
    flat = [leaf for place, column in named for leaf in (leaves(*column, rare) if place in odd else [column])]
    if too_wide.all() and len(flat) > MAX_COLUMNS:
        flat = []
    columns = dict(zip(distinct(tuple(name for name, _ in flat)), (array for _, array in flat), strict=True))
    faults = dict.fromkeys(np.flatnonzero(too_wide).tolist(), TOO_WIDE)
    return ParsedBatch(len(table), columns, partial(record_text, table), faults, rare=rare)


def record_text(table: pa.RecordBatch, row: int) -> str:
    def value(cell: pa.Scalar) -> object:
        try:
            # Python's datetime holds neither nanoseconds nor every year.
            return (cell.cast(pa.string()) if pa.types.is_temporal(cell.type) else cell).as_py()
        except (pa.ArrowException, ValueError, OverflowError, KeyError):
            return f"an unreadable {cell.type}"

    names = distinct(tuple(table.schema.names))
    return dump({name: value(column[row]) for name, column in zip(names, table.columns, strict=True)})


def _rows_for(columns: int) -> int:
    return max(1, min(BLOCK_ROWS, BLOCK_CELLS // max(columns, 1)))


def arrow_tables(stream: IO[bytes] | pa.NativeFile, start: bytes) -> Iterator[pa.RecordBatch]:
    """The batches of an Arrow IPC file or stream, which begins with `start`."""
    if start.startswith(ARROW_FILE):
        reader = pa.ipc.open_file(stream)
        tables = map(reader.get_batch, range(reader.num_record_batches))
    else:
        tables = pa.ipc.open_stream(stream)
    for table in tables:
        table.validate(full=True)  # IPC is not checked on reading, and bad offsets would crash the process
        yield table


def merged(tables: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """Batches of one schema as one."""
    return tables[0] if len(tables) == 1 else pa.Table.from_batches(tables).combine_chunks().to_batches()[0]


def arrow_batches(stream: IO[bytes] | pa.NativeFile, start: bytes) -> Iterator[ParsedBatch]:
    tables = filter(len, arrow_tables(stream, start))
    # Only small ones are worth a copy.
    for small in chunks(tables, lambda table: len(table) * table.num_columns, BLOCK_CELLS // 4):
        yield from to_batches(merged(small))


def parquet_batches(
    stream: IO[bytes] | pa.NativeFile,
    layout: Layout,
    during: TimeRange,
    glance: bool,
    meant: Callable[[np.ndarray, pa.RecordBatch], tuple[np.ndarray, pa.RecordBatch]] = lambda *stored: stored,
) -> Iterator[tuple[np.ndarray, ParsedBatch]]:
    """Batches, each with the numbers of its rows, from the row groups that may hold times in the range.

    `meant` turns stored rows, with their numbers, into those of the table that the file is a part of.
    """
    # With a buffer, a column is read page by page and not a row group at a time.
    file = pq.ParquetFile(
        stream,
        buffer_size=1 << 16,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # as nanoseconds, Spark's year 9999 would wrap round to 1816
    )
    schema = file.schema_arrow
    is_flat = not any(map(pa.types.is_nested, schema.types))
    if is_flat and (glance or not file.metadata.num_rows):
        empty = pa.RecordBatch.from_struct_array(pa.nulls(0, pa.struct(schema)))
        names = distinct(tuple(meant(np.arange(0), empty)[1].schema.names))
        if len(names) > MAX_COLUMNS:
            raise SihdError(TOO_WIDE)
        yield np.arange(0), ParsedBatch(0, dict.fromkeys(names, pa.nulls(0)), str)
        return
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    firsts = list(accumulate((group.num_rows for group in groups), initial=0))
    is_read = [group.num_rows > 0 and _may_hold(file, group, layout, during) for group in groups]
    lists = [] if is_flat else [at for at in range(len(file.schema)) if file.schema.column(at).max_repetition_level]
    for run in (list(run) for read, run in groupby(range(len(groups)), is_read.__getitem__) if read):
        items = max(sum(groups[at].column(p).num_values for p in lists) // groups[at].num_rows for at in run)
        rows = 1 if glance else _rows_for(len(file.schema) + items)
        striped = is_flat and any(_needs_stripes(groups[at]) for at in run)
        threaded = sum(groups[at].total_byte_size for at in run) > _THREADED_BYTES
        tables = _by_stripes(file, run, rows) if striped else file.iter_batches(rows, run, use_threads=threaded)
        first = firsts[run[0]]
        for table in tables:
            numbers, table = meant(np.arange(first, first := first + len(table)), table)
            yield from ((numbers[places], batch) for places, batch in placed(to_batches(table)))


def _needs_stripes(group: pq.RowGroupMetaData) -> bool:
    """The decoder holds a page and a dictionary, of a megabyte each, for every column that it reads at once."""
    return min(group.total_byte_size, group.num_columns * 2 << 20) > _DECODER_BYTES


def _by_stripes(file: pq.ParquetFile, run: list[int], rows: int) -> Iterator[pa.RecordBatch]:
    """Wide row groups, decoded a few columns at a time and set aside."""
    columns, names = range(len(file.schema)), file.schema_arrow.names
    width = max(_STRIPE_COLUMNS, len(columns) // _STRIPES)
    for group in run:
        fits = file.metadata.row_group(group).num_rows * len(columns) <= _HELD_CELLS
        stripes = [
            (_held if fits else _spilled)(file.reader.iter_batches(rows, [group], list(columns[left : left + width])))
            for left in columns[::width]
        ]
        for pieces in zip(*stripes, strict=True):
            yield pa.RecordBatch.from_arrays([c for piece in pieces for c in piece.columns], names)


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


def _may_hold(file: pq.ParquetFile, group: pq.RowGroupMetaData, layout: Layout, during: TimeRange) -> bool:
    start, end = during
    if (start is None and end is None) or len(layout.time_column) != 1 or "%" in (layout.time_format or ""):
        return True
    paths = tuple(file.schema.column(place).path for place in range(group.num_columns))
    name = find(layout.time_column[0], distinct(paths))
    if not name or f"after.{name}" in paths:  # a change event's row comes before its envelope
        return True
    place = distinct(paths).index(name)
    path, known = paths[place], group.column(place).statistics
    if known is None or not known.has_min_max or not known.has_null_count or known.null_count:
        return True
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
    return NO_TIME in (low, high) or low > high or ((start is None or high >= start) and (end is None or low < end))
