"""What the first lines of a CSV file say about it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import takewhile

from ....algorithms.columns import Columns
from ....common.errors import SihdError
from ...rows.column_names import MAX_COLUMNS, distinct, fold
from ...settings.layout import Layout
from .batch import TOO_WIDE
from .cells import decimal_shown, notation
from .headers import are_units, find_header, first_section, is_comment, numeric_places, with_levels
from .separators import Separator
from .text import Line, fault

_TITLE = "a title again"


@dataclass(frozen=True)
class Dialect:
    separator: Separator
    decimal: str | None
    header: str | None  # as it came, if a later one could be told from the data
    names: Columns
    unnamed: int  # how many columns at the end have no name, so that a row may leave them off
    not_data: dict[str, str]  # how the titles, the header and its units start, each with the reason to reject it
    first_line: int  # below the header
    numeric: frozenset[str]  # the columns that have held only numbers so far


def find_dialect(sample: list[Line], separator: Separator, layout: Layout, before: Dialect | None = None) -> Dialect:
    """`sample` holds the first records that are not blank. Given the dialect `before` them, the first is a header."""
    rows = [separator.cells(record) for _, record in sample]
    rows = rows[: first_section(sample, rows, separator, layout)]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width] * width, width))
    if width > MAX_COLUMNS:
        raise SihdError(TOO_WIDE)
    style, lines = notation("point", layout.missing_values), [number for number, _ in sample]
    cells = [list(map(style.read, row)) if len(row) == width else [] for row in rows]
    if before:
        header, first = 0, 1
    elif layout.header is None:
        header, first = find_header(rows, cells, sample, separator, layout)
    elif layout.header == "none":
        header, first = None, next((at for at, row in enumerate(rows) if not is_comment(row)), 0)
    elif lines[0] == int(layout.header):  # the lines above it were skipped
        header, first = 0, 1
    else:
        raise SihdError(f"line {layout.header} is empty or past the end, so it cannot be the --header")

    written = [f"column{place}" for place in range(1, width + 1)] if header is None else _written(sample, rows, header)
    names = distinct(tuple(written))
    keys = set(map(fold, (*layout.keys, *layout.ignore_columns))) - {fold(layout.value_column or "")}
    features = [place for place, name in enumerate(names) if fold(name) not in keys]
    has_figures = [separator.figures.search(record) is not None for _, record in sample]
    not_data, data = {start: why for start, why in before.not_data.items() if why == _TITLE} if before else {}, first
    if header is not None:
        numeric = numeric_places(cells[first:])

        def is_units(at: int) -> bool:
            return bool(cells[at]) and are_units([cells[at][place] for place in numeric], has_figures[at])

        units = [sample[at][1] for at in takewhile(is_units, range(first, len(rows)))]
        data += len(units)
        not_data |= dict.fromkeys(_titles(sample[:header], sample[data : len(rows)], separator), _TITLE)
        not_data |= dict.fromkeys(units, "a row of units") | {sample[header][1]: "the header again"}
    body = [row[place] for row in rows[data:] if len(row) >= len(names) for place in features]
    read = [row for row in cells[data:] if len(row) == len(names)]
    return Dialect(
        separator,
        layout.decimal or _find_decimal(body, separator.delimiter, before.decimal if before else None),
        sample[header][1] if header is not None and any(has_figures[data:]) else None,
        names,
        next((count for count, name in enumerate(reversed(written)) if name), 0),
        not_data,
        lines[first] if first < len(lines) else lines[-1] + 1,
        frozenset(names[place] for place in features if not any(type(row[place]) is str for row in read)),
    )


def _written(sample: list[Line], rows: list[list[str]], header: int) -> list[str]:
    written = with_levels(rows[header], rows[:header])
    if why := fault(sample[header][1]):
        raise SihdError(f"line {sample[header][0]} is {why}")
    if len(written) > MAX_COLUMNS:
        raise SihdError(TOO_WIDE)
    return [written[0].lstrip("# ") or written[0], *written[1:]] if is_comment(written) else written


def _titles(titles: list[Line], data: list[Line], separator: Separator) -> list[str]:
    """A title may come again with other details. Its first word gives it away, where the data start with figures."""
    starts = [title for _, title in titles]
    if 2 * sum(separator.figures.match(record) is not None for _, record in data) > len(data):
        firsts = (title[: title.find(separator.delimiter) + 1] for title in starts)
        starts += [first for first in firsts if any(map(str.isalpha, first)) and not separator.figures.match(first)]
    return starts


def _find_decimal(cells: list[str], delimiter: str, before: str | None) -> str | None:
    shown = {cell: decimal_shown(cell) for cell in cells if "," in cell}
    marks = Counter(shown.values())
    marks["point"] += sum(decimal_shown(cell) == "point" for cell in set(cells[:2000]) - shown.keys())
    if marks["comma"] or marks["point"]:
        return "comma" if marks["comma"] > marks["point"] else "point"
    if marks["either"] and delimiter != ";" and not before:
        cell = next(cell for cell, mark in shown.items() if mark == "either")
        raise SihdError(f"{cell} may have a decimal comma or a thousands comma: pass --decimal comma or point")
    return before or ("comma" if marks["either"] else None)
