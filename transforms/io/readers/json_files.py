"""Files of JSON objects: one a line, one after another, or in one array."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice, repeat

import numpy as np

from ....common.errors import SihdError
from ...settings.layout import MAX_RECORD, Layout
from ..chunking import chunks
from .batch import BLOCK_ROWS, ParsedBatch, placed
from .objects import Parsed, as_record, dump, load, parse, to_batches
from .text import NOT_TEXT, NOTHING, Line, fault

MAX_DOCUMENT = 64_000_000
_SPACE = " \t\n\x1e"  # the last starts each record of a JSON text sequence
# The end of an object that another follows. In a string, the quote would be escaped, or come before one of ,:}]
_BETWEEN = re.compile(r'\}\s*+(?=\{\s*+"\s*+[^,:}\]])')


def json_batches(lines: Iterator[Line], layout: Layout, characters: int) -> Iterator[tuple[np.ndarray, ParsedBatch]]:
    """Batches, each with its line numbers. In an array, or among indented objects, they number the records."""
    lines = dropwhile(lambda line: line[1].isspace(), lines)
    if not (start := list(islice(lines, 2))):
        raise SihdError(NOTHING)
    first, lines = start[0][1], chain(start, lines)
    if first.startswith(("\udcff\udcfe", "\udcfe\udcff")):
        raise SihdError(NOT_TEXT)
    if re.match(r"\s*\[\s*(\{|(\]\s*)?$)", first):
        yield from _document(lines, layout)
        return
    texts = _indented(lines) if first.strip(_SPACE) == "{" else _by_line(lines)
    if len(start := list(islice(texts, 2))) == 1:
        _refuse_table(fault(start[0][1]) or parse(start[0][1]))
    for chunk in chunks(chain(start, texts), lambda line: len(line[1]), characters, BLOCK_ROWS):
        parsed = [fault(text) or parse(text) for _, text in chunk]
        if str in map(type, parsed) and (parted := list(_parted(chunk, parsed))) != chunk:
            chunk, parsed = parted, [fault(text) or parse(text) for _, text in parted]
        numbers, held = zip(*chunk, strict=True)
        for rows, batch in placed(to_batches(parsed, lambda row, held=held: held[row].removesuffix("\n"), layout)):
            yield np.take(numbers, rows), batch


def _by_line(lines: Iterator[Line]) -> Iterator[Line]:
    """The lines that are not blank. One past the limit is parted into its objects as it is read."""

    def pieces(line: str) -> Iterator[str]:
        yield line
        while len(line) > MAX_RECORD and not line.endswith("\n"):
            yield (line := next(lines)[1])

    for line in lines:
        if len(line[1]) > MAX_RECORD:
            yield from zip(repeat(line[0]), split_objects(pieces(line[1])))
        elif not line[1].isspace():
            yield line


def _parted(lines: list[Line], parsed: list[Parsed]) -> Iterator[Line]:
    """A line that is not one object may be several."""
    for line, record in zip(lines, parsed, strict=True):
        yield from zip(repeat(line[0]), split_objects([line[1]])) if isinstance(record, str) else [line]


def _indented(lines: Iterator[Line]) -> Iterator[Line]:
    return enumerate(split_objects(map("".join, chunks((line for _, line in lines), len, MAX_RECORD // 10))), 1)


def split_objects(pieces: Iterable[str]) -> Iterator[str]:
    """The JSON objects that follow one another in a text. A broken one costs only itself, or the next as well.

    One past the limit is cut short.
    """
    held, is_cut = "", False
    for piece in pieces:
        *whole, held = _BETWEEN.split(held + piece.replace("\x1e", ""))
        yield from (text[:MAX_RECORD] + "}" for text in whole[is_cut:])
        is_cut &= not whole
        if len(held) > MAX_RECORD:
            if not is_cut:
                yield held[: MAX_RECORD + 1]
            held, is_cut = held[-100:], True  # which may hold the start of a boundary
    if held.strip() and not is_cut:
        yield held


def _document(lines: Iterator[Line], layout: Layout) -> Iterator[tuple[np.ndarray, ParsedBatch]]:
    advice = "save it as JSON Lines, with one object a line"
    held, size = [], 0
    for _, line in lines:
        size += len(line)
        if size > MAX_DOCUMENT or len(line) > MAX_RECORD:
            raise SihdError(f"too large to read as one JSON document: {advice}")
        if fault(line):
            raise SihdError(NOT_TEXT)
        held.append(line)
    try:
        items = load("".join(held))
    except (ValueError, RecursionError) as error:
        raise SihdError(f"not valid JSON ({error}): {advice}") from None
    assert isinstance(items, list)
    yield from placed(to_batches(list(map(as_record, items)), lambda row: dump(items[row]), layout), first=1)


def _refuse_table(only: Parsed) -> None:
    """pandas writes a whole table as one object unless told otherwise, and that would pass for one wide row."""
    if isinstance(only, str):
        return
    indexes = {tuple(cells) if isinstance(cells, dict) else () for cells in only.values()}
    by_column = len(indexes) == 1 and len(index := indexes.pop()) > 1 and all(map(str.isdecimal, index))
    if by_column or only.keys() in ({"columns", "index", "data"}, {"columns", "data"}, {"schema", "data"}):
        raise SihdError("one JSON object holds the whole table: write it with to_json(orient='records', lines=True)")
