# pyright: reportArgumentType=false, reportReturnType=false
"""Holds a stream's parts until their window ends, and refuses those that come after that."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import apache_beam as beam
from apache_beam.pvalue import PCollection, TaggedOutput
from apache_beam.transforms import trigger
from apache_beam.transforms.window import GlobalWindows, TimestampedValue
from apache_beam.typehints.decorators import no_annotations
from apache_beam.utils.windowed_value import PaneInfoTiming

from .coders import output, tagged, with_tags
from .rows.block import Rejects
from .rows.windows import Part
from .stages.options import GraphOptions
from .stateful import WindowClock
from .streaming.lateness import refuse_late

# Beam drops what is later than a window allows, and no row may be dropped. Prism can count to 292 years.
_LONGEST_LATENESS = 250 * 365 * 86400
_YEAR_1900 = -70 * 365 * 86400 * 10**6


@beam.ptransform_fn
@no_annotations
def AwaitWindows(
    parts: PCollection[Part], clock: WindowClock, options: GraphOptions
) -> tuple[PCollection[Part], PCollection[Rejects]]:
    """A stateful DoFn cannot read the watermark, but a pane knows whether it is late."""
    since = clock.grid.number(_YEAR_1900) if options.since is None else options.since

    @no_annotations
    def keyed(part: Part) -> TimestampedValue:
        return TimestampedValue((options.shard(part.source), part), clock.last_instant(max(part.window, since - 1)))

    @no_annotations
    def judged(group: tuple[int, Iterable[Part]], pane=beam.DoFn.PaneInfoParam) -> Iterator[TaggedOutput]:  # noqa: ANN001
        for part in group[1]:
            is_closed = pane.timing == PaneInfoTiming.LATE  # pyright: ignore[reportAttributeAccessIssue]
            _, late = refuse_late(part.block, part.window, part.window + 1 if is_closed else since)
            yield from map(tagged, late or [part])

    late_panes = beam.WindowInto(
        clock.window_fn(),
        trigger.AfterWatermark(late=trigger.AfterCount(1)),
        trigger.AccumulationMode.DISCARDING,
        allowed_lateness=_LONGEST_LATENESS,
    )
    outputs = (
        parts
        | "KeyByShard" >> beam.Map(keyed).with_output_types(tuple[int, Part])
        | "Window" >> late_panes
        | "Group" >> beam.GroupByKey()
        | "RefuseLate" >> with_tags(beam.FlatMap(judged), Part, Rejects)
    )
    return (
        output(outputs, Part) | "PartsLeaveWindow" >> beam.WindowInto(GlobalWindows()),
        output(outputs, Rejects) | "RejectsLeaveWindow" >> beam.WindowInto(GlobalWindows()),
    )
