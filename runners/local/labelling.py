"""An engine that learns nothing: it labels rows with the clusters of a saved window."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...algorithms.columns import display
from ...algorithms.model import WindowClusters
from ...common.errors import SihdError
from ...transforms.io.folder import write_rejects, write_window
from ...transforms.io.receipt import Receipt
from ...transforms.rows.block import Rejects
from ...transforms.rows.windows import Part
from ...transforms.stages.base import by_source, by_window
from ...transforms.stages.relabel import labelled, window_output
from ...transforms.stages.source import SourceStage, SourceState, SourceWindow
from ...transforms.state.checkpoint import StateRef
from ..engine import BatchTask, Slice, Work
from .decoded_input import SLICE_MB, DecodedInput


@dataclass(frozen=True)
class LabellingEngine:
    merged: WindowClusters
    sources: dict[str | None, StateRef]
    on_read: Callable[[int], object]

    def __call__(self, task: BatchTask) -> Work:
        decoded = DecodedInput(task, self.on_read)
        return Work(self._slices(task, decoded), decoded.rows)

    def _slices(self, task: BatchTask, decoded: DecodedInput) -> Generator[Slice]:
        settings, timed = task.reader.settings, task.reader.graph_options().timed
        stage, comparable = SourceStage(settings, "keep"), set[str]()
        for until, parts, read in decoded.slices(SLICE_MB << 20):
            records = [record for own in by_source(parts).values() for record in self._label(stage, own, comparable)]
            if until is None and not comparable:
                names = ", ".join(map(display, self.merged.clustering.columns[:5]))
                raise SihdError(f"no column is a usable feature: the input has none of the clusters', such as {names}")
            receipts = [write_rejects(task.folder, settings.windows, r) for r in records if isinstance(r, Rejects)]
            for source_window in by_window(record for record in records if isinstance(record, SourceWindow)).values():
                output = window_output(settings, source_window, None, timed)
                receipts.append(write_window(task.folder, settings.windows, output))
            yield Slice(until, Receipt.total([read, *receipts]))

    def _label(
        self, stage: SourceStage, parts: Sequence[Part], comparable: set[str]
    ) -> Iterator[SourceWindow | Rejects]:
        """Adds the source to `comparable` if it has sent a cell in any of the clusters' columns."""
        stored, settings = self.sources.get(parts[0].source), stage.settings
        state, known = stored.load() if stored else SourceState(0), set(self.merged.clustering.columns)
        for age, group in enumerate(by_window(parts).values()):
            _, _, rows, source_window, rejects = stage.prepare(replace(state, age=age), group)
            yield from rejects
            shared = [name in known or settings.features == "spectrum" for name in rows.columns]
            if any(shared):
                if rows.source not in comparable and not np.isnan(rows.values[:, shared]).all():
                    comparable.add(rows.source)
                cluster, score = settings.model.predict(self.merged, state.model, rows)
                yield replace(source_window, cluster=cluster, score=score)
            else:
                yield labelled(settings, source_window, None)
