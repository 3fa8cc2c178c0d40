"""One machine: the graph runs in this process, a slice of windows at a time, so that memory stays bounded."""

from __future__ import annotations

import gc
import multiprocessing
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from queue import SimpleQueue
from typing import TypeAlias

from ...algorithms.model import StreamState
from ...algorithms.numeric.threads import CORES
from ...transforms.io.receipt import Receipt, StateLocation
from ...transforms.rows.windows import Part
from ...transforms.state.checkpoint import Checkpoint, StateRef
from ..engine import BatchTask, Slice, Work
from .decoded_input import SLICE_MB, DecodedInput
from .forked import CAN_FORK, forked_map
from .graph import Graph, build_graph, run_graph

_FORK_BYTES = 256 << 20  # of input; with less, starting the workers eats much of what they save
_NOWHERE = StateLocation("", 0, 0, 0, 0)


@dataclass(frozen=True)
class LocalEngine:
    slice_mb: float = SLICE_MB
    on_read: Callable[[int], object] = lambda rows: None

    def __call__(self, task: BatchTask) -> Work:
        decoded = DecodedInput(task, self.on_read)
        return Work(self._slices(task, decoded), decoded.rows)

    def _slices(self, task: BatchTask, decoded: DecodedInput) -> Generator[Slice]:
        """In a large run two slices are under way: one clusters its sources while the one before merges and writes."""
        plan = list(decoded.slices(int(self.slice_mb * 2**20)))
        fork = CAN_FORK and CORES > 1 and len(plan) > 2 and decoded.spool.size > _FORK_BYTES
        options = task.reader.graph_options(shards=1, threads=max(1, CORES // 2))
        graph = build_graph(task.reader.settings, options, task.folder)
        queue = multiprocessing.get_context("fork").Queue if fork else _NeverWaiting
        inboxes = [(queue(), queue()) for _ in range(2)]  # of the even slices, and of the odd

        def job(number: int) -> Slice:
            until, parts, read = plan[number]
            if number:
                gc.collect()  # the last slice's rows hang on Beam's cycles
            else:
                for step in inboxes[0]:
                    step.put(task.checkpoint)
            done = _run_slice(graph, task, list(parts), inboxes[number % 2], inboxes[1 - number % 2])
            return Slice(until, Receipt.total([read, done]))

        if fork:
            yield from forked_map(job, range(len(plan)), 2)
        else:
            with ThreadPoolExecutor(1) as thread:  # so that the next slice need not wait for a commit
                yield from thread.map(job, range(len(plan)))


class _NeverWaiting(SimpleQueue[Checkpoint]):
    """For slices that share a thread. It is empty only if the slice before has failed, and then this one must."""

    def get(self) -> Checkpoint:
        return self.get_nowait()


# A slice hands its states on in two steps: those of the sources as soon as they are saved, and then all.
_Inbox: TypeAlias = "tuple[multiprocessing.Queue[Checkpoint] | _NeverWaiting, ...]"


@dataclass(frozen=True)
class _AwaitedMergeState(StateRef):
    """The merge stage's state, which the slice before may still be working on."""

    checkpoint: Callable[[], Checkpoint]

    def load(self) -> StreamState | None:
        return next((stored.load() for stored in self.checkpoint().stored(self.root, ())), None)


def _run_slice(graph: Graph, task: BatchTask, parts: list[Part], own: _Inbox, following: _Inbox) -> Receipt:
    root, expiry, receipts = task.folder.root, task.reader.settings.expire_after, []
    unsaved, start, all_before = {part.source for part in parts}, own[0].get(), cache(own[1].get)

    def on_receipt(receipt: Receipt) -> None:
        receipts.append(receipt)
        unsaved.difference_update(receipt.sources)
        if receipt.sources and not unsaved:
            following[0].put(start.after(Receipt.total(receipts), expiry))

    states = [stored for stored in start.stored(root, unsaved) if stored.source is not None]
    run_graph(graph, parts, [*states, _AwaitedMergeState(None, root, _NOWHERE, all_before)], on_receipt)
    receipt = Receipt.total(receipts)
    following[1].put(all_before().after(receipt, expiry))
    return receipt
