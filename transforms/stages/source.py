"""The first stage, for each source: turn one window of its rows into features, impute, and cluster them."""

from __future__ import annotations

from collections import Counter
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
from ..features.raw_columns import RawColumns
from ..features.resampling import pieces, resample
from ..features.views import join_views
from ..io.diagnostics import DiagnosticSample, diagnostic_sample
from ..rows.block import Block, Rejects
from ..rows.hashing import sort_rows
from ..rows.rejects import LATE, reject
from ..rows.windows import Part
from ..settings.job import Settings
from ..settings.resampling import Resampling
from ..state.checkpoint import kept_until
from .filled_tables import Filling
from .options import Repeats

_DISPLACED = "displaced: a greater reading has the same source, time and sensor"
_DUPLICATE = "duplicate: the same id, source, time and cells as another row"
_UNJOINED = "most rows hold one reading, since readings join only where their times are equal: give --resample"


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


@dataclass
class _Account:
    """What became of a window's records on their way to being rows."""

    counts: Counter[str] = field(default_factory=Counter)
    rejects: list[Rejects] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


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
        layout, types, account = self.settings.layout, state.column_types or ColumnTypes(), _Account()
        blocks, raw = [part.block for part in parts], None
        if resampling := self.settings.resampling:
            raw, block = self._resampled(types.raw, blocks, resampling, account)
            layout = replace(layout, units=())  # they have been read
        else:
            block = self._rows(Block.concat(blocks), account)
        column_types, columns, values, notes = encode(types, block, layout)
        column_types = replace(column_types, raw=raw) if raw else column_types
        counts, rejects, notes = dict(account.counts), account.rejects, (*notes, *dict.fromkeys(account.notes))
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
            units=column_types.units | (raw.units if raw else {}),
        )
        return PreparedRows(block, column_types, rows, source_window, rejects)

    def late(self, part: Part) -> list[Rejects]:
        return [reject(part.block, LATE)]

    def _rows(self, block: Block, account: _Account) -> Block:
        """Records as rows, in an order that does not depend on how they arrived."""
        if self.settings.layout.long_form:
            block = _pivoted(block, account)
        block, repeated = sort_rows(block)
        if self.repeats != "keep" and repeated.any():
            block, repeats = block.take(np.flatnonzero(~repeated)), block.take(np.flatnonzero(repeated))
            if self.repeats == "drop":
                account.counts["redelivered"] += len(repeats)
            else:
                account.rejects.append(reject(repeats, _DUPLICATE))
        if self.settings.join_sources:
            records, (block, notes) = len(block), join_views(block)
            account.counts["joined"] += records - len(block)
            account.notes += notes
        return block

    def _resampled(
        self, raw: RawColumns | None, blocks: list[Block], resampling: Resampling, account: _Account
    ) -> tuple[RawColumns | None, Block]:
        layout, resampled = self.settings.layout, []
        # Views of one object may be stamped apart, so they are joined over the whole window.
        for block in [Block.concat(blocks)] if self.settings.join_sources else pieces(blocks, resampling):
            block = block.take(block.times.argsort(kind="stable")) if layout.long_form else self._rows(block, account)
            raw, rows = resample(raw, block, resampling, layout, account.notes)
            account.counts["joined"] += len(block) - len(rows)
            resampled.append(rows)
        return raw, Block.concat(resampled)


def _pivoted(partial: Block, account: _Account) -> Block:
    block, displaced = pivot(partial)
    # Readings that came in as one partial row go out one by one, so there may be more of them than were joined.
    spare = len(partial) - len(block) - len(displaced or ())
    account.counts["joined" if spare >= 0 else "rows_in"] += abs(spare)
    account.rejects += [reject(sort_rows(displaced)[0], _DISPLACED)] if displaced else []
    account.notes += [_UNJOINED] * is_unjoined(block)
    return block
