"""Opening files on any Beam file system."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, cast

import pyarrow as pa
from apache_beam.io.filesystem import CompressionTypes

from .filesystems import file_system

_UNPACK: dict[str, Callable[[IO[bytes]], object]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda raw: pa.CompressedInputStream(raw, "zstd"),
    ".zstd": lambda raw: pa.CompressedInputStream(raw, "zstd"),
}


def is_local(path: str) -> bool:
    return "://" not in path


def absolute(path: str) -> str:
    return os.path.abspath(path) if is_local(path) else path


def extensions(path: str) -> tuple[str, str]:
    """That of the format and that of the compression, in lower case: .csv and .gz."""
    stem, last = os.path.splitext(path.lower())
    return (os.path.splitext(stem)[1], last) if last in _UNPACK else (last, "")


@contextmanager
def opened(path: str) -> Iterator[IO[bytes]]:
    """The file's bytes, uncompressed."""
    with ExitStack() as stack:
        if is_local(path):
            raw = cast(IO[bytes], pa.OSFile(path))  # Arrow's threads read it without Python's lock
        else:
            raw = stack.enter_context(file_system(path)).open(path, compression_type=CompressionTypes.UNCOMPRESSED)
        stack.enter_context(raw)
        unpack = _UNPACK.get(extensions(path)[1])
        yield cast(IO[bytes], unpack(raw)) if unpack else raw
