"""The output folder. A window is one file a table, under a fixed name, so that writing it again is harmless.

A file is `TABLE/WINDOW.parquet`, or `TABLE/FIRST_LAST.parquet` once windows are joined. Where there are several of
either, `-PART` follows in hexadecimal.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.options.pipeline_options import PipelineOptions

from ...common.errors import SihdError
from ..rows.block import Rejects
from ..rows.rejects import reject_counts
from ..rows.windows import Windows
from .chunking import grouped
from .receipt import Receipt
from .storage import bucket_options, file_system, is_local, use_bucket_options
from .tables import WindowOutput

PRIVATE = "_sihd"
SCRATCH = f"{PRIVATE}/scratch"
UNDATED = "undated"
NEXT = f"{PRIVATE}/next"  # runs that are to replace the folder's output, each in a folder of its own
EMPTY = "empty"  # a file with no rows, so that a table can be read before it has any
_AS_IT_IS = CompressionTypes.UNCOMPRESSED
_WINDOW = rf"[\dT.Z]+|{UNDATED}|{EMPTY}"
_FILE = re.compile(rf"\w+/(?P<first>{_WINDOW})(?:_(?P<last>{_WINDOW}))?(?:-[0-9a-f]+)?\.parquet")


@dataclass(frozen=True)
class Folder:
    """Files on any Beam file system, named relative to `root`."""

    root: str

    def __post_init__(self) -> None:
        if re.search(r"://.*[*?\[]", self.root):
            raise SihdError(f"{self.root} cannot be a folder: Beam takes *, ? and [ as a pattern there")

    def __reduce__(self) -> tuple[type[Folder], tuple[str], dict[str, PipelineOptions]]:
        """Whichever worker gets the folder gets the way to the job's buckets too."""
        return Folder, (self.root,), bucket_options()

    def __setstate__(self, options: Mapping[str, PipelineOptions]) -> None:
        use_bucket_options(options)

    @property
    def is_local(self) -> bool:
        return is_local(self.root)

    def path(self, name: str) -> str:
        return os.path.join(self.root, name) if self.is_local else f"{self.root.rstrip('/')}/{name}"

    def inside(self, name: str) -> Folder:
        return Folder(self.path(name))

    def exists(self, name: str) -> bool:
        if self.is_local:
            return os.path.exists(self.path(name))
        with file_system(self.root) as system:
            return system.exists(self.path(name))

    def modified(self, name: str) -> float:
        if self.is_local:
            return os.path.getmtime(self.path(name))
        with file_system(self.root) as system:
            return system.last_updated(self.path(name))

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        if self.is_local:
            with open(self.path(name), "rb") as file:
                yield file
        else:
            with file_system(self.root) as system, system.open(self.path(name), compression_type=_AS_IT_IS) as file:
                yield file

    @contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        """For a file that is too large to hold. Unlike `write`, a failure may leave a part of it."""
        if self.is_local:
            os.makedirs(os.path.dirname(self.path(name)), exist_ok=True)
            with open(self.path(name), "wb") as file:
                yield file
        else:
            kind = "text/html" if name.endswith((".html", ".htm")) else "application/octet-stream"
            with file_system(self.root) as system, system.create(self.path(name), kind, _AS_IT_IS) as file:
                yield file

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def read_if_any(self, name: str) -> bytes | None:
        return self.read(name) if self.exists(name) else None

    def list(self, under: str = "") -> list[str]:
        """The files at any depth. This takes no pattern, since a folder may have `*` or `[` in its name."""
        if not self.is_local:
            return sorted(self.list_modified(under))
        root, walk = self.path(""), os.walk(self.path(under), onerror=_raise_unless_absent)
        paths = (os.path.join(folder, name) for folder, _, names in walk for name in names)
        return sorted(path[len(root) :].replace(os.sep, "/") for path in paths)

    def list_modified(self, under: str) -> dict[str, float]:
        """The same files, each with the time when it was written."""
        if self.is_local:
            times = {}
            for name in self.list(under):
                with suppress(FileNotFoundError):  # a job may have removed it since
                    times[name] = self.modified(name)
            return times
        with file_system(self.root) as system:
            files = [file for file in system._list(self.path(under and f"{under}/")) if not file.path.endswith("/")]
        return {file.path.removeprefix(self.path("")): file.last_updated_in_seconds for file in files}

    def write(self, name: str, data: bytes, *, durable: bool = False, draft: str | None = None) -> None:
        """Readers see the whole file or none of it. A file that already holds `data` is left alone."""
        if self.read_if_any(name) == data:
            return
        if not self.is_local:  # an upload is atomic
            with self.create(name) as file:
                file.write(data)
            return
        draft = draft or f"{SCRATCH}/{uuid.uuid4().hex}"
        for path in (self.path(draft), self.path(name)):
            os.makedirs(os.path.dirname(path), exist_ok=True)
        try:
            with open(self.path(draft), "wb") as file:
                file.write(data)
            self.sync([draft] if durable else [])
            os.replace(self.path(draft), self.path(name))
        except BaseException:
            with suppress(OSError):
                os.remove(self.path(draft))
            raise
        self.sync([name] if durable else [])

    def copy_from(self, other: Folder, names: Sequence[str]) -> None:
        """On a disk the copies are hard links, which take no room."""
        sources, targets = [*map(other.path, names)], [*map(self.path, names)]
        if self.is_local:
            for source, target in zip(sources, targets, strict=True):
                os.makedirs(os.path.dirname(target), exist_ok=True)
                with suppress(FileNotFoundError):
                    os.remove(target)
                try:
                    os.link(source, target)
                except OSError:  # not every file system has them
                    shutil.copyfile(source, target)
            self.sync(names)
        elif names:
            with file_system(self.root) as system:
                system.copy(sources, targets)

    def move_from(self, other: Folder, names: Sequence[str]) -> None:
        """Each file takes its place in one step. An object store keeps the original too."""
        if not self.is_local:
            self.copy_from(other, names)
            return
        for name in names:
            os.replace(other.path(name), self.path(name))
        self.sync(set(map(os.path.dirname, names)))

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
            with file_system(self.root) as system:
                system.delete(paths)

    def clear(self) -> None:
        """Remove the folder, with all that is in it."""
        if not self.is_local:
            self.delete(self.list())
        elif os.path.exists(self.root):
            shutil.rmtree(self.root)

    def read_table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        # An Arrow thread that lets go of Python's bytes while the interpreter exits aborts the process.
        return pq.ParquetFile(pa.BufferReader(self.read(name)), pre_buffer=False).read(columns, use_threads=False)

    def read_schema(self, name: str) -> pa.Schema:
        with self.open(name) as file:
            return pq.read_schema(file)

    def write_table(self, name: str, table: pa.Table) -> None:
        self.write(name, parquet_bytes(table))


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, (FileNotFoundError, NotADirectoryError)):
        raise error


def parquet_writer(sink: IO[bytes] | pa.NativeFile, schema: pa.Schema) -> pq.ParquetWriter:
    repetitive = [column.name for column in schema if not pa.types.is_floating(column.type)]
    return pq.ParquetWriter(sink, schema, use_dictionary=repetitive)  # type: ignore[arg-type]


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with parquet_writer(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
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
    numbers = windows.grid.number(np.array([time or 0 for time in times], np.int64)).tolist()
    stems = [UNDATED if time is None else windows.name(window) for time, window in zip(times, numbers, strict=True)]
    files = []
    for stem, rows in sorted(grouped(range(len(stems)), stems.__getitem__).items()):
        data = parquet_bytes(rejects.table.take(rows))
        files.append(f"rejected/{stem}-{hashlib.blake2b(data, digest_size=10).hexdigest()}.parquet")
        folder.write(files[-1], data)
    return Receipt(reject_counts(rejects), files=tuple(files))


def window_of(file: str) -> str | None:
    """The name of its first window, UNDATED or EMPTY, if this is a table's file as sihd names them."""
    match = _FILE.fullmatch(file)
    return match and match["first"]


def last_window_of(file: str) -> str:
    match = _FILE.fullmatch(file)
    return match["last"] or match["first"] if match else ""


def is_joined(file: str) -> bool:
    match = _FILE.fullmatch(file)
    return bool(match and match["last"])


def joined_name(first: str, last: str, part: int) -> str:
    """That of the file which holds these two, and those between."""
    return f"{first.partition('/')[0]}/{window_of(first)}_{window_of(last)}{f'-{part:x}' if part else ''}.parquet"
