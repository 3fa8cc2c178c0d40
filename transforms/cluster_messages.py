# pyright: reportGeneralTypeIssues=false
"""The streaming job as a Beam graph, from Pub/Sub's messages to every output."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterator, Sequence
from functools import partial

import apache_beam as beam
from apache_beam.io.gcp.pubsub import PubsubMessage
from apache_beam.pvalue import PCollection
from apache_beam.typehints.decorators import no_annotations
from apache_beam.utils.timestamp import Timestamp

from .coders import output, with_tags
from .decoding import DecodeFn
from .graph import ClusterParts, SplitBlocks, WriteFn
from .io import bigquery
from .io.folder import Folder
from .io.notices import log_alerts
from .io.outbox import window_messages
from .io.readers.messages import Message
from .io.tables import WindowOutput
from .metrics import count_deletes
from .rows.block import Block, Rejects
from .rows.grid import micros
from .settings.job import Settings
from .stages.options import GraphOptions
from .state.checkpoint import StateRef
from .streaming.arrivals import REPEATS, receive


class ClusterMessages(beam.PTransform):
    """Takes PubsubMessages, and writes the folder. Gives the windows and the rejects, for other sinks."""

    def __init__(self, settings: Settings, folder: Folder, states: Sequence[StateRef], since: int | None) -> None:
        self.settings, self.folder, self.states, self.since = settings, folder, states, since

    @no_annotations
    def expand(self, messages: PCollection) -> tuple[PCollection[WindowOutput], PCollection[Rejects]]:
        settings, options = self.settings, GraphOptions(streaming=True, repeats=REPEATS, since=self.since)
        decode = DecodeFn(partial(_decode, settings), lambda message: len(message.data or b""))
        decoded = messages | "Decode" >> with_tags(beam.ParDo(decode), Block, Rejects)
        blocks, unreadable = output(decoded, Block), output(decoded, Rejects)
        inputs = (blocks | "SplitBlocks" >> SplitBlocks(settings.windows),)
        if self.states:
            inputs += (messages.pipeline | "States" >> beam.Create(self.states).with_output_types(StateRef),)
        outputs = inputs | "Cluster" >> ClusterParts(settings, options)
        # A file of rejects is named for its content, which must then be the same if its bundle is tried again.
        rejects = (unreadable, outputs.rejects) | "AllRejects" >> beam.Flatten() | "Settle" >> beam.Reshuffle()
        _ = outputs.windows | "WriteWindows" >> beam.ParDo(WriteFn(self.folder, settings.windows))
        _ = outputs.windows | "LogAlerts" >> beam.Map(log_alerts)
        _ = rejects | "WriteRejects" >> beam.ParDo(WriteFn(self.folder, settings.windows))
        return outputs.windows, rejects


def _decode(settings: Settings, messages: list[PubsubMessage], stamps: list[Timestamp]) -> list[Block | Rejects]:
    now = time.time_ns() // 1000  # with a time column, the stamps may be event times, and so say less than the clock
    guesses = [now if settings.layout.time_column else stamp.micros for stamp in stamps]
    arrivals = receive(list(map(_message, messages, stamps, guesses)), settings)
    count_deletes(arrivals.deletes)
    return [*arrivals.blocks, *arrivals.rejects]


def _message(message: PubsubMessage, stamp: Timestamp, guess: int) -> Message:
    """A runner may leave out the id and the time of publication (apache/beam#20135)."""
    data = message.data or b""
    origin = message.message_id or f"{stamp.micros}-{hashlib.blake2b(data, digest_size=8).hexdigest()}"
    return Message(data, origin, micros(message.publish_time) if message.publish_time else guess)


def to_pubsub(window: WindowOutput, table: str) -> Iterator[PubsubMessage]:
    for message in window_messages(window, table):
        yield PubsubMessage(message.data, message.attributes)


class InsertTables(beam.DoFn):
    """Whole tables at a time, through the same code as on one machine. Beam's own sink takes a dict a row."""

    def __init__(self, dataset: str) -> None:
        self.name = dataset

    def setup(self) -> None:
        self.dataset = bigquery.Dataset(self.name)

    @no_annotations
    def process(self, record: WindowOutput | Rejects) -> None:
        for name, table in ({"rejected": record.table} if isinstance(record, Rejects) else record.tables).items():
            if name in bigquery.TABLES:
                self.dataset.insert(name, table)
