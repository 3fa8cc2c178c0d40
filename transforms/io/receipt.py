"""What a piece of a job did, in a form that adds up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ...algorithms.base import Record

MAX_NOTES = 20


@dataclass(frozen=True)
class StateLocation(Record):
    """Where a saved state lies in the state folder."""

    file: str
    offset: int
    length: int
    checksum: int
    window: int


@dataclass(frozen=True)
class Receipt(Record):
    counts: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    files: tuple[str, ...] = ()  # written, relative to the output folder
    sources: dict[str, StateLocation] = field(default_factory=dict)
    stream: StateLocation | None = None

    @staticmethod
    def total(receipts: Iterable[Receipt]) -> Receipt:
        counts: Counter[str] = Counter()
        notes, files, sources, stream = set(), set(), {}, None
        for receipt in receipts:
            counts.update(receipt.counts)
            notes.update(receipt.notes)
            files.update(receipt.files)
            sources.update(receipt.sources)
            stream = receipt.stream or stream
        kept_notes = tuple(sorted(notes)[:MAX_NOTES])
        return Receipt(dict(counts), kept_notes, tuple(sorted(files)), sources, stream)


def outstanding(counts: dict[str, int]) -> int:
    """The rows that have come in and not gone out."""
    out = sum(counts.get(way, 0) for way in ("assigned", "rejected", "joined", "redelivered"))
    return counts.get("rows_in", 0) - out
