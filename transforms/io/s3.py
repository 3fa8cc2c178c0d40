"""S3 through one client. Beam's own file system makes a new one for each call, which takes far longer than the call."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import IO

from apache_beam.io.aws.clients.s3.boto3_client import Client
from apache_beam.io.aws.s3io import S3IO
from apache_beam.io.filesystem import FileMetadata
from apache_beam.options.pipeline_options import PipelineOptions


@lru_cache(maxsize=8)
def _client(options: PipelineOptions, process: int) -> Client:
    """A forked worker must not use its parent's connections."""
    return Client(options)


class S3:
    """The calls of a Beam `FileSystem` that sihd makes. It is no subclass, since Beam allows a scheme only one."""

    def __init__(self, options: PipelineOptions) -> None:
        self.io = S3IO(copy.copy(_client(options, os.getpid())))  # Beam's wrapper holds the state of one download
        self.exists, self.last_updated = self.io.exists, self.io.last_updated

    def _list(self, prefix: str) -> Iterator[FileMetadata]:
        return (FileMetadata(path, *status) for path, status in self.io.list_files(prefix, with_metadata=True))

    def open(self, path: str, compression_type: object) -> IO[bytes]:
        return self.io.open(path, "rb")

    def create(self, path: str, mime_type: str, compression_type: object) -> IO[bytes]:
        return self.io.open(path, "wb", mime_type=mime_type)

    def copy(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        for source, target in zip(sources, targets, strict=True):
            self.io.copy(source, target)

    def delete(self, paths: Iterable[str]) -> None:
        for _, error in self.io.delete_files(list(paths)):
            if error:
                raise error
