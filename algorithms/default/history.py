"""One source's window: fill its holes from the source's history, and sample its rows, the unfamiliar ones first."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress

import numpy as np

from ..base import Record, Rows, Summary
from ..columns import Columns
from ..impute.donors import Donors, with_rows
from ..impute.similar_rows import Space, fill
from . import thresholds as t
from .examples import Examples, thinned
from .neighbours import squares
from .projection import principal_axes
from .scaling import Scale, patched, some, with_holes
from .source_frame import SourceFrame, updated

_USUAL_ROWS = 64  # tell what is a spike, and twice as many set the axes


@dataclass(frozen=True)
class SourceHistory(Record):
    LEVELS = ("donors", "frame")

    donors: Donors | None
    frame: SourceFrame


@dataclass(frozen=True)
class FilledRows(Record):
    """Rows in time order, with their holes filled as far as their source could."""

    LEVELS = ("values", "frame")

    columns: Columns
    values: np.ndarray
    holes: np.ndarray | None  # packed bits of the cells that were filled
    frame: SourceFrame | None

    def unpacked_holes(self) -> np.ndarray:
        assert self.holes is not None
        return np.unpackbits(self.holes, axis=1, count=len(self.columns)).view(bool)

    def observed(self) -> np.ndarray:
        return self.values if self.holes is None else with_holes(self.values, self.unpacked_holes())


def learn(
    history: SourceHistory | None, rows: Rows, rng: np.random.Generator
) -> tuple[SourceHistory, Summary, FilledRows]:
    columns, values, missing = rows.columns, rows.values, np.isnan(rows.values)
    is_small = len(values) <= t.BRIEF_ROWS  # all of its rows are sent, and are filled sooner from the catalogue
    if not is_small and (sent := ~missing.all(0)).any() and not sent.all():  # an empty column counts as an absent one
        values, missing = values.compress(sent, axis=1), missing.compress(sent, axis=1)
        columns = tuple(compress(columns, sent.flat))
    donors = history and history.donors
    known = np.concatenate((values, donors.on(columns))) if donors else values
    usual = known if len(known) <= _USUAL_ROWS else known[some(len(known), _USUAL_ROWS, rng)]
    frame = updated(history and history.frame, columns, values, usual)
    history = SourceHistory(
        with_rows(donors, Rows(rows.source, rows.window, columns, values), rng, t.HISTORY_ROWS), frame
    )

    filled, holes, novelty = values, np.packbits(missing, axis=1), np.ones(len(values), np.float32)
    if not is_small:
        bend = 1 / np.fmax(4 * frame.deviation, np.float32(1e-30))
        scale = Scale(frame.mean, bend, np.ones_like(bend))
        points = _coordinates(scale(known), rng)
        if missing.any():
            filled = fill(known, len(values), Space(frame.mean, frame.deviation, points))
            if len(columns) <= t.LOCAL_AXES:
                points[: len(values)] = scale(filled)
            filled[missing.all(1)] = np.nan  # an empty row has no neighbours
        novelty = _novelty(patched(points), len(values), rng)
    examples = Examples(holes, frame, novelty, novelty / (1 - rng.random(len(values), np.float32)))
    summary = Summary(rows.source, rows.window, columns, np.ones(len(values)), filled, values[:0].copy(), examples)
    summary = thinned(summary, max(t.SUMMARY_ROWS[0], min(t.SUMMARY_CELLS // len(columns), t.SUMMARY_ROWS[1])))
    return history, summary, FilledRows(columns, filled, None if filled is values else holes, frame)


def _coordinates(scaled: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Narrow rows as they are, holes and all. Wide ones on their leading axes, where a hole counts as the mean."""
    if scaled.shape[1] <= t.LOCAL_AXES:
        return scaled
    scaled = patched(scaled)
    return scaled @ principal_axes(scaled[some(len(scaled), 2 * _USUAL_ROWS, rng)], t.LOCAL_AXES, rng)


def _novelty(points: np.ndarray, new: int, rng: np.random.Generator) -> np.ndarray:
    """Of the first `new` rows: the squared distance from the source's usual rows, plus the mean of those."""
    usual = points[new:] if len(points) - new >= t.HISTORY_ROWS else points[some(len(points), t.HISTORY_ROWS, rng)]
    square = np.partition(squares(points[:new], usual), 1, axis=1)[:, 1].clip(min=0)
    return square + square.mean() + 1e-12
