"""Records in Beam: their coder, and an output for each kind."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar, cast

import apache_beam as beam
from apache_beam.pvalue import DoOutputsTuple, PCollection, PValue, TaggedOutput
from apache_beam.utils.windowed_value import WindowedValue

from ..algorithms.base import Record
from ..algorithms.sample import array_bytes
from .state.codec import pack, unpack

Kind = TypeVar("Kind", bound=Record)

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


def with_tags(step: beam.ParDo, *kinds: type[Record]) -> beam.PTransform:
    """The step, with an output for each kind of record that it yields through `tagged`."""
    return step.with_outputs(*(kind.__name__ for kind in kinds))


def tagged(record: Record, value: WindowedValue | None = None) -> TaggedOutput:
    """`value` is the record with its timestamp, where Beam needs one."""
    return TaggedOutput(type(record).__name__, record if value is None else value)


def output(outputs: PValue | DoOutputsTuple, kind: type[Kind]) -> PCollection[Kind]:
    """One of a step's outputs, with its type, and so its coder. Beam 2.61 has no hints for tagged outputs."""
    records = cast(DoOutputsTuple, outputs)[kind.__name__]
    records.element_type = kind
    return records
