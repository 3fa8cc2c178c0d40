"""Finding input files, and reading one in blocks."""

from __future__ import annotations

import lzma
import re
import zlib
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ....algorithms.base import Record
from ....common.errors import SihdError
from ....common.phrases import suggestion
from ...rows.block import Block, Rejects
from ...rows.column_names import find, fold, tidy, within
from ...settings.layout import Layout
from ..delta_log import DeltaFile
from ..listing import list_files
from ..storage import extensions, opened
from ..table_folders import counted_files
from . import columnar, times
from .avro import avro_batches
from .batch import DELETE, TOO_WIDE, ParsedBatch, RowOrigins, check_feature_columns, decode, numbered, placed
from .debezium import unwrapped_columns
from .delimited import csv_batches
from .delta import delta_batches
from .formats import OPENING, format_of
from .json_files import json_batches
from .rejected import decode_rejects, holds_rejects
from .text import NOTHING, read_lines
from .times import TimeRange

_CSV_CHARACTERS, _JSON_CHARACTERS, _GLANCE = 16_000_000, 6_000_000, 200_000
_LISTED = 12  # columns, in an error


@dataclass(frozen=True)
class InputFile(Record):
    path: str
    name: str  # relative to the folder that the pattern starts from
    index: int
    size: int
    modified: float  # seconds since 1970
    alone: bool = False  # the pattern named just this file
    spellings: dict[str, str] = field(default_factory=dict, hash=False)  # columns that other files spell otherwise
    delta: DeltaFile | None = None  # if it is in a Delta Lake table


class _Chunk(NamedTuple):
    """A batch and its place in a file."""

    batch: ParsedBatch
    rows: np.ndarray  # the numbers of its data rows, from 0
    lines: np.ndarray | None  # in a text file
    has_header: bool  # whether its columns are all that the file has


def find_files(pattern: str, layout: Layout | None = None) -> list[InputFile]:
    """The files of a file, folder or glob, sorted. Given a layout, they are also `surveyed`."""
    try:
        listing = list_files(pattern)
        root, listed = listing.root, counted_files(listing)
    except SihdError:
        raise
    except (OSError, ValueError) as error:
        raise SihdError(f"cannot list {pattern}: {_brief(error)}") from None
    files: list[InputFile] = []
    for (path, size, modified), delta in listed:
        name = path[len(root) :].lstrip("/")
        alone = len(listed) == 1 and pattern.rpartition("/")[2] == name and not root.endswith("/" + name)
        name = name.encode(errors="backslashreplace").decode()
        files.append(InputFile(path, name, len(files), size, float(modified), alone, delta=delta))
    if not files:
        raise SihdError(f"no file matches {pattern}")
    return files if layout is None else surveyed(files, layout)


def read_file(
    file: InputFile,
    layout: Layout,
    *,
    exact: bool = False,
    start: int | None = None,
    end: int | None = None,
    counts: Counter[str] | None = None,
) -> Iterator[Block | Rejects]:
    """Each data record of the file, once. With a range, those whose time is outside [start, end) are left out.

    So are the deletes among change events, which are added to `counts`.
    """
    if layout.long_form and not layout.time_column:
        raise SihdError("long form needs --time_column, to tell which readings make one row")
    seen: dict[str, None] = {}
    checked, during = False, TimeRange(start, end)
    with closing(_chunks(file, layout, during)) as chunks:
        for chunk in chunks:
            batch, rows = chunk.batch, chunk.rows
            if holds_rejects(batch):
                yield from decode_rejects(batch, layout, exact, during) if batch.size else ()
                continue
            if counts is not None:
                counts.update(deletes=len(batch.deletes))
            seen |= dict.fromkeys(batch.columns)
            if chunk.has_header and not checked:
                _check(layout.needed, seen, file.name)
                checked = True
            if not batch.size:
                continue
            if layout.time_column and layout.time_format is None:
                layout = _with_time_format(file, layout, chunk)
            if file.spellings:
                batch.columns = {file.spellings.get(name, name): cells for name, cells in batch.columns.items()}
            places = RowOrigins(
                numbered(f"{file.name} row ", rows) if chunk.lines is None else numbered(f"{file.name}:", chunk.lines),
                numbered("" if file.alone else f"{file.name}:", rows),
                rows if layout.source_from_file else file.index << 40 | rows,
            )
            yield from decode(batch, places, layout, exact, during)
    if seen and not checked:
        _check(layout.needed, seen, file.name)


def is_rejected_table(file: InputFile) -> bool:
    if extensions(file.path) != (".parquet", ""):
        return False
    with closing(_chunks(file, Layout(), glance=True)) as chunks:
        return any(holds_rejects(chunk.batch) for chunk in islice(chunks, 1))


def read_batches(file: InputFile, layout: Layout) -> Iterator[ParsedBatch]:
    """The file's records, parsed but not decoded."""
    return (chunk.batch for chunk in _chunks(file, layout) if chunk.batch.size)


def _chunks(
    file: InputFile, layout: Layout, during: TimeRange = TimeRange(), glance: bool = False
) -> Generator[_Chunk]:
    """The file in batches, which are small for a `glance`."""
    # A partitioned table keeps a column in its folders' names, as in device=7/chunk-0.parquet.
    folders = {key: unquote(value) for key, value in re.findall(r"(?<![^/=])([^/=]++)=([^/]*)(?=/)", file.path)}
    constants = {tidy(name): folders[key] for name in layout.keys if (key := find(name, folders))}
    if not file.size:
        raise SihdError(f"{file.name}: {NOTHING}")
    has_deletes = False
    try:
        for chunk in _parsed(file, layout, during, glance):
            batch = unwrapped_columns(chunk.batch, layout) if chunk.has_header else chunk.batch
            for row, fault in sorted(batch.faults.items()):  # in a dump of a topic, null follows a delete
                if has_deletes := has_deletes or fault == DELETE:
                    batch.faults[row] = DELETE if batch.record(row).strip() == "null" else fault
            if chunk.has_header and not batch.columns and TOO_WIDE in batch.faults.values():
                raise SihdError(TOO_WIDE)
            for name, value in constants.items():
                if not find(name, batch.columns):
                    known = pa.scalar(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pa.string())
                    batch.columns[name] = pa.repeat(known, batch.size)
            yield chunk._replace(batch=batch)
    except SihdError as error:
        raise SihdError(f"{file.name}: {error}") from None
    except MemoryError:  # Arrow's is an ArrowException too, and no fault of the file
        raise
    except (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, pa.ArrowException) as error:
        raise SihdError(f"cannot read {file.name}: {_brief(error)}") from None


def _parsed(file: InputFile, layout: Layout, during: TimeRange, glance: bool) -> Iterator[_Chunk]:
    with opened(file.path) as stream:
        opening = stream.read(OPENING)
    kind, first = "parquet" if file.delta else format_of(file.path, opening, layout), 0
    with opened(file.path) as stream:
        if file.delta:
            batches = delta_batches(stream, file.delta, layout, during, glance)
        elif kind == "parquet":
            batches = columnar.parquet_batches(stream, layout, during, glance)
        elif kind == "arrow":
            batches = placed(columnar.arrow_batches(stream, opening))
        elif kind == "avro":
            batches = placed(avro_batches(stream, layout, glance))
        elif kind == "jsonl":
            batches = json_batches(read_lines(stream, layout), layout, _GLANCE if glance else _JSON_CHARACTERS)
        else:
            batches = csv_batches(read_lines(stream, layout), layout, 1 if glance else _CSV_CHARACTERS)
        for places, batch in batches:
            if kind in ("parquet", "arrow", "avro"):
                yield _Chunk(batch, places, None, kind != "avro")
            else:
                yield _Chunk(batch, np.arange(first, first := first + batch.size), places, kind == "csv")


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:300]


def _check(named: Iterable[str], columns: Collection[str], where: str) -> None:
    for name in named:
        if not find(name, columns):
            nested = [column for column in columns if within(column, name)]
            some = [repr(column[:40]) for column in nested or columns]
            listed = f"; it has {', '.join(some[:_LISTED])}{', ...' if len(some) > _LISTED else ''}"
            hint = "" if nested else suggestion(name, columns, repr)
            raise SihdError(f"{where} has no column {name!r}{hint or listed}")


def _check_optional(names: Iterable[str], layout: Layout, where: str) -> None:
    """The columns that some file must have, though not each."""
    columns = dict.fromkeys(names)
    ignored = [name for name in layout.ignore_columns if not any(within(column, name) for column in columns)]
    _check(filter(None, [*ignored, layout.label_column]), columns, where)
    check_feature_columns(tuple(columns), layout)


def _with_time_format(file: InputFile, layout: Layout, chunk: _Chunk) -> Layout:
    """Settle the order of day and month by the file's first date that shows it, however far in that is."""
    cells = chunk.batch.time_cells(layout)
    if chunk.rows[0] == 0 and (question := times.doubt(cells)):
        raise SihdError(f"{file.name}: the time {question}")
    order = times.date_order(cells)
    if order == "either":
        with closing(_chunks(file, layout)) as chunks:
            orders = (times.date_order(later.batch.time_cells(layout)) for later in chunks)
            order = next((order for order in orders if order in ("dmy", "mdy")), None)
        if order is None and (unread := times.read_times(cells, layout) == times.NO_TIME).any():
            example = next(
                (cell for cell in cells.filter(pa.array(unread)).to_pylist() if times.is_day_or_month(cell)), None
            )
            if example:
                raise SihdError(f"{file.name}: {times.DAY_OR_MONTH.replace(':', f' in {example.strip()}:')}")
    return replace(layout, time_format=order) if order else layout


def surveyed(files: list[InputFile], layout: Layout, *, strict: bool = True) -> list[InputFile]:
    """Read the start of each file, to check the named columns and give a column the first file's spelling.

    Unless `strict`, the label and the ignored columns need not be there.
    """
    headers: list[list[str]] = []
    texts: list[InputFile] = []
    complete = strict and not layout.long_form  # where sensors may be ignored too
    for file in files:
        with closing(_chunks(file, layout, glance=True)) as chunks:
            chunk = next(chunks, None)
        if chunk and holds_rejects(chunk.batch):
            chunk, complete = None, False
        headers.append(list(chunk.batch.columns) if chunk else [])
        if chunk and chunk.has_header:
            _check(layout.needed, chunk.batch.columns, file.name)
        if chunk and chunk.lines is not None:
            texts.append(file)
        complete &= chunk is None or chunk.has_header
    if complete and any(headers):
        where = files[0].name if len(files) == 1 else "the input"
        try:
            _check_optional(chain.from_iterable(headers), layout, where)
        except SihdError:  # a header further down may have the column
            later = (chunk.batch.columns for file in texts for chunk in _chunks(file, layout))
            _check_optional(chain.from_iterable(chain(headers, later)), layout, where)

    spelling: dict[str, str | None] = {}
    for header in dict.fromkeys(map(tuple, headers)):
        here: set[str] = set()
        for name in header:
            # Names such as t and T that stand side by side are two columns.
            spelling[fold(name)] = None if fold(name) in here else spelling.get(fold(name), name)
            here.add(fold(name))
    return [
        replace(file, spellings={name: usual for name in header if (usual := spelling[fold(name)] or name) != name})
        for file, header in zip(files, headers, strict=True)
    ]
