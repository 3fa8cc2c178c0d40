# pyright: reportMissingImports=false
"""The job on Flink, from each source's rows to the output folder. Files and Kafka both feed it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pyflink.datastream import KeyedProcessFunction, ProcessFunction

from ...algorithms.base import Record, stable_hash
from ...algorithms.model import Verdict
from ...algorithms.sample import Sample
from ...transforms.graph import Wiring
from ...transforms.live import counters
from ...transforms.live.outbox import window_messages
from ...transforms.stages.block import Rejects
from ...transforms.stages.folder import Folder, write_rejects, write_window
from ...transforms.stages.merge import MergeStage
from ...transforms.stages.receipt import Receipt
from ...transforms.stages.settings import Settings
from ...transforms.stages.source import Closed, SourceStage, labelled, separated
from ...transforms.stages.state import Saved, StateWriter, Stored
from ...transforms.stages.tables import WindowOutput, window_output
from ...transforms.stages.windows import Windows
from ..kafka import Topic
from .flow import Flow, aside, element, record_of
from .operators import END, InWindowOrder, PerWindow
from .parcels import Post

# Side outputs. The first two are also those of whatever feeds the graph.
TO_MERGE, TO_WRITE, TO_LABEL = "merge", "write", "label"


def cluster(parts: Flow, rest: Flow, settings: Settings, wiring: Wiring, output: Write) -> Flow:
    """`parts` is keyed by source, and `rest` is the operator that has the side outputs. Gives the receipts."""
    windows, bounded = settings.windows, not wiring.streaming
    steps = _Steps(settings, wiring, Post(output.folder, keep=bounded))
    learn = InWindowOrder(SourceStage(settings, wiring.repeats), windows, steps.open_parts, steps.route, bounded)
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
    saved = (sources.side(TO_WRITE) | merged.side(TO_WRITE)).by_key("save-states", _Save(steps.post, output))
    return receipts | saved | rest.side(TO_WRITE).each("write-others", output, apart=True)


def stored(state: Stored) -> Any:
    """A saved state, on its way into the graph."""
    return aside(TO_MERGE, None, state) if state.source is None else element(state.source, state)


@dataclass(frozen=True)
class _Steps:
    """What lies between the stages with state. Their key is a source, or None for the merge."""

    settings: Settings
    wiring: Wiring
    post: Post

    def route(self, record: Any) -> list[Any]:
        match record:
            case Sample():
                return [element(self._shard(record.window, record.summaries[0].source), self.post.send_sample(record))]
            case Closed():
                return [aside(TO_LABEL, self._shard(record.window, record.source), self.post.send(record))]
            case Verdict():
                return [aside(TO_LABEL, (record.window, shard), record) for shard in range(self.wiring.shards)]
            case Saved():
                return [aside(TO_WRITE, self._shard(0, record.source), self.post.send(record))]
        return [aside(TO_WRITE, "", record)]

    def open_parts(self, parts: list[Any]) -> list[Any]:
        return list(map(self.post.open, parts))

    def open_samples(self, samples: list[Sample]) -> list[Sample]:
        return [self.post.open(self.post.merge(samples))]

    def sample(self, samples: list[Sample]) -> Iterator[Any]:
        yield element(None, self.post.merge(samples))

    def relabel(self, records: list[Any]) -> Iterator[Any]:
        verdict, sources = separated(map(self.post.open, records))
        for closed in sources:
            yield element((closed.window, 0), self.post.send(labelled(self.settings, closed, verdict)))
        if verdict is not None and sources:
            yield element((verdict.window, 0), verdict)

    def gather(self, records: list[Any]) -> Iterator[Any]:
        verdict, sources = separated(map(self.post.open, records))
        yield window_output(self.settings, sources, verdict, self.wiring.timed)

    def _shard(self, window: int, source: str | None) -> tuple[int, int]:
        return window, stable_hash(source) % self.wiring.shards


@dataclass
class Write(ProcessFunction):
    """Gives a receipt for each record, once its files are durable and its messages are with the broker."""

    folder: Folder
    windows: Windows
    topics: dict[str, Topic] = field(default_factory=dict)  # by table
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
    output: Write

    def open(self, context: Any) -> None:
        super().open(context)
        self.output.open(context)

    def on_timer(self, now: int, context: Any) -> Iterator[Any]:
        return map(self.output.write, super().on_timer(now, context))


@dataclass
class _Save(KeyedProcessFunction):
    post: Post
    output: Write

    def open(self, context: Any) -> None:
        self.output.open(context)
        self.states = StateWriter(self.post.folder)

    def process_element(self, data: bytes, context: Any) -> list[Any]:
        if not isinstance(record := self.post.open(record_of(data)), Saved):
            return [self.output.write(record)]
        context.timer_service().register_event_time_timer(END)
        return [element("", receipt) for receipt in self.states.add(record)]

    def on_timer(self, now: int, context: Any) -> list[Any]:
        return [element("", receipt) for receipt in self.states.flush()]
