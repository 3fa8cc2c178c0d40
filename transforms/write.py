"""Beam's wrapper for the stage that writes."""

from __future__ import annotations

from collections.abc import Iterator

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows
from apache_beam.typehints.decorators import no_annotations, with_output_types
from apache_beam.utils.windowed_value import WindowedValue

from .io.folder import Folder
from .io.receipt import Receipt
from .metrics import count_out
from .rows.windows import Windows
from .stages.write import Output, Writer


@with_output_types(Receipt)
class WriteFn(beam.DoFn):
    def __init__(self, folder: Folder, windows: Windows) -> None:
        self.folder, self.windows = folder, windows

    def start_bundle(self) -> None:
        self.writer = Writer(self.folder, self.windows)

    @no_annotations
    def process(self, output: Output) -> list[Receipt]:
        count_out(output)
        return self.writer.write(output)

    def finish_bundle(self) -> Iterator[WindowedValue]:
        return map(GlobalWindows.windowed_value_at_end_of_window, self.writer.flush())
