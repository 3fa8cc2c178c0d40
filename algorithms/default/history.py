"""One source's window: fill its holes from the source's history, and sum it up as micro-clusters, unfamiliar first."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ..base import Record, Rows, Summary
from ..columns import Columns, align
from . import thresholds as t
from .neighbours import distances, fill, nearest, squares
from .projection import principal_axes
from .scaling import moments, patched, quantiles, robust_scale, some

_FEW_ROWS = 12  # have no neighbours to speak of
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
    rows: np.ndarray  # a faded sample, as observed. The last is the source's latest
    frame: SourceFrame
    steps: float = 0.0  # from a row to the next, faded
    short_steps: float = 0.0  # those that were shorter than the way to a random row

    @property
    def is_ordered(self) -> bool:
        return self.short_steps > max(t.ORDERED * self.steps, self.steps / 2 + 1.5 * np.sqrt(self.steps))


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
        holes = np.unpackbits(self.holes, axis=1, count=len(self.columns))
        with np.errstate(invalid="ignore"):  # 0/0 makes the holes several times as fast as a masked write
            return self.values + np.float32(0) / (1 - holes)


@dataclass(frozen=True)
class Examples(Record):
    """The detail of a summary, whose micro-clusters are in time order."""

    LEVELS = ("rows", "frame")

    rows: np.ndarray  # one of each micro-cluster, as observed
    lengths: np.ndarray  # the distinct rows that each centre is the mean of
    frame: SourceFrame
    empty: Columns = ()  # left out, for having no cell


def learn(
    history: SourceHistory | None, rows: Rows, rng: np.random.Generator
) -> tuple[SourceHistory, Summary, FilledRows]:
    columns, values, missing, empty = rows.columns, rows.values, np.isnan(rows.values), ()
    if (sent := ~missing.all(0)).any() and not sent.all():  # an empty column must count the same as an absent one
        values, missing = values.compress(sent, axis=1), missing.compress(sent, axis=1)
        columns, empty = (tuple(compress(columns, kept.tolist())) for kept in (sent, ~sent))
    past = align(history.rows, history.columns, columns) if history else values[:0]
    known = np.vstack((past, values))
    frame = _updated(history and history.frame, columns, values, known[some(len(known), _SCALE_ROWS, rng)])
    kept = _faded_sample(len(past), len(values), frame.rows, rng)
    steps, short_steps = (t.HISTORY_FADE * history.steps, t.HISTORY_FADE * history.short_steps) if history else (0, 0)
    history = SourceHistory(columns, known[kept], frame, steps, short_steps)

    filled, run, novelty = values, np.arange(len(values)), np.ones(len(values))
    if len(known) >= _FEW_ROWS:
        points = _coordinates(known, rng)
        if missing.any():
            filled, points = _filled(known, points, len(past))
            filled[missing.all(1)] = np.nan  # an empty row has no neighbours
        history, run = _runs(history, patched(points), len(values), rng)
        novelty = _novelty(patched(points), len(past), rng)
    local = FilledRows(columns, filled, np.packbits(missing, axis=1) if filled is not values else None, frame)
    summary = _summary(rows, local, values, run, novelty, empty, rng)
    return history, summary, local


def brief(summary: Summary) -> Summary | None:
    """The micro-clusters that stand for the fewest rows, which are the most unfamiliar, and others spread in time."""
    if (count := len(summary.size)) <= t.BRIEF_POINTS:
        return None
    share = summary.size / summary.detail.lengths
    chance = np.cumsum(1 / share) * (t.BRIEF_POINTS / np.sum(1 / share))
    kept = np.unique(np.searchsorted(chance, np.arange(t.BRIEF_POINTS) + 0.5).clip(max=count - 1))
    size = share[kept] * (summary.size.sum() / share[kept].sum())
    detail = replace(summary.detail, rows=summary.detail.rows[kept], lengths=summary.detail.lengths[kept])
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
    parts = (some(past, t.HISTORY_ROWS - fresh, rng), past + some(new - 1, fresh - 1, rng), [past + new - 1])
    return np.concatenate(parts)


def _coordinates(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Narrow rows scaled, holes and all. Wide ones on their leading axes, where a hole counts as the median."""
    scaled = robust_scale(values[some(len(values), _SCALE_ROWS, rng)])(values)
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


def _runs(
    history: SourceHistory, points: np.ndarray, new: int, rng: np.random.Generator
) -> tuple[SourceHistory, np.ndarray]:
    """Each new row's micro-cluster: a few consecutive rows if the source's order means something, or else itself."""
    rows = np.arange(len(points) - new, len(points))
    step = np.square(points[rows] - points[np.maximum(rows - 1, 0)]).sum(1)
    jump = np.square(points[rows] - points[rng.integers(len(points), size=new)]).sum(1)
    moves = step > 0
    steps, short_steps = history.steps + moves.sum(), history.short_steps + np.sum(moves & (step < 0.9 * jump))
    history = replace(history, steps=float(steps), short_steps=float(short_steps))
    if not history.is_ordered:
        return history, np.arange(new)
    leaps = step > np.square(points - points.mean(0)).sum(1).mean() * LEAP
    leaps[0] = True
    stretch = leaps.cumsum() - 1
    length, place = np.bincount(stretch)[stretch], np.arange(new) - np.flatnonzero(leaps)[stretch]
    part = place * np.maximum((length + t.RUN_ROWS // 2) // t.RUN_ROWS, 1) // length
    return history, (leaps | (np.diff(part, prepend=0) > 0)).cumsum() - 1


LEAP = 2.0


def _novelty(points: np.ndarray, past: int, rng: np.random.Generator) -> np.ndarray:
    """Each new row's squared distance from the source's usual rows, plus the mean of those."""
    usual = points[:past] if past >= t.HISTORY_ROWS else points[some(len(points), t.HISTORY_ROWS, rng)]
    square = np.partition(squares(points[past:], usual), 1, axis=1)[:, 1].clip(min=0).astype(float)
    return square + square.mean() + 1e-12


def _summary(
    rows: Rows,
    local: FilledRows,
    observed: np.ndarray,
    run: np.ndarray,
    novelty: np.ndarray,
    empty: Columns,
    rng: np.random.Generator,
) -> Summary:
    """Micro-clusters drawn with a chance that grows with their novelty, and sized to make up for that."""
    assert local.frame is not None
    lengths = np.bincount(run)
    size, kept = lengths.astype(float), np.arange(len(lengths))
    if len(kept) > (most := int(np.clip(t.SUMMARY_CELLS // len(local.columns), *t.SUMMARY_POINTS))):
        weight = np.bincount(run, novelty)
        priority = weight / (1 - rng.random(len(weight)))  # priority sampling, after Duffield, Lund and Thorup
        bar = np.partition(priority, -most - 1)[-most - 1]
        kept = np.flatnonzero(priority > bar)
        size = (size * np.maximum(1, bar / weight))[kept]
        size *= len(run) / size.sum()
    first, place = (np.cumsum(lengths) - lengths)[kept], np.full(len(lengths), -1)
    place[kept] = np.arange(len(kept))
    centre = local.values[first] if len(lengths) == len(run) else moments(local.values, place[run])[1]
    examples = Examples(observed[first + lengths[kept] // 2], lengths[kept].astype(np.int8), local.frame, empty)
    return Summary(rows.source, rows.window, local.columns, size, centre, np.empty((0, centre.shape[1]), "f"), examples)
