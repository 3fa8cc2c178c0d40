# pyright: reportMissingImports=false
"""Kafka on Flink: one task plans the rounds, all tasks read them, and one keeps the position in Flink's state.

The planner's watermark is the job's too. Flink has no edge back to an earlier operator, so the planner and the
keeper share a slot, and meet in that process.
"""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

from pyflink.common import Row
from pyflink.datastream import KeyedProcessFunction, ProcessFunction, RuntimeContext, StreamExecutionEnvironment
from pyflink.datastream.state import ValueStateDescriptor

from ...algorithms.base import Record
from ...transforms.io.folder import Folder
from ...transforms.io.receipt import Receipt
from ...transforms.rows.windows import Part
from ...transforms.stages.options import GraphOptions
from ...transforms.state.codec import pack, unpack
from ...transforms.streaming.arrivals import REPEATS
from ...transforms.streaming.counters import NAMESPACE
from ..live import CHANGEABLE, StreamTask
from .flow import BYTES, Aside, Context, Stamped, aside, counting, element, raw, record_of
from .graph import TO_WRITE, WriteRecords, cluster, stored
from .kafka import KafkaTopic, PartitionReader
from .operators import BEGINNING, END, last_instant
from .rounds import HOLDUP, QUIET, TOTALS, Planner, RangeResult, Round, RoundLog, TopicPosition, read_range

_TO_KEEP = "keep"
_TICK_SECONDS = 0.025  # the longest that the planner keeps Flink from a checkpoint or a watermark
_LOOK_SECONDS = 0.25  # between looks at a topic that has no backlog


def build_stream(
    environment: StreamExecutionEnvironment, task: StreamTask, topic: KafkaTopic, outputs: dict[str, KafkaTopic]
) -> None:
    tasks = environment.get_parallelism()
    planned = counting(environment, "ticks", END).single("rounds").each("plan", _Plan(task, topic, tasks), stamps=True)
    read = planned.single().clocked().broadcast().each("read", _Read(task, topic))
    read.side(_TO_KEEP).by_key("position", _KeepPosition()).single("rounds").end()
    options = GraphOptions(streaming=True, repeats=REPEATS, shards=tasks)
    receipts = cluster(
        read, read, task.settings, options, WriteRecords(task.folder, task.settings.windows, outputs, True)
    )
    receipts.by_key("totals", _Totals(task.folder)).single().end()


@dataclass(frozen=True)
class RoundMessage(Record):
    """On its way from the planner, through every reader, to the keeper. With no round, it asks for the position."""

    planner: str
    round: Round | None = None
    results: tuple[RangeResult, ...] = ()


# PyFlink never closes the functions of a job that is stopped or fails. It only lets go of them.
_PLANS: WeakValueDictionary[str, _Plan] = WeakValueDictionary()


@dataclass
class _Plan(ProcessFunction):
    """It has no state: by the time that a checkpoint reaches the keeper, every round planned before it has too."""

    task: StreamTask
    topic: KafkaTopic
    tasks: int

    def open(self, context: RuntimeContext) -> None:
        self.name, self.is_back = uuid.uuid4().hex, threading.Event()
        self.planner: Planner | None = None
        self.checked: dict[int, range] = {}
        self.steps = self._steps()
        self.backlog = context.get_metrics_group().add_group(NAMESPACE).distribution("backlog")
        _PLANS[self.name] = self

    def process_element(self, tick: int, context: ProcessFunction.Context) -> Iterator[Stamped]:
        if (round_message := next(self.steps)) is not None:
            until = self.planner.position.watermark.until if self.planner else None
            stamp = BEGINNING if until is None else last_instant(self.task.settings.windows, until - 1) + 1
            yield element("", round_message), stamp

    def resume(self, position: TopicPosition | None) -> Planner:
        options = self.task.settings.options() | {"input": self.topic.name}
        basis = {name: value for name, value in options.items() if name not in CHANGEABLE}
        fresh = TopicPosition(self.task.watermark(), basis)
        position = fresh if position is None else position.under(fresh)
        finish = self.task.options.stop_when_quiet
        self.planner = Planner(position, RoundLog(self.task.folder), self._look, self.tasks, finish=finish)
        return self.planner

    def _look(self) -> dict[int, range]:
        """Until a row has been usable, new messages are checked first: a wrong flag would reject them all."""
        assert self.planner is not None
        extents, position = self.topic.extents(), self.planner.position
        if not position.published and position.watermark.until is None and extents != self.checked:
            self.topic.check_flags(self.task.settings)
            self.checked = extents
        return extents

    def _steps(self) -> Iterator[RoundMessage | None]:
        """One short step for each tick."""
        yield from self._send(None)
        yield from self._send(None)  # now with the watermark, which a checkpoint does not hold
        planner = self.planner
        assert planner is not None
        idle, holdup = 0, None
        while True:
            started = time.monotonic()
            round_ = planner.plan(time.time_ns() // 1000)
            self.backlog.update(sum(planner.backlog.values()))
            if round_ is not None:
                yield from self._send(round_)
            if holdup != (holdup := planner.position.watermark.holdup()):
                self.task.folder.write(HOLDUP, pack(holdup))
            # A second look, since the first one's silences are acted on only then.
            idle = idle + 1 if round_ is None and planner.is_quiet else 0
            if idle == 2 and self.task.options.stop_when_quiet:
                self.task.folder.write(QUIET, b"quiet")
            is_behind = round_ is not None and (planner.is_replaying or any(planner.backlog.values()))
            while not is_behind:
                time.sleep(_TICK_SECONDS)
                yield None
                is_behind = time.monotonic() > started + _LOOK_SECONDS

    def _send(self, round_: Round | None) -> Iterator[RoundMessage | None]:
        self.is_back.clear()
        yield RoundMessage(self.name, round_)
        while not self.is_back.wait(_TICK_SECONDS):
            yield None


@dataclass
class _Read(ProcessFunction):
    task: StreamTask
    topic: KafkaTopic

    def open(self, context: RuntimeContext) -> None:
        info = context._runtime_context.getTaskInfo()  # PyFlink 2.2's own getters call methods that Flink 2 removed
        self.index, self.tasks = info.getIndexOfThisSubtask(), info.getNumberOfParallelSubtasks()
        self.readers: dict[int, PartitionReader] = {}

    def process_element(self, value: Row, context: ProcessFunction.Context) -> Iterator[Row | Aside]:
        round_message, results = record_of(value), []
        if (round_ := round_message.round) is not None:
            if round_.number == 0 and self.index == 0:
                yield from map(stored, self.task.checkpoint.stored(self.task.folder.root))
            # A partition's refusals take the same path as its rows did, and so cannot overtake them.
            yield from (element(r.source, r) for r in round_.refusals if r.partition % self.tasks == self.index)
            for partition, first, stop in round_.ranges:
                if partition % self.tasks == self.index:
                    results.append(RangeResult(partition))
                    yield from self._read(round_, results[-1], range(first, stop))
        yield aside(_TO_KEEP, "", RoundMessage(round_message.planner, None, tuple(results)))

    def _read(self, round_: Round, result: RangeResult, offsets: range) -> Iterator[Row | Aside]:
        if result.partition not in self.readers:
            self.readers[result.partition] = PartitionReader(self.topic, result.partition)
        fetched = self.readers[result.partition].read(offsets)
        for record in read_range(round_, result, fetched, self.topic.name, self.task.settings, self.topic.registry):
            yield element(record.source, record) if isinstance(record, Part) else aside(TO_WRITE, "", record)


class _KeepPosition(KeyedProcessFunction):
    def open(self, context: RuntimeContext) -> None:
        self.position = raw(context.get_state(ValueStateDescriptor("position", BYTES)))
        self.round_messages: list[RoundMessage] = []

    def process_element(self, data: bytes, context: Context) -> None:
        self.round_messages.append(unpack(data))
        if (plan := _PLANS.get(self.round_messages[0].planner)) is None:
            raise RuntimeError("the planner has stopped, or Flink did not place it beside its position")
        if len(self.round_messages) < plan.tasks:
            return
        saved = self.position.value()
        planner = plan.planner or plan.resume(saved and unpack(saved))
        planner.absorb(result for round_message in self.round_messages for result in round_message.results)
        self.position.update(pack(planner.position))
        self.round_messages = []
        plan.is_back.set()


@dataclass
class _Totals(KeyedProcessFunction):
    """Counts that last as long as the stream, where Flink's metrics start again with each restart."""

    folder: Folder

    def open(self, context: RuntimeContext) -> None:
        self.total = raw(context.get_state(ValueStateDescriptor("total", BYTES)))

    def process_element(self, data: bytes, context: Context) -> None:
        total = Receipt.total(unpack(part) for part in (self.total.value(), data) if part)
        self.total.update(data := pack(replace(total, files=())))
        self.folder.write(TOTALS, data)
