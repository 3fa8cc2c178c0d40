"""Beam's view of the codec."""

from __future__ import annotations

import apache_beam as beam

from ..algorithms.base import Record
from ..algorithms.sample import array_bytes
from .stages.codec import pack, unpack


class RecordCoder(beam.coders.Coder):
    def encode(self, value: Record) -> bytes:
        return pack(value)

    def decode(self, encoded: bytes) -> Record:
        return unpack(encoded)

    def estimate_size(self, value: Record) -> int:
        return array_bytes(value)  # Beam samples sizes at every step, and by default encodes to do so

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

    def expand(self, records: beam.PCollection) -> beam.PCollection:
        kinds = self.kinds
        return records | beam.Filter(lambda record: isinstance(record, kinds)).with_output_types(Record)
