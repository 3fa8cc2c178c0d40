"""Phrases that the messages of every layer share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from difflib import get_close_matches


def suggestion(word: str, known: Iterable[str], show: Callable[[str], str] = str) -> str:
    """The end of a message about an unknown name. It is empty if no known name is near."""
    spelt = {name.casefold(): name for name in known}
    close = get_close_matches(word.casefold(), spelt, 1)
    return f": did you mean {show(spelt[close[0]])}?" if close else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shortened(text: str, length: int) -> str:
    """Names that are alike tend to differ at their ends, so the middle goes."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[len(text) - (length - 1) // 2 :]}"
