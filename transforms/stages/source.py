"""The first stage, for each source: turn one window of its rows into features, impute, and cluster them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record, Rows
from ...algorithms.impute import impute, remember
from ...algorithms.impute.donors import Donors
from ...algorithms.impute.panel import Panel
from ...algorithms.moments import SubspaceMoments
from ...algorithms.monitor.scores import RowScores
from ...algorithms.monitor.source import SourceWatch
from ...algorithms.offsets import Centred
from ...algorithms.sample import Sample
from ...algorithms.scores import Probe
from ..features.encoding import ColumnTypes, count_missing, encode
from ..features.long_form import is_unjoined, pivot
from ..features.views import join_views
from ..io.diagnostics import DiagnosticSample, diagnostic_sample
from ..rows.block import Block, Rejects
from ..rows.hashing import sort_rows
from ..rows.rejects import LATE, reject
from ..rows.windows import Part
from ..settings.job import Settings
from ..state.checkpoint import kept_until
from .filled_tables import Filling
from .options import Repeats

_DISPLACED = "displaced: a greater reading has the same source, time and sensor"
_UNJOINED = "most rows hold one reading, since readings join only where their times are equal: round the times first"


@dataclass(frozen=True)
class SourceState(Record):
    window: int  # the last one closed
    column_types: ColumnTypes | None = None
    model: Record | None = None
    donors: Donors | Centred | None = None
    age: int = 0  # windows closed
    watch: SourceWatch | None = None


@dataclass(frozen=True)
class SourceWindow(Record):
    """A source's window on its way to the output. Relabelling trades `local` for clusters, scores and moments."""

    source: str
    window: int
    keys: pa.Table
    times: np.ndarray
    missing: np.ndarray
    counts: dict[str, int]
    notes: tuple[str, ...]
    local: Record | None = None  # None too when no column is a feature
    extras: dict[str, pa.Table] = field(default_factory=dict)
    diagnostic_sample: DiagnosticSample | None = None
    cluster: np.ndarray | None = None
    score: np.ndarray | None = None
    probe: Probe | None = None  # for the silhouette, when there are labels
    moments: SubspaceMoments | None = None
    units: dict[str, str] = field(default_factory=dict)
    scores: RowScores | None = None  # against the source's past, until relabelling adds the fleet's view
    filling: Filling | None = None  # until relabelling turns it into `extras`


class PreparedRows(NamedTuple):
    block: Block
    column_types: ColumnTypes
    rows: Rows
    source_window: SourceWindow
    rejects: list[Rejects]


@dataclass(frozen=True)
class SourceStage:
    settings: Settings
    repeats: Repeats
    timed: bool = True
    outputs: ClassVar[tuple[type[Record], ...]] = (SourceWindow, Sample, Rejects)

    @property
    def expiry(self) -> int:
        return self.settings.expire_after

    def advance(self, state: SourceState | None, parts: Sequence[Part]) -> tuple[SourceState, list[Record]]:
        """Given all the parts of the source's next window: its new state, and its outputs."""
        source, window, model = parts[0].source, parts[0].window, self.settings.model
        state = self.resume(state, window)
        block, column_types, rows, source_window, rejects = self.prepare(state, parts)
        state = replace(state, window=window, column_types=column_types, age=state.age + 1)
        if not rows.columns:
            return state, [*rejects, source_window]
        learnt, summary, local = model.learn(state.model, rows)
        watch, scores, report = model.watch(state.watch, rows)
        state = replace(state, model=learnt, watch=watch)
        probe, notes = model.probe(rows) if self.settings.layout.label_column else None, source_window.notes
        source_window = replace(source_window, local=local, notes=notes + summary.notes, probe=probe, scores=scores)
        sample = model.sample(summary, report)
        if self.settings.emit:
            if self.settings.layout.source_from_file:  # with no clock, row n of each file is simultaneous
                rows = replace(rows, times=block.times)
            source_window = replace(source_window, filling=Filling(block, impute(state.donors, rows)))
            state = replace(state, donors=remember(state.donors, rows, model.rng("donors", source, window)))
            sample = replace(sample, panel=Panel.of(rows))
        return state, [*rejects, source_window, sample]

    def resume(self, state: SourceState | None, window: int) -> SourceState:
        """The state that a window starts from: a new one, if the source has been silent for too long."""
        return state if state and window <= kept_until(state.window, self.expiry) else SourceState(window)

    def prepare(self, state: SourceState, parts: Sequence[Part]) -> PreparedRows:
        """The window's features, before anything is learnt from them."""
        source, window = parts[0].source, parts[0].window
        block, counts, rejects, unjoined = Block.concat([part.block for part in parts]), {}, [], ()
        if self.settings.layout.long_form:
            block, counts, rejects = _pivoted(block)
            unjoined = (_UNJOINED,) if is_unjoined(block) else ()
        block, dropped, repeats = self._sorted(block)
        counts, rejects = counts | dropped, repeats + rejects
        if self.settings.join_sources:
            records, (block, unjoined) = len(block), join_views(block)
            counts["joined"] = counts.get("joined", 0) + records - len(block)
        column_types, columns, values, notes = encode(state.column_types, block, self.settings.layout)
        notes += unjoined
        timed = self.timed and block.times.any()  # a pipeline's elements that have no timestamp are all at 0
        rows = Rows(source, window, columns, values, block.times if timed else None)
        missing = count_missing(columns, values)
        offered = diagnostic_sample(rows, state.age, missing, not self.settings.layout.has_sources) if columns else None
        source_window = SourceWindow(
            source,
            window,
            block.keys,
            block.times,
            missing,
            counts,
            notes,
            diagnostic_sample=offered,
            units=column_types.units,
        )
        return PreparedRows(block, column_types, rows, source_window, rejects)

    def late(self, part: Part) -> list[Rejects]:
        return [reject(part.block, LATE)]

    def _sorted(self, block: Block) -> tuple[Block, dict[str, int], list[Rejects]]:
        """The window's rows in an order that does not depend on how they arrived, and what was taken out."""
        block, repeated = sort_rows(block)
        if self.repeats == "keep" or not repeated.any():
            return block, {}, []
        kept, repeats = block.take(np.flatnonzero(~repeated)), block.take(np.flatnonzero(repeated))
        if self.repeats == "drop":
            return kept, {"redelivered": len(repeats)}, []
        return kept, {}, [reject(repeats, "duplicate: the same id, source, time and cells as another row")]


def _pivoted(partial: Block) -> tuple[Block, dict[str, int], list[Rejects]]:
    block, displaced = pivot(partial)
    if displaced is None:
        return block, {"joined": len(partial) - len(block)}, []
    # Readings that came in as one partial row go out one by one, so there may be more of them than were joined.
    spare = len(partial) - len(block) - len(displaced)
    counts = {"joined": max(spare, 0), "rows_in": max(-spare, 0)}
    return block, counts, [reject(sort_rows(displaced)[0], _DISPLACED)]
