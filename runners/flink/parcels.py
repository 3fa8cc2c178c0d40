"""A large record goes by way of the output folder, since Flink would hold several copies in the Java heap."""

from __future__ import annotations

import uuid
from dataclasses import dataclass
from typing import Any

from ...algorithms.base import Record
from ...transforms.stages.codec import pack, unpack
from ...transforms.stages.folder import SCRATCH, Folder

LARGEST_BYTES = 4 << 20


@dataclass(frozen=True)
class Parcel(Record):
    file: str


@dataclass(frozen=True)
class Post:
    """In a stream, a parcel is sent and opened under one watermark, so no checkpoint ever holds one."""

    folder: Folder
    keep: bool  # as a batch must, whose failed tasks read their input again; the folder is tidied when it ends

    def send(self, record: Record) -> bytes:
        if len(data := pack(record)) <= LARGEST_BYTES:
            return data
        self.folder.write(file := f"{SCRATCH}/{uuid.uuid4().hex}.parcel", data)
        return pack(Parcel(file))

    def open(self, record: Any) -> Any:
        if not isinstance(record, Parcel):
            return record
        content = unpack(self.folder.read(record.file))
        if not self.keep:
            self.folder.delete([record.file])
        return content
