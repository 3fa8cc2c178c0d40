"""An engine that learns nothing: it labels rows with the clusters of a saved window."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..algorithms.base import SihdError
from ..algorithms.columns import display
from ..algorithms.model import Verdict
from ..transforms.stages.block import Rejects
from ..transforms.stages.folder import write_rejects, write_window
from ..transforms.stages.order import by_source, by_window
from ..transforms.stages.receipt import Receipt
from ..transforms.stages.source import Closed, SourceStage, SourceState, labelled
from ..transforms.stages.state import Stored
from ..transforms.stages.tables import window_output
from ..transforms.stages.windows import Part
from .engine import Slice, Task, Work
from .intake import SLICE_MB, Intake


@dataclass(frozen=True)
class LabellingEngine:
    verdict: Verdict
    sources: dict[str | None, Stored]
    on_read: Callable[[int], object]

    def __call__(self, task: Task) -> Work:
        intake = Intake(task, self.on_read)
        return Work(self._slices(task, intake), intake.rows)

    def _slices(self, task: Task, intake: Intake) -> Generator[Slice]:
        settings, timed = task.reader.settings, task.reader.wiring().timed
        stage, comparable = SourceStage(settings, "keep"), set[str]()
        for until, parts, read in intake.slices(SLICE_MB << 20):
            records = [record for own in by_source(parts).values() for record in self._label(stage, own, comparable)]
            if until is None and not comparable:
                names = ", ".join(map(display, self.verdict.clustering.columns[:5]))
                raise SihdError(f"no column is a usable feature: the input has none of the clusters', such as {names}")
            receipts = [write_rejects(task.folder, settings.windows, r) for r in records if isinstance(r, Rejects)]
            for closed in by_window(record for record in records if isinstance(record, Closed)).values():
                output = window_output(settings, closed, None, timed)
                receipts.append(write_window(task.folder, settings.windows, output))
            yield Slice(until, Receipt.total([read, *receipts]))

    def _label(self, stage: SourceStage, parts: Sequence[Part], comparable: set[str]) -> Iterator[Closed | Rejects]:
        """Adds the source to `comparable` if it has sent a cell in any of the clusters' columns."""
        stored, settings = self.sources.get(parts[0].source), stage.settings
        state, known = stored.load() if stored else SourceState(0), set(self.verdict.clustering.columns)
        for age, group in enumerate(by_window(parts).values()):
            _, _, rows, closed, rejects = stage.prepare(replace(state, age=age), group)
            yield from rejects
            shared = [name in known or settings.features == "spectrum" for name in rows.columns]
            if any(shared):
                if rows.source not in comparable and not np.isnan(rows.values[:, shared]).all():
                    comparable.add(rows.source)
                cluster, score = settings.model.predict(self.verdict, state.model, rows)
                yield replace(closed, cluster=cluster, score=score)
            else:
                yield labelled(settings, closed, None)
