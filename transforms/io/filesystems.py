"""Beam's file systems, with the command's options, such as --s3_endpoint_url.

Beam keeps one set of options for the process, which every `beam.Pipeline` replaces with its own, and which a Flink
operator does not have at all. So they are kept here too, by bucket, since a TaskManager may serve several jobs.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import cast

from apache_beam.io.filesystem import FileSystem
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from ...common.errors import SihdError

_CLIENTS = {"s3": ("boto3", "aws"), "gs": ("google.cloud.storage", "gcp")}  # the module, and the extra that has it
_ANY_BUCKET = ""
_options: dict[str, PipelineOptions] = {}


@contextmanager
def using_flags(flags: Sequence[str]) -> Iterator[None]:
    """For the length of a command, in all of its threads and forked workers."""
    _options[_ANY_BUCKET] = PipelineOptions(list(flags))
    FileSystems.set_options(_options[_ANY_BUCKET])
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
    scheme, _, bucket = path.split("/")[:3]
    bucket = f"{scheme}//{bucket}"
    if _ANY_BUCKET in _options:
        _options.setdefault(bucket, _options[_ANY_BUCKET])
    _check_installed(scheme.removesuffix(":"))
    try:
        system = FileSystems.get_filesystem(path)
    except ValueError:
        raise SihdError(f"{path} is on no file system that Beam has here") from None
    try:
        if bucket not in _options:  # in a pipeline of the user's own
            yield system
        elif scheme == "s3:":
            from .s3 import S3

            yield cast(FileSystem, S3(_options[bucket]))
        else:
            yield type(system)(_options[bucket])
    except Exception as error:
        if not re.match(r"(apache_beam|boto|google|azure|hdfs|requests|urllib3)", type(error).__module__):
            raise
        details = getattr(error, "exception_details", None) or {path: error}
        raise OSError(f"{path}: {next(iter(details.values()))}") from None


def _check_installed(scheme: str) -> None:
    if scheme in _CLIENTS:
        module, extra = _CLIENTS[scheme]
        try:
            found = find_spec(module)
        except ModuleNotFoundError:
            found = None
        if found is None:
            raise SihdError(f"{scheme}:// needs {module}: in sihd's folder, pip install '.[{extra}]'")
