"""The public transform."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.pvalue import PCollection, TaggedOutput
from apache_beam.transforms.trigger import DefaultTrigger
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import MIN_TIMESTAMP, Timestamp

from ..algorithms.base import Record
from ..common.errors import SihdError
from .coders import Only
from .decoding import Decode
from .graph import ClusterBlocks, GraphOptions
from .io.readers.elements import decode_records
from .io.tables import WIDE_SCHEMAS, WindowOutput, conformed
from .metrics import count_out
from .rows.block import Block, Rejects
from .settings.job import Settings
from .streaming.counters import Reasons

_LOG = logging.getLogger(__name__)
_REASONS = Reasons()


class Clustered(NamedTuple):
    """The job's output tables, each a collection."""

    assignments: PCollection
    clusters: PCollection
    events: PCollection
    imputed: PCollection
    intervals: PCollection
    rejected: PCollection

    @staticmethod
    def schema(table: str) -> pa.Schema:
        """For a sink such as WriteToParquet."""
        fixed = [name for name in Clustered._fields if name != "imputed"]  # whose columns are the input's
        if table not in fixed:
            raise SihdError(f"{table!r} has no fixed schema: choose from {', '.join(fixed)}")
        return WIDE_SCHEMAS[table]

    def __or__(self, transform: Any) -> Any:
        if isinstance(getattr(transform, "transform", transform), beam.ParDo):  # a label wraps it
            raise SihdError("ClusterStreams gives several collections: take one, as in `found.assignments | ...`")
        return NotImplemented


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

    def expand(self, rows: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        streaming = not rows.is_bounded or rows.pipeline.options.view_as(StandardOptions).streaming
        repeats = ("drop" if streaming else "reject") if self.settings.layout.id_column else "keep"
        decoded = (
            rows
            | beam.WindowInto(GlobalWindows(), DefaultTrigger())
            | "Decode" >> beam.ParDo(Decode(partial(_decode, self.settings), _size)).with_output_types(Record)
        )
        outputs: Any = (
            decoded | Only(Block) | ClusterBlocks(self.settings, GraphOptions(bool(streaming), repeats=repeats))
        )
        written = [
            records | f"Output{index}" >> Only(WindowOutput, Rejects)
            for index, records in enumerate((decoded, *outputs))
        ] | beam.Flatten()
        tables: Any = written | "Tables" >> beam.FlatMap(_tables, self.as_tables).with_outputs(*Clustered._fields)
        return Clustered(*(tables[name] for name in Clustered._fields))


def _tables(record: Any, as_tables: bool):  # noqa: ANN202 (Beam would take it as each output's type)
    count_out(record)
    for reason in _REASONS.new(record.table["reason"].unique().to_pylist()) if isinstance(record, Rejects) else ():
        _LOG.warning("ClusterStreams rejected an element: %r. Its output `rejected` has them all", reason)
    tables = {"rejected": record.table} if isinstance(record, Rejects) else record.tables
    for name in tables.keys() & Clustered._fields:
        table = tables[name] if name == "imputed" else conformed(tables[name], Clustered.schema(name))
        for element in [table] if as_tables else table.to_pylist():
            yield TaggedOutput(name, element)


def _decode(settings: Settings, records: list[Any], stamps: list[Timestamp]) -> Iterator[Block | Rejects]:
    times = [0 if stamp == MIN_TIMESTAMP else stamp.micros for stamp in stamps]  # as from Create: no time at all
    return decode_records(records, times, settings.layout, exact=settings.exact)


def _size(record: Any) -> int:
    return record.nbytes if isinstance(record, (pa.RecordBatch, pa.Table)) else 0
