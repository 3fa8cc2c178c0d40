"""One source's window: fill the holes, and gather the rows into micro-clusters."""

from __future__ import annotations

from dataclasses import dataclass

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
_SCALE_ROWS = 64
_FADE = 0.8


@dataclass(frozen=True)
class SourceFrame(Record):
    """A source's level and spread in each column, over its recent windows."""

    columns: Columns
    rows: float
    mean: np.ndarray
    deviation: np.ndarray


@dataclass(frozen=True)
class FilledRows(Record):
    """Rows in time order, with their holes filled as far as their source could."""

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

    sample: FilledRows
    rows: int  # in the window
    micro: np.ndarray | None  # each sampled row's micro-cluster, -1 for a stray; None when there are too few rows
    ordered: bool  # consecutive rows are alike


def learn(
    frame: SourceFrame | None, rows: Rows, rng: np.random.Generator
) -> tuple[SourceFrame | None, Summary, FilledRows]:
    values, count = rows.values, len(rows.values)
    if count < FEW_ROWS:
        sample = FilledRows(rows.columns, values, None, frame)
        _, centre, spread = moments(values)
        size, sketch = np.array([float(count)]), SourceSketch(sample, count, None, False)
        return frame, Summary(rows.source, rows.window, rows.columns, size, centre, spread, sketch), sample

    scale = robust_scale(values, rng, _SCALE_ROWS)
    picked = some(count, int(np.clip(_SAMPLE_CELLS // values.shape[1], *_SAMPLE_ROWS)), rng)
    scaled = scale(values[picked])
    _, mean, deviation = moments(scaled)
    frame = _updated(
        frame, SourceFrame(rows.columns, count, scale.origin + mean[0] / scale.gain, deviation[0] / scale.gain)
    )

    points = coordinates(scaled, rng)
    near = nearest(distances(points), 8)
    missing = np.isnan(values)
    filled, holes = values, None
    if missing.any():
        holes = np.packbits(missing, axis=1)
        if len(picked) == count:
            filled = fill(values, near)
        else:
            chunks = np.array_split(values, -(-count // _CHUNK_ROWS))
            filled = np.vstack([fill(part, nearest(distances(coordinates(scale(part), rng)), 8)) for part in chunks])
        points = patched(fill(points, near)) if np.isnan(points).any() else points

    ordered = _ordered(points, rng)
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
    sketch = SourceSketch(sample, count, micro.astype(np.int16), ordered)
    return frame, Summary(rows.source, rows.window, rows.columns, size, centre, spread, sketch), local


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


def _ordered(points: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether a row lies nearer to the next one than to a random one, far more often than not."""
    step = np.square(np.diff(points, axis=0)).sum(1)
    jump = np.square(points[1:] - points[rng.permutation(len(points))[1:]]).sum(1)
    return bool(np.mean(step < jump) > max(0.7, 0.5 + 1.5 / np.sqrt(len(step))))


def _runs(points: np.ndarray, groups: int) -> np.ndarray:
    """Cut the rows into runs, discounting the directions in which consecutive rows differ."""
    steps = np.diff(points, axis=0)
    points = points @ whitener(steps.T @ steps, 0.5)
    step = np.pad(np.square(np.diff(points, axis=0)).sum(1), (3, 3), mode="reflect")
    noise = np.sort(np.lib.stride_tricks.sliding_window_view(step, 6), axis=1)[:, 2]
    first = np.arange(len(points) - 1)
    return agglomerate(points, noise, np.column_stack((first, first + 1)), groups)
