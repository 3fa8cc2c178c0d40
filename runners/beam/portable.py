"""Any other Beam runner: the whole range is one job, whose workers read the files themselves."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.pvalue import TaggedOutput
from apache_beam.runners.runner import PipelineResult
from apache_beam.typehints.decorators import no_annotations

from ...common.errors import SihdError
from ...transforms.coders import output, tagged, with_tags
from ...transforms.graph import ClusterParts, SplitBlocks, WriteFn
from ...transforms.io.readers.files import InputFile
from ...transforms.io.receipt import Receipt
from ...transforms.metrics import count_in
from ...transforms.rows.block import Block, Rejects
from ...transforms.state.checkpoint import StateRef
from ...transforms.state.codec import pack, unpack
from ..engine import BatchTask, Reader, Slice, Work, check_readable


def build_batch(pipeline: beam.Pipeline, task: BatchTask) -> None:
    """The job's graph. It ends by writing its receipt."""
    settings, folder, receipt_file = task.reader.settings, task.folder, task.receipt_file
    read = (
        pipeline
        | "Files" >> beam.Create(task.files)
        | "Read" >> with_tags(beam.FlatMap(_read, task.reader), Block, Rejects, Receipt)
    )
    parts = output(read, Block) | "SplitBlocks" >> SplitBlocks(settings.windows)
    states = pipeline | "States" >> beam.Create(task.checkpoint.stored(folder.root)).with_output_types(StateRef)
    outputs = (parts, states) | "Cluster" >> ClusterParts(settings, task.reader.graph_options())
    receipts = [
        records | f"Write {name}" >> beam.ParDo(WriteFn(folder, settings.windows))
        for name, records in (outputs._asdict() | {"unreadable": output(read, Rejects)}).items()
    ]
    _ = (
        (*receipts, output(read, Receipt))
        | "AllReceipts" >> beam.Flatten()
        | "AddReceipts" >> beam.CombineGlobally(lambda receipts: Receipt.total(receipts)).with_output_types(Receipt)
        | "WriteReceipt" >> beam.Map(lambda receipt: folder.write(receipt_file, pack(receipt)))
    )


@no_annotations
def _read(file: InputFile, reader: Reader) -> Iterator[TaggedOutput]:
    for record in reader.counted(file):
        count_in(0 if isinstance(record, Receipt) else len(record))
        yield tagged(record)


@dataclass(frozen=True)
class BeamEngine:
    options: PipelineOptions
    staging: Callable[[PipelineOptions], AbstractContextManager[object]] = nullcontext  # lasts until it is submitted

    def __call__(self, task: BatchTask) -> Work:
        check_readable(task)
        return Work(self._slices(task))

    def submit(self, task: BatchTask) -> PipelineResult:
        with self.staging(self.options):
            build_batch(pipeline := beam.Pipeline(options=self.options), task)
            return pipeline.run()

    def _slices(self, task: BatchTask) -> Generator[Slice]:
        result = self.submit(task)
        try:
            state = result.wait_until_finish()
        except KeyboardInterrupt:
            with suppress(Exception):  # not every runner can
                result.cancel()  # nothing would commit what the job writes
            raise
        if (receipt := task.folder.read_if_any(task.receipt_file)) is None:
            raise SihdError(
                f"the job ended ({state}) without finishing {task.folder.root}, which its workers must share"
            )
        yield Slice(None, unpack(receipt))
