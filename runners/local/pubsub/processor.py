"""A live stream on one machine: messages go into the journal, and each window that is due goes through the graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ....algorithms.base import stable_hash
from ....algorithms.numeric.threads import CORES
from ....transforms.io.folder import write_rejects
from ....transforms.io.readers.messages import Message
from ....transforms.io.receipt import Receipt
from ....transforms.rows.block import Block, Rejects
from ....transforms.rows.grid import SECOND, Grid
from ....transforms.rows.rejects import reject
from ....transforms.rows.windows import Part
from ....transforms.stages.options import GraphOptions
from ....transforms.state.checkpoint import Checkpoint
from ....transforms.streaming.arrivals import FAR_AHEAD, REPEATS, receive
from ....transforms.streaming.watermark import Watermark
from ...live import StreamTask
from ..graph import build_graph, run_graph
from .journal import EARLIEST, Journal, JournalPosition, Segment, SelectedRows

# Takes the states, what was written, the first window that was not, and the name of the journal's position.
Commit = Callable[[Checkpoint, Receipt, int | None, str], None]

_OPTIONS = GraphOptions(repeats=REPEATS, shards=1, threads=CORES)
_REJECTS_WAIT = 5 * SECOND  # for others, or for a window, to share a commit with
_PAUSES = 10  # a counted window closes unfilled after a silence of this many usual gaps between messages


class StreamProcessor:
    """It has no clock and no broker of its own. Times are in microseconds."""

    def __init__(self, task: StreamTask, saved: str | None, commit: Commit, budget: int) -> None:
        self.task, self.commit = task, commit
        self.settings, self.windows, self.checkpoint = task.settings, task.settings.windows, task.checkpoint
        watermark = task.watermark()
        if self.windows.by_count:  # the watermark then says only which rows can be put in order
            watermark = Watermark(Grid(max(watermark.lateness // 4, SECOND)), watermark.lateness, watermark.quiet)
        self.journal = Journal(task.folder, saved, JournalPosition(watermark, task.until))
        self.position = self.journal.position
        self.position.watermark = replace(self.position.watermark, lateness=watermark.lateness, quiet=watermark.quiet)
        self._committed = 0
        self._stalled = False  # the last look found nothing due, and nothing has ripened since
        self._messages, self._published = 0, (math.inf, 0)
        if self.journal.is_planned:
            self._write_slice(self._next_slice())
        self.position.budget = budget
        self.journal.recover()

    def store(self, messages: Sequence[Message]) -> list[Message]:
        """Once this returns, the messages may be acknowledged. Returns the new ones, in order of publication."""
        new = {key: m for m in messages if not self.journal.has(key := stable_hash(m.origin))}
        if not new:
            return []
        ordered = sorted(new.values(), key=lambda message: message.time)
        first_open = None if self.windows.by_count else self.position.watermark.until
        arrivals = receive(ordered, self.settings, first_open, self.position.watermark.grid)
        block = Block.concat(arrivals.blocks) if arrivals.blocks else None
        if block and block.times.min() < self.position.ripe:  # a counted window takes rows of any age
            self._stalled = False
        self.journal.append(
            Segment(block, arrivals.rejects, arrivals.times, np.fromiter(new, np.int64), arrivals.deletes)
        )
        self._messages += len(new)
        self._published = min(self._published[0], ordered[0].time), max(self._published[1], ordered[-1].time)
        return ordered

    def doubt(self, messages: Sequence[Message]) -> None:
        """Their acknowledgement failed."""
        self.journal.doubt([stable_hash(message.origin) for message in messages])

    def advance(self, settled: float, listened: int, now: int, silence: int = 0, *, finish: bool = False) -> bool:
        """Write one slice, if any is due. With `finish`, every window is.

        Every message published before `settled` has been stored. `listened` is the time since the last call that
        counts as the sources' silence, and `silence` is the time since any message.
        """
        position, watermark = self.position, self.position.watermark
        before = position.ripe, position.flush
        heard = [times for times in position.unheard if times.published < settled]
        position.unheard = [times for times in position.unheard if times.published >= settled]
        if self.windows.by_count and not self.settings.layout.time_column:
            position.ripe = max([position.ripe, *(times.published + 1 for times in heard)])
        elif settled > -math.inf:
            unheard = (int(times.runs[:, 0].min(initial=times.published)) for times in position.unheard)
            watermark.hear(heard)
            watermark.wait(listened, min(unheard, default=None))
            watermark.advance(int(min(now, settled)))
        if self.windows.by_count:  # no row is late for a counted window, so a long silence may close it
            gap = max(self._published[1] - self._published[0], 0) / max(self._messages, 1)
            finish = position.flush = finish or silence >= max(watermark.quiet, _PAUSES * gap)
        if finish:
            position.far_ahead += watermark.finish()
        if watermark.until is not None:
            position.ripe = max(position.ripe, watermark.grid.start(watermark.until))
        self._stalled &= before == (position.ripe, position.flush)
        picks, parts = self._next_slice() if self._is_due() and not self._stalled else ([], [])
        self._stalled = not picks
        has_rejects = position.far_ahead or (position.refused and now - self._committed >= _REJECTS_WAIT)
        if not (picks or has_rejects or self.journal.is_untidy):
            return False
        self._write_slice((picks, parts))
        self._committed = now
        return True

    def finish(self) -> None:
        """Write the rejects that wait. The rows of open windows stay in the journal, for the next run."""
        if self.position.refused or self.position.deletes:
            self._write_slice(self._next_slice())

    @property
    def waiting(self) -> int:
        return sum(waiting.rows for waiting in self.position.waiting)

    def _is_due(self) -> bool:
        rows = sum(waiting.rows for waiting in self.position.waiting if waiting.first < self.position.ripe)
        return rows >= (self.windows.step if self.windows.by_count and not self.position.flush else 1)

    def _next_slice(self) -> tuple[list[SelectedRows], list[Part]]:
        """Whole windows, of about `budget` bytes, or the first window if it is larger."""
        if not self._is_due():
            return [], []
        ripe, step, budget = self.position.ripe, self.windows.step, self.position.budget
        if not self.windows.by_count:
            last = self.windows.grid.number(self.journal.time_holding(budget, ripe) - 1)
            picks = self.journal.pick(EARLIEST, self.windows.end(last))
            return picks, list(self._split(picks))
        while True:
            end = self.journal.time_holding(budget, ripe)
            picks = self.journal.pick(EARLIEST, end)
            rows = sum(len(pick.rows) for pick in picks)
            if rows >= step or end == ripe:
                return self._counted(picks, math.inf if self.position.flush and end == ripe else rows // step)
            budget *= 2

    def _counted(self, picks: list[SelectedRows], windows: float) -> tuple[list[SelectedRows], list[Part]]:
        edges = self.windows.edges(lambda: (pick.block for pick in picks))
        inside = [(pick, np.flatnonzero(self.windows.index(pick.block, edges) < windows)) for pick in picks]
        picks = [SelectedRows(pick.file, pick.rows[rows], pick.block.take(rows)) for pick, rows in inside if len(rows)]
        first = self.position.window or 0
        return picks, [replace(part, window=first + part.window) for part in self._split(picks, edges)]

    def _split(self, picks: list[SelectedRows], edges: list | None = None) -> Iterator[Part]:
        # Joined first, because each segment may hold a few rows of every source, and a part has a fixed cost.
        return self.windows.split(Block.concat([pick.block for pick in picks]), edges) if picks else iter(())

    def _write_slice(self, due: tuple[list[SelectedRows], list[Part]]) -> None:
        (picks, parts), journal, position, folder = due, self.journal, self.position, self.task.folder
        journal.plan()
        journal.drop(picks)
        refused, grid = [rejects.table for rejects in journal.rejects()], position.watermark.grid
        for far_window in position.far_ahead:
            far_ahead = journal.pick(grid.start(far_window), grid.start(far_window + 1))
            refused += [reject(pick.block, FAR_AHEAD).table for pick in far_ahead]
            journal.drop(far_ahead)
        position.far_ahead, position.refused = (), []
        receipts = [Receipt({"rows_in": sum(len(pick.rows) for pick in picks) + sum(map(len, refused))})]
        if position.deletes:
            receipts.append(Receipt({"deletes": position.deletes}))
            position.deletes = 0
        if refused:
            receipts.append(write_rejects(folder, self.windows, Rejects(pa.concat_tables(refused))))
        if parts:
            states = self.checkpoint.stored(folder.root, {part.source for part in parts})
            run_graph(build_graph(self.settings, _OPTIONS, folder), parts, states, receipts.append)
            position.window = max(part.window for part in parts) + 1
        receipt = Receipt.total(receipts)
        self.checkpoint = self.checkpoint.after(receipt, self.settings.expire_after)
        self.commit(self.checkpoint, receipt, position.window, journal.save())
        journal.tidy()
