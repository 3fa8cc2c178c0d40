"""The one graph, from blocks of rows to each window's tables. Every Beam runner gets this."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton
from apache_beam.transforms import trigger
from apache_beam.transforms.window import GlobalWindows, TimestampedValue
from apache_beam.utils.windowed_value import PaneInfoTiming

from ..algorithms.base import Record, stable_hash
from ..algorithms.model import WindowClusters
from ..algorithms.sample import Sample
from ..common.errors import SihdError
from .coders import Only
from .combine import SampleSummaries
from .pieces import GroupInPieces
from .rows.block import Block, Rejects
from .rows.windows import Part
from .settings.job import Settings
from .stages.merge import MergeStage
from .stages.relabel import labelled, separated, window_output
from .stages.source import Repeats, SourceStage, SourceWindow
from .state.checkpoint import StateRef, StateToSave
from .stateful import InWindowOrder, WindowClock

# Beam drops what is later than a window allows, and no row may be dropped. Prism can count to 292 years.
_LONGEST_LATENESS = 250 * 365 * 86400
_YEAR_1900 = -70 * 365 * 86400 * 10**6


@dataclass(frozen=True)
class GraphOptions:
    """How the graph is run. None of this changes the clusters."""

    streaming: bool = False
    timed: bool = True  # false when rows have only their place in a file
    repeats: Repeats = "keep"
    shards: int = 16  # of a window's rows, for relabelling
    threads: int = 1
    since: int | None = None  # of a stream that starts from saved state: the first window that is open


class ClusterBlocks(beam.PTransform):
    """Takes Block, Part and Stored records. Gives WindowOutput, Rejects and, on bounded input, Saved records.

    They come in several collections, because the local runner would hold a flattened one in memory.
    """

    def __init__(self, settings: Settings, options: GraphOptions) -> None:
        if options.streaming and settings.windows.by_count:
            raise SihdError("this runner cuts a live stream by time, not by rows: give a window such as 10m")
        self.settings, self.options = settings, options
        self.clock = WindowClock(settings.windows.tick, settings.lateness if options.streaming else 0)

    def expand(self, records: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        settings, options, clock = self.settings, self.options, self.clock
        sources = SourceStage(settings, options.repeats)
        stored = records | Only(StateRef)
        parts = records | Only(Block, Part) | Split(settings)
        outputs = []
        if options.streaming:
            gated = parts | _AwaitWindow(sources, clock, options)
            parts, outputs = gated | Only(Part), [gated | Only(Rejects)]

        by_source = (
            (parts, stored | "SourceStates" >> beam.Filter(lambda state: state.source is not None))
            | "WithSourceStates" >> beam.Flatten()
            | "KeyBySource" >> beam.Map(lambda record: (record.source, record)).with_output_types(tuple[str, Record])
            | "ClusterSources" >> InWindowOrder(sources, clock, streaming=options.streaming, threads=options.threads)
        )
        samples = (
            by_source
            | Only(Sample)
            | "WindowSummaries" >> beam.WindowInto(clock.fixed_windows())
            | beam.CombineGlobally(SampleSummaries()).without_defaults().with_output_types(Record)
            | "NotEmpty" >> Only(Sample)
            | "LeaveWindow" >> beam.WindowInto(GlobalWindows())
        )
        merged = (
            (samples, stored | "StreamState" >> beam.Filter(lambda state: state.source is None))
            | "WithStreamState" >> beam.Flatten()
            | "OneKey" >> beam.Map(lambda record: ("", record)).with_output_types(tuple[str, Record])
            | "MergeAndTrack" >> InWindowOrder(MergeStage(settings), clock, streaming=options.streaming)
        )
        tables = (by_source | Only(SourceWindow), merged | Only(WindowClusters)) | _Relabel(settings, options, clock)
        return (tables, by_source | Only(Rejects, StateToSave), merged | Only(StateToSave), *outputs)


class Split(beam.PTransform):
    """Blocks into parts, each of one source and one window."""

    def __init__(self, settings: Settings) -> None:
        self.windows = settings.windows

    def expand(self, blocks: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        windows, edges = self.windows, None
        if windows.by_count:
            keys = AsList(
                blocks | Only(Block) | beam.Map(lambda block: block.without_cells()).with_output_types(Record)
            )
            found = blocks.pipeline | beam.Impulse() | beam.Map(lambda _, keys: windows.edges(lambda: keys), keys)
            edges = AsSingleton(found)

        def split(block: Any, edges: Any) -> Iterable[Part]:
            return [block] if isinstance(block, Part) else windows.split(block, edges)

        return blocks | beam.FlatMap(split, edges).with_output_types(Record)


class _AwaitWindow(beam.PTransform):
    """Holds a stream's parts until their window ends, and refuses those that come after that.

    A stateful DoFn cannot read the watermark, but a pane knows whether it is late.
    """

    def __init__(self, stage: SourceStage, clock: WindowClock, options: GraphOptions) -> None:
        self.stage, self.clock, self.shards = stage, clock, options.shards
        self.since = _YEAR_1900 // clock.tick if options.since is None else options.since

    def expand(self, parts: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        stage, clock, shards, since = self.stage, self.clock, self.shards, self.since

        def keyed(part: Any) -> TimestampedValue:
            stamp = clock.last_instant(max(part.window, since - 1))
            return TimestampedValue((stable_hash(part.source) % shards, part), stamp)

        def judged(group: tuple[int, Iterable[Any]], pane: Any = beam.DoFn.PaneInfoParam) -> Iterator[Record]:
            for part in group[1]:
                yield from stage.late(part) if pane.timing == PaneInfoTiming.LATE or part.window < since else [part]

        late_panes = beam.WindowInto(
            clock.fixed_windows(),
            trigger.AfterWatermark(late=trigger.AfterCount(1)),
            trigger.AccumulationMode.DISCARDING,
            allowed_lateness=_LONGEST_LATENESS,
        )
        return (
            parts
            | beam.Map(keyed).with_output_types(tuple[int, Record])
            | late_panes
            | beam.GroupByKey()
            | beam.FlatMap(judged).with_output_types(Record)
            | "LeaveWindow" >> beam.WindowInto(GlobalWindows())
        )


class _Relabel(beam.PTransform):
    """Joins each source's rows with their window's verdict, then gathers the window's tables."""

    def __init__(self, settings: Settings, options: GraphOptions, clock: WindowClock) -> None:
        self.settings, self.options, self.clock = settings, options, clock

    def expand(self, inputs: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        settings, shards, timed = self.settings, self.options.shards, self.options.timed

        def sharded(record: Any) -> list[tuple[int, Record]]:
            if isinstance(record, SourceWindow):
                return [(stable_hash(record.source) % shards, record)]
            return [(shard, record) for shard in range(shards)]

        def relabelled(shard: int, records: Iterable[Record]) -> Iterator[tuple[int, Record]]:
            merged, sources = separated(records)
            yield from ((source_window.window, labelled(settings, source_window, merged)) for source_window in sources)
            if merged is not None and shard == 0:
                yield merged.window, merged

        def gathered(_: int, records: Iterable[Record]) -> list[Record]:
            merged, sources = separated(records)
            return [window_output(settings, sources, merged, timed)] if sources else []

        pairs, group = tuple[int, Record], GroupInPieces if self.options.streaming else beam.GroupByKey
        return (
            inputs
            | beam.Flatten()
            | beam.WindowInto(self.clock.fixed_windows())
            | beam.FlatMap(sharded).with_output_types(pairs)
            | "ByShard" >> group()
            | beam.FlatMapTuple(relabelled).with_output_types(pairs)
            | "ByWindow" >> group()
            | beam.FlatMapTuple(gathered).with_output_types(Record)
            | "LeaveWindow" >> beam.WindowInto(GlobalWindows())
        )
