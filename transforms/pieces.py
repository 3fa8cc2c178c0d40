# pyright: reportReturnType=false
"""Grouping records of any size. A streaming job on Dataflow stalls on an element above 80 MB."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.typehints.decorators import no_annotations

from ..algorithms.base import Record
from .io.chunking import grouped
from .state.codec import pack, unpack

PIECE_BYTES = 32 << 20


@dataclass(frozen=True)
class Piece(Record):
    source: str | None
    start: int
    data: bytes


@beam.ptransform_fn
@no_annotations
def GroupInPieces(pairs: PCollection) -> PCollection:
    """GroupByKey, for a window in which a key has one record of each source, and at most one with no source."""
    return (
        pairs
        | "Cut" >> beam.FlatMapTuple(_cut, PIECE_BYTES).with_output_types(tuple[int, Record])
        | "Group" >> beam.GroupByKey()
        | "Join" >> beam.MapTuple(_joined).with_output_types(tuple[int, Iterable[Record]])
    )


def _cut(key: int, record: Record, size: int = PIECE_BYTES) -> Iterator[tuple[int, Record]]:
    data = pack(record)
    for start in range(0, len(data), size):
        yield key, Piece(getattr(record, "source", None), start, data[start : start + size])


@no_annotations
def _joined(key: int, pieces: Iterable[Piece]) -> tuple[int, Iterable[Record]]:
    by_source = grouped(sorted(pieces, key=lambda piece: piece.start), lambda piece: piece.source)
    return key, [unpack(b"".join(piece.data for piece in own)) for own in by_source.values()]
