"""Which window a row belongs to. Windows are numbered: by time since 1970, or by count from the first row."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record
from ...common.errors import SihdError
from ..io.chunking import grouped
from .block import Block
from .grid import DAY, FROM_EPOCH, HOUR, SECOND, WEEK, Grid

JOINED = "joined"
_UNITS = {"ms": 1000, "s": SECOND, "m": 60 * SECOND, "h": HOUR, "d": DAY, "w": WEEK}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|msec|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)(?![a-z])\s*"

Rank = tuple[int, int, str, str]  # time, then the id as a number would sort, then the source


def duration(text: str, flag: str) -> int:
    """Microseconds in `90s`, `10m` or `1h30m`."""
    if text != "0" and not re.fullmatch(f"(?:{_PART})+", text):
        rows = f", or a count such as {text}rows" if text.isdigit() and flag == "window" else ""
        raise SihdError(f"--{flag} {text!r} is not a length of time such as 30s, 10m, 1h or 1d{rows}")
    parts = (float(number) * _UNITS.get(unit[:2], _UNITS[unit[0]]) for number, unit in re.findall(_PART, text))
    return 1000 * round(sum(parts) / 1000)


def spelt(length: int) -> str:
    """A length of time as `duration` reads it."""
    return next(f"{length // size}{unit}" for unit, size in reversed(_UNITS.items()) if not length % size)


@dataclass(frozen=True)
class Part(Record):
    """Some rows of one source in one window."""

    source: str
    window: int
    block: Block


@dataclass(frozen=True)
class Windows:
    """A sliding window is `span` steps long. A row is clustered once, in the window that its step ends."""

    step: int  # microseconds, or rows
    span: int = 1
    by_count: bool = False
    joined: bool = False  # all sources are one, named JOINED
    zone: str = FROM_EPOCH

    @cached_property
    def grid(self) -> Grid:
        """The steps on the engine's clock. Counted windows have no time of their own, and get a second each."""
        return Grid(SECOND) if self.by_count else Grid.of(self.step, self.zone)

    def start(self, window: int) -> int:
        return self.grid.start(window + 1 - self.span)

    def end(self, window: int) -> int:
        return self.grid.start(window + 1)

    def name(self, window: int) -> str:
        """A file name that sorts in window order. It is in UTC, since a local time can come twice."""
        if self.by_count:
            return f"{window:010d}"
        unit = "ms" if self.step % SECOND else "s"
        return re.sub("[-:]", "", np.datetime_as_string(np.datetime64(self.grid.start(window), "us"), unit)) + "Z"

    def index(self, block: Block, edges: list[Rank] | None = None) -> np.ndarray:
        """Each row's window. Counted windows need the `edges` of the whole input."""
        if not self.by_count:
            return self.grid.number(block.times)
        assert edges is not None
        edge_times = np.array([edge[0] for edge in edges], np.int64)
        windows = np.searchsorted(edge_times, block.times)
        tied = np.flatnonzero(np.isin(block.times, edge_times))
        windows[tied] = [bisect_right(edges, rank) for rank in _ranks(block, tied)]
        return windows

    def edges(self, blocks: Callable[[], Iterable[Block]]) -> list[Rank]:
        """The first row of each counted window but the first. Goes through `blocks()` twice."""
        times = np.sort(np.concatenate([np.empty(0, np.int64), *(block.times.copy() for block in blocks())]))
        cuts = np.arange(self.step, len(times), self.step)
        ranks = (rank for block in blocks() for rank in _ranks(block, np.isin(block.times, times[cuts]).nonzero()[0]))
        tied = grouped(sorted(ranks), lambda rank: rank[0])
        places = cuts - np.searchsorted(times, times[cuts])
        return [tied[time][place] for time, place in zip(times[cuts].tolist(), places, strict=True)]

    def split(self, block: Block, edges: list[Rank] | None = None) -> Iterator[Part]:
        if not len(block):
            return
        named = pa.repeat(JOINED, len(block)) if self.joined else block.keys["source"].combine_chunks()
        coded = named.dictionary_encode()
        sources, windows = coded.indices.to_numpy(), self.index(block, edges)
        order = np.lexsort((sources, windows))
        if (np.diff(order) != 1).any():
            block, sources, windows = block.take(order), sources[order], windows[order]
        cuts = np.flatnonzero((np.diff(sources) != 0) | (np.diff(windows) != 0)) + 1
        names = coded.dictionary.to_pylist()
        for first, last in pairwise([0, *cuts.tolist(), len(block)]):
            yield Part(names[sources[first]], int(windows[first]), block.take(slice(first, last)))


def _ranks(block: Block, rows: np.ndarray) -> list[Rank]:
    block = block.without_cells().take(rows)
    keys = zip(block.times.tolist(), block.keys["id"].to_pylist(), block.keys["source"].to_pylist(), strict=True)
    return [(time, len(id_), id_, source) for time, id_, source in keys]
