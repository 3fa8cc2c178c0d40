"""Listing and opening files on any Beam file system."""

from __future__ import annotations

import bz2
import glob
import gzip
import lzma
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

Listed = tuple[str, int, float]  # path, size, seconds since 1970 when it last changed

_WILDCARD = re.compile(r"[*?[]")
_UNPACK: dict[str, Any] = {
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


def list_files(pattern: str) -> tuple[str, list[Listed]]:
    """The folder that a file, folder or glob starts from, and all the files that it covers."""
    return _list_local(os.path.abspath(os.path.expanduser(pattern))) if is_local(pattern) else _list_remote(pattern)


def _root(pattern: str) -> str:
    return _WILDCARD.split(pattern)[0].rpartition("/")[0]


def _list_local(pattern: str) -> tuple[str, list[Listed]]:
    # Beam's own matching walks the whole tree under the folder, and takes a bracket in a name for a wildcard.
    literal = os.path.exists(pattern)
    paths = set()
    for match in [pattern] if literal else glob.glob(pattern, recursive=True):
        paths.update(glob.glob(glob.escape(match) + "/**", recursive=True) if os.path.isdir(match) else [match])
    root = pattern if os.path.isdir(pattern) else os.path.dirname(pattern) if literal else _root(pattern)
    return root, [(path, os.path.getsize(path), os.path.getmtime(path)) for path in paths if os.path.isfile(path)]


def _list_remote(pattern: str) -> tuple[str, list[Listed]]:
    from apache_beam.io.filesystems import FileSystems

    def matches(pattern: str) -> list[Listed]:
        found = FileSystems.match([pattern])[0].metadata_list
        return [(f.path, f.size_in_bytes, f.last_updated_in_seconds) for f in found if not f.path.endswith("/")]

    folder = pattern.rstrip("/")
    if not pattern.endswith("/") and folder.count("/") > 2 and (files := matches(pattern)):
        return _root(pattern), files
    return _root(folder + "/"), matches(folder + "/**")


def extensions(path: str) -> tuple[str, str]:
    """That of the format and that of the compression, in lower case: .csv and .gz."""
    stem, last = os.path.splitext(path.lower())
    return (os.path.splitext(stem)[1], last) if last in _UNPACK else (last, "")


@contextmanager
def opened(path: str) -> Iterator[IO[bytes]]:
    """The file's bytes, uncompressed."""
    if is_local(path):
        raw: Any = pa.OSFile(path)  # Arrow's threads read it without Python's lock
    else:
        from apache_beam.io.filesystem import CompressionTypes
        from apache_beam.io.filesystems import FileSystems

        raw = FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
    with raw:
        unpack = _UNPACK.get(extensions(path)[1])
        yield unpack(raw) if unpack else raw
