# pyright: reportMissingImports=false
"""The job on Flink, from each source's rows to the output folder. Files and Kafka both feed it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from pyflink.common import Row
from pyflink.datastream import KeyedProcessFunction, ProcessFunction, RuntimeContext

from ...algorithms.base import Record
from ...algorithms.model import WindowClusters
from ...algorithms.sample import Sample
from ...transforms.io.folder import Folder
from ...transforms.io.notices import log_alerts
from ...transforms.io.outbox import window_messages
from ...transforms.io.receipt import Receipt
from ...transforms.io.tables import WindowOutput
from ...transforms.rows.windows import Part, Windows
from ...transforms.settings.job import Settings
from ...transforms.stages.merge import MergeStage
from ...transforms.stages.options import GraphOptions
from ...transforms.stages.relabel import RelabelStage
from ...transforms.stages.source import SourceStage, SourceWindow
from ...transforms.stages.write import Output, Writer
from ...transforms.state.checkpoint import StateRef, StateToSave
from ...transforms.streaming import counters
from .flow import Aside, Context, Flow, aside, element, record_of
from .kafka import KafkaTopic
from .operators import END, InWindowOrder, PerWindow
from .spill import SpillStore

# Side outputs. The first two are also those of whatever feeds the graph.
TO_MERGE, TO_WRITE, TO_LABEL = "merge", "write", "label"


def cluster(parts: Flow, rest: Flow, settings: Settings, options: GraphOptions, output: WriteRecords) -> Flow:
    """`parts` is keyed by source, and `rest` is the operator that has the side outputs. Gives the receipts."""
    windows, bounded = settings.windows, not options.streaming
    steps = _Steps(RelabelStage(settings, options), SpillStore(output.folder, keep=bounded))
    learn = InWindowOrder(
        SourceStage(settings, options.repeats, options.timed), windows, steps.open_parts, steps.route, bounded
    )
    merge = InWindowOrder(MergeStage(settings), windows, steps.open_samples, steps.route, bounded)
    sources = parts.by_key("cluster-sources", learn)
    samples = sources.by_key("sample-summaries", PerWindow(windows, steps.combine))
    merged = (samples | rest.side(TO_MERGE)).by_key("merge-and-track", merge).single()
    receipts = (
        (sources.side(TO_LABEL) | merged.side(TO_LABEL))
        .by_key("relabel", PerWindow(windows, steps.label))
        .by_key("write-windows", _WriteWindows(windows, steps.gather, output))
    )
    if not bounded:
        return receipts | (sources.side(TO_WRITE) | rest.side(TO_WRITE)).each("write-others", output)
    # States share a side output with rejects, because in batch mode each one takes 16 MB of network buffers.
    saved = (sources.side(TO_WRITE) | merged.side(TO_WRITE)).by_key("save-states", _WriteAtEnd(steps.spill, output))
    return receipts | saved | rest.side(TO_WRITE).each("write-others", output, apart=True)


def stored(state: StateRef) -> Row | Aside:
    """A saved state, on its way into the graph."""
    return aside(TO_MERGE, None, state) if state.source is None else element(state.source, state)


@dataclass(frozen=True)
class _Steps:
    """What lies between the stages with state. Their key is a source, or None for the merge."""

    relabel: RelabelStage
    spill: SpillStore

    def route(self, record: Record) -> list[Row | Aside]:
        match record:
            case Sample():
                key = record.window, self.relabel.options.shard(record.summaries[0].source)
                return [element(key, self.spill.send_sample(record))]
            case SourceWindow() | WindowClusters():
                data = self.spill.send(record) if isinstance(record, SourceWindow) else record
                return [aside(TO_LABEL, (record.window, shard), data) for shard in self.relabel.shards(record)]
            case StateToSave():
                return [aside(TO_WRITE, (0, self.relabel.options.shard(record.source)), self.spill.send(record))]
        return [aside(TO_WRITE, "", record)]

    def open_parts(self, parts: list[Part]) -> list[Part]:
        return list(map(self.spill.open, parts))

    def open_samples(self, samples: list[Sample]) -> list[Sample]:
        return [self.spill.open(self.spill.merge(samples))]

    def combine(self, shard: int, samples: list[Sample]) -> list[Row]:
        return [element(None, self.spill.merge(samples))]

    def label(self, shard: int, records: list[Record]) -> Iterator[Row]:
        for record in self.relabel.label(shard, map(self.spill.open, records)):
            yield element((record.window, 0), self.spill.send(record))

    def gather(self, shard: int, records: list[Record]) -> list[WindowOutput]:
        return self.relabel.gather(map(self.spill.open, records))


@dataclass
class WriteRecords(ProcessFunction):
    """Gives a receipt for each record, once its files are durable and its messages are with the broker."""

    folder: Folder
    windows: Windows
    topics: dict[str, KafkaTopic] = field(default_factory=dict)  # by table
    live: bool = False  # a batch's files are synced together when it is committed, and its alerts are old news

    def open(self, context: RuntimeContext) -> None:
        metrics = context.get_metrics_group().add_group(counters.NAMESPACE)
        self.counters = {name: metrics.counter(name) for name in counters.COUNTERS}
        self.clusters = metrics.distribution(counters.CLUSTERS)
        self.writer = Writer(self.folder, self.windows)

    def process_element(self, value: Row, context: ProcessFunction.Context) -> list[Row]:
        return self.write(record_of(value))

    def write(self, record: Output | Receipt) -> list[Row]:
        if isinstance(record, WindowOutput):
            self.clusters.update(counters.clusters(record))
            for table, topic in self.topics.items():
                topic.publish(window_messages(record, table))
            if self.live:
                log_alerts(record)
        receipts = [record] if isinstance(record, Receipt) else self.writer.write(record)
        if self.live:
            self.folder.sync(name for receipt in receipts for name in receipt.files)
        for name, count in (record.counts if isinstance(record, Receipt) else counters.counts(record)).items():
            self.counters[name].inc(count)
        return [element("", receipt) for receipt in receipts]


@dataclass
class _WriteWindows(PerWindow):
    output: WriteRecords

    def open(self, context: RuntimeContext) -> None:
        super().open(context)
        self.output.open(context)

    def on_timer(self, now: int, context: Context) -> list[Row]:
        return [receipt for window in super().on_timer(now, context) for receipt in self.output.write(window)]


@dataclass
class _WriteAtEnd(KeyedProcessFunction):
    """For a batch's states, which share files."""

    spill: SpillStore
    output: WriteRecords

    def open(self, context: RuntimeContext) -> None:
        self.output.open(context)

    def process_element(self, data: bytes, context: Context) -> list[Row]:
        context.timer_service().register_event_time_timer(END)
        return self.output.write(self.spill.open(record_of(data)))

    def on_timer(self, now: int, context: Context) -> list[Row]:
        return [element("", receipt) for receipt in self.output.writer.flush()]
