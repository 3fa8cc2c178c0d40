"""The lines of a text file, and files of JSON."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO

import numpy as np

from ...algorithms.base import SihdError
from .batch import BLOCK_ROWS, Batch
from .layout import MAX_RECORD, Layout
from .objects import as_record, dump, load, parse, to_batches

Line = tuple[int, str]  # its number from 1, and its text with any line end as \n

MAX_DOCUMENT = 64_000_000
NOT_TEXT = "not valid text: pass --encoding, such as cp1252 or utf-16"
TOO_LONG = f"longer than {MAX_RECORD:,} characters, which is the limit"
_UNDECODED = re.compile("[\udc80-\udcff]")


def read_lines(stream: IO[bytes], layout: Layout) -> Iterator[Line]:
    """A line past the limit is cut short, to one character more than it."""
    text = io.TextIOWrapper(stream, layout.encoding or "utf-8-sig", "surrogateescape")  # type: ignore[type-var]
    text._CHUNK_SIZE = 1 << 18  # type: ignore[attr-defined]
    read = partial(text.readline, MAX_RECORD + 1)
    for number, line in enumerate(iter(read, ""), 1):
        yield number, line
        while len(line) > MAX_RECORD and not line.endswith("\n"):
            line = read()


def fault(line: str) -> str | None:
    if len(line) > MAX_RECORD:
        return TOO_LONG
    return NOT_TEXT if not line.isascii() and _UNDECODED.search(line) else None


def chunks(lines: Iterable[Line], characters: int) -> Iterator[tuple[np.ndarray, list[str]]]:
    """Line numbers and lines, about `characters` at a time."""
    numbers, held, size = [], [], 0
    for number, line in lines:
        numbers.append(number)
        held.append(line)
        size += len(line)
        if size >= characters or len(held) == BLOCK_ROWS:
            yield np.array(numbers), held
            numbers, held, size = [], [], 0
    if held:
        yield np.array(numbers), held


def json_batches(lines: Iterator[Line], layout: Layout, characters: int) -> Iterator[tuple[np.ndarray, Batch]]:
    """Batches, each with its line numbers. In a file that is one JSON array, they number its items."""
    lines = (line for line in lines if not line[1].isspace())
    first = next(lines, None)
    if first is None:
        return
    if first[1].startswith(("\udcff\udcfe", "\udcfe\udcff")):
        raise SihdError(NOT_TEXT)
    if first[1].strip() in ("[", "{") or re.match(r"\s*\[\s*(\{|\]\s*$)", first[1]):
        yield from _document(chain([first], lines), layout)
        return
    for numbers, held in chunks(chain([first], lines), characters):
        parsed = [fault(line) or parse(line) for line in held]
        for batch in to_batches(parsed, lambda row, held=held: held[row].removesuffix("\n"), layout):
            yield numbers[: batch.size], batch
            numbers = numbers[batch.size :]


def _document(lines: Iterator[Line], layout: Layout) -> Iterator[tuple[np.ndarray, Batch]]:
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
    items = document if isinstance(document, list) else [document]
    first = 1
    for batch in to_batches(list(map(as_record, items)), lambda row: dump(items[row]), layout):
        yield np.arange(first, first + batch.size), batch
        first += batch.size
