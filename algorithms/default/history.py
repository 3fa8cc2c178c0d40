"""One source's window: fill its holes from the source's history, and sample its rows, the unfamiliar ones first."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ..base import Record, Rows, Summary
from ..columns import Columns, align
from . import thresholds as t
from .neighbours import distances, fill, nearest, squares
from .projection import principal_axes
from .scaling import moments, patched, quantiles, robust_scale, some, with_holes

_FEW_ROWS = 8  # are filled sooner from the catalogue
_SCALE_ROWS = 64


@dataclass(frozen=True)
class SourceFrame(Record):
    """A source's level and spread in each column, over its recent windows."""

    LEVELS = ("mean",)

    columns: Columns
    rows: float
    mean: np.ndarray
    deviation: np.ndarray


@dataclass(frozen=True)
class SourceHistory(Record):
    LEVELS = ("rows", "frame")

    columns: Columns
    rows: np.ndarray  # a faded sample, as observed
    frame: SourceFrame


@dataclass(frozen=True)
class FilledRows(Record):
    """Rows in time order, with their holes filled as far as their source could."""

    LEVELS = ("values", "frame")

    columns: Columns
    values: np.ndarray
    holes: np.ndarray | None  # packed bits of the cells that were filled
    frame: SourceFrame | None

    def observed(self) -> np.ndarray:
        if self.holes is None:
            return self.values
        return with_holes(self.values, np.unpackbits(self.holes, axis=1, count=len(self.columns)).view(bool))


@dataclass(frozen=True)
class Examples(Record):
    """The detail of a summary. Its centres are filled rows, in time order, and its sizes the rows they stand for."""

    LEVELS = ("frame",)

    holes: np.ndarray  # packed bits of the cells that were missing
    frame: SourceFrame
    brief: np.ndarray  # the rows to send if there is room for only a few


def learn(
    history: SourceHistory | None, rows: Rows, rng: np.random.Generator
) -> tuple[SourceHistory, Summary, FilledRows]:
    columns, values, missing = rows.columns, rows.values, np.isnan(rows.values)
    if (sent := ~missing.all(0)).any() and not sent.all():  # an empty column must count the same as an absent one
        values, missing = values.compress(sent, axis=1), missing.compress(sent, axis=1)
        columns = tuple(compress(columns, sent.tolist()))
    past = align(history.rows, history.columns, columns) if history else values[:0]
    known = np.vstack((past, values))
    usual = known[some(len(known), _SCALE_ROWS, rng)]
    frame = _updated(history and history.frame, columns, values, usual)
    history = SourceHistory(columns, known[_faded_sample(len(past), len(values), frame.rows, rng)], frame)

    filled, holes, kept, size = values, np.packbits(missing, axis=1), slice(None), np.ones(len(values))
    room = int(np.clip(t.SUMMARY_CELLS // len(columns), *t.SUMMARY_ROWS))
    is_fillable = len(values) >= _FEW_ROWS and missing.any()
    if is_fillable or len(values) > t.BRIEF_ROWS:
        points = _coordinates(known, usual, rng)
        if is_fillable:
            filled, points = _filled(known, points, len(past))
            filled[missing.all(1)] = np.nan  # an empty row has no neighbours
        novelty = _novelty(patched(points), len(past), rng)
        kept, size = _sampled(novelty, room, rng)
        briefly = _sampled(novelty[kept] * size, t.BRIEF_ROWS, rng)[0]
    else:
        briefly = np.arange(len(values))
    examples = Examples(holes[kept], frame, briefly)
    summary = Summary(rows.source, rows.window, columns, size, filled[kept], values[:0].copy(), examples)
    return history, summary, FilledRows(columns, filled, holes if is_fillable else None, frame)


def brief(summary: Summary) -> Summary | None:
    kept = summary.detail.brief
    if len(kept) == len(summary.size):
        return None
    detail = Examples(summary.detail.holes[kept], summary.detail.frame, np.arange(len(kept)))
    size = np.full(len(kept), summary.size.sum() / len(kept))
    return replace(summary, size=size, centre=summary.centre[kept], detail=detail)


def _updated(old: SourceFrame | None, columns: Columns, values: np.ndarray, usual: np.ndarray) -> SourceFrame:
    """The faded union of the past and these rows, less their spikes."""
    low, high = quantiles(usual, (t.TAIL, 1 - t.TAIL))
    _, (mean,), (deviation,) = moments(values[:: -(-len(values) // t.CHUNK_ROWS)].clip(2 * low - high, 2 * high - low))
    if old is None:
        return SourceFrame(columns, len(values), mean, deviation)
    before, spread = (align(part, old.columns, columns).astype(float) for part in (old.mean, old.deviation))
    rows, shift = t.HISTORY_FADE * old.rows + len(values), mean - before
    share = len(values) / rows
    variance = (1 - share) * spread**2 + share * deviation.astype(float) ** 2 + share * (1 - share) * shift**2
    both = ~np.isnan(shift)
    mean = np.where(both, before + share * shift, np.fmax(mean, before)).astype(np.float32)
    return SourceFrame(columns, rows, mean, np.where(both, np.sqrt(variance), np.fmax(deviation, spread)).astype("f"))


def _faded_sample(past: int, new: int, rows: float, rng: np.random.Generator) -> np.ndarray:
    """Places among the past rows and the new, each in proportion to the `rows` that they stand for."""
    if past + new <= t.HISTORY_ROWS:
        return np.arange(past + new)
    fresh = int(np.clip(round(t.HISTORY_ROWS * new / rows), max(1, t.HISTORY_ROWS - past), min(new, t.HISTORY_ROWS)))
    return np.concatenate((some(past, t.HISTORY_ROWS - fresh, rng), past + some(new, fresh, rng)))


def _coordinates(values: np.ndarray, usual: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Narrow rows scaled, holes and all. Wide ones on their leading axes, where a hole counts as the median."""
    scaled = robust_scale(usual)(values)
    if scaled.shape[1] <= t.LOCAL_AXES:
        return scaled
    scaled = patched(scaled)
    return scaled @ principal_axes(scaled[some(len(scaled), t.CHUNK_ROWS, rng)], t.LOCAL_AXES, rng)


def _filled(known: np.ndarray, points: np.ndarray, past: int) -> tuple[np.ndarray, np.ndarray]:
    """The new rows filled from their nearest, among the past rows and those about them in time. Then all points."""
    parts, places, is_holed = [], [points[:past]], np.isnan(points).any()
    for chunk in np.array_split(np.arange(past, len(known)), -(-(len(known) - past) // t.CHUNK_ROWS)):
        rows = slice(None) if len(chunk) + past == len(known) else np.concatenate((np.arange(past), chunk))
        near = nearest(distances(points[rows]), t.DONORS + 3)
        parts.append(fill(known[rows], near)[past:])
        places.append((fill(points[rows], near) if is_holed else points[rows])[past:])
    return parts[0] if len(parts) == 1 else np.vstack(parts), np.vstack(places)


def _novelty(points: np.ndarray, past: int, rng: np.random.Generator) -> np.ndarray:
    """Each new row's squared distance from the source's usual rows, plus the mean of those."""
    usual = points[:past] if past >= t.HISTORY_ROWS else points[some(len(points), t.HISTORY_ROWS, rng)]
    square = np.partition(squares(points[past:], usual), 1, axis=1)[:, 1].clip(min=0).astype(float)
    return square + square.mean() + 1e-12


def _sampled(weight: np.ndarray, most: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows drawn with a chance that grows with their weight, and how many each stands for.

    This is priority sampling, after Duffield, Lund and Thorup.
    """
    if len(weight) <= most:
        return np.arange(len(weight)), np.ones(len(weight))
    priority = weight / (1 - rng.random(len(weight)))
    bar = np.partition(priority, -most - 1)[-most - 1]
    kept = np.flatnonzero(priority > bar)
    size = np.maximum(1, bar / weight[kept])
    return kept, size * (len(weight) / size.sum())
