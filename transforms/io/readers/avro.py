"""Avro's container files."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader
from typing import IO, Any

import fastavro

from ....common.errors import SihdError
from ...settings.layout import Layout
from ..chunking import chunks
from . import connect
from .batch import BLOCK_ROWS, ParsedBatch
from .objects import Parsed, dump, load, to_batches

AVRO = b"Obj\x01"
_BYTES = 2_000_000  # of records as they are stored, uncompressed. As Python objects they take ten times that or more


def avro_batches(stream: IO[bytes], layout: Layout, glance: bool) -> Iterator[ParsedBatch]:
    for chunk in chunks(_records(stream), lambda sized: sized[1], 1 if glance else _BYTES, BLOCK_ROWS):
        values = [value for value, _ in chunk]
        parsed: list[Parsed] = [value if isinstance(value, dict) else "not an Avro record" for value in values]
        yield from to_batches(parsed, lambda row, values=values: dump(values[row]), layout)


def _records(stream: IO[bytes]) -> Iterator[tuple[Any, int]]:
    """Each value, with its share of its block's bytes."""
    try:
        blocks: Any = fastavro.block_reader(BufferedReader(stream))  # type: ignore[arg-type]
        declared = blocks.writer_schema
        schema, fields = connect.from_avro(declared), declared.get("fields", ()) if isinstance(declared, dict) else ()
        bodies = [field["name"] for field in fields if field["type"] in ("bytes", ["null", "bytes"], ["bytes", "null"])]
        stored = fastavro.parse_schema(json.loads(blocks.metadata["avro.schema"], object_hook=connect.with_counts))
        for block in blocks:
            size = 1 + block.bytes_.getbuffer().nbytes // max(block.num_records, 1)
            for _ in range(block.num_records):
                value: Any = fastavro.schemaless_reader(block.bytes_, stored)
                for name in bodies:
                    value[name] = _body(value[name])
                yield connect.spelt(value, schema), size
    except (MemoryError, OSError):
        raise
    except Exception as error:  # fastavro and its codecs have no class in common
        raise SihdError(f"not readable as Avro, so it may be damaged or cut short: {error!r:.200}") from None


def _body(cell: bytes | None) -> object:
    """Brokers that capture messages into files, such as Azure Event Hubs, keep a message's JSON as bytes."""
    with suppress(ValueError, RecursionError):
        return load(cell) if cell and cell.lstrip().startswith(b"{") else cell
    return cell
