"""One machine: the graph runs in this process, a slice of windows at a time, so that memory stays bounded."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from ..algorithms.base import Record
from ..algorithms.threads import CORES
from ..transforms.files import WriteOutput
from ..transforms.graph import ClusterBlocks, Wiring
from ..transforms.stages.folder import Folder
from ..transforms.stages.receipt import Receipt
from ..transforms.stages.settings import Settings
from ..transforms.stages.state import Checkpoint
from ..transforms.stages.windows import Part
from .engine import Slice, Task, Work
from .intake import Intake

SLICE_MB = 96

# Beam pickles a graph even to run it in this process. Rows go in, and receipts come out, past that.
_SLICES: dict[str, tuple[Iterable[Record], list[Receipt]]] = {}


def _feed(_: bytes, token: str) -> Iterable[Record]:
    return _SLICES[token][0]


def _collect(receipt: Any, token: str) -> None:
    _SLICES[token][1].append(receipt)


def run_slice(
    settings: Settings, wiring: Wiring, folder: Folder, checkpoint: Checkpoint, parts: Iterable[Part]
) -> Receipt:
    """Cluster and write whole windows, and save the states after them."""

    def records() -> Iterator[Record]:
        sources = set()
        for part in parts:
            sources.add(part.source)
            yield part
        yield from checkpoint.stored(folder.root, sources)

    token, receipts = uuid.uuid4().hex, []
    _SLICES[token] = records(), receipts
    try:
        # By class, because plain DirectRunner tries to download Prism.
        with beam.Pipeline(FnApiRunner(), PipelineOptions([])) as pipeline:
            _ = (
                pipeline
                | beam.Impulse()
                | beam.FlatMap(_feed, token).with_output_types(Record)
                | ClusterBlocks(settings, wiring)
                | WriteOutput(folder, settings.windows)
                | beam.Map(_collect, token)
            )
    finally:
        del _SLICES[token]
    return Receipt.total(receipts)


@dataclass(frozen=True)
class LocalEngine:
    slice_mb: float = SLICE_MB
    on_read: Callable[[int], object] = field(default=lambda rows: None)

    def __call__(self, task: Task) -> Work:
        intake = Intake(task, self.on_read)
        return Work(self._slices(task, intake), intake.rows)

    def _slices(self, task: Task, intake: Intake) -> Iterator[Slice]:
        settings, checkpoint = task.reader.settings, task.checkpoint
        wiring = task.reader.wiring(shards=1, threads=CORES)
        for until, parts, read in intake.slices(int(self.slice_mb * 2**20)):
            receipt = run_slice(settings, wiring, task.folder, checkpoint, parts)
            checkpoint = checkpoint.after(receipt, settings.expire_after)
            yield Slice(until, Receipt.total([read, receipt]))
