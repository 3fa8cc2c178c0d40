"""One source's window: fill the holes, and gather the rows into micro-clusters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ..base import Record, Rows, Summary
from ..columns import Columns, align
from .neighbours import agglomerate, coordinates, distances, edges, fill, nearest
from .projection import renumber, whitener
from .scaling import moments, patched, robust_scale, some

FEW_ROWS = 24
_CHUNK_ROWS = 512
_SAMPLE_ROWS = (320, 2048)
_SAMPLE_CELLS = 1 << 19
_MICRO_ROWS = 5
_MICRO_CLUSTERS = 96
BRIEF_ROWS = 8
_SCALE_ROWS = 64
_FADE = 0.8


@dataclass(frozen=True)
class SourceFrame(Record):
    """A source's level and spread in each column, over its recent windows."""

    LEVELS = ("mean",)

    columns: Columns
    rows: float
    mean: np.ndarray
    deviation: np.ndarray


@dataclass(frozen=True)
class FilledRows(Record):
    """Rows in time order, with their holes filled as far as their source could."""

    LEVELS = ("values", "frame")

    columns: Columns
    values: np.ndarray
    holes: np.ndarray | None  # packed bits of the cells that were filled
    frame: SourceFrame | None

    def observed(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        if self.holes is None:
            return self.values[rows]
        holes = np.unpackbits(self.holes[rows], axis=1, count=len(self.columns))
        with np.errstate(invalid="ignore"):  # 0/0 makes the holes several times as fast as a masked write
            return self.values[rows] + np.float32(0) / (1 - holes)


@dataclass(frozen=True)
class SourceSketch(Record):
    """What `merge` gets to know of a source's rows, beside the moments of its micro-clusters."""

    LEVELS = ("sample",)

    sample: FilledRows
    rows: float  # in the window
    micro: np.ndarray | None  # each sampled row's micro-cluster, -1 for a stray; None when there are too few rows
    ordered: bool = False  # consecutive rows are alike
    wanders: bool = False  # more so than rows a little further apart, as in a recording and not in a sorted table
    empty: Columns = ()  # left out, for having no cell

    @property
    def is_brief(self) -> bool:
        return self.micro is None and self.rows >= FEW_ROWS


def learn(
    frame: SourceFrame | None, rows: Rows, rng: np.random.Generator
) -> tuple[SourceFrame | None, Summary, FilledRows]:
    values, count = rows.values, len(rows.values)
    if count < FEW_ROWS:
        sample = FilledRows(rows.columns, values, None, frame)
        _, centre, spread = moments(values)
        size, sketch = np.array([float(count)]), SourceSketch(sample, count, None)
        return frame, Summary(rows.source, rows.window, rows.columns, size, centre, spread, sketch), sample

    missing = np.isnan(values)
    sent, empty = np.logical_not(missing.all(0)), ()
    if sent.any() and not sent.all():  # an empty column must count the same as an absent one
        values, missing = values.compress(sent, axis=1), missing.compress(sent, axis=1)
        empty = tuple(compress(rows.columns, (~sent).tolist()))
        rows = replace(rows, columns=tuple(compress(rows.columns, sent.tolist())), values=values)
    scale = robust_scale(values, rng, _SCALE_ROWS)
    picked = some(count, int(np.clip(_SAMPLE_CELLS // values.shape[1], *_SAMPLE_ROWS)), rng)
    scaled = scale(values[picked])
    _, mean, deviation = moments(scaled)
    mean, deviation = scale.origin + mean[0] / scale.gain, deviation[0] / scale.gain
    frame = _updated(frame, SourceFrame(rows.columns, count, mean, deviation))

    points = coordinates(scaled, rng)
    near = nearest(distances(points), 8)
    filled, holes = values, None
    if missing.any():
        holes = np.packbits(missing, axis=1)
        if len(picked) == count:
            filled = fill(values, near)
        else:
            chunks = np.array_split(values, -(-count // _CHUNK_ROWS))
            filled = np.vstack([fill(part, nearest(distances(coordinates(scale(part), rng)), 8)) for part in chunks])
        filled[missing.all(1)] = np.nan  # an empty row has no neighbours
        points = patched(fill(points, near)) if np.isnan(points).any() else points

    ordered = _follows(points, rng.permutation(len(points)), 0.7)
    wanders = ordered and _follows(points, np.roll(np.arange(len(points)), -_MICRO_ROWS), 0.6)
    groups = min(len(picked) // _MICRO_ROWS, _MICRO_CLUSTERS)
    if ordered:
        micro = _runs(points, groups)
    else:
        micro = agglomerate(points, near.square[:, 3].clip(max=1e6), edges(near, 4), groups)
    micro = renumber(np.where(near.strays(), -1, micro))

    local = FilledRows(rows.columns, filled, holes, frame)
    sample = local
    if len(picked) < count:
        sample = FilledRows(rows.columns, filled[picked], None if holes is None else holes[picked], frame)
    _, centre, spread = moments(sample.values, micro)
    size = np.bincount(micro[micro >= 0]) * (count / np.count_nonzero(micro >= 0))
    sketch = SourceSketch(sample, count, micro.astype(np.int16), ordered, wanders, empty)
    return frame, Summary(rows.source, rows.window, rows.columns, size, centre, spread, sketch), local


def brief(summary: Summary) -> Summary | None:
    """A few of its rows, spread over the window, as if the source had sent no more."""
    sketch, count = summary.detail, len(summary.detail.sample.values)
    if count < FEW_ROWS:
        return None
    values = sketch.sample.observed((2 * np.arange(BRIEF_ROWS) + 1) * count // (2 * BRIEF_ROWS))
    sketch = SourceSketch(replace(sketch.sample, values=values, holes=None), sketch.rows, None, empty=sketch.empty)
    _, centre, spread = moments(values)
    return replace(summary, size=np.array([float(sketch.rows)]), centre=centre, spread=spread, detail=sketch)


def _updated(old: SourceFrame | None, new: SourceFrame) -> SourceFrame:
    """The faded union of the two. A column whose level or spread has leapt starts afresh."""
    if old is None:
        return new
    mean, deviation = (align(part, old.columns, new.columns).astype(float) for part in (old.mean, old.deviation))
    rows, shift = _FADE * old.rows + new.rows, new.mean - mean
    share = new.rows / rows
    variance = (1 - share) * deviation**2 + share * new.deviation.astype(float) ** 2 + share * (1 - share) * shift**2
    steady = variance <= 1e4 * np.minimum(deviation, new.deviation) ** 2
    mean = np.where(steady, mean + share * shift, new.mean).astype(np.float32)
    return SourceFrame(new.columns, rows, mean, np.where(steady, np.sqrt(variance), new.deviation).astype(np.float32))


def _follows(points: np.ndarray, others: np.ndarray, least: float) -> bool:
    """Whether at least this share of the rows, and more than luck gives, lie nearer to the next than to `others`."""
    step = np.square(np.diff(points, axis=0)).sum(1)
    jump = np.square(points[:-1] - points[others[:-1]]).sum(1)
    return bool(np.mean(step < jump) > max(least, 0.5 + 1.5 / np.sqrt(len(step))))


def _runs(points: np.ndarray, groups: int) -> np.ndarray:
    """Cut the rows into runs, discounting the directions in which consecutive rows differ."""
    steps = np.diff(points, axis=0)
    points = points @ whitener(steps.T @ steps, 0.5)
    step = np.pad(np.square(np.diff(points, axis=0)).sum(1), (3, 3), mode="reflect")
    noise = np.sort(np.lib.stride_tricks.sliding_window_view(step, 6), axis=1)[:, 2]
    first = np.arange(len(points) - 1)
    return agglomerate(points, noise, np.column_stack((first, first + 1)), groups)


def stretches(summary: Summary, count: int) -> list[Summary]:
    """The summary of an ordered window cut in time, as if each part came from a source of its own."""
    sketch, sample, parts = summary.detail, summary.detail.sample, []
    nodes, gain = len(summary.size), 1 / np.fmax(sample.frame.deviation, 1e-30)
    with np.errstate(over="ignore"):
        jump = np.nansum(np.minimum(np.abs(np.diff(summary.centre, axis=0)) * gain, 4), axis=1)
    # Cut at the largest jump near each even share. Halves of one visit would match only each other.
    reach, shares = nodes // (3 * count), np.arange(1, count) * nodes // count
    cuts = [share - reach + 1 + jump[share - reach : share + reach].argmax() for share in shares]
    for own in np.split(np.arange(nodes), cuts):
        rows, size = np.isin(sketch.micro, own), summary.size[own]
        part = replace(sample, values=sample.values[rows], holes=None if sample.holes is None else sample.holes[rows])
        share = sketch.rows * size.sum() / summary.size.sum()
        detail = replace(sketch, sample=part, rows=share, micro=sketch.micro[rows] - own[0])
        name = f"{summary.source}/{summary.window}/{own[0]}"
        parts.append(
            Summary(name, summary.window, summary.columns, size, summary.centre[own], summary.spread[own], detail)
        )
    return parts
