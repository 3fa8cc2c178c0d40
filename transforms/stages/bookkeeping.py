"""Columns that say which row this is, and measure nothing: counters, clocks and unique ids."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...algorithms.base import Record
from .names import MAX_COLUMNS

ENOUGH = 20  # cells, after which a column's behaviour speaks for itself
COUNTER, CLOCK, UNIQUE = "a row counter", "a clock", "a unique id"

_THING = "row|line|record|sample|reading|seq|sequence|serial|message|msg|event|frame|packet"
_COUNTER_NAME = re.compile(
    rf"({_THING})( (index|idx|no|nr|num|number|count|counter))?|(.* )?(id|uuid|guid)|index|idx|counter|#"
    rf"|({_THING})(id|no|num)|unnamed ?\d*|index level \d+|level 0"
)
_CLOCK_NAME = re.compile(
    r"(.* )?(timestamp|datetime|epoch)( .*)?|(time|date|ts|elapsed|elapsed time|uptime)( (s|sec|seconds|ms|us|ns))?"
)
_MOMENT_NAME = re.compile(r"(.* )?(time|date|ts|at|created|updated|received|unix|utc)( .*)?")
_DATE_OR_TIME = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d?[ -][A-Za-z]{3,9}[ -]\d{4})"
    r"([ T,].*)?|\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[APap][Mm])?|[0-2]\d\.[0-5]\d\.[0-5]\d"
)
_RANDOM_ID = re.compile(r"[0-9a-fA-F-]{16,}")


@lru_cache(maxsize=MAX_COLUMNS)
def _words(name: str) -> str:
    """rowId, ROW_ID and meta.row-id all end in `row id`."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


@dataclass(frozen=True)
class Suspect(Record):
    """A number column that has behaved like a counter or a clock in all its cells so far."""

    cells: int
    last: float
    step: float  # 0 until there are two cells
    verdict: str | None  # it is still a feature while this is None


@lru_cache(maxsize=64)
def _named_for_time(names: tuple[str, ...]) -> np.ndarray:
    return np.array([_CLOCK_NAME.fullmatch(_words(name)) is not None for name in names], bool)


def may_count(names: tuple[str, ...], values: np.ndarray) -> list[int]:
    """The columns worth a closer look. The others are measurements."""
    head = values[:256]
    fractional = (np.abs(head - np.rint(head)) > 0).any(axis=0)  # float32 has no fractions as large as a Unix time
    return np.flatnonzero(~fractional | _named_for_time(names)).tolist()


def examine(name: str, cells: np.ndarray, times: np.ndarray, past: Suspect | None) -> Suspect | None:
    """None once a number column has shown itself to be a measurement. `cells` are float32, in time order."""
    if past and past.verdict and past.cells >= ENOUGH:
        return past
    present = cells == cells
    if not present.any():
        return past
    cells, times = cells[present].astype(np.float64), times[present]
    count = len(cells) + (past.cells if past else 0)
    series = np.append(past.last, cells) if past else cells
    steps, words = np.diff(series), _words(name)

    def mostly(holds: np.ndarray) -> bool:
        return bool(np.count_nonzero(holds) >= 0.9 * len(holds))

    for per_second in (1, 1e3, 1e6, 1e9) if cells[-1] > 6e8 else ():
        seconds = cells / per_second
        named = _CLOCK_NAME.fullmatch(words) or (_MOMENT_NAME.fullmatch(words) and np.ptp(series) < 1e8 * per_second)
        if mostly((seconds > 6e8) & (seconds < 4e9)) and (named or mostly(abs(seconds - times / 1e6) < 86_400)):
            return Suspect(count, float(cells[-1]), 0.0, CLOCK)
    if _CLOCK_NAME.fullmatch(words) and mostly(steps >= 0):
        return Suspect(count, float(cells[-1]), 0.0, CLOCK)
    if (cells != np.round(cells)).any():
        return None

    gaps = np.diff(np.sort(series))
    # Past 2**24, float32 makes neighbouring ids equal.
    if _COUNTER_NAME.fullmatch(words) and (mostly(gaps > 0) or mostly(steps > 0) or cells.min() > 2**24):
        return Suspect(count, float(cells[-1]), 0.0, COUNTER)
    if not len(steps):
        return Suspect(count, float(cells[-1]), 0.0, None)
    # With no telling name, only even steps give a counter away: a meter rises too, but unevenly.
    for differences in (steps, gaps):
        step = past.step if past and past.step else float(np.sort(differences)[len(differences) // 2])
        if step > 0 and np.count_nonzero(differences == step) >= 0.98 * len(differences):
            return Suspect(count, float(cells.max()), step, COUNTER if count >= ENOUGH else None)
    return None


def text_verdict(name: str, texts: Collection[str], cells: int, different: int) -> str | None:
    """Why a text column is no feature, going by some of its texts and how many of all its cells differ."""
    if sum(_DATE_OR_TIME.fullmatch(text) is not None for text in texts) > len(texts) / 2:
        return CLOCK
    if different < 0.95 * cells:
        return None
    numbered = cells > 2 and all(re.search(r"\d", text) for text in texts)
    named = _COUNTER_NAME.fullmatch(_words(name))
    return UNIQUE if cells >= ENOUGH or numbered or named or all(map(_RANDOM_ID.fullmatch, texts)) else None
