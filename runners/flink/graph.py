# pyright: reportMissingImports=false
"""The job on Flink, from each source's rows to the output folder. Files and Kafka both feed it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pyflink.datastream import KeyedProcessFunction, ProcessFunction

from ...algorithms.base import Record, stable_hash
from ...algorithms.model import WindowClusters
from ...algorithms.sample import Sample
from ...transforms.graph import GraphOptions
from ...transforms.io.folder import Folder, write_rejects, write_window
from ...transforms.io.outbox import window_messages
from ...transforms.io.receipt import Receipt
from ...transforms.io.tables import WindowOutput
from ...transforms.rows.block import Rejects
from ...transforms.rows.windows import Windows
from ...transforms.settings.job import Settings
from ...transforms.stages.merge import MergeStage
from ...transforms.stages.relabel import labelled, separated, window_output
from ...transforms.stages.source import SourceStage, SourceWindow
from ...transforms.state.checkpoint import StateRef, StateToSave, StateWriter
from ...transforms.streaming import counters
from .flow import Flow, aside, element, record_of
from .kafka import KafkaTopic
from .operators import END, InWindowOrder, PerWindow
from .spill import SpillStore

# Side outputs. The first two are also those of whatever feeds the graph.
TO_MERGE, TO_WRITE, TO_LABEL = "merge", "write", "label"


def cluster(parts: Flow, rest: Flow, settings: Settings, options: GraphOptions, output: WriteRecords) -> Flow:
    """`parts` is keyed by source, and `rest` is the operator that has the side outputs. Gives the receipts."""
    windows, bounded = settings.windows, not options.streaming
    steps = _Steps(settings, options, SpillStore(output.folder, keep=bounded))
    learn = InWindowOrder(SourceStage(settings, options.repeats), windows, steps.open_parts, steps.route, bounded)
    merge = InWindowOrder(MergeStage(settings), windows, steps.open_samples, steps.route, bounded)
    sources = parts.by_key("cluster-sources", learn)
    samples = sources.by_key("sample-summaries", PerWindow(windows, steps.sample))
    merged = (samples | rest.side(TO_MERGE)).by_key("merge-and-track", merge).single()
    receipts = (
        (sources.side(TO_LABEL) | merged.side(TO_LABEL))
        .by_key("relabel", PerWindow(windows, steps.relabel))
        .by_key("write-windows", _WriteWindows(windows, steps.gather, output))
    )
    if not bounded:
        return receipts | (sources.side(TO_WRITE) | rest.side(TO_WRITE)).each("write-others", output)
    # States share a side output with rejects, because in batch mode each one takes 16 MB of network buffers.
    saved = (sources.side(TO_WRITE) | merged.side(TO_WRITE)).by_key("save-states", _Save(steps.spill, output))
    return receipts | saved | rest.side(TO_WRITE).each("write-others", output, apart=True)


def stored(state: StateRef) -> Any:
    """A saved state, on its way into the graph."""
    return aside(TO_MERGE, None, state) if state.source is None else element(state.source, state)


@dataclass(frozen=True)
class _Steps:
    """What lies between the stages with state. Their key is a source, or None for the merge."""

    settings: Settings
    options: GraphOptions
    spill: SpillStore

    def route(self, record: Any) -> list[Any]:
        match record:
            case Sample():
                return [element(self._shard(record.window, record.summaries[0].source), self.spill.send_sample(record))]
            case SourceWindow():
                return [aside(TO_LABEL, self._shard(record.window, record.source), self.spill.send(record))]
            case WindowClusters():
                return [aside(TO_LABEL, (record.window, shard), record) for shard in range(self.options.shards)]
            case StateToSave():
                return [aside(TO_WRITE, self._shard(0, record.source), self.spill.send(record))]
        return [aside(TO_WRITE, "", record)]

    def open_parts(self, parts: list[Any]) -> list[Any]:
        return list(map(self.spill.open, parts))

    def open_samples(self, samples: list[Sample]) -> list[Sample]:
        return [self.spill.open(self.spill.merge(samples))]

    def sample(self, samples: list[Sample]) -> Iterator[Any]:
        yield element(None, self.spill.merge(samples))

    def relabel(self, records: list[Any]) -> Iterator[Any]:
        merged, sources = separated(map(self.spill.open, records))
        for source_window in sources:
            yield element((source_window.window, 0), self.spill.send(labelled(self.settings, source_window, merged)))
        if merged is not None and sources:
            yield element((merged.window, 0), merged)

    def gather(self, records: list[Any]) -> Iterator[Any]:
        merged, sources = separated(map(self.spill.open, records))
        yield window_output(self.settings, sources, merged, self.options.timed)

    def _shard(self, window: int, source: str | None) -> tuple[int, int]:
        return window, stable_hash(source) % self.options.shards


@dataclass
class WriteRecords(ProcessFunction):
    """Gives a receipt for each record, once its files are durable and its messages are with the broker."""

    folder: Folder
    windows: Windows
    topics: dict[str, KafkaTopic] = field(default_factory=dict)  # by table
    durable: bool = False  # a batch's files are synced together when it is committed

    def open(self, context: Any) -> None:
        metrics = context.get_metrics_group().add_group(counters.NAMESPACE)
        self.counters = {name: metrics.counter(name) for name in counters.COUNTERS}
        self.clusters = metrics.distribution(counters.CLUSTERS)

    def process_element(self, value: Any, context: Any) -> Iterator[Any]:
        yield self.write(record_of(value))

    def write(self, record: Any) -> Any:
        receipt = self._write(record)
        if self.durable:
            self.folder.sync(receipt.files)
        added = receipt.counts if isinstance(record, Receipt) else counters.counts(record)
        for name, count in added.items():
            self.counters[name].inc(count)
        return element("", receipt)

    def _write(self, record: Record) -> Receipt:
        match record:
            case WindowOutput():
                self.clusters.update(counters.clusters(record))
                for table, topic in self.topics.items():
                    topic.publish(window_messages(record, table))
                return write_window(self.folder, self.windows, record)
            case Rejects():
                return write_rejects(self.folder, self.windows, record)
        assert isinstance(record, Receipt)
        return record


@dataclass
class _WriteWindows(PerWindow):
    output: WriteRecords

    def open(self, context: Any) -> None:
        super().open(context)
        self.output.open(context)

    def on_timer(self, now: int, context: Any) -> Iterator[Any]:
        return map(self.output.write, super().on_timer(now, context))


@dataclass
class _Save(KeyedProcessFunction):
    spill: SpillStore
    output: WriteRecords

    def open(self, context: Any) -> None:
        self.output.open(context)
        self.states = StateWriter(self.spill.folder)

    def process_element(self, data: bytes, context: Any) -> list[Any]:
        if not isinstance(record := self.spill.open(record_of(data)), StateToSave):
            return [self.output.write(record)]
        context.timer_service().register_event_time_timer(END)
        return [element("", receipt) for receipt in self.states.add(record)]

    def on_timer(self, now: int, context: Any) -> list[Any]:
        return [element("", receipt) for receipt in self.states.flush()]
