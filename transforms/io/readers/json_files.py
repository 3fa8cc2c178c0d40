"""Files of JSON Lines, or of one JSON array."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from ....common.errors import SihdError
from ...settings.layout import MAX_RECORD, Layout
from ..chunking import chunks
from .batch import BLOCK_ROWS, ParsedBatch, placed
from .objects import Parsed, as_record, dump, load, parse, to_batches
from .text import NOT_TEXT, NOTHING, Line, fault

MAX_DOCUMENT = 64_000_000


def json_batches(lines: Iterator[Line], layout: Layout, characters: int) -> Iterator[tuple[np.ndarray, ParsedBatch]]:
    """Batches, each with its line numbers. In a file that is one JSON array, they number its items."""
    lines = (line for line in lines if not line[1].isspace())
    if not (start := list(islice(lines, 2))):
        raise SihdError(NOTHING)
    first, lines = start[0][1], chain(start, lines)
    if first.startswith(("\udcff\udcfe", "\udcfe\udcff")):
        raise SihdError(NOT_TEXT)
    if first.strip() in ("[", "{") or re.match(r"\s*\[\s*(\{|\]\s*$)", first):
        yield from _document(lines, layout)
        return
    if len(start) == 1:
        _refuse_table(fault(first) or parse(first))
    for chunk in chunks(lines, lambda line: len(line[1]), characters, BLOCK_ROWS):
        numbers, held = zip(*chunk, strict=True)
        parsed = [fault(line) or parse(line) for line in held]
        for rows, batch in placed(to_batches(parsed, lambda row, held=held: held[row].removesuffix("\n"), layout)):
            yield np.take(numbers, rows), batch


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
        document = load("".join(held))
    except (ValueError, RecursionError) as error:
        raise SihdError(f"not valid JSON ({error}): {advice}") from None
    _refuse_table(as_record(document))
    items = document if isinstance(document, list) else [document]
    yield from placed(to_batches(list(map(as_record, items)), lambda row: dump(items[row]), layout), first=1)


def _refuse_table(only: Parsed) -> None:
    """pandas writes a whole table as one object unless told otherwise, and that would pass for one wide row."""
    if isinstance(only, str):
        return
    indexes = {tuple(cells) if isinstance(cells, dict) else () for cells in only.values()}
    by_column = len(indexes) == 1 and len(index := indexes.pop()) > 1 and all(map(str.isdecimal, index))
    if by_column or only.keys() in ({"columns", "index", "data"}, {"columns", "data"}, {"schema", "data"}):
        raise SihdError("one JSON object holds the whole table: write it with to_json(orient='records', lines=True)")
