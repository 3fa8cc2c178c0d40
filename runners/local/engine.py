"""One machine: the graph runs in this process, a slice of windows at a time, so that memory stays bounded."""

from __future__ import annotations

import gc
import inspect
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms import core
from apache_beam.transforms.environments import EmbeddedPythonEnvironment

from ...algorithms.base import Record
from ...algorithms.numeric.threads import CORES
from ...transforms.coders import by_reference
from ...transforms.graph import ClusterBlocks, GraphOptions
from ...transforms.io.folder import Folder
from ...transforms.io.receipt import Receipt, StateLocation
from ...transforms.rows.windows import Part
from ...transforms.settings.job import Settings
from ...transforms.state.checkpoint import Checkpoint, StateRef
from ...transforms.write import Write
from ..engine import BatchTask, Slice, Work
from .decoded_input import SLICE_MB, DecodedInput
from .forked import CAN_FORK, forked

_FORK_BYTES = 256 << 20  # of input; with less, starting the workers eats much of what they save
_NOWHERE = StateLocation("", 0, 0, 0, 0)

# The graph is built once. Each slice's records go in, and its receipts come out, through this.
_SLICE: ContextVar[tuple[Iterable[Record], Callable[[Receipt], object]]] = ContextVar("slice")


def _feed(_: bytes) -> Iterable[Record]:
    return _SLICE.get()[0]


def _collect(receipt: Any) -> None:
    _SLICE.get()[1](receipt)


@cache
def _remember_signatures() -> None:
    """Beam inspects every method of every DoFn several times a run, which takes longer than a small slice does."""
    inspected, known = core.get_function_args_defaults, {}

    def remembered(function: Any) -> Any:
        if not inspect.ismethod(function):
            return inspected(function)
        if function.__func__ not in known:
            known[function.__func__] = inspected(function)
        return tuple(map(list, known[function.__func__]))

    core.get_function_args_defaults = remembered


@lru_cache(maxsize=4)
def _graph(settings: Settings, options: GraphOptions, folder: Folder) -> Any:
    _remember_signatures()
    pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions([]))  # by class: plain DirectRunner would download Prism
    records = pipeline | beam.Impulse() | beam.FlatMap(_feed).with_output_types(Record)
    # Not flattened, since receipts would then come only at the end, and the next slice waits for some of them.
    collections: Any = records | ClusterBlocks(settings, options)
    for index, outputs in enumerate(collections):
        written = outputs | f"Write{index}" >> beam.ParDo(Write(folder, settings.windows)).with_output_types(Record)
        _ = written | f"Collect{index}" >> beam.Map(_collect)
    return pipeline.to_runner_api(default_environment=EmbeddedPythonEnvironment.default())  # pyright: ignore


def _run_graph(graph: Any, records: Iterable[Record], on_receipt: Callable[[Receipt], object]) -> None:
    token = _SLICE.set((records, on_receipt))
    try:
        with by_reference():
            FnApiRunner().run_via_runner_api(graph, PipelineOptions([]))
    finally:
        _SLICE.reset(token)


def run_slice(
    settings: Settings, options: GraphOptions, folder: Folder, checkpoint: Checkpoint, parts: Iterable[Part]
) -> Receipt:
    """Cluster and write whole windows, and save the states after them."""
    parts, receipts = list(parts), []
    states = checkpoint.stored(folder.root, {part.source for part in parts})
    _run_graph(_graph(settings, options, folder), [*parts, *states], receipts.append)
    return Receipt.total(receipts)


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
        graph = _graph(task.reader.settings, options, task.folder)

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

    def load(self) -> Any:
        return next((stored.load() for stored in self.checkpoint.result().stored(self.root, ())), None)


def _run_overlapped(graph: Any, task: BatchTask, parts: Iterable[Part], *checkpoints: Future[Checkpoint]) -> Receipt:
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
    _run_graph(graph, [*parts, *states, _AwaitedMergeState(None, root, _NOWHERE, all_before)], on_receipt)
    receipt = Receipt.total(receipts)
    all_after.set_result(all_before.result().after(receipt, expiry))
    return receipt
