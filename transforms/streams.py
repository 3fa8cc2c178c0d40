"""The public transform."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import MIN_TIMESTAMP, Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from ..algorithms.base import Record
from .coders import Only
from .graph import ClusterBlocks, Wiring
from .reading.records import decode_records
from .stages.block import Block, Rejects
from .stages.settings import Settings
from .stages.tables import WindowOutput

_BATCH_RECORDS = 2000


class Clustered(NamedTuple):
    """The job's output tables, each a collection."""

    assignments: beam.PCollection
    clusters: beam.PCollection
    events: beam.PCollection
    imputed: beam.PCollection
    intervals: beam.PCollection
    rejected: beam.PCollection


class ClusterStreams(beam.PTransform):
    """Clusters a collection of dicts, Beam Rows or Arrow batches, bounded or not.

        found = readings | ClusterStreams(source_column="device", time_column="at", window="10m")
        found.assignments | beam.Map(print)

    The options are the flags of `sihd run`. Without `time_column`, a row's time is its element's timestamp.
    Outputs are dicts, or with `as_tables` an Arrow table a window, which is much faster. They are in the global window.
    """

    def __init__(self, *, as_tables: bool = False, **options: Any) -> None:
        super().__init__()
        self.settings, self.as_tables = Settings.of(**options), as_tables

    def expand(self, rows: beam.PCollection) -> Any:
        streaming = not rows.is_bounded or rows.pipeline.options.view_as(StandardOptions).streaming
        repeats = ("drop" if streaming else "reject") if self.settings.layout.id_column else "keep"
        decoded = (
            rows
            | beam.WindowInto(GlobalWindows(), beam.trigger.DefaultTrigger())
            | "Decode" >> beam.ParDo(_Decode(self.settings)).with_output_types(Record)
        )
        outputs = decoded | Only(Block) | ClusterBlocks(self.settings, Wiring(bool(streaming), repeats=repeats))
        written = [
            records | f"Output{index}" >> Only(WindowOutput, Rejects)
            for index, records in enumerate((decoded, *outputs))
        ] | beam.Flatten()
        tables = written | "Tables" >> beam.FlatMap(_tables, self.as_tables).with_outputs(*Clustered._fields)
        return Clustered(*(tables[name] for name in Clustered._fields))


def _tables(record: Any, as_tables: bool):  # noqa: ANN202 (Beam would take it as each output's type)
    tables = {"rejected": record.table} if isinstance(record, Rejects) else record.tables
    for name, table in tables.items():
        for element in [table] if as_tables else table.to_pylist():
            yield beam.pvalue.TaggedOutput(name, element)


class _Decode(beam.DoFn):
    """Gathers elements, since decoding many at once is far cheaper."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def start_bundle(self) -> None:
        self.records: list[Any] = []
        self.stamps: list[Timestamp] = []

    def process(self, record: Any, stamp: Any = beam.DoFn.TimestampParam) -> Iterator[WindowedValue]:
        self.records.append(record)
        self.stamps.append(stamp)
        if len(self.records) >= _BATCH_RECORDS or isinstance(record, (pa.RecordBatch, pa.Table)):
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[WindowedValue]:
        records, stamps = self.records, self.stamps
        self.start_bundle()
        times = [0 if stamp == MIN_TIMESTAMP else stamp.micros for stamp in stamps]  # as from Create: no time at all
        for decoded in (
            decode_records(records, times, self.settings.layout, exact=self.settings.exact) if records else ()
        ):
            yield GlobalWindows.windowed_value(decoded, min(stamps))
