"""The rows of a live stream's open windows, kept in the output folder.

A window may be far longer than a broker waits for an acknowledgement, so rows are stored here first. A segment is
written once and never changed. The `JournalPosition` says which of its rows are still waiting.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....algorithms.base import Record
from ....transforms.io.folder import PRIVATE, Folder
from ....transforms.rows.block import Block, Rejects
from ....transforms.state.codec import pack, unpack
from ....transforms.streaming.time_summary import TimeSummary
from ....transforms.streaming.watermark import Watermark

JOURNAL = f"{PRIVATE}/journal"
EARLIEST = -(1 << 63)
_PLAN = f"{JOURNAL}/plan"
_REMEMBERED, _UNSURE = 100_000, 20_000  # message ids
_SMALL_BYTES, _MOST_SMALL = 256 << 10, 200
_ROW_BYTES = 200  # of keys


@dataclass(frozen=True)
class Segment(Record):
    block: Block | None
    rejects: list[Rejects] = field(default_factory=list)
    times: TimeSummary | None = None
    messages: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # hashes of their ids
    deletes: int = 0


@dataclass(frozen=True)
class PendingRows(Record):
    """The rows of a segment that are in no output yet."""

    file: str
    mask: np.ndarray  # packed bits
    rows: int
    size: int
    first: int
    last: int


@dataclass
class JournalPosition(Record):
    watermark: Watermark
    window: int | None = None  # the first that has not been written
    ripe: int = EARLIEST  # rows before this time are due
    far_ahead: tuple[int, ...] = ()  # and so are the rows of these steps of the watermark, to be refused
    flush: bool = False  # a counted window is due even if it is not full
    budget: int = 0  # of the planned slice, in bytes
    commits: int = 0
    segments: int = 0
    waiting: list[PendingRows] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)  # segments whose rejects are in no output yet
    unheard: list[TimeSummary] = field(default_factory=list)
    seen: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # the latest messages
    unsure: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # those perhaps not acknowledged
    deletes: int = 0  # that no commit has counted yet


class SelectedRows(NamedTuple):
    file: str
    rows: np.ndarray
    block: Block


class Journal:
    """Work goes: `plan`, write the output, `save`, commit the saved name, `tidy`.

    After a crash the plan is carried out again, before `recover` adds anything to it, and so writes the same files.
    """

    def __init__(self, folder: Folder, saved: str | None, start: JournalPosition) -> None:
        self.folder, self.saved = folder, saved
        self.position: JournalPosition = unpack(folder.read(saved)) if saved else start
        plan = unpack(folder.read(_PLAN)) if folder.exists(_PLAN) else None
        self.is_planned = plan is not None and plan.commits == self.position.commits
        if plan is not None and self.is_planned:
            self.position = plan
        self._seen = dict.fromkeys(self.position.seen.tolist())
        self._unsure = set(self.position.unsure.tolist())
        self._files = set(folder.list(JOURNAL))

    def recover(self) -> None:
        """Take in the segments that were written after the position was."""
        while (name := self._next_name()) in self._files:
            self._take_in(name, self._load(name))
        self.doubt(list(self._seen)[-_UNSURE // 4 :])

    def has(self, message: int) -> bool:
        return message in self._seen or message in self._unsure

    def doubt(self, messages: Sequence[int]) -> None:
        """These may come again after any number of others."""
        new = [message for message in messages if message not in self._unsure]
        self.position.unsure = np.append(self.position.unsure, np.array(new, np.int64))[-_UNSURE:]
        self._unsure = set(self.position.unsure.tolist())

    def append(self, segment: Segment) -> None:
        self._write(name := self._next_name(), segment)
        self._take_in(name, segment)

    @property
    def size(self) -> int:
        return sum(waiting.size for waiting in self.position.waiting)

    @property
    def is_untidy(self) -> bool:
        return len(self._files) > len(self.position.waiting) + _MOST_SMALL or len(self._small()) > _MOST_SMALL

    def rejects(self) -> Iterator[Rejects]:
        for name in self.position.refused:
            yield from self._load(name).rejects

    def pick(self, start: int, end: int) -> list[SelectedRows]:
        """The waiting rows of a half-open range of time."""
        picks = []
        for waiting in self.position.waiting:
            if waiting.first < end and waiting.last >= start:
                block, mask = self._rows(waiting)
                if len(rows := np.flatnonzero(mask & (block.times >= start) & (block.times < end))):
                    picks.append(
                        SelectedRows(waiting.file, rows, block if len(rows) == len(block) else block.take(rows))
                    )
        return picks

    def drop(self, picks: Sequence[SelectedRows]) -> None:
        taken, kept = {pick.file: pick.rows for pick in picks}, []
        for waiting in self.position.waiting:
            if waiting.file not in taken:
                kept.append(waiting)
            elif len(taken[waiting.file]) < waiting.rows:
                block, mask = self._rows(waiting)
                mask[taken[waiting.file]] = False
                kept.append(_waiting(waiting.file, block, mask))
        self.position.waiting = kept

    def time_holding(self, budget: int, end: int) -> int:
        """About the time, no later than `end`, before which `budget` bytes of rows wait."""
        spans = [(w.first, min(w.last + 1, end), w.size) for w in self.position.waiting if w.first < end]
        first, stop, size = np.array(spans, float).reshape(-1, 3).T
        if size.sum() <= budget:
            return end
        times = range(int(first.min()), end)
        share = lambda time: np.clip((time - first) / np.maximum(stop - first, 1), 0, 1)  # noqa: E731
        return times.start + bisect_left(times, budget, key=lambda time: size @ share(time))

    def plan(self) -> None:
        self.position.seen = np.fromiter(self._seen, np.int64)[-_REMEMBERED:]
        if len(self._seen) > 1.2 * _REMEMBERED:
            self._seen = dict.fromkeys(self.position.seen.tolist())
        self._write(_PLAN, self.position)

    def save(self) -> str:
        position = self.position
        position.commits += 1
        if len(small := self._small()) > _MOST_SMALL:
            block = Block.concat([block.take(np.flatnonzero(mask)) for block, mask in map(self._rows, small)])
            self._write(name := f"{JOURNAL}/{position.commits:012d}.merged", Segment(block))
            position.waiting = [w for w in position.waiting if w.size >= _SMALL_BYTES] + [_waiting(name, block)]
        self.saved = f"{JOURNAL}/{position.commits:012d}.position"
        self._write(self.saved, position)
        return self.saved

    def tidy(self) -> None:
        needed = {_PLAN, self.saved, *self.position.refused, *(waiting.file for waiting in self.position.waiting)}
        unread = {name for name in self._files if name.endswith(".segment") and name >= self._next_name()}
        self.folder.delete(spent := self._files - needed - unread)
        self._files -= spent

    def _next_name(self) -> str:
        return f"{JOURNAL}/{self.position.segments:012d}.segment"

    def _small(self) -> list[PendingRows]:
        return [waiting for waiting in self.position.waiting if waiting.size < _SMALL_BYTES]

    def _take_in(self, name: str, segment: Segment) -> None:
        self.position.deletes += segment.deletes
        position = self.position
        position.segments += 1
        self._seen.update(dict.fromkeys(segment.messages.tolist()))
        if segment.block is not None:
            position.waiting.append(_waiting(name, segment.block))
        if segment.rejects:
            position.refused.append(name)
        if segment.times is not None:
            position.unheard.append(segment.times)

    def _write(self, name: str, record: Record) -> None:
        self.folder.write(name, pack(record), durable=True)
        self._files.add(name)

    def _load(self, name: str) -> Segment:
        if not self.folder.is_local:
            return unpack(self.folder.read(name))
        with pa.memory_map(self.folder.path(name)) as file:  # so that only the rows that are used are read
            return unpack(memoryview(file.read_buffer()))

    def _rows(self, waiting: PendingRows) -> tuple[Block, np.ndarray]:
        block = self._load(waiting.file).block
        assert block is not None
        return block, np.unpackbits(waiting.mask, count=len(block)).astype(bool)


def _waiting(file: str, block: Block, mask: np.ndarray | None = None) -> PendingRows:
    mask = np.ones(len(block), bool) if mask is None else mask
    times = block.times[mask]
    size = len(times) * (block.nbytes // len(block) + _ROW_BYTES)
    return PendingRows(file, np.packbits(mask), len(times), size, int(times.min()), int(times.max()))
