"""Files in and out, as Beam transforms."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from ..algorithms.base import Record
from .io.folder import Folder, write_rejects, write_window
from .io.receipt import Receipt
from .io.tables import WindowOutput
from .rows.block import Rejects
from .rows.windows import Windows
from .state.checkpoint import StateToSave, StateWriter


class WriteOutput(beam.PTransform):
    """Writes the collections that the graph gives. Gives the receipts, and passes on any that it is given."""

    def __init__(self, folder: Folder, windows: Windows) -> None:
        self.folder, self.windows = folder, windows

    def expand(self, outputs: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return [
            records | f"Write{index}" >> beam.ParDo(Write(self.folder, self.windows)).with_output_types(Record)
            for index, records in enumerate(outputs)
        ] | beam.Flatten()


class Write(beam.DoFn):
    def __init__(self, folder: Folder, windows: Windows) -> None:
        self.folder, self.windows = folder, windows

    def start_bundle(self) -> None:
        self.states = StateWriter(self.folder)

    def process(self, record: Record) -> Iterator[Receipt]:
        match record:
            case WindowOutput():
                yield write_window(self.folder, self.windows, record)
            case Rejects():
                yield write_rejects(self.folder, self.windows, record)
            case StateToSave():
                yield from self.states.add(record)
            case Receipt():
                yield record

    def finish_bundle(self) -> Iterator[Any]:  # pyright: ignore[reportIncompatibleMethodOverride]
        for receipt in self.states.flush():
            yield GlobalWindows.windowed_value_at_end_of_window(receipt)
