# pyright: reportArgumentType=false, reportGeneralTypeIssues=false, reportReturnType=false
"""The one graph that every Beam runner gets: key by source, impute and cluster, combine, merge, relabel, write."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton, PCollection
from apache_beam.transforms.window import GlobalWindows
from apache_beam.typehints.decorators import no_annotations, with_output_types
from apache_beam.utils.windowed_value import WindowedValue

from ..algorithms.base import Record
from ..algorithms.model import WindowClusters
from ..algorithms.sample import Sample
from ..common.errors import SihdError
from .await_windows import AwaitWindows
from .coders import RecordCoder, output
from .combine import SampleSummaries
from .io.folder import Folder
from .io.receipt import Receipt
from .io.tables import WindowOutput
from .metrics import count_out
from .pieces import GroupInPieces
from .rows.block import Block, Rejects
from .rows.windows import Part, Windows
from .settings.job import Settings
from .stages.merge import MergeStage
from .stages.options import GraphOptions
from .stages.relabel import RelabelStage
from .stages.source import SourceStage, SourceWindow
from .stages.write import Output, Writer
from .state.checkpoint import StateToSave
from .stateful import InWindowOrder, Keyed, WindowClock

for _kind in (Record, *Record.__subclasses__()):  # Beam looks a coder up by exact type
    beam.coders.registry.register_coder(_kind, RecordCoder)


class GraphOutputs(NamedTuple):
    """They stay apart, because the local runner holds a flattened collection in memory until the job ends."""

    windows: PCollection[WindowOutput]
    rejects: PCollection[Rejects]
    source_states: PCollection[StateToSave]  # empty in a stream, as is the next
    merge_state: PCollection[StateToSave]


@beam.ptransform_fn
@no_annotations
def ClusterParts(inputs: tuple[PCollection, ...], settings: Settings, options: GraphOptions) -> GraphOutputs:
    """Takes a tuple: the parts and, to go on from saved state, a collection of StateRefs."""
    if options.streaming and settings.windows.by_count:
        raise SihdError("this runner cuts a live stream by time, not by rows: give a window such as 10m")
    parts, *saved = inputs
    clock = WindowClock(settings.windows.grid, settings.lateness if options.streaming else 0)
    source_states = [states | "SourceStates" >> _keyed_states(of_sources=True) for states in saved]
    merge_state = [states | "MergeState" >> _keyed_states(of_sources=False) for states in saved]
    late = None
    if options.streaming:
        parts, late = parts | "AwaitWindows" >> AwaitWindows(clock, options)

    by_source = parts | "KeyBySource" >> beam.Map(lambda part: (part.source, part)).with_output_types(Keyed)
    source_stage = InWindowOrder(SourceStage(settings, options.repeats, options.timed), clock, options)
    sources = (by_source, *source_states) | "WithSourceStates" >> beam.Flatten() | "ImputeAndCluster" >> source_stage
    samples = (
        output(sources, Sample)
        | "WindowSummaries" >> beam.WindowInto(clock.window_fn())
        | "CombineSummaries" >> beam.CombineGlobally(SampleSummaries()).without_defaults()
        | "DropEmpty" >> beam.Filter(lambda sample: sample.summaries)
        | "LeaveWindow" >> beam.WindowInto(GlobalWindows())
        | "OneKey" >> beam.Map(lambda sample: ("", sample)).with_output_types(Keyed)
    )
    merge_stage = InWindowOrder(MergeStage(settings), clock, options)
    merged = (samples, *merge_state) | "WithMergeState" >> beam.Flatten() | "MergeAndTrack" >> merge_stage
    to_label = output(sources, SourceWindow), output(merged, WindowClusters)
    windows = to_label | "Relabel" >> _Relabel(RelabelStage(settings, options), clock)
    rejects = output(sources, Rejects)
    if late is not None:
        rejects = (rejects, late) | "WithLate" >> beam.Flatten()
    return GraphOutputs(windows, rejects, output(sources, StateToSave), output(merged, StateToSave))


def _keyed_states(*, of_sources: bool) -> beam.PTransform:
    return beam.FlatMap(
        lambda state: [(state.source or "", state)] if of_sources == (state.source is not None) else []
    ).with_output_types(Keyed)


@beam.ptransform_fn
@no_annotations
def SplitBlocks(blocks: PCollection[Block], windows: Windows) -> PCollection[Part]:
    """Blocks into parts, each of one source and one window."""
    edges = None
    if windows.by_count:
        keys = AsList(blocks | "Keys" >> beam.Map(lambda block: block.without_cells()).with_output_types(Block))
        once = blocks.pipeline | "Once" >> beam.Impulse()
        edges = AsSingleton(once | "FindEdges" >> beam.Map(lambda _, keys: windows.edges(lambda: keys), keys))
    split = beam.FlatMap(lambda block, edges: windows.split(block, edges), edges)
    return blocks | "Split" >> split.with_output_types(Part)


@beam.ptransform_fn
@no_annotations
def _Relabel(
    inputs: tuple[PCollection, PCollection], stage: RelabelStage, clock: WindowClock
) -> PCollection[WindowOutput]:
    """Joins each source's rows with their window's clusters, then gathers the window's tables."""
    pairs = tuple[int, Record]
    group = GroupInPieces if stage.options.streaming else beam.GroupByKey
    to_shards = lambda record: [(shard, record) for shard in stage.shards(record)]  # noqa: E731
    return (
        inputs
        | "Join" >> beam.Flatten().with_output_types(Record)
        | "Shard" >> beam.FlatMap(to_shards).with_output_types(pairs)
        | "Window" >> beam.WindowInto(clock.window_fn())
        | "GroupByShard" >> group()
        | "Label" >> beam.FlatMap(lambda shard: [(r.window, r) for r in stage.label(*shard)]).with_output_types(pairs)
        | "GroupByWindow" >> group()
        | "Gather" >> beam.FlatMap(lambda window: stage.gather(window[1])).with_output_types(WindowOutput)
        | "LeaveWindow" >> beam.WindowInto(GlobalWindows())
    )


@with_output_types(Receipt)
class WriteFn(beam.DoFn):
    def __init__(self, folder: Folder, windows: Windows) -> None:
        self.folder, self.windows = folder, windows

    def start_bundle(self) -> None:
        self.writer = Writer(self.folder, self.windows)

    @no_annotations
    def process(self, output: Output) -> list[Receipt]:
        count_out(output)
        return self.writer.write(output)

    def finish_bundle(self) -> Iterator[WindowedValue]:
        return map(GlobalWindows.windowed_value_at_end_of_window, self.writer.flush())
