"""CSV and its kin, parsed by Arrow a chunk at a time."""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from ....common.errors import SihdError
from ....common.phrases import counted
from ...settings.layout import Layout
from ..chunking import chunks
from .batch import BLOCK_ROWS, ParsedBatch
from .cells import MISSING
from .dialect import Dialect, find_dialect
from .headers import header_counter
from .separators import fields, find_separator
from .text import NOT_TEXT, NOTHING, Line, fault

_SAMPLE_LINES, _SAMPLE_CHARACTERS, _FEWEST_LINES = 200, 100_000, 12
_MAX_RECORD_LINES = 100
_TOTALS = re.compile(r'"?(grand )?totals?:?"?[,;|\t]', re.IGNORECASE)


def csv_batches(lines: Iterator[Line], layout: Layout, characters: int) -> Iterator[tuple[np.ndarray, ParsedBatch]]:
    """Batches, each with its line numbers. There is one even if the file has only a header."""
    lines = filter(itemgetter(0), lines)  # a line past the limit is cut short
    if layout.header not in (None, "none"):
        lines = islice(lines, int(layout.header) - 1, None)
    start = _sample(lines)
    if start and start[0][1].count("\0") > len(start[0][1]) / 4:
        raise SihdError(NOT_TEXT)
    separator = find_separator([line for _, line in start], layout.delimiter)
    records = _records(chain(start, lines), " " if separator.padded else separator.delimiter)
    if not (sample := _sample(records)):
        raise SihdError(NOTHING)
    dialect, is_empty = find_dialect(sample, separator, layout), True
    data = chain(_below_header(sample, dialect), records)
    sections = groupby(data, header_counter(dialect.header, separator, layout)) if dialect.header else [(0, data)]
    for changes, section in sections:
        if changes:
            sample = _sample(section)
            dialect = find_dialect(sample, separator, layout, dialect)
            section = chain(_below_header(sample, dialect), section)
        for batch in _batches(section, dialect, sample, characters):
            is_empty = False
            yield batch
    if is_empty:
        yield np.empty(0, np.int64), ParsedBatch(0, dict.fromkeys(dialect.names, pa.nulls(0, pa.string())), str)


def _below_header(sample: list[Line], dialect: Dialect) -> list[Line]:
    return [record for record in sample if record[0] >= dialect.first_line]


def _batches(
    records: Iterator[Line], dialect: Dialect, sample: list[Line], characters: int
) -> Iterator[tuple[np.ndarray, ParsedBatch]]:
    """Of the records under one header."""
    parser, has_ended = _Parser(dialect), False

    def to_the_end() -> Iterator[Line]:
        nonlocal has_ended
        yield from records
        has_ended = True

    for chunk in chunks(to_the_end(), lambda line: len(line[1]), characters, BLOCK_ROWS):
        numbers, held = zip(*chunk, strict=True)
        is_last = has_ended and not any(_TOTALS.match(text) for at, text in sample if at != numbers[-1])
        yield np.array(numbers), parser.parse(held, is_last and bool(_TOTALS.match(held[-1])))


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
            # An unpaired quote must cost one line, and not swallow those after it.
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
        self.dialect, self.delimiter = dialect, dialect.separator.delimiter
        self.numeric = set(dialect.numeric)
        self.hole = self.delimiter * (len(dialect.names) - 1) + "\n"

    def parse(self, records: Sequence[str], totals: bool) -> ParsedBatch:
        """`totals` says that the last record is a row of totals."""
        dialect, delimiter, faults, not_data = self.dialect, self.delimiter, {}, tuple(self.dialect.not_data)
        rows = list(map(dialect.separator.delimited, records) if dialect.separator.padded else records)
        if totals:
            faults[len(rows) - 1], rows[-1] = "a row of totals", self.hole
        for row, record in enumerate(records[: len(records) - totals]):
            if record.startswith(not_data):
                faults[row], rows[row] = dialect.not_data[next(filter(record.startswith, not_data))], self.hole
            elif why := fault(record):
                faults[row], rows[row] = why, self.hole
            elif '"' in record and delimiter + ' "' in rows[row]:  # Arrow would take this quote for text
                rows[row] = _requoted(fields(rows[row], delimiter, strict=True), delimiter) or rows[row]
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
        return ParsedBatch(len(rows), columns, lambda row: records[row].removesuffix("\n"), faults, dialect.decimal)

    def _mended(self, record: str) -> tuple[str, str | None]:
        """The record with the header's number of fields, or a hole and the reason."""
        delimiter, width = self.delimiter, len(self.dialect.names)
        if _arrow_fields(record, delimiter) == width:
            return record, None
        cells = fields(record, delimiter, strict=True)
        if not cells:
            return self.hole, "a quote is never closed"
        if len(cells) < width - self.dialect.unnamed or "".join(cells[width:]).strip():
            return self.hole, f"{counted(len(cells), 'field')}, where the file has {counted(width, 'column')}"
        return _requoted(cells[:width] + [""] * (width - len(cells)), delimiter), None

    def _table(self, rows: list[str]) -> pa.Table | None:
        """None unless each record gives one row."""
        # A quote that is left open swallows the extra row at the end, and so shows in the count.
        dialect, data = self.dialect, "".join([*rows, "" if rows[-1].endswith("\n") else "\n", self.hole]).encode()
        read = arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=dialect.names)
        parse = arrow_csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True, ignore_empty_lines=False)
        retries = 0
        while True:
            convert = arrow_csv.ConvertOptions(
                column_types={name: pa.float64() if name in self.numeric else pa.string() for name in dialect.names},
                null_values=list({*MISSING, *map(str.lower, MISSING), " "}),
                decimal_point="," if dialect.decimal == "comma" else ".",
                check_utf8=False,
            )
            try:
                table = arrow_csv.read_csv(pa.BufferReader(data), read, parse, convert)
            except pa.ArrowInvalid as error:
                if not (column := re.match(r"In CSV column #(\d+)", str(error))) or not self.numeric:
                    return None
                retries += 1
                self.numeric -= {dialect.names[int(column[1])]} if retries < 3 else set(dialect.names)
            else:
                return table[:-1] if len(table) == len(rows) + 1 else None
