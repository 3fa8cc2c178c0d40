"""Messages from a stream: each is one JSON record, JSON Lines or Arrow IPC."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...rows.block import Block, Rejects
from ...settings.layout import MAX_RECORD, Layout
from . import columnar
from .batch import RowOrigins, decode, numbered
from .items import Item, gathered, in_base64
from .json_files import split_objects
from .objects import as_record, dump, load, parse
from .text import TOO_LONG

FRAMES = {b"\0": 5, b"\1": 17}  # a Schema Registry's first byte, and the length of the frame that it starts


@dataclass(frozen=True)
class Message:
    data: bytes
    origin: str
    time: int  # when it was published, in microseconds since 1970: the rows' time if there is no time column
    fault: str | None = None  # why it holds no row, if the broker's client knows


def decode_messages(
    messages: Sequence[Message], layout: Layout, *, exact: bool = False, counts: Counter[str] | None = None
) -> Iterator[Block | Rejects]:
    """Each record of the messages, once. A message that cannot be read is one reject. Deletes go to `counts`."""
    origins = pa.array([message.origin for message in messages], pa.string())
    prefixes = pa.array([message.origin + ":" for message in messages], pa.string())
    times = np.array([message.time for message in messages], np.int64)
    for batch, owners, rows in gathered(map(_items, messages), layout):
        if counts is not None:
            counts.update(deletes=len(batch.deletes))
        ids = numbered(prefixes.take(owners), rows)
        yield from decode(batch, RowOrigins(origins.take(owners), ids, times[owners]), layout, exact)


def _items(message: Message) -> list[Item]:
    data = message.data
    if message.fault:
        return [(message.fault, in_base64(data))]
    if data.startswith((columnar.ARROW_FILE, columnar.ARROW_STREAM)):
        try:
            return list(columnar.arrow_tables(pa.BufferReader(data), data[:8]))
        except (pa.ArrowException, OSError, ValueError):
            return [("not valid Arrow IPC", in_base64(data))]
    data = data.removeprefix(b"\xef\xbb\xbf")
    if len(data) <= MAX_RECORD and b"}\n{" not in data:
        try:
            whole = load(data)
        except (ValueError, RecursionError):
            pass
        else:
            if isinstance(whole, list) and whole and isinstance(whole[0], dict):
                return [(as_record(item), dump(item)) for item in whole]
            return [(as_record(whole), data)]
    if len(data) >= FRAMES.get(data[:1], math.inf):
        return [
            ("written with a Schema Registry: on Kafka, give schema.registry.url in --kafka_config", in_base64(data))
        ]
    lines = [line for line in data.splitlines() if line.strip()]
    if len(lines) == 1:
        lines = [text.encode("latin-1") for text in split_objects([data.decode("latin-1")])]  # the same bytes
    items: list[Item] = [(TOO_LONG if len(line) > MAX_RECORD else parse(line), line) for line in lines]
    if len(items) > 1 and any(isinstance(parsed, dict) for parsed, _ in items):
        return items
    return [(items[0][0] if items else "an empty message", data)]
