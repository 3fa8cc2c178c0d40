# pyright: reportMissingImports=false
"""Files on Flink: one job in batch mode, which sorts on disk and so needs no more memory for a longer range."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pyflink.common import Types, WatermarkStrategy
from pyflink.datastream import BroadcastProcessFunction, KeyedProcessFunction, ProcessFunction
from pyflink.datastream.connectors.number_seq import NumberSequenceSource
from pyflink.datastream.state import MapStateDescriptor

from ...algorithms.base import Record
from ...transforms.stages.block import Block
from ...transforms.stages.codec import pack, unpack
from ...transforms.stages.folder import Folder
from ...transforms.stages.receipt import Receipt
from ...transforms.stages.state import Stored
from ...transforms.stages.windows import Rank, Windows
from ..engine import Task
from .flow import STAMPED, Flow, aside, element, named, record_of
from .graph import TO_MERGE, TO_WRITE, Write, cluster
from .operators import BEGINNING, END, last_instant, prepare_process
from .parcels import Post

_KEYS = "keys"


def build_batch(environment: Any, task: Task, receipt_file: str) -> None:
    """The job's graph. It ends by writing its receipt."""
    settings, windows = task.reader.settings, task.reader.settings.windows
    post = Post(task.folder, keep=True)
    numbers = environment.from_source(
        NumberSequenceSource(0, len(task.files)), WatermarkStrategy.no_watermarks(), "files", Types.LONG()
    )
    files = Flow(named(numbers, "files").set_parallelism(1).rebalance())
    read = files.each("read", _Read(task, post), stamps=not windows.by_count)
    parts = read
    if windows.by_count:
        edges = read.side(_KEYS).by_key("count-rows", _Edges(windows)).single()
        unused = MapStateDescriptor("edges", Types.STRING(), Types.STRING())
        parts = Flow(
            named(read.stream.connect(edges.stream.broadcast(unused)).process(_Split(windows, post), STAMPED), "split")
        )
    wiring = task.reader.wiring(shards=environment.get_parallelism())
    receipts = cluster(parts.clocked(), read, settings, wiring, Write(task.folder, windows))
    receipts.by_key("total", _Total(task.folder, receipt_file)).single().end()


def _stamped(post: Post, windows: Windows, record: Block | Stored, edges: list[Rank] | None = None) -> Iterator[Any]:
    if isinstance(record, Stored):
        yield element(record.source, record), BEGINNING
        return
    for part in windows.split(record, edges):
        yield element(part.source, post.send(part)), last_instant(windows, part.window)


@dataclass
class _Read(ProcessFunction):
    """Given a file's number. The number after the last stands for the saved states."""

    task: Task
    post: Post

    def process_element(self, number: int, context: Any) -> Iterator[Any]:
        prepare_process()
        task, windows = self.task, self.task.reader.settings.windows
        is_file = number < len(task.files)
        for record in task.reader.counted(task.files[number]) if is_file else task.checkpoint.stored(task.folder.root):
            if isinstance(record, Stored) and record.source is None:
                yield aside(TO_MERGE, None, record)
            elif not isinstance(record, (Block, Stored)):
                yield aside(TO_WRITE, "", record)
            elif not windows.by_count:
                yield from _stamped(self.post, windows, record)
            else:
                yield element("", self.post.send(record))
                if isinstance(record, Block):
                    yield aside(_KEYS, "", record.without_cells())


class _AtEnd(KeyedProcessFunction):
    """For the records of a batch that all have one key. They need no Flink state, since a failed task starts again."""

    def open(self, context: Any) -> None:
        self.records: list[Any] = []

    def process_element(self, data: bytes, context: Any) -> None:
        self.records.append(unpack(data))
        context.timer_service().register_event_time_timer(END)


@dataclass(frozen=True)
class Edges(Record):
    ranks: list[Rank]


@dataclass
class _Edges(_AtEnd):
    windows: Windows

    def on_timer(self, now: int, context: Any) -> Iterator[Any]:
        yield element("", Edges(self.windows.edges(lambda: self.records)))


@dataclass
class _Split(BroadcastProcessFunction):
    """In batch mode, all of a broadcast comes before the other input."""

    windows: Windows
    post: Post
    edges: list[Rank] | None = None

    def process_broadcast_element(self, value: Any, context: Any) -> None:
        self.edges = record_of(value).ranks

    def process_element(self, value: Any, context: Any) -> Iterator[Any]:
        return _stamped(self.post, self.windows, self.post.open(record_of(value)), self.edges)


@dataclass
class _Total(_AtEnd):
    folder: Folder
    receipt_file: str

    def on_timer(self, now: int, context: Any) -> None:
        self.folder.write(self.receipt_file, pack(Receipt.total(self.records)))
