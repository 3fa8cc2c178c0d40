"""Which lines of a CSV file name its columns, and which are titles or units."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import combinations

from ....common.errors import SihdError
from ...rows.column_names import fold
from ...settings.layout import Layout
from .cells import Cell
from .quantities import is_unit
from .separators import Separator
from .text import Line

# Besides units, loggers and databases write a line of statistics or types under the names, or a rule.
_ANNOTATION = re.compile(
    r"[\[(].*[\])]|[-=_]{3,}|avg|smp|min|max|tot|std|wvc|(u?int|float|real)\d*|double|long|string|bool(ean)?"
    r"|(celsius|kelvin|fahrenheit|degree|percent|(kilo|milli|hecto)?(volt|ampere|watt|pascal|gram|met(er|re)|lit(er|re)))s?",
    re.IGNORECASE,
)
_TIME_NAME = re.compile("time|date|stamp", re.IGNORECASE)


def is_comment(row: list[str]) -> bool:
    return bool(row) and row[0].startswith("#")


def numeric_places(cells: list[list[Cell]]) -> list[int]:
    """The columns that mostly hold numbers. Rows are of one width, or empty."""
    kinds = [list(map(type, column)) for column in zip(*filter(None, cells), strict=True)]
    return [place for place, column in enumerate(kinds) if column.count(float) >= max(1, column.count(str))]


def find_header(
    rows: list[list[str]], cells: list[list[Cell]], sample: list[Line], separator: Separator, layout: Layout
) -> tuple[int | None, int]:
    """The row that names the columns, if any, and the first row below it. `cells` are empty for other widths."""
    width = max(map(len, cells))
    if layout.needed:
        for at, row in enumerate(rows):
            if len(row) > width / 2 and _has_keys(row, layout):
                return at, at + 1
    full, numeric = [row for row in cells if row], numeric_places(cells)

    def is_data(at: int) -> bool:
        types = [type(cells[at][place]) for place in numeric] if cells[at] else []
        return types.count(float) > types.count(str) and not (is_comment(rows[at]) and types[0] is str)

    def is_scale(row: list[Cell]) -> bool:
        """Names that are numbers, such as 0, 1, 2 or wavelengths, rise from left to right."""
        numbers = [cell for cell in row if type(cell) is float]
        rising = len(numbers) > 2 and numbers == sorted(set(numbers))
        return rising and (len(numbers) > 9 or numbers == list(range(len(numbers))))

    def are_names(at: int) -> bool:
        return len({cell for cell in cells[at] if type(cell) is str}) == width and not has_figures(at)

    def has_figures(at: int) -> bool:
        return separator.figures.search(sample[at][1]) is not None

    def in_doubt(first: int, second: int) -> SihdError:
        return SihdError(f"line {sample[first][0]} or {sample[second][0]} may name the columns: pass one as --header")

    data = next(filter(is_data, range(len(rows))), len(rows))
    if data < len(rows) and len(full) > 1 and is_scale(cells[data]) and sum(map(is_scale, full)) == 1:
        return data, data + 1
    named = {at: sum(map(bool, row)) for at, row in enumerate(rows[:data]) if len(row) == width or not is_comment(row)}
    if not numeric:  # nothing tells names from data, so the first row that is mostly filled has the names
        header = max(named, key=lambda at: min(named[at], width // 2 + 1), default=None)
        return header, data % len(rows) if header is None else header + 1

    named = {at: count for at, count in named.items() if 2 * count >= width}
    if len(numeric) > 2 and data + 2 < len(rows) and are_names(data + 1):  # under a title that is mostly numbers
        if named:
            raise in_doubt(max(named), data + 1)
        return data + 1, data + 2

    is_numeric = set(numeric)

    def rank(at: int) -> tuple[bool, ...]:
        """A line of units is last, then one of group names, a ragged one, and a title with figures."""
        words = [cell for cell in rows[at] if cell]
        is_below = any(count + 1 >= named[at] for other, count in named.items() if other < at)
        return (
            not (is_below and _are_annotations(cells[at])),
            2 * len(set(words)) > len(words),
            len(rows[at]) == width or named[at] == max(named.values()),
            not has_figures(at),
            named[at] + 1 >= max(named.values()),
            not is_comment(rows[at]),
            any(_TIME_NAME.search(cell) for place, cell in enumerate(rows[at]) if place not in is_numeric),
        )

    if not named:
        return None, next((at for at in range(data) if cells[at] and not is_comment(rows[at])), data % len(rows))
    top = max(map(rank, named))
    best = [at for at in named if rank(at) == top]
    header = max(best, key=named.__getitem__)
    for rival in best:  # a line that shares a name with the header is its units, or the header again
        if len(numeric) > 1 and are_names(header) and are_names(rival) and {*rows[rival]}.isdisjoint(rows[header]):
            raise in_doubt(header, rival)
    return header, header + 1


def with_levels(header: list[str], above: list[list[str]]) -> list[str]:
    """pandas names the index on the last line of a header of several, and the other columns on the lines above."""
    levels = [row for row in above if len(row) == len(header)]
    if not levels or any(bool(cell) == bool(name) for row in levels for cell, name in zip(row, header, strict=True)):
        return header
    return [name or ".".join(parts) for name, *parts in zip(header, *levels, strict=True)]


def are_units(row: list[Cell], has_figures: bool) -> bool:
    """Whether the cells that a line under the header has in the number columns describe them."""
    return _are_annotations(row) or (not has_figures and len(set(row) - {None}) > 1 and float not in map(type, row))


def _are_annotations(row: list[Cell]) -> bool:
    known = (cell for cell in row if isinstance(cell, str) and (is_unit(cell) or _ANNOTATION.fullmatch(cell)))
    return 2 * len([*known]) > len(row) - row.count(None)


def _has_keys(row: list[str], layout: Layout) -> bool:
    return set(map(fold, layout.needed)) <= set(_folded(row))


def _folded(row: list[str]) -> list[str]:
    return [fold(cell if place else cell.lstrip("# ") or cell) for place, cell in enumerate(row) if cell]


def _replaces(row: list[str], header: list[str], layout: Layout, after_data: bool = True) -> bool:
    """Whether a line without figures is a new header. Right under the old one, it may as well be a line of units."""
    new, old = _folded(row), _folded(header)
    shared = len(set(new) & set(old))
    if 2 * len(set(new)) <= len(row) or not shared:
        return False
    if not after_data:
        return 2 * shared > max(len(new), len(old))
    is_keyed = bool(layout.needed) and _has_keys(row, layout)
    return is_keyed or new[0] == old[0] or (shared > 1 and 2 * shared >= min(len(new), len(old)))


def first_section(sample: list[Line], rows: list[list[str]], separator: Separator, layout: Layout) -> int:
    """How many of a file's first records come before its header changes."""
    words = [at for at, (_, record) in enumerate(sample) if not separator.figures.search(record)]
    cuts = (
        second
        for (i, first), (j, second) in combinations(enumerate(words), 2)
        if second - first > j - i  # figures lie between them
        and rows[first] != rows[second]
        and (len(names := _folded(rows[first])) > 2 or {*names} <= {*_folded(rows[second])})  # not a key and its value
        and _has_keys(rows[first], layout)
        and _replaces(rows[second], rows[first], layout)
    )
    return min(cuts, default=len(sample))


def header_counter(header: str, separator: Separator, layout: Layout) -> Callable[[Line], int]:
    """A function that is given each record after `header` in turn, and says how often the header has changed."""
    count, after_data, has_figures, names = 0, False, separator.figures.search, separator.cells(header)

    def changes(line: Line) -> int:
        nonlocal count, after_data, header, names
        if has_figures(line[1]):
            after_data = True
        else:
            if line[1] != header and _replaces(row := separator.cells(line[1]), names, layout, after_data):
                count, header, names = count + 1, line[1], row
            after_data &= line[1] != header
        return count

    return changes
