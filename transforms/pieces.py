# pyright: reportReturnType=false
"""Grouping records of any size. A streaming job on Dataflow stalls on an element above 80 MB."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.typehints.decorators import no_annotations

from ..algorithms.base import Record
from .state.codec import pack, unpack

PIECE_BYTES = 32 << 20


@dataclass(frozen=True)
class Piece(Record):
    source: str | None
    start: int
    data: bytes


class GroupInPieces(beam.PTransform):
    """GroupByKey, for a window in which a key has one record of each source, and at most one with no source."""

    @no_annotations
    def expand(self, pairs: PCollection) -> PCollection:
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
    by_source = defaultdict(list)
    for piece in sorted(pieces, key=lambda piece: piece.start):
        by_source[piece.source].append(piece.data)
    return key, [unpack(b"".join(chunks)) for chunks in by_source.values()]
