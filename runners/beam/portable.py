"""Any other Beam runner: the whole range is one job, whose workers read the files themselves."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from ...algorithms.base import Record
from ...common.errors import SihdError
from ...transforms.coders import Only
from ...transforms.graph import ClusterBlocks
from ...transforms.io.folder import SCRATCH
from ...transforms.io.receipt import Receipt
from ...transforms.metrics import count_out
from ...transforms.rows.block import Block, Rejects
from ...transforms.state.codec import pack, unpack
from ...transforms.write import WriteOutput
from ..engine import BatchTask, Slice, Work, check_readable


def build_batch(pipeline: beam.Pipeline, task: BatchTask, receipt_file: str) -> None:
    """The job's graph. It ends by writing its receipt."""
    settings, folder = task.reader.settings, task.folder
    decoded = (
        pipeline
        | "Files" >> beam.Create(task.files)
        | "Read" >> beam.FlatMap(task.reader.counted).with_output_types(Record)
    )
    states = pipeline | "States" >> beam.Create(task.checkpoint.stored(folder.root)).with_output_types(Record)
    outputs: Any = (
        (decoded | Only(Block), states) | beam.Flatten() | ClusterBlocks(settings, task.reader.graph_options())
    )
    _ = (
        tuple(
            records | f"Count{index}" >> beam.Map(count_out).with_output_types(Record)
            for index, records in enumerate((*outputs, decoded | Only(Rejects, Receipt)))
        )
        | WriteOutput(folder, settings.windows)
        | "AddReceipts" >> beam.CombineGlobally(lambda receipts: Receipt.total(receipts)).with_output_types(Record)
        | "WriteReceipt" >> beam.Map(lambda receipt: folder.write(receipt_file, pack(receipt)))
    )


@dataclass(frozen=True)
class BeamEngine:
    options: PipelineOptions
    staging: Callable[[PipelineOptions], AbstractContextManager[object]] = nullcontext  # lasts until it is submitted

    def __call__(self, task: BatchTask) -> Work:
        check_readable(task)
        return Work(self._slices(task))

    def _slices(self, task: BatchTask) -> Generator[Slice]:
        receipt_file = f"{SCRATCH}/{uuid.uuid4().hex}.receipt"
        with self.staging(self.options):
            build_batch(pipeline := beam.Pipeline(options=self.options), task, receipt_file)
            result = pipeline.run()
        try:
            state = result.wait_until_finish()
        except KeyboardInterrupt:
            with suppress(Exception):  # not every runner can
                result.cancel()  # nothing would commit what the job writes
            raise
        if not task.folder.exists(receipt_file):
            raise SihdError(
                f"the job ended ({state}) without finishing {task.folder.root}, which its workers must share"
            )
        yield Slice(None, unpack(task.folder.read(receipt_file)))
