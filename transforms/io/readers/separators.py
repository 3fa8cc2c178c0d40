"""What parts the fields of a CSV record: a delimiter, or runs of spaces."""

from __future__ import annotations

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from statistics import mode

from .cells import number
from .text import fault

_DELIMITERS = "\t;|,"  # on a tie the comma is last, since it is also a decimal mark
_QUOTED = re.compile('"[^"]*"|["\']')
_WORD = re.compile(r'(?:"[^"]*")+|\S+')
_WORD_OR_STAMP = re.compile(rf"\d+[-/.]\d+[-/.]\d+ \d\d?:\S+|{_WORD.pattern}")
_PHRASE = re.compile(r"\S+(?: \S+)*")


@dataclass(frozen=True)
class Separator:
    delimiter: str
    padded: re.Pattern[str] | None = None  # one field, where runs of spaces part them

    def delimited(self, record: str) -> str:
        """The record with one delimiter between its fields."""
        if self.padded is None:
            return record
        if record.startswith("#"):  # the mark is no field of a header such as `# x y`
            record = "#" + record[1:].lstrip()
        cells = record.split() if self.padded is _WORD and '"' not in record else self.padded.findall(record)
        return self.delimiter.join(cells) + "\n"

    def cells(self, record: str) -> list[str]:
        return [cell.strip() for cell in fields(self.delimited(record.removeprefix("\ufeff")), self.delimiter)]

    @cached_property
    def figures(self) -> re.Pattern[str]:
        """Finds a field that is a number, a date or a time, far sooner than splitting the record would."""
        edge = " \t" if self.padded else self.delimiter
        before, within = (re.escape("".join(sorted({*marks} - {*edge}))) for marks in (' "+.-', ".,:/ +eETZ-"))
        edge = f"[{re.escape(edge)}]"
        return re.compile(rf'(?:^|{edge})[{before}]*+[0-9][0-9{within}]*+"?(?:{edge}|$)')


def fields(record: str, delimiter: str, strict: bool = False) -> list[str]:
    """Empty if the record is not CSV."""
    if '"' not in record:
        return record.removesuffix("\n").split(delimiter)
    try:
        return next(csv.reader([record], delimiter=delimiter, skipinitialspace=delimiter != " ", strict=strict), [])
    except csv.Error:
        return []


def find_separator(lines: list[str], delimiter: str | None) -> Separator:
    """By a file's first lines. `delimiter` is the user's, if any."""
    lines = [line for line in lines if line.strip() and not fault(line)]
    data = [line for line in lines if not line.startswith("#")] or lines
    found = Separator(delimiter or _sniffed(data))
    if not lines or (delimiter != " " and (delimiter or not _are_spaced(data, found))):
        return found
    # A field may hold single spaces, and two spaces may stand for an empty field. The lines' widths tell.
    ways = (Separator("\t", field) for field in (_WORD, _WORD_OR_STAMP, _PHRASE))
    spaced = max(ways, key=lambda way: _width(lines, way)[0])
    single, runs = _width(lines, Separator(" ")), _width(lines, spaced)
    if delimiter is None and _width(lines, found)[0] > max(single[0], runs[0]):
        return found
    return Separator(" ") if single[0] > runs[0] or single == runs else spaced


def _sniffed(lines: list[str]) -> str:
    """The standard library's sniffer chooses. Where the lines disagree, each one votes."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    lines = [_QUOTED.sub("x", line) for line in lines]

    def sniffed(text: str) -> str | None:
        with suppress(csv.Error):
            return sniffer.sniff(text, _DELIMITERS).delimiter
        return None

    return sniffed("".join(lines)) or mode([*filter(None, map(sniffed, lines))] or ",")


def _are_spaced(lines: list[str], found: Separator) -> bool:
    """Whether most lines with a digit have numbers between spaces, and the delimiter only within numbers."""

    def is_spaced(line: str) -> bool:
        words = _WORD.findall(line) if '"' in line else line.split()
        if found.delimiter == "\t" and "\t" in line:  # tabs may pad too, but then some numbers have none between them
            return any(sum(map(_is_number, cell.split())) > 1 and not _is_number(cell) for cell in found.cells(line))
        has_delimiter = (word for word in words if found.delimiter in word and not word.startswith('"'))
        if len(words) < 2 or not all(_is_number(word) and word[-1] != "," for word in has_delimiter):
            return False
        return sum(map(_is_number, words)) > (len(words) == 2 and len(lines[0].split()) != 2)

    return 2 * sum(map(is_spaced, lines)) > sum(re.search(r"\d", line) is not None for line in lines)


def _is_number(word: str) -> bool:
    return number(word, "point") is not None


def _width(lines: list[str], separator: Separator) -> tuple[int, int]:
    """How many of the lines have the commonest number of fields above one, and that number."""
    widths = Counter(len(separator.cells(line)) for line in lines)
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 1))
