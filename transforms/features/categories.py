"""Whether a column that has held text is a number column, no feature, or one indicator a category."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record, stable_hash
from ...algorithms.columns import MAX_CATEGORIES, indicator
from ..io.readers.cells import number
from ..rows.arrow import pc
from ..rows.block import Block, as_written
from .id_columns import ENOUGH, UNIQUE, is_certain_id, reason_to_leave_out, words_of

_REMEMBERED = 4 * MAX_CATEGORIES
_LONGEST_CATEGORY = 200
_INDICATORS, _INDICATORS_A_COLUMN = 1024, 4  # that a window may have however long it is; the greater holds
_FEW_NUMBERS = 3, 10  # different ones that may still be the codes of categories: with a fraction, and whole
# What historians and gateways write in place of a reading, with any words for what has failed.
_FAILED = (
    "time ?out|timed out|bad|fail(ed|ure)?|fault|err(or)?|invalid|uncertain|stale|missing|unavailable|unknown|undefined"
    "|off ?line|disconnected|shut(down)?|(over|under) ?(range|flow)|calibrating|los[st]|pt created|scan off|configure"
    "|no ?(data|sample|result|value|signal|reading|response|comms?)|not (connect(ed)?|available)|out of (serv.*|range)"
)
_PART = "i o|io|comms?|(no )?communication|sensor|device|probe|signal|input|quality|data|total|read|calc|intf|arc"
_STATUS = re.compile(rf"(({_PART}) )*({_FAILED})( ({_PART}|{_FAILED}))*")
_STATE_NAME = re.compile("(.* )?(state|status|mode|quality|result|type|kind)")  # whose categories such words are


@dataclass(frozen=True)
class TextColumnState(Record):
    """What a column that has held text has held so far."""

    numbers: int = 0  # cells
    texts: int = 0
    different: int = 0  # cells that were unlike all those remembered
    seen: tuple[str, ...] = ()  # the categories, and then other texts that are remembered
    categories: int = 0  # how many of `seen` have an indicator
    reason: str | None = None  # to leave it out
    is_id: bool = False  # for good, however often its texts come again


class Coded(NamedTuple):
    """A text column's cells in one window."""

    codes: np.ndarray  # [row], and -1 for missing
    categories: dict[str, int]  # each indicator's code, which no row need have

    def indicators(self) -> np.ndarray:
        """[row, category]"""
        ones = (self.codes[:, None] == np.array([*self.categories.values()], np.intp)).astype(np.float32)
        ones[self.codes < 0] = np.nan
        return ones


def as_words(numbers: np.ndarray | None, texts: pa.Array) -> pa.Array:
    """All the cells of a text column, including those that spell numbers."""
    if numbers is None:
        return texts
    return pc.coalesce(texts, pa.array(as_written(numbers), from_pandas=True).cast(pa.string()))


def are_measured(numbers: np.ndarray, words: int) -> bool:
    """Whether numbers, among so many different words, vary as readings do and the codes of categories do not."""
    different = np.unique(numbers[~np.isnan(numbers)])
    return len(different) > max(words, _FEW_NUMBERS[bool((different == np.rint(different)).all())])


def _stand_for_readings(texts: list[str], name: str) -> bool:
    """Whether all are statuses, such as Sensor Fault, COMM_FAIL or BadNoCommunication."""
    return all(_STATUS.fullmatch(words_of(text)) for text in texts) and not _STATE_NAME.fullmatch(words_of(name))


def read_words(
    name: str, past: TextColumnState, block: Block, room: int, wanted: bool, notes: list[str]
) -> tuple[TextColumnState, Coded | None]:
    """The column's new state, and its cells: None if it is a number column. One that is `wanted` is a feature."""
    numbers, texts = block.cells(name)
    found = np.empty(0) if numbers is None else numbers[~np.isnan(numbers)]
    codes, spelt = _coded(texts)
    voting = int(np.count_nonzero(codes >= 0))
    if (len(found) or past.numbers) and "None" in spelt:  # Python's spelling of missing
        voting -= pc.sum(pc.equal(texts, "None")).as_py()
    now = replace(past, numbers=past.numbers + len(found), texts=past.texts + voting)
    is_number = past.numbers >= max(ENOUGH, past.texts) or now.numbers >= now.texts
    is_down = not is_number and not past.seen and _stand_for_readings(spelt, name)
    if is_down and not now.numbers and not wanted:
        notes.append(f"{name} has held only a status such as Bad or Timeout, so its cells count as missing")
        return now, Coded(codes, {})
    if not is_number and len(found):
        earlier = {text: number(text, "point") for text in past.seen}
        words = {*spelt, *(text for text, value in earlier.items() if value is None)}
        if are_measured(np.append(as_written(found), np.array([*earlier.values()], float)), len(words)):
            now, is_number = TextColumnState(max(ENOUGH, now.numbers)), True
    if is_number or (is_down and now.numbers):
        if set(spelt) - {"None"}:
            notes.append(f"{name} is a number column, so its cells of other text count as missing")
        return TextColumnState(now.numbers, now.texts), None

    if len(found):
        codes, spelt = _coded(as_words(numbers, texts))
    counts = dict(zip(spelt, np.bincount(codes[codes >= 0], minlength=len(spelt)).tolist(), strict=True))
    categories = past.seen[: past.categories]
    others = sorted(counts.keys() - set(categories), key=lambda text: (-counts[text], text))
    different = past.different + len(counts.keys() - set(past.seen))
    seen = tuple(dict.fromkeys((*categories, *others[:_REMEMBERED], *past.seen)))[:_REMEMBERED]
    cells, reason = now.numbers + now.texts, past.reason
    if spelt and not past.is_id:
        reason = reason_to_leave_out(name, seen[:ENOUGH], cells, different, past.reason)
    if reason and not wanted:
        notes.append(f"{name} is {reason}, so it is not a feature")
        is_id = past.is_id or (reason == UNIQUE and is_certain_id(cells, different))
        return TextColumnState(now.numbers, now.texts, different, seen, 0, reason, is_id), Coded(codes, {})
    if past.reason and not wanted:
        notes.append(f"{name} turned out not to be {past.reason}, and is a feature from then on")

    categories = seen[: max(len(categories), min(len(categories) + len(others), MAX_CATEGORIES, room))]
    if not counts.keys() <= set(categories):
        notes.append(f"{name} has more than {len(categories)} categories, so its rarer ones are not told apart")
    plain = {text: unicodedata.normalize("NFKC", text).casefold() for text in categories}
    if len({"".join(filter(str.isalnum, plain[text])) or text for text in categories}) < len(categories):
        notes.append(f"{name} has categories that differ only in letter case or punctuation, and they are kept apart")
    code = {text: place for place, text in enumerate(spelt)}
    own = {indicator(name, text): code.get(text, len(spelt)) for text in categories}
    return TextColumnState(now.numbers, now.texts, different, seen, len(categories)), Coded(codes, own)


def affordable(columns: list[Coded], spare: int, notes: list[str]) -> list[Coded]:
    """The columns with as many indicators as there is room for, which is `spare` or the least that any window has.

    They take turns, each with its commonest category first. Of those that are about as common, the lowest hash goes
    first, so that sources and windows choose alike.
    """
    room = max(spare, _INDICATORS, _INDICATORS_A_COLUMN * len(columns))
    if sum(len(column.categories) for column in columns) <= room:
        return columns
    turns = []
    for codes, categories in filter(lambda column: column.categories, columns):
        shares = np.bincount(codes[codes >= 0], minlength=max(categories.values()) + 1) / len(codes)
        with np.errstate(divide="ignore"):
            bands = np.floor(np.log(0.7 / shares) / np.log(4)).tolist()  # no edge is at a round share such as 1/64
        own = sorted((bands[code], stable_hash(feature), feature) for feature, code in categories.items())
        turns += [(turn, *category) for turn, category in enumerate(own)]
    turns.sort()
    if any(band < np.inf for _, band, _, _ in turns[room:]):
        notes.append("the text columns have too many categories in all, so the rarer ones are not told apart")
    kept = {feature for *_, feature in turns[:room]}
    return [Coded(codes, {f: code for f, code in own.items() if f in kept}) for codes, own in columns]


def _coded(words: pa.Array) -> tuple[np.ndarray, list[str]]:
    coded = pc.utf8_slice_codeunits(words, 0, _LONGEST_CATEGORY).dictionary_encode()
    return coded.indices.fill_null(-1).to_numpy(), coded.dictionary.to_pylist()
