"""Beam's view of the codec."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import apache_beam as beam

from ..algorithms.base import Record
from ..algorithms.sample import array_bytes
from .state.codec import pack, unpack

_SHELF: ContextVar[list[Record] | None] = ContextVar("shelf", default=None)


@contextmanager
def by_reference() -> Iterator[None]:
    """For a graph that runs wholly in this thread: a record is coded as its place on a shelf, and never copied.

    Beam's in-process runner would otherwise copy every row some twenty times.
    """
    token = _SHELF.set([])
    try:
        yield
    finally:
        _SHELF.reset(token)


class RecordCoder(beam.coders.Coder):
    def encode(self, value: Record) -> bytes:
        if (shelf := _SHELF.get()) is None:
            return pack(value)
        shelf.append(value)
        return (len(shelf) - 1).to_bytes(4)

    def decode(self, encoded: bytes) -> Record:
        return unpack(encoded) if (shelf := _SHELF.get()) is None else shelf[int.from_bytes(encoded)]

    def estimate_size(self, value: Record) -> int:
        # Beam samples sizes at every step, and by default encodes to do so.
        return array_bytes(value) if _SHELF.get() is None else 4

    def is_deterministic(self) -> bool:
        return True

    def to_type_hint(self) -> type:
        return Record


beam.coders.registry.register_coder(Record, RecordCoder)


class Only(beam.PTransform):
    """The records of some kinds, out of a mixed collection."""

    def __init__(self, *kinds: type[Record]) -> None:
        super().__init__("Only" + "Or".join(kind.__name__ for kind in kinds))
        self.kinds = kinds

    def expand(self, records: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        kinds = self.kinds
        return records | beam.Filter(lambda record: isinstance(record, kinds)).with_output_types(Record)
