"""CSV and its kin, parsed by Arrow a chunk at a time."""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from ....common.errors import SihdError
from ....common.phrases import counted
from ...settings.layout import Layout
from .batch import Batch
from .cells import MISSING
from .dialect import Dialect, fields, find_delimiter, find_dialect
from .text import NOT_TEXT, NOTHING, Line, chunks, fault

_SAMPLE_LINES, _SAMPLE_CHARACTERS, _FEWEST_LINES = 200, 100_000, 12
_MAX_RECORD_LINES = 100
_TOTALS = re.compile(r'"?(grand )?totals?:?"?[,;|\t]', re.IGNORECASE)
_BAD_QUOTE = "a quote is never closed"


def csv_batches(lines: Iterator[Line], layout: Layout, characters: int) -> Iterator[tuple[np.ndarray, Batch]]:
    """Batches, each with its line numbers. There is one even if the file has only a header."""
    if layout.header not in (None, "none"):
        lines = islice(lines, int(layout.header) - 1, None)
    start = _sample(lines)
    if start and start[0][1].count("\0") > len(start[0][1]) / 4:
        raise SihdError(NOT_TEXT)
    delimiter = layout.delimiter or find_delimiter([line for _, line in start])
    records = _records(chain(start, lines), delimiter)
    if not (sample := _sample(records)):
        raise SihdError(NOTHING)
    dialect = find_dialect(sample, delimiter, layout)
    data = chain((record for record in sample if record[0] >= dialect.first_line), records)
    parser, empty = _Parser(dialect), True
    ahead: list[Line] = []
    for numbers, held in chunks(iter(lambda: ahead.pop() if ahead else next(data, None), None), characters):
        ahead.extend(islice(data, 1))
        last = not ahead and not any(_TOTALS.match(record) for line, record in sample if line != numbers[-1])
        empty = False
        yield numbers, parser.parse(held, last and bool(_TOTALS.match(held[-1])))
    if empty:
        yield np.empty(0, np.int64), Batch(0, dict.fromkeys(dialect.names, pa.nulls(0, pa.string())), str)


def _sample(lines: Iterator[Line]) -> list[Line]:
    sample, size = [], 0
    for line in islice(lines, _SAMPLE_LINES):
        sample.append(line)
        size += len(line[1])
        if why := len(sample) == 1 and len(line[1]) > _SAMPLE_CHARACTERS and fault(line[1]):
            raise SihdError(f"line {line[0]} is {why}")
        if size > _SAMPLE_CHARACTERS and len(sample) >= _FEWEST_LINES:
            break
    return sample


def _records(lines: Iterator[Line], delimiter: str) -> Iterator[Line]:
    """The lines that hold anything, joined where a quoted cell has line breaks."""
    blank = delimiter + ' \t\n"\x1a'
    ahead: deque[Line] = deque()
    while line := ahead.popleft() if ahead else next(lines, None):
        number, record = line
        if '"' in record and record.count('"') % 2 and not fields(record, delimiter, strict=True):
            # A stray quote must cost one line, and not swallow those after it.
            ahead.extend(islice(lines, _MAX_RECORD_LINES - len(ahead)))
            last = next((at for at, (_, text) in enumerate(ahead) if text.count('"') % 2), -1)
            whole = record + "".join(text for _, text in islice(ahead, last + 1))
            if fields(whole, delimiter, strict=True):
                line = number, whole
                for _ in range(last + 1):
                    ahead.popleft()
        if line[1].lstrip(blank):
            yield line


def _requoted(cells: list[str], delimiter: str) -> str:
    return delimiter.join('"' + cell.replace('"', '""') + '"' for cell in cells) + "\n" if cells else ""


def _arrow_fields(record: str, delimiter: str) -> int:
    """How many fields Arrow finds in a record, or 0 if a quote is left open."""
    if '"' not in record:
        return record.count(delimiter) + 1
    try:
        rows = list(csv.reader([record, "next"], delimiter=delimiter))
    except csv.Error:
        return 0
    return len(rows[0]) if len(rows) == 2 else 0


class _Parser:
    """Parses number columns as numbers until a cell shows that one must go cell by cell. The result is the same."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.numeric = set(dialect.numeric)
        self.hole = dialect.delimiter * (len(dialect.names) - 1) + "\n"

    def parse(self, records: list[str], totals: bool) -> Batch:
        """`totals` says that the last record is a row of totals."""
        dialect, faults, rows = self.dialect, {}, list(records)
        not_data = tuple(dialect.not_data)  # comparing a long record is cheaper than hashing it
        if totals:
            faults[len(rows) - 1], rows[-1] = "a row of totals", self.hole
        for row, record in enumerate(rows):
            if why := dialect.not_data[record] if record in not_data else fault(record):
                faults[row], rows[row] = why, self.hole
            elif '"' in record and dialect.delimiter + ' "' in record:  # Arrow would take this quote for text
                rows[row] = _requoted(fields(record, dialect.delimiter, strict=True), dialect.delimiter) or record
        table = self._table(rows)
        if table is None:
            for row, record in enumerate(rows):
                rows[row], why = self._mended(record)
                if why:
                    faults[row] = why
            table = self._table(rows)
        if table is None:
            raise SihdError("cannot be read as CSV")
        columns = {
            name: cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
            for name, cells in zip(dialect.names, table.columns, strict=True)
        }
        return Batch(len(rows), columns, lambda row: records[row].removesuffix("\n"), faults, dialect.decimal)

    def _mended(self, record: str) -> tuple[str, str | None]:
        """The record with the header's number of fields, or a hole and the reason."""
        delimiter, width = self.dialect.delimiter, len(self.dialect.names)
        if _arrow_fields(record, delimiter) == width:
            return record, None
        cells = fields(record, delimiter, strict=True)
        if not cells:
            return self.hole, _BAD_QUOTE
        if len(cells) < width - self.dialect.unnamed or "".join(cells[width:]).strip():
            return self.hole, f"{counted(len(cells), 'field')}, where the file has {counted(width, 'column')}"
        return _requoted(cells[:width] + [""] * (width - len(cells)), delimiter), None

    def _table(self, rows: list[str]) -> pa.Table | None:
        """None unless each record gives one row."""
        # A quote that is left open swallows the extra row at the end, and so shows in the count.
        dialect, data = self.dialect, "".join([*rows, "" if rows[-1].endswith("\n") else "\n", self.hole]).encode()
        options: dict[str, Any] = {
            "read_options": arrow_csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=dialect.names
            ),
            "parse_options": arrow_csv.ParseOptions(
                delimiter=dialect.delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
        }
        retries = 0
        while True:
            convert = arrow_csv.ConvertOptions(
                column_types={name: pa.float64() if name in self.numeric else pa.string() for name in dialect.names},
                null_values=list({*MISSING, *map(str.lower, MISSING), " "}),
                decimal_point="," if dialect.decimal == "comma" else ".",
                check_utf8=False,
            )
            try:
                table = arrow_csv.read_csv(pa.BufferReader(data), convert_options=convert, **options)
            except pa.ArrowInvalid as error:
                if not (column := re.match(r"In CSV column #(\d+)", str(error))) or not self.numeric:
                    return None
                retries += 1
                self.numeric -= {dialect.names[int(column[1])]} if retries < 3 else set(dialect.names)
            else:
                return table[:-1] if len(table) == len(rows) + 1 else None
