"""The output folder. A window is one file a table, under a fixed name, so that writing it again is harmless."""

from __future__ import annotations

import hashlib
import os
import re
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from ...algorithms.base import SihdError
from .block import Rejects
from .receipt import Receipt
from .rejects import reject_counts
from .tables import WindowOutput
from .windows import Windows

PRIVATE = "_sihd"
SCRATCH = f"{PRIVATE}/scratch"
UNDATED = "undated"
EMPTY = "empty"  # a file with no rows, so that a table can be read before it has any


@dataclass(frozen=True)
class Folder:
    """Files on any Beam file system, named relative to `root`."""

    root: str

    def __post_init__(self) -> None:
        if re.search(r"://.*[*?\[]", self.root):
            raise SihdError(f"{self.root} cannot be a folder: Beam takes *, ? and [ as a pattern there")

    @property
    def is_local(self) -> bool:
        return FileSystems.get_scheme(self.root) is None

    def path(self, name: str) -> str:
        return FileSystems.join(self.root, name)

    def exists(self, name: str) -> bool:
        return FileSystems.exists(self.path(name))

    def open(self, name: str) -> Any:
        return FileSystems.open(self.path(name), compression_type=CompressionTypes.UNCOMPRESSED)

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def list(self, under: str = "") -> list[str]:
        """The files at any depth. This takes no pattern, since a folder may have `*` or `[` in its name."""
        root, start = self.path(""), self.path(f"{under}/" if under else "")
        if self.is_local:
            paths = [os.path.join(folder, name) for folder, _, names in os.walk(start) for name in names]
        else:
            paths = [file.path for file in FileSystems.get_filesystem(start)._list(start)]
        return sorted(path[len(root) :].replace(os.sep, "/") for path in paths)

    def write(self, name: str, data: bytes, *, durable: bool = False) -> None:
        """Readers see the whole file or none of it. A file that already holds `data` is left alone."""
        if self.exists(name) and self.read(name) == data:
            return
        draft = f"{SCRATCH}/{uuid.uuid4().hex}"
        with FileSystems.create(self.path(draft), compression_type=CompressionTypes.UNCOMPRESSED) as file:
            file.write(data)
        if self.is_local:
            os.makedirs(os.path.dirname(self.path(name)), exist_ok=True)
        self.sync([draft] if durable else [])
        FileSystems.rename([self.path(draft)], [self.path(name)])
        self.sync([name] if durable else [])

    def sync(self, names: Iterable[str]) -> None:
        """Make files survive a power cut. Object stores do that by themselves."""
        if self.is_local and os.name == "posix":
            paths = [self.path(name) for name in names]
            for path in (*paths, *set(map(os.path.dirname, paths))):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def delete(self, names: Iterable[str]) -> None:
        paths = [self.path(name) for name in names]
        if self.is_local:
            for path in paths:
                os.remove(path)  # Beam would take the path as a pattern
        elif paths:
            FileSystems.delete(paths)

    def read_table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        # An Arrow thread that lets go of Python's bytes while the interpreter exits aborts the process.
        return pq.ParquetFile(pa.BufferReader(self.read(name)), pre_buffer=False).read(columns, use_threads=False)

    def read_schema(self, name: str) -> pa.Schema:
        with self.open(name) as file:
            return pq.read_schema(file)

    def read_metadata(self, name: str) -> pq.FileMetaData:
        with self.open(name) as file:
            return pq.read_metadata(file)

    def write_table(self, name: str, table: pa.Table) -> None:
        self.write(name, parquet_bytes(table))


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    repetitive: Any = [column.name for column in table.schema if not pa.types.is_floating(column.type)]
    pq.write_table(table.combine_chunks(), sink, use_dictionary=repetitive)
    return sink.getvalue().to_pybytes()


def write_window(folder: Folder, windows: Windows, output: WindowOutput) -> Receipt:
    # Assignments go last: whoever sees them finds the window's other tables too.
    tables = sorted(output.tables, key=lambda table: table == "assignments")
    files = tuple(f"{table}/{windows.name(output.window)}.parquet" for table in tables)
    for table, name in zip(tables, files, strict=True):
        folder.write_table(name, output.tables[table])
    return Receipt.total([output.receipt, Receipt(files=files)])


def write_rejects(folder: Folder, windows: Windows, rejects: Rejects) -> Receipt:
    """Files are named for their window, where the rows have one, and for their content."""
    times = [None] * len(rejects) if windows.by_count else rejects.table["time"].cast(pa.int64()).to_pylist()
    stems = [UNDATED if time is None else windows.name(time // windows.step) for time in times]
    files = []
    for stem, rows in groupby(sorted(range(len(stems)), key=stems.__getitem__), key=stems.__getitem__):
        data = parquet_bytes(rejects.table.take(np.fromiter(rows, np.int64)))
        files.append(f"rejected/{stem}-{hashlib.blake2b(data, digest_size=10).hexdigest()}.parquet")
        folder.write(files[-1], data)
    return Receipt(reject_counts(rejects), files=tuple(files))


def window_of(file: str) -> str | None:
    """The window's name, UNDATED or EMPTY, if this is a table's file as sihd names them."""
    match = re.fullmatch(rf"\w+/([\dT.Z]+|{UNDATED}|{EMPTY})(-[0-9a-f]+)?\.parquet", file)
    return match and match[1]
