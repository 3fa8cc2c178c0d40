# pyright: reportMissingImports=false
"""Files on Flink: one job in batch mode, which sorts on disk and so needs no more memory for a longer range."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pyflink.common import Row, Types
from pyflink.datastream import (
    BroadcastProcessFunction,
    KeyedProcessFunction,
    ProcessFunction,
    RuntimeContext,
    StreamExecutionEnvironment,
)
from pyflink.datastream.state import MapStateDescriptor

from ...algorithms.base import Record
from ...transforms.io.receipt import Receipt
from ...transforms.rows.block import Block
from ...transforms.rows.windows import Rank, Windows
from ...transforms.state.checkpoint import StateRef
from ...transforms.state.codec import pack, unpack
from ..engine import BatchTask
from .flow import STAMPED, Aside, Context, Flow, Stamped, aside, counting, element, named, record_of
from .graph import TO_MERGE, TO_WRITE, WriteRecords, cluster
from .operators import BEGINNING, END, last_instant
from .spill import SpillStore

_KEYS = "keys"


def build_batch(environment: StreamExecutionEnvironment, task: BatchTask) -> None:
    """The job's graph. It ends by writing its receipt."""
    settings, windows = task.reader.settings, task.reader.settings.windows
    spill = SpillStore(task.folder, keep=True)
    files = Flow(counting(environment, "files", len(task.files)).single().stream.rebalance())
    read = files.each("read", _Read(task, spill), stamps=not windows.by_count)
    parts = read
    if windows.by_count:
        find_edges = _AtEnd(lambda keys: [element("", Edges(windows.edges(lambda: keys)))])
        edges = read.side(_KEYS).by_key("count-rows", find_edges).single()
        unused = MapStateDescriptor("edges", Types.STRING(), Types.STRING())
        parts = Flow(
            named(read.stream.connect(edges.stream.broadcast(unused)).process(_Split(windows, spill), STAMPED), "split")
        )
    options = task.reader.graph_options(shards=environment.get_parallelism())
    receipts = cluster(parts.clocked(), read, settings, options, WriteRecords(task.folder, windows))
    add_up = _AtEnd(lambda every: task.folder.write(task.receipt_file, pack(Receipt.total(every))))
    receipts.by_key("total", add_up).single().end()


def _stamped(
    spill: SpillStore, windows: Windows, record: Block | StateRef, edges: list[Rank] | None = None
) -> Iterator[Stamped]:
    if isinstance(record, StateRef):
        yield element(record.source, record), BEGINNING
        return
    for part in windows.split(record, edges):
        yield element(part.source, spill.send(part)), last_instant(windows, part.window)


@dataclass
class _Read(ProcessFunction):
    """Given a file's number. The number after the last stands for the saved states."""

    task: BatchTask
    spill: SpillStore

    def process_element(self, number: int, context: ProcessFunction.Context) -> Iterator[Row | Aside | Stamped]:
        task, windows = self.task, self.task.reader.settings.windows
        is_file = number < len(task.files)
        for record in task.reader.counted(task.files[number]) if is_file else task.checkpoint.stored(task.folder.root):
            if isinstance(record, StateRef) and record.source is None:
                yield aside(TO_MERGE, None, record)
            elif not isinstance(record, (Block, StateRef)):
                yield aside(TO_WRITE, "", record)
            elif not windows.by_count:
                yield from _stamped(self.spill, windows, record)
            else:
                yield element("", self.spill.send(record))
                if isinstance(record, Block):
                    yield aside(_KEYS, "", record.without_cells())


@dataclass
class _AtEnd(KeyedProcessFunction):
    """For the records of a batch that all have one key. They need no Flink state, since a failed task starts again."""

    finish: Callable[[list], list[Row] | None]  # is given them all

    def open(self, context: RuntimeContext) -> None:
        self.records: list = []

    def process_element(self, data: bytes, context: Context) -> None:
        self.records.append(unpack(data))
        context.timer_service().register_event_time_timer(END)

    def on_timer(self, now: int, context: Context) -> list[Row]:
        return self.finish(self.records) or []


@dataclass(frozen=True)
class Edges(Record):
    ranks: list[Rank]


@dataclass
class _Split(BroadcastProcessFunction):
    """In batch mode, all of a broadcast comes before the other input."""

    windows: Windows
    spill: SpillStore
    edges: list[Rank] | None = None

    def process_broadcast_element(self, value: Row, context: BroadcastProcessFunction.ReadOnlyContext) -> None:
        self.edges = record_of(value).ranks

    def process_element(self, value: Row, context: BroadcastProcessFunction.ReadOnlyContext) -> Iterator[Stamped]:
        return _stamped(self.spill, self.windows, self.spill.open(record_of(value)), self.edges)
