"""An engine that learns nothing: it labels rows with the clusters of a saved window."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...algorithms.columns import display
from ...algorithms.model import StreamState
from ...algorithms.monitor.source import SourceWatch
from ...algorithms.numeric.threads import one_blas_thread
from ...common.errors import SihdError
from ...transforms.features.encoding import ColumnTypes
from ...transforms.features.raw_columns import RawColumns
from ...transforms.io.receipt import Receipt
from ...transforms.rows.block import Rejects
from ...transforms.rows.windows import Part
from ...transforms.stages.base import by_source, by_window
from ...transforms.stages.relabel import labelled, window_output
from ...transforms.stages.source import SourceStage, SourceState, SourceWindow
from ...transforms.stages.write import Writer
from ...transforms.state.checkpoint import StateRef
from ..engine import BatchTask, Slice
from .decoded_input import DecodedInput
from .engine import LocalEngine


@dataclass(frozen=True, kw_only=True)
class LabellingEngine(LocalEngine):
    stream: StreamState
    sources: dict[str | None, StateRef]
    watches: dict[str, SourceWatch] = field(default_factory=dict)  # each row is scored against those before it too
    raws: dict[str, RawColumns | None] = field(default_factory=dict)  # so that a reading holds into the next window

    @cached_property
    def _newcomer(self) -> SourceState:
        """The state of a source that the run never saw, whose cells must be converted to the run's units."""
        units = {}
        for stored in self.sources.values():
            if isinstance(state := stored.load(), SourceState) and (types := state.column_types):
                units |= types.units | (types.raw.units if types.raw else {})
        return SourceState(0, ColumnTypes(units=units, raw=RawColumns(units=units)))

    def _slices(self, task: BatchTask, decoded: DecodedInput) -> Generator[Slice]:
        settings, timed = task.reader.settings, task.reader.graph_options().timed
        stage, comparable = SourceStage(settings, "keep", timed), set[str]()
        writer = Writer(task.folder, settings.windows)
        for until, parts, read in decoded.slices(int(self.slice_mb * 2**20)):
            records = [record for own in by_source(parts).values() for record in self._label(stage, own, comparable)]
            if until is None and not comparable:
                names = ", ".join(map(display, self.stream.latest.clustering.columns[:5]))
                raise SihdError(f"no column is a usable feature: the input has none of the clusters', such as {names}")
            windows = by_window(record for record in records if isinstance(record, SourceWindow))
            outputs = [window_output(settings, sources, None, timed) for sources in windows.values()]
            outputs += [record for record in records if isinstance(record, Rejects)]
            yield Slice(until, Receipt.total([read, *(receipt for item in outputs for receipt in writer.write(item))]))

    def _label(
        self, stage: SourceStage, parts: Sequence[Part], comparable: set[str]
    ) -> Iterator[SourceWindow | Rejects]:
        """Adds the source to `comparable` if it has sent a cell in any of the clusters' columns."""
        stored, settings = self.sources.get(parts[0].source), stage.settings
        state, known = stored.load() if stored else self._newcomer, set(self.stream.latest.clustering.columns)
        for age, group in enumerate(by_window(parts).values()):
            types = state.column_types or ColumnTypes()
            types = replace(types, raw=self.raws.get(parts[0].source, types.raw))
            _, types, rows, source_window, rejects = stage.prepare(replace(state, column_types=types, age=age), group)
            self.raws[rows.source] = types.raw
            yield from rejects
            shared = [name in known or settings.features == "spectrum" for name in rows.columns]
            if any(shared):
                if rows.source not in comparable and not np.isnan(rows.values[:, shared]).all():
                    comparable.add(rows.source)
                with one_blas_thread():
                    cluster, misfit = settings.model.predict(self.stream.latest, state.model, rows)
                    watch = self.watches.get(rows.source, state.watch)
                    self.watches[rows.source], scores = settings.model.score(self.stream, watch, rows, misfit)
                yield replace(source_window, cluster=cluster, score=scores.score, scores=scores)
            else:
                yield labelled(settings, source_window, None)
