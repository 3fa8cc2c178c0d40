"""Input, read once and set aside, then handed back a few windows at a time. Files may be in any order."""

from __future__ import annotations

import mmap
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pyarrow.compute as pc

from ...transforms.rows.block import Block
from ...transforms.rows.windows import Part, Rank, Windows
from ...transforms.state.codec import pack, unpack

_HELD_BYTES = 256 << 20
# Roughly what the graph holds for a row's keys, a source's window, and a window's verdict.
_ROW_BYTES, _PART_BYTES, _WINDOW_BYTES = 200, 20_000, 400_000


@dataclass
class _Entry:
    first: int
    last: int
    content: Block | tuple[int, int]  # the block, sorted by time, or its offset and length on disk


class Spool:
    def __init__(self, windows: Windows) -> None:
        self.windows = windows
        self.entries: list[_Entry] = []
        self.size = 0
        # Nameless, so that it is gone however the process ends.
        self.file = tempfile.TemporaryFile(prefix="sihd-")  # noqa: SIM115
        self.edges: list[Rank] | None = None
        self.counts: Counter[int] = Counter()

    def add(self, block: Block) -> None:
        if (np.diff(block.times) < 0).any():
            block = block.take(np.argsort(block.times, kind="stable"))
        self.entries.append(_Entry(int(block.times[0]), int(block.times[-1]), block))
        self.size += block.nbytes + _ROW_BYTES * len(block)
        if self.size > _HELD_BYTES:  # then all of it goes to disk, which leaves the memory to the slices
            for entry in takewhile(lambda entry: isinstance(entry.content, Block), reversed(self.entries)):
                entry.content = (self.file.tell(), self.file.write(pack(entry.content)))
                self.file.seek(-self.file.tell() % mmap.ALLOCATIONGRANULARITY, 1)

    def slices(self, budget: int) -> list[range]:
        """Ranges of windows that hold about `budget` bytes each, and at least one window. Call after the last `add`."""
        self.file.flush()
        if self.windows.by_count:
            self.edges = self.windows.edges(lambda: map(self._load, self.entries))
        costs: Counter[int] = Counter()
        for block in map(self._load, self.entries):
            windows, rows = np.unique(self.windows.index(block, self.edges), return_counts=True)
            parts = np.minimum(rows, pc.count_distinct(block.keys["source"]).as_py())  # type: ignore[attr-defined]
            row_bytes = block.nbytes // len(block) + _ROW_BYTES
            self.counts.update(dict(zip(windows.tolist(), rows.tolist(), strict=True)))
            costs.update(dict(zip(windows.tolist(), (rows * row_bytes + parts * _PART_BYTES).tolist(), strict=True)))
        slices, used = [], 0
        for window, cost in sorted(costs.items()):
            used += cost + _WINDOW_BYTES
            if slices and used <= budget:
                slices[-1] = range(slices[-1].start, window + 1)
            else:
                slices.append(range(window, window + 1))
                used = cost + _WINDOW_BYTES
        return slices

    def rows(self, windows: range) -> int:
        is_dense = len(windows) < len(self.counts)
        return sum(self.counts[window] for window in (windows if is_dense else self.counts) if window in windows)

    def parts(self, windows: range) -> Iterator[Part]:
        first, last = self._times(windows)
        pieces = defaultdict(list)
        for entry in self.entries:
            if entry.first <= last and entry.last >= first:
                block = self._load(entry)
                block = block.take(slice(block.times.searchsorted(first), block.times.searchsorted(last, "right")))
                index = self.windows.index(block, self.edges)
                inside = (index >= windows.start) & (index < windows.stop)
                pieces[block.columns].append(block if inside.all() else block.take(np.flatnonzero(inside)))
        for blocks in pieces.values():
            # Each piece of shuffled input holds a few rows of every window: joined, they give fewer, larger parts.
            ends = np.array([block.times[[0, -1]] for block in blocks if len(block)])
            scattered = len(ends) and np.diff(ends).sum(dtype=object) > 2 * int(np.ptp(ends))
            for block in [Block.concat(blocks)] if scattered else blocks:
                yield from self.windows.split(block, self.edges)

    def _times(self, windows: range) -> tuple[int, int]:
        if self.edges is None:
            return self.windows.grid.start(windows.start), self.windows.grid.start(windows.stop) - 1
        bounds = [-(1 << 63), *(edge[0] for edge in self.edges), (1 << 63) - 1]
        return bounds[windows.start], bounds[windows.stop]

    def _load(self, entry: _Entry) -> Block:
        if isinstance(entry.content, Block):
            return entry.content
        offset, length = entry.content
        # Mapped, so that only the rows that are used are read.
        return unpack(memoryview(mmap.mmap(self.file.fileno(), length, offset=offset, access=mmap.ACCESS_READ)))
