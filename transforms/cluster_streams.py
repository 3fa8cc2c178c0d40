# pyright: reportGeneralTypeIssues=false
"""The public transform."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from typing import NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.pvalue import PCollection, TaggedOutput
from apache_beam.transforms.trigger import DefaultTrigger
from apache_beam.transforms.window import GlobalWindows
from apache_beam.typehints.decorators import no_annotations
from apache_beam.utils.timestamp import MIN_TIMESTAMP, Timestamp

from ..common.errors import SihdError
from .coders import output, with_tags
from .decoding import DecodeFn
from .graph import ClusterParts, SplitBlocks
from .io.readers.elements import decode_records
from .io.tables import WIDE_SCHEMAS, WindowOutput, conformed
from .metrics import count_deletes, count_out
from .rows.block import Block, Rejects
from .settings.job import Settings
from .settings.layout import Layout
from .stages.options import GraphOptions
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
    alerts: PCollection

    @staticmethod
    def schema(table: str) -> pa.Schema:
        """For a sink such as WriteToParquet."""
        fixed = [name for name in Clustered._fields if name != "imputed"]  # whose columns are the input's
        if table not in fixed:
            raise SihdError(f"{table!r} has no fixed schema: choose from {', '.join(fixed)}")
        return WIDE_SCHEMAS[table]

    def __or__(self, transform: object) -> object:
        if isinstance(getattr(transform, "transform", transform), beam.ParDo):  # a label wraps it
            raise SihdError("ClusterStreams gives several collections: take one, as in `found.assignments | ...`")
        return NotImplemented


class ClusterStreams(beam.PTransform):
    """Clusters a collection of dicts, Beam Rows, named tuples or Arrow batches, bounded or not.

    It keys the rows by source, cuts them into windows, imputes and clusters each source, combines the sources into
    each window's clusters, and labels every row. The result is a `Clustered`, in the global window.

    Example:
        >>> from apache_beam.runners.portability.fn_api_runner import FnApiRunner
        >>> from sihd.pipelines.fleet import fleet
        >>> readings = fleet(sources=2, windows=1, rows=50, columns=12).drop_columns("mode")
        >>> with beam.Pipeline(FnApiRunner()) as pipeline:
        ...     found = pipeline | beam.Create([readings]) | ClusterStreams(
        ...         source_column="device", time_column="at", id_column="id", window="10m"
        ...     )
        ...     _ = found.assignments | beam.combiners.Count.Globally() | beam.Map(print)
        100

    Reference:
        docs/transform.md, and docs/method.md for the method and the paper that it starts from.

    Args:
        as_tables: give an Arrow table for each window, which is much faster than a dict for each row
    """

    def __init__(self, *, as_tables: bool = False, **options: object) -> None:
        super().__init__()
        self.settings, self.as_tables = Settings.of(**options), as_tables
        self.settings.layout.check_without_files()

    @no_annotations
    def expand(self, rows: PCollection) -> Clustered:
        settings = self.settings
        decode = DecodeFn(partial(_decode, settings), lambda record: getattr(record, "nbytes", 0))
        streaming = bool(not rows.is_bounded or rows.pipeline.options.view_as(StandardOptions).streaming)
        repeats = ("drop" if streaming else "reject") if settings.layout.id_column else "keep"
        decoded = (
            rows
            | "LeaveWindow" >> beam.WindowInto(GlobalWindows(), DefaultTrigger())
            | "Decode" >> with_tags(beam.ParDo(decode), Block, Rejects)
        )
        parts = output(decoded, Block) | "SplitBlocks" >> SplitBlocks(settings.windows)
        outputs = (parts,) | "Cluster" >> ClusterParts(settings, GraphOptions(streaming, repeats=repeats))
        rejects = (output(decoded, Rejects), outputs.rejects) | "AllRejects" >> beam.Flatten()
        names = [name for name in Clustered._fields if name != "rejected"]
        tables = outputs.windows | "Tables" >> beam.FlatMap(_tables, self.as_tables).with_outputs(*names)
        rejected = rejects | "Rejected" >> beam.FlatMap(_rejected, self.as_tables)
        return Clustered(**{name: tables[name] for name in names}, rejected=rejected)


# The other arguments are the command's flags, described where they are defined.
ClusterStreams.__doc__ = (ClusterStreams.__doc__ or "").rstrip() + "".join(
    f"\n        {field.name}: {field.metadata['help']}" + (f" (default: {field.default})" if field.default else "")
    for kind in (Layout, Settings)
    for field in fields(kind)
    if field.metadata
)


@no_annotations  # or Beam would take the result's type as each output's
def _tables(window: WindowOutput, as_tables: bool) -> Iterator[TaggedOutput]:
    count_out(window)
    for name in window.tables.keys() & Clustered._fields:
        table = window.tables[name] if name == "imputed" else conformed(window.tables[name], Clustered.schema(name))
        for element in [table] if as_tables else table.to_pylist():
            yield TaggedOutput(name, element)


@no_annotations
def _rejected(rejects: Rejects, as_tables: bool) -> list[pa.Table] | list[dict[str, object]]:
    count_out(rejects)
    for reason in _REASONS.new(rejects.table["reason"].unique().to_pylist()):
        _LOG.warning("ClusterStreams rejected an element: %s. Its output `rejected` has them all", repr(reason)[1:-1])
    return [rejects.table] if as_tables else rejects.table.to_pylist()


def _decode(settings: Settings, records: list[object], stamps: list[Timestamp]) -> Iterator[Block | Rejects]:
    times = [0 if stamp == MIN_TIMESTAMP else stamp.micros for stamp in stamps]  # as from Create: no time at all
    counts = Counter[str]()
    yield from decode_records(records, times, settings.layout, exact=settings.exact, counts=counts)
    count_deletes(counts["deletes"])
