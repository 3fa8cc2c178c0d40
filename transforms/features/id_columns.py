"""Columns that say which row this is, and measure nothing: counters, clocks and unique ids."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...algorithms.base import Record
from ...algorithms.columns import MAX_CATEGORIES
from ..rows.column_names import MAX_COLUMNS

ENOUGH = 20  # cells, after which a column's behaviour speaks for itself
_RECENT = 100  # cells by which a column is judged, unless its window has more
_ONCE = 0.75  # the least share of an id's cells that differ, since messages are sent again
_UNIX_SECONDS = 6e8, 4e9  # 1989 to 2096
COUNTER, CLOCK, UNIQUE = "a row counter", "a clock", "a unique id"

_THING = "row|line|record|sample|reading|seq|sequence|serial|message|msg|event|frame|packet"
_COUNTER_NAME = re.compile(
    rf"({_THING})( (index|idx|no|nr|num|number|count|counter))?|(.* )?(id|uuid|guid)|index|idx|counter|#"
    rf"|({_THING})(id|no|num)|unnamed ?\d*|index level \d+|level 0"
)
_MOMENT = "(.* )?(timestamp|datetime|at|ts|unix|utc)|date|epoch|created|updated"
_MOMENT_NAME = re.compile(rf"({_MOMENT})( (s|sec|seconds|ms|us|ns))?")
_CLOCK_NAME = re.compile(rf"({_MOMENT}|time|elapsed|elapsed time|uptime)( (s|sec|seconds|ms|us|ns))?")
_DATE_OR_TIME = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d?[ -][A-Za-z]{3,9}[ -]\d{4})"
    r"([ T,].*)?|\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[APap][Mm])?|[0-2]\d\.[0-5]\d\.[0-5]\d"
)
_RANDOM_ID = re.compile(r"[0-9a-fA-F-]{16,}")


@lru_cache(maxsize=MAX_COLUMNS)
def words_of(name: str) -> str:
    """rowId, ROW_ID and meta.row-id all end in `row id`."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


@dataclass(frozen=True)
class IdColumnEvidence(Record):
    """A number column that behaved like a counter or a clock from its first cell on."""

    cells: int = 0
    last: float = 0.0
    step: float = 0.0  # 0 until there are two cells
    reason: str | None = None  # to leave it out
    support: float = 1.0  # the share of its recent cells that behave so
    time: int | None = None  # of the last cell's row


class _Sign(NamedTuple):
    """Evidence that a column measures nothing."""

    reason: str
    share: float  # of the window's cells that show it
    cells: int = 1  # that the column must have had
    support: float = 0.9  # that it must have


@lru_cache(maxsize=64)
def _named_for_time(names: tuple[str, ...]) -> np.ndarray:
    return np.array([_CLOCK_NAME.fullmatch(words_of(name)) is not None for name in names], bool)


def may_count(names: tuple[str, ...], values: np.ndarray) -> list[int]:
    """The columns worth a closer look. The others are measurements."""
    head = values[:256]
    fractional = ((np.abs(head - np.rint(head)) > 0) & (head < _UNIX_SECONDS[0])).any(axis=0)
    return np.flatnonzero(~fractional | _named_for_time(names)).tolist()


def examine(name: str, cells: np.ndarray, times: np.ndarray, past: IdColumnEvidence | None) -> IdColumnEvidence | None:
    """Judge a column again by a window's cells, in time order. None if it is a measurement from early on."""
    present = ~np.isnan(cells)
    if not present.any():
        return past
    cells, times, past = cells[present].astype(np.float64), times[present], past or IdColumnEvidence()
    cells, times = _without_copies(cells, times)
    series = np.append(past.last, cells) if past.cells else cells
    steps, gaps = np.diff(series), np.diff(np.sort(series))
    rises = np.sort(gaps[gaps > 0])
    step = past.step or (float(rises[len(rises) // 2]) if len(rises) else 0.0)
    signs = [*_clock_signs(words_of(name), series, times if past.time is None else np.append(past.time, times))]
    if _share(cells == np.rint(cells)) >= 0.9:
        if _COUNTER_NAME.fullmatch(words_of(name)):  # past 2**53, neighbouring ids are read as equal
            differ = max(_share(gaps > 0), _share(steps > 0), _share(cells > 2**53))
            signs.append(_Sign(COUNTER, differ, support=_ONCE if past.reason and past.cells >= ENOUGH else 0.9))
        # Only even steps give a counter away, as a meter rises too. Once known, it may skip the rows that were lost.
        even = max(_share(steps == step), _share(gaps == step)) if step or not len(steps) else 0.0
        signs.append(_Sign(COUNTER, max(even, _share(steps > 0) if past.reason else 0.0), ENOUGH, 0.98))
    sign = max(signs, key=lambda sign: sign.share - sign.support, default=_Sign(COUNTER, 0.0))

    count, earlier = past.cells + len(cells), min(past.cells, max(0, _RECENT - len(cells)))
    support = (earlier * past.support + len(cells) * sign.share) / (earlier + len(cells))
    holds = support >= sign.support
    if not holds and past.cells < ENOUGH:
        return None
    reason = (past.reason or sign.reason) if holds and count >= sign.cells else None
    return IdColumnEvidence(count, float(cells.max()), step, reason, support, int(times[-1]))


def _without_copies(cells: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A message that is sent again repeats its cell: at the same time, or later if it is stamped on arrival."""
    _, firsts, same = np.unique(cells, return_index=True, return_inverse=True)
    is_copy = firsts[same] != np.arange(len(cells))
    if len(firsts) < _ONCE * len(cells):  # too many for that, unless they are few and their times repeat too
        is_copy &= (times[firsts[same]] == times) & (len(cells) < ENOUGH)
    return cells[~is_copy], times[~is_copy]


def _clock_signs(words: str, cells: np.ndarray, times: np.ndarray) -> Iterator[_Sign]:
    """`times` are those of the last of the cells' rows."""
    if _CLOCK_NAME.fullmatch(words):
        yield _Sign(CLOCK, _share(np.diff(cells) >= 0))
    if cells.max() > _UNIX_SECONDS[0]:
        seconds = cells / np.select([cells < 1e11, cells < 1e14, cells < 1e17], [1, 1e3, 1e6], 1e9)
        if _MOMENT_NAME.fullmatch(words):
            yield _Sign(CLOCK, _share((seconds > _UNIX_SECONDS[0]) & (seconds < _UNIX_SECONDS[1])))
        # A clock advances with the rows' times, so its lag behind them varies less than half as much as they do.
        lags = seconds[-len(times) :] - times / 1e6
        is_steady = abs(lags - np.median(lags)) <= np.median(abs(times - np.median(times))) / 2e6
        yield _Sign(CLOCK, _share(is_steady & (abs(lags) < 86_400)), cells=2)


def _share(holds: np.ndarray) -> float:
    return np.count_nonzero(holds) / len(holds) if len(holds) else 1.0


def reason_to_leave_out(name: str, texts: Collection[str], cells: int, different: int, past: str | None) -> str | None:
    """Why a text column is no feature, going by some of its texts and how many of all its cells differ."""
    if sum(_DATE_OR_TIME.fullmatch(text) is not None for text in texts) > len(texts) / 2:
        return CLOCK
    numbered = cells > 2 and 2 * sum(re.search(r"\d", text) is not None for text in texts) > len(texts)
    looks_so = numbered or _COUNTER_NAME.fullmatch(words_of(name)) or all(map(_RANDOM_ID.fullmatch, texts))
    stays = past == UNIQUE and 2 * different > cells
    return UNIQUE if stays or is_certain_id(cells, different) or (looks_so and different >= _ONCE * cells) else None


def is_certain_id(cells: int, different: int) -> bool:
    return cells >= ENOUGH and different >= (_ONCE if different > MAX_CATEGORIES else 0.95) * cells
