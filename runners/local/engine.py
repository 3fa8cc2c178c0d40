"""One machine: the graph runs in this process, a slice of windows at a time, so that memory stays bounded."""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial

from ...algorithms.model import StreamState
from ...algorithms.numeric.threads import CORES
from ...transforms.io.receipt import Receipt, StateLocation
from ...transforms.rows.windows import Part
from ...transforms.state.checkpoint import Checkpoint, StateRef
from ..engine import BatchTask, Slice, Work
from .decoded_input import SLICE_MB, DecodedInput
from .forked import CAN_FORK, forked
from .graph import Graph, build_graph, run_graph

_FORK_BYTES = 256 << 20  # of input; with less, starting the workers eats much of what they save
_NOWHERE = StateLocation("", 0, 0, 0, 0)


@dataclass(frozen=True)
class LocalEngine:
    slice_mb: float = SLICE_MB
    on_read: Callable[[int], object] = field(default=lambda rows: None)

    def __call__(self, task: BatchTask) -> Work:
        decoded = DecodedInput(task, self.on_read)
        return Work(self._slices(task, decoded), decoded.rows)

    def _slices(self, task: BatchTask, decoded: DecodedInput) -> Generator[Slice]:
        """In a large run two slices are under way: one clusters its sources while the one before merges and writes."""
        plan = list(decoded.slices(int(self.slice_mb * 2**20)))
        fork = CAN_FORK and CORES > 1 and len(plan) > 2 and decoded.spool.size > _FORK_BYTES
        options = task.reader.graph_options(shards=1, threads=max(1, CORES // 2))
        graph = build_graph(task.reader.settings, options, task.folder)

        def job(number: int, *checkpoints: Future[Checkpoint]) -> Receipt:
            if number:
                gc.collect()  # the last slice's rows hang on Beam's cycles
            return _run_overlapped(graph, task, plan[number][1], *checkpoints)

        before, running = (Future(), Future()), deque()
        for future in before:
            future.set_result(task.checkpoint)
        with ThreadPoolExecutor(2 if fork else 1) as pool, forked(job, 2) if fork else nullcontext(job) as run:
            for number, (until, _, read) in enumerate(plan):
                after = Future(), Future()
                running.append((until, read, pool.submit(run, number, *before, *after)))
                running[-1][2].add_done_callback(partial(_release, after))
                before = after
                # Workers have further slices in hand, so as not to wait for a commit.
                while running and (len(running) == (4 if fork else 2) or until is None):
                    done, read, result = running.popleft()
                    yield Slice(done, Receipt.total([read, result.result()]))


def _release(checkpoints: Iterable[Future[Checkpoint]], _: object) -> None:
    """A slice that failed must not leave the next one waiting."""
    for future in checkpoints:
        future.cancel()


@dataclass(frozen=True)
class _AwaitedMergeState(StateRef):
    """The merge stage's state, which the slice before may still be working on."""

    checkpoint: Future[Checkpoint]

    def load(self) -> StreamState | None:
        return next((stored.load() for stored in self.checkpoint.result().stored(self.root, ())), None)


def _run_overlapped(graph: Graph, task: BatchTask, parts: Iterable[Part], *checkpoints: Future[Checkpoint]) -> Receipt:
    """A slice hands its states on in two steps: those of the sources as soon as they are saved, and then all."""
    sources_before, all_before, sources_after, all_after = checkpoints
    root, expiry, receipts = task.folder.root, task.reader.settings.expire_after, []
    parts = list(parts)
    unsaved, start = {part.source for part in parts}, sources_before.result()

    def on_receipt(receipt: Receipt) -> None:
        receipts.append(receipt)
        unsaved.difference_update(receipt.sources)
        if receipt.sources and not unsaved:
            sources_after.set_result(start.after(Receipt.total(receipts), expiry))

    states = [stored for stored in start.stored(root, unsaved) if stored.source is not None]
    run_graph(graph, parts, [*states, _AwaitedMergeState(None, root, _NOWHERE, all_before)], on_receipt)
    receipt = Receipt.total(receipts)
    all_after.set_result(all_before.result().after(receipt, expiry))
    return receipt
