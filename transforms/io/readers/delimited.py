"""CSV and its kin, parsed by Arrow a chunk at a time."""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from ....common.errors import SihdError
from ....common.phrases import counted
from ...settings.layout import Layout
from ..chunking import chunks
from .batch import BLOCK_ROWS, ParsedBatch
from .cells import MISSING
from .dialect import Dialect, fields, find_delimiter, find_dialect
from .text import NOT_TEXT, NOTHING, Line, fault

_SAMPLE_LINES, _SAMPLE_CHARACTERS, _FEWEST_LINES = 200, 100_000, 12
_MAX_RECORD_LINES = 100
_TOTALS = re.compile(r'"?(grand )?totals?:?"?[,;|\t]', re.IGNORECASE)
_END: Line = (0, "")


def csv_batches(lines: Iterator[Line], layout: Layout, characters: int) -> Iterator[tuple[np.ndarray, ParsedBatch]]:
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
    parser, numbers = _Parser(dialect), None
    for chunk in chunks(pairwise(chain(data, [_END])), lambda pair: len(pair[0][1]), characters, BLOCK_ROWS):
        numbers, held = zip(*(record for record, _ in chunk), strict=True)
        is_last = chunk[-1][1] is _END and not any(_TOTALS.match(text) for at, text in sample if at != numbers[-1])
        yield np.array(numbers), parser.parse(held, is_last and bool(_TOTALS.match(held[-1])))
    if numbers is None:
        yield np.empty(0, np.int64), ParsedBatch(0, dict.fromkeys(dialect.names, pa.nulls(0, pa.string())), str)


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
        self.dialect = dialect
        self.numeric = set(dialect.numeric)
        self.hole = dialect.delimiter * (len(dialect.names) - 1) + "\n"

    def parse(self, records: Sequence[str], totals: bool) -> ParsedBatch:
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
        return ParsedBatch(len(rows), columns, lambda row: records[row].removesuffix("\n"), faults, dialect.decimal)

    def _mended(self, record: str) -> tuple[str, str | None]:
        """The record with the header's number of fields, or a hole and the reason."""
        delimiter, width = self.dialect.delimiter, len(self.dialect.names)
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
        parse = arrow_csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True, ignore_empty_lines=False)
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
