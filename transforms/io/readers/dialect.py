"""What the first lines of a CSV file say about it."""

from __future__ import annotations

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from statistics import mode

from ....algorithms.columns import Columns
from ....common.errors import SihdError
from ...rows.column_names import MAX_COLUMNS, distinct, fold
from ...settings.layout import Layout
from .batch import TOO_WIDE
from .cells import Cell, decimal_shown, notation
from .text import Line, fault

_DELIMITERS = "\t;|,"  # on a tie the comma is last, since it is also a decimal mark
_QUOTED = re.compile('"[^"]*"|["\']')


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    decimal: str | None
    names: Columns
    unnamed: int  # how many columns at the end have no name, so that a row may leave them off
    not_data: dict[str, str]  # the header and any row of units as they came, each with the reason to reject it
    first_line: int  # of the data
    numeric: frozenset[str]  # the columns that have held only numbers so far


def fields(record: str, delimiter: str, strict: bool = False) -> list[str]:
    """Empty if the record is not CSV."""
    if '"' not in record:
        return record.removesuffix("\n").split(delimiter)
    try:
        return next(csv.reader([record], delimiter=delimiter, skipinitialspace=delimiter != " ", strict=strict), [])
    except csv.Error:
        return []


def find_delimiter(lines: list[str]) -> str:
    """The standard library's sniffer chooses. Where the lines disagree, each one votes."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    lines = [_QUOTED.sub("x", line) for line in lines if line.strip() and not fault(line)]
    lines = [line for line in lines if not line.startswith("#")] or lines

    def sniffed(text: str) -> str | None:
        with suppress(csv.Error):
            return sniffer.sniff(text, _DELIMITERS).delimiter
        return None

    return sniffed("".join(lines)) or mode([*filter(None, map(sniffed, lines))] or ",")


def find_dialect(sample: list[Line], delimiter: str, layout: Layout) -> Dialect:
    """`sample` holds the file's first records that are not blank. There is at least one."""
    rows = [[cell.strip() for cell in fields(record, delimiter)] for _, record in sample]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width] * width, width))
    if width > MAX_COLUMNS:
        raise SihdError(TOO_WIDE)
    style = notation("point", layout.missing_values)
    cells = [list(map(style.read, row)) if len(row) == width else [] for row in rows]
    if layout.header is None:
        header, first = _find_header(rows, cells, width, layout)
    elif layout.header == "none":
        header, first = None, next((at for at, row in enumerate(rows) if not _is_comment(row)), 0)
    else:
        header = next((at for at, (number, _) in enumerate(sample) if number == int(layout.header)), None)
        if header is None:
            raise SihdError(f"line {layout.header} is empty or past the end, so it cannot be the --header")
        first = header + 1

    if header is None:
        written = [f"column{place}" for place in range(1, width + 1)]
    else:
        written = _with_levels(rows[header], rows[:header])
        if why := fault(sample[header][1]):
            raise SihdError(f"line {sample[header][0]} is {why}")
        if _is_comment(written) and written[0].lstrip("# "):
            written = [written[0].lstrip("# "), *written[1:]]
        if len(written) > MAX_COLUMNS:
            raise SihdError(TOO_WIDE)
    names = distinct(tuple(written))
    body = [row for row in rows[first:] if len(row) >= len(names)]
    keys = set(map(fold, (*layout.keys, *layout.ignore_columns))) - {fold(layout.value_column or "")}
    features = [place for place, name in enumerate(names) if fold(name) not in keys]
    read = [row for row in cells[first:] if len(row) == len(names)]
    not_data = {} if header is None else {sample[header][1]: "the header again"}
    if header is not None and len(read) > 1 and read[0] is cells[first] and _is_units(read[0], read[1]):
        not_data[sample[first][1]] = "a row of units"
        del read[0]
    return Dialect(
        delimiter,
        layout.decimal or _find_decimal([row[place] for row in body for place in features], delimiter),
        names,
        next((count for count, name in enumerate(reversed(written)) if name), 0),
        not_data,
        sample[first][0] if first < len(sample) else sample[-1][0] + 1,
        frozenset(names[place] for place in features if not any(type(row[place]) is str for row in read)),
    )


def _is_comment(row: list[str]) -> bool:
    return bool(row) and row[0].startswith("#")


def _with_levels(header: list[str], above: list[list[str]]) -> list[str]:
    """pandas names the index on the last line of a header of several, and the other columns on the lines above."""
    levels = [row for row in above if len(row) == len(header)]
    if not levels or any(bool(cell) == bool(name) for row in levels for cell, name in zip(row, header, strict=True)):
        return header
    return [name or ".".join(parts) for name, *parts in zip(header, *levels, strict=True)]


def _is_units(row: list[Cell], below: list[Cell]) -> bool:
    over_numbers = {cell for cell, other in zip(row, below, strict=True) if type(other) is float and cell is not None}
    return len(over_numbers) > 1 and not any(type(cell) is float for cell in row)


def _find_header(rows: list[list[str]], cells: list[list[Cell]], width: int, layout: Layout) -> tuple[int | None, int]:
    """The row that names the columns, if any, and the first row of data."""
    wanted = set(map(fold, layout.needed))
    for at, row in enumerate(rows):
        if wanted and len(row) > width / 2 and wanted <= set(map(fold, row)):
            return at, at + 1

    full = [row for row in cells if row]
    kinds = [list(map(type, column)) for column in zip(*full, strict=True)]
    numeric = [place for place, column in enumerate(kinds) if column.count(float) >= max(1, column.count(str))]

    def is_data(at: int) -> bool:
        types = [type(cells[at][place]) for place in numeric] if cells[at] else []
        return types.count(float) > types.count(str) and not (_is_comment(rows[at]) and types[0] is str)

    def is_scale(row: list[Cell]) -> bool:
        """Names that are numbers, such as 0, 1, 2 or wavelengths, rise from left to right."""
        numbers = [cell for cell in row if type(cell) is float]
        rising = len(numbers) > 2 and numbers == sorted(set(numbers))
        return rising and (len(numbers) > 9 or numbers == list(range(len(numbers))))

    data = next(filter(is_data, range(len(rows))), len(rows))
    if data < len(rows) and len(full) > 1 and is_scale(cells[data]) and sum(map(is_scale, full)) == 1:
        return data, data + 1
    named = {at: sum(map(bool, row)) for at, row in enumerate(rows[:data]) if len(row) == width or not _is_comment(row)}
    if not numeric:  # nothing tells names from data, so the first row that is mostly filled has the names
        named = {at: 1 for at, count in named.items() if count > width / 2} or named
    header = max(named, key=lambda at: named[at], default=None)
    if header is not None and (not numeric or 2 * named[header] >= width):
        return header, header + 1
    return None, next((at for at in range(data) if cells[at] and not _is_comment(rows[at])), data % len(rows))


def _find_decimal(cells: list[str], delimiter: str) -> str | None:
    shown = {cell: decimal_shown(cell) for cell in cells if "," in cell}
    marks = Counter(shown.values())
    marks["point"] += sum(decimal_shown(cell) == "point" for cell in set(cells[:2000]) - shown.keys())
    if marks["comma"] or marks["point"]:
        return "comma" if marks["comma"] > marks["point"] else "point"
    if marks["either"] and delimiter != ";":
        cell = next(cell for cell, mark in shown.items() if mark == "either")
        raise SihdError(f"{cell} may have a decimal comma or a thousands comma: pass --decimal comma or point")
    return "comma" if marks["either"] else None
