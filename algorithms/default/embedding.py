"""The reservoir's points in a space where distance means a difference of mode."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..base import Record
from ..columns import Columns, align, is_indicator
from ..impute.similar_rows import Space, fill
from . import thresholds as t
from .neighbours import Neighbours
from .projection import principal_axes, pulled_in
from .reservoir import Reservoir
from .scaling import Scale, moments, patched, robust_scale, with_holes
from .screening import blur, screened
from .source_alignment import gaps
from .source_frame import SourceFrame
from .voids import Voids

_PROBES = 512


@dataclass(frozen=True)
class View(Record):
    """From a source's rows to the scaled columns that the classifier knows."""

    columns: Columns
    scale: Scale
    floor: np.ndarray | None = None  # if each source is standardised: the least deviation that one is taken to have
    voids: Voids | None = None

    @property
    def LEVELS(self) -> tuple[str, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return ("scale", "voids") if self.floor is None else ()  # standardised rows have no level

    def of_rows(self, values: np.ndarray, columns: Columns, frame: SourceFrame | None) -> np.ndarray:
        values = align(values, columns, self.columns)
        if self.floor is None:
            return self._scaled(values)
        mean, deviation = moments(values)[1:]
        if frame is not None:
            mean, deviation = (align(part, frame.columns, self.columns) for part in (frame.mean, frame.deviation))
        return self._scaled(self._standardised(values, mean, deviation))

    def of_points(self, values: np.ndarray, reservoir: Reservoir) -> np.ndarray:
        """`values` has a row for each point of the reservoir."""
        return self._scaled(self.unscaled(values, reservoir))

    def unscaled(self, values: np.ndarray, reservoir: Reservoir) -> np.ndarray:
        values = align(values, reservoir.columns, self.columns)
        if self.floor is None:
            return values
        frames = (align(part, reservoir.columns, self.columns) for part in (reservoir.mean, reservoir.deviation))
        return self._standardised(values, *(part[reservoir.source] for part in frames))

    def ranges(self, reservoir: Reservoir) -> np.ndarray:
        """Of each column in the user's units, or not finite if it is not used."""
        unit = 1 if self.floor is None else align(moments(reservoir.deviation)[1][0], reservoir.columns, self.columns)
        with np.errstate(divide="ignore", invalid="ignore"):
            return unit / (self.scale.bend.astype(float) * self.scale.gain)

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        return self.scale(values if self.voids is None else self.voids.closed(values))

    def _standardised(self, values: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        assert self.floor is not None
        with np.errstate(over="ignore"):
            return ((values - mean) / np.fmax(deviation, self.floor)).clip(-1e9, 1e9)


@dataclass(frozen=True)
class Embedding:
    view: View
    rows: np.ndarray  # [point, column]: scaled, with holes
    filled: np.ndarray  # [point, column]: scaled, filled and blurred
    blur: np.ndarray  # [column]
    axes: np.ndarray  # [column, axis]

    @cached_property
    def points(self) -> np.ndarray:
        return (self.filled - self.filled.mean(0)) @ self.axes


def local_scatter(points: np.ndarray, near: Neighbours, among: np.ndarray) -> np.ndarray:
    """The covariance of the steps from some points to their nearest. Those directions say little about a mode."""
    probes, count = among[:: -(-len(among) // _PROBES)], min(t.LOCAL_STEPS, len(among) // t.FEW_POINTS + 1)
    steps = pulled_in((points[probes, None] - points[near.index[probes, :count]]).reshape(-1, points.shape[1]), t.PULL)
    return steps.T @ steps / len(steps)


def embed(reservoir: Reservoir, rng: np.random.Generator, view: View | None = None) -> Embedding:
    """The reservoir must be sorted by source. Without a `view`, the one is chosen in which the sources agree best."""
    if view is not None:
        return _embedded(reservoir, view, rng)
    plain = _embedded(reservoir, _view(reservoir, None, rng), rng)
    if len(reservoir.sources) < 2 or len(reservoir) < 4 * len(reservoir.sources):
        return plain
    if gaps(plain.points, reservoir.source, rng).extra.mean() < t.UNEXPLAINED:
        return plain
    floor = np.fmax(np.nan_to_num(moments(reservoir.deviation)[1][0]) * 1e-6, 1e-30).astype(np.float32)
    own = _embedded(reservoir, _view(reservoir, floor, rng), rng)
    # With half of each source's columns turned over, sources agree only as far as shapeless clouds do.
    signs = rng.choice(np.array((-1, 1), np.float32), (len(reservoir.sources), own.filled.shape[1]))
    flipped = (own.filled - own.filled.mean(0)) * signs[reservoir.source]
    flipped = flipped @ principal_axes(flipped, t.AXES, rng)
    standard, chance = (gaps(points, reservoir.source, rng) for points in (own.points, flipped))
    return own if standard.extra.mean() < t.ALIKE * (chance.extra.mean() - t.CHANCE_GAP) else plain


def _view(reservoir: Reservoir, floor: np.ndarray | None, rng: np.random.Generator) -> View:
    rows = View(reservoir.columns, Scale(*np.ones((3, 0))), floor).unscaled(reservoir.observed, reservoir)
    voids = Voids.of(rows)
    scale = robust_scale(rows := rows if voids is None else voids.closed(rows))
    unused = screened(scale(rows), reservoir.columns, reservoir.source, rng)
    return View(reservoir.columns, replace(scale, gain=np.where(unused, np.float32(0), scale.gain)), floor, voids)


def _embedded(reservoir: Reservoir, view: View, rng: np.random.Generator) -> Embedding:
    filled = view.of_points(reservoir.values, reservoir)
    rows = with_holes(filled, align(reservoir.holes, reservoir.columns, view.columns))
    used = np.fmin.reduce(rows) < np.fmax.reduce(rows)
    filled, spread = _completed(filled, rng), blur(rows)
    filled = filled + rng.standard_normal(filled.shape, np.float32) * (spread * used)  # an even spread could be cut
    axes = np.zeros((len(used), max(min(t.AXES, used.sum(), len(rows)), 1)), np.float32)
    if used.any():
        axes[used] = principal_axes(pulled_in((filled - filled.mean(0))[:, used], t.PULL), t.AXES, rng, 2)
    return Embedding(
        view, rows, filled, np.where(is_indicator(view.columns), np.float32(t.CATEGORY_SPREAD), spread), axes
    )


def _completed(scaled: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With the holes filled that sources left: from nearest rows, and where those lack them too, by regression."""
    holes = np.isnan(scaled)
    if not holes.any():
        return scaled
    mean = patched(moments(scaled)[1])
    scaled = scaled - mean
    if scaled.shape[1] <= t.LOCAL_AXES:
        centre, deviations = np.zeros_like(mean[0]), 4 * scaled  # a range is about four deviations
        # In one group, or the points of a source that lacks a column could be parted from all that have it.
        scaled = fill(scaled, space=Space(centre, centre + 1, deviations), largest=len(scaled))
    filled = patched(scaled)
    for _ in range(4 if np.isnan(scaled).any() else 0):
        axes = principal_axes(filled, int(np.clip(scaled.shape[1] // 4, 1, t.LOCAL_AXES // 2)), rng)
        filled = patched(scaled, filled @ axes @ axes.T)
    return filled + mean
