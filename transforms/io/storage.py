"""Opening files on any Beam file system, with the command's options, such as --s3_endpoint_url.

Beam's own options for them are global, every `beam.Pipeline` replaces them, and a Flink operator has none. So they are
left alone, and the command's are kept here, by bucket, since a TaskManager may serve several jobs.
"""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import IO, cast

import pyarrow as pa
from apache_beam.io.filesystem import CompressionTypes, FileSystem
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from ...common.errors import SihdError

_CLIENTS = {"s3": ("boto3", "aws"), "gs": ("google.cloud.storage", "gcp")}  # the module, and the extra that has it
_ANY_BUCKET = ""
_options: dict[str, PipelineOptions] = {}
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


@contextmanager
def using_flags(flags: Sequence[str]) -> Iterator[None]:
    """For the length of a command, in all of its threads and forked workers."""
    _options[_ANY_BUCKET] = PipelineOptions(list(flags))
    try:
        yield
    finally:
        _options.clear()


def bucket_options() -> dict[str, PipelineOptions]:
    """What another process needs to reach the buckets that this one has used."""
    return {bucket: options for bucket, options in _options.items() if bucket != _ANY_BUCKET}


def use_bucket_options(options: Mapping[str, PipelineOptions]) -> None:
    _options.update(options)


@contextmanager
def file_system(path: str) -> Iterator[FileSystem]:
    """That of a URL. Each store's client has errors of its own, which come out as OSError."""
    scheme = FileSystems.get_scheme(path)
    bucket = f"{scheme}://{path.split('/')[2]}"
    if _ANY_BUCKET in _options:
        _options.setdefault(bucket, _options[_ANY_BUCKET])
    if scheme in _CLIENTS:
        module, extra = _CLIENTS[scheme]
        try:
            import_module(module)
        except ImportError:
            raise SihdError(f"{scheme}:// needs {module}: in sihd's folder, pip install '.[{extra}]'") from None
    systems = {system.scheme(): system for system in FileSystem.get_all_subclasses()}
    if scheme is None or scheme not in systems:
        raise SihdError(f"{path} is on no file system that Beam has here")
    try:
        if bucket not in _options:  # in a pipeline of the user's own
            yield FileSystems.get_filesystem(path)
        elif scheme == "s3":
            from .s3 import S3

            yield cast(FileSystem, S3(_options[bucket]))
        else:
            yield systems[scheme](_options[bucket])
    except Exception as error:
        if not re.match(r"(apache_beam|boto|google|azure|hdfs|requests|urllib3)", type(error).__module__):
            raise
        details = getattr(error, "exception_details", None) or {path: error}
        raise OSError(f"{path}: {next(iter(details.values()))}") from None
