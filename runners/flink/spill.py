"""A large record goes by way of the output folder, and Flink carries only its name.

Between two Python operators, Flink copies a record about a dozen times, and holds several copies in the Java heap.
"""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...algorithms.base import Record
from ...algorithms.sample import Sample
from ...transforms.io.folder import SCRATCH, Folder
from ...transforms.state.codec import pack, unpack

# The most that goes through Flink itself. A file costs far more on an object store than on a disk.
LARGEST_ON_DISK, LARGEST_ELSEWHERE = 128 << 10, 4 << 20


@dataclass(frozen=True)
class SpillRef(Record):
    file: str
    window: int | None


@dataclass(frozen=True)
class SpillStore:
    """In a stream, a record must be sent and opened under one watermark, so that no checkpoint holds a `SpillRef`."""

    folder: Folder
    keep: bool  # as a batch must, whose failed tasks read their input again; the folder is tidied when it ends

    def send(self, record: Record) -> bytes:
        data = pack(record)
        return data if (spilled := self._spill(record, data)) is None else pack(spilled)

    def open(self, record: Record) -> Any:
        """Any record, with what was sent in place of each `SpillRef`."""
        if isinstance(record, Sample):
            return replace(record, summaries=tuple(map(self.open, record.summaries)))
        if not isinstance(record, SpillRef):
            return record
        content = unpack(self.folder.read(record.file))
        self._discard([record])
        return content

    def send_sample(self, sample: Sample) -> Sample:
        """Samples can be merged without opening their summaries, except that the search for extremes reads briefs."""
        if sample.brief_cost and sample.briefs == (None,):
            return sample
        return replace(sample, summaries=tuple(self._spill(item, pack(item)) or item for item in sample.summaries))

    def merge(self, samples: Sequence[Sample]) -> Sample:
        merged = Sample.merge(samples)
        kept = set(map(id, merged.summaries))
        self._discard([item for sample in samples for item in sample.summaries if id(item) not in kept])
        return merged

    def _spill(self, record: Record, data: bytes) -> SpillRef | None:
        if len(data) <= (LARGEST_ON_DISK if self.folder.is_local else LARGEST_ELSEWHERE):
            return None
        self.folder.write(file := f"{SCRATCH}/{uuid.uuid4().hex}.spill", data)
        return SpillRef(file, getattr(record, "window", None))

    def _discard(self, records: Sequence[Record]) -> None:
        if not self.keep:
            self.folder.delete(record.file for record in records if isinstance(record, SpillRef))
