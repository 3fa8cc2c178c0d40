"""The lines of a text file."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from functools import partial
from typing import IO

from ...settings.layout import MAX_RECORD, Layout

Line = tuple[int, str]  # its number from 1, and its text with any line end as \n

NOT_TEXT = "not valid text: pass --encoding, such as cp1252 or utf-16"
NOTHING = "it is empty, so writing it failed or has not finished"
TOO_LONG = f"longer than {MAX_RECORD:,} characters, which is the limit"
_UNDECODED = re.compile("[\udc80-\udcff]")


def read_lines(stream: IO[bytes], layout: Layout) -> Iterator[Line]:
    """A line past the limit comes in pieces of one character more than it. Those after the first have the number 0."""
    text = io.TextIOWrapper(stream, layout.encoding or "utf-8-sig", "surrogateescape")  # type: ignore[type-var]
    text._CHUNK_SIZE = 1 << 18  # type: ignore[attr-defined]
    read = partial(text.readline, MAX_RECORD + 1)
    for number, line in enumerate(iter(read, ""), 1):
        yield number, line
        while len(line) > MAX_RECORD and not line.endswith("\n"):
            yield 0, (line := read())


def fault(line: str) -> str | None:
    if len(line) > MAX_RECORD:
        return TOO_LONG
    return NOT_TEXT if not line.isascii() and _UNDECODED.search(line) else None
