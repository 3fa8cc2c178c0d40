"""Publish a file's records to a topic, to try a live stream.

  sihd replay readings.parquet --topic projects/P/topics/T --rate 2000

For Google's emulator, set PUBSUB_EMULATOR_HOST.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ...common.errors import UsageError
from ...runners.flink import kafka
from ...runners.live import broker_of
from ...runners.terminal import display
from ...transforms.io.outbox import MESSAGE_BYTES, OutgoingMessage, json_lines
from ...transforms.io.readers.batch import DELETE, ParsedBatch
from ...transforms.io.readers.cells import clean, number
from ...transforms.io.readers.files import find_files, read_batches
from ...transforms.io.readers.times import NO_TIME, read_times
from ...transforms.settings.layout import Layout
from ..options import add_flags, settings_from

if TYPE_CHECKING:
    from ...runners.local.pubsub.client import PubSubTopic

_UNUSED = ("label_column", "ignore_columns", "feature_columns", "missing_values", "sensor_column", "value_column")
_UNUSED += ("source_from_file", "units")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file, folder or glob, whose records go in their order")
    parser.add_argument("--topic", required=True, help="projects/P/topics/T, or kafka://host:port/topic")
    parser.add_argument("--rate", type=float, metavar="ROWS", help="rows a second (default: as fast as possible)")
    parser.add_argument("--batch", type=int, default=100, metavar="ROWS", help="most rows a message (default: 100)")
    parser.add_argument("--format", choices=("json", "arrow"), default="json", help="of a message (default: json)")
    parser.add_argument("--kafka_config", metavar="FILE", help="Kafka client settings, as key=value lines")
    add_flags(parser, Layout, "how the file is laid out (Dataflow needs --time_column)", _UNUSED)


def main(args: argparse.Namespace) -> None:
    if args.batch < 1 or (args.rate is not None and not args.rate > 0):
        raise UsageError("--batch and --rate must be more than zero")
    layout, size = settings_from(args).layout, max(1, int(min(args.batch, args.rate or args.batch)))
    batches = (batch for file in find_files(args.file, layout) for batch in read_batches(file, layout))
    rows = messages = 0

    def paced() -> Iterator[OutgoingMessage]:
        nonlocal rows, messages
        started = None
        for count, data, earliest in (m for batch in batches for m in to_messages(batch, layout, size, args.format)):
            started = started or time.monotonic()
            if args.rate:
                time.sleep(max(0, started + rows / args.rate - time.monotonic()))
            yield OutgoingMessage(data, f"replay/{messages}", earliest)
            rows, messages = rows + count, messages + 1

    _publisher(args).publish(paced())
    display(f"{rows:,} rows in {messages:,} messages to {args.topic}")


def _publisher(args: argparse.Namespace) -> kafka.KafkaTopic | PubSubTopic:
    if broker_of(args.topic) == "kafka":
        topic = kafka.KafkaTopic.parse(args.topic, args.kafka_config)
    elif broker_of(args.topic) == "pubsub" and "/topics/" in args.topic:
        from ...runners.local.pubsub import client  # which needs an extra

        topic = client.PubSubTopic(args.topic)
    else:
        raise UsageError(f"--topic {args.topic} is neither projects/P/topics/T nor kafka://host:port/topic")
    topic.check()
    return topic


def to_messages(batch: ParsedBatch, layout: Layout, size: int, form: str) -> Iterator[tuple[int, bytes, int | None]]:
    """Each message's rows, data and earliest time. A record that cannot be read goes alone, as it came.

    The deletes among change events are no rows, and are left out.
    """
    table = pa.table({name: _plain(cells, layout.decimal or batch.decimal) for name, cells in batch.columns.items()})
    # Only JSON is parsed into NumPy columns. It goes as it came, since a float cannot hold a long id.
    verbatim = form == "json" and any(isinstance(cells, np.ndarray) for cells in batch.columns.values())
    times = read_times(batch.time_cells(layout), layout) if layout.time_column else np.full(batch.size, NO_TIME)

    def fitted(start: int, stop: int) -> Iterator[tuple[int, bytes, int | None]]:
        if verbatim or start in batch.faults:
            data = "\n".join(map(batch.record, range(start, stop))).encode(errors="surrogateescape")
        else:
            rows = table[start:stop]
            for name, cells in batch.rare_columns(start, stop).items():
                rows = rows.append_column(name, cells)
            data = _encoded(rows, form)
        if len(data) > MESSAGE_BYTES and stop - start > 1:
            yield from fitted(start, (start + stop) // 2)
            yield from fitted((start + stop) // 2, stop)
        else:
            known = times[start:stop][times[start:stop] != NO_TIME]
            yield stop - start, data, int(known.min()) if len(known) else None

    cuts = {*range(0, batch.size, size), batch.size, *batch.faults, *(row + 1 for row in batch.faults)}
    for start, stop in pairwise(sorted(cuts)):
        if batch.faults.get(start) != DELETE:
            yield from fitted(start, stop)


def _plain(cells: pa.Array | np.ndarray, decimal: str | None) -> pa.Array:
    """A message does not show its decimal mark as a file does, so 1,234 is written out."""
    if isinstance(cells, np.ndarray):
        return pa.array(cells, from_pandas=True)
    if decimal is None or not pa.types.is_string(cells.type):
        return cells
    coded = cells.dictionary_encode()
    texts = coded.dictionary.to_pylist()
    meant = [number(clean(text), decimal) for text in texts]
    plain = [t if m is None or m == number(clean(t), None) else f"{m:.17e}" for t, m in zip(texts, meant, strict=True)]
    return pa.array(plain, pa.string()).take(coded.indices)


def _encoded(table: pa.Table, form: str) -> bytes:
    if form == "json":
        return b"\n".join(json_lines(table))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()
