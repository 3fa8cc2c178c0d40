"""A source's latest rows as a time series, in which some observed cells are hidden to learn what predicts them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..base import Record
from ..columns import Columns
from .kriging import clock, kriged
from .neighbours import WILD, centre_and_scale
from .panel import Panel
from .predictors import from_sources, from_time
from .stacking import hidden_like, kinds, margins, stacked

_FEWEST_ROWS, _FEWEST_HIDDEN = 12, 3
_BEND = 4.0  # standard deviations, beyond which values are compressed like a logarithm
_FAR = 1e6  # standard deviations: no value counts as lying further out
_SERIAL = 0.8  # kriging fills an empty row only in columns where it errs under this share of what their mean does
_PANEL_CELLS = 1 << 17  # of the series, that are set against the panel at once


@dataclass(frozen=True)
class Series(Record):
    """The columns in which a window has holes. Arrays are [row, column], and those of numbers are `_compressed`."""

    source: str
    columns: Columns
    times: np.ndarray
    centre: np.ndarray  # [column], as is `scale`
    scale: np.ndarray
    values: np.ndarray  # NaN in the holes
    hidden: np.ndarray
    kind: np.ndarray  # of each hole and hidden cell
    guess: np.ndarray  # in the holes, and in the hidden cells as if they were holes
    moved: np.ndarray  # whether the guess has left the estimate from similar rows

    @staticmethod
    def of(
        source: str,
        columns: Columns,
        times: np.ndarray,
        cells: np.ndarray,
        estimate: np.ndarray,
        from_rows: Callable[[np.ndarray], np.ndarray],
    ) -> Series | None:
        """Improve the `estimate` of the last rows of `cells`, which `from_rows` gave. None if nothing can be tried."""
        first, holes = len(cells) - len(estimate), np.isnan(cells)
        centre, scale, varies = centre_and_scale(cells)
        holed = holes[first:].any(axis=0) & varies
        if len(cells) < _FEWEST_ROWS or not holed.any():
            return None
        values = _without_spikes(_compressed(cells, centre, scale))
        holes[first::-1] = np.logical_and.accumulate(holes[first::-1])  # of earlier holes, only those that last
        hidden = np.zeros_like(holes)
        hidden[:, holed] = hidden_like(holes[:, holed])
        hidden &= ~np.isnan(values)
        if np.count_nonzero(hidden) < _FEWEST_HIDDEN:
            return None

        at, tried = clock(times), np.where(hidden, np.nan, values)
        guess = from_rows(np.where(np.isnan(tried), np.nan, cells))
        np.copyto(guess[first:], estimate, where=holes[first:])
        guess = _compressed(guess, centre, scale)
        empty, is_serial = np.isnan(guess), varies
        if empty[:, varies].any():  # similar rows said nothing, as of a row with no cell
            level = kriged(values, at)
            guess = np.where(empty, np.where(hidden, kriged(tried, at), level), guess)
            is_serial = np.nansum(np.abs(values - level), axis=0) < _SERIAL * np.nansum(np.abs(values), axis=0)
        changes = (from_time(part[:, varies], guess[:, varies], at)[..., holed[varies]] for part in (tried, values))
        names = tuple(columns[place] for place in np.flatnonzero(holed))
        kind = np.where(hidden, kinds(np.isnan(tried)), kinds(np.isnan(values)))
        parts = (part.compress(holed, axis=-1) for part in (centre, scale, values, hidden, kind, guess, empty))
        series = Series(source, names, times, *parts)._improved(*changes, kinds_alike=False)
        return replace(series, moved=np.where(empty[:, holed], is_serial[holed], series.moved))

    def with_panel(self, panel: Panel) -> Series:
        """Improved by what the other sources showed."""
        at, tried = clock(self.times), np.where(self.hidden, np.nan, self.values)
        changes, step = np.zeros((2, 2, *tried.shape), np.float32), -(-_PANEL_CELLS // len(at))
        for block in (slice(start, start + step) for start in range(0, len(self.columns), step)):
            seen = panel.seen_by(self.source, self.columns[block], self.times)
            if not np.isnan(seen).all():
                for out, values in zip(changes, (tried, self.values), strict=True):
                    out[..., block] = from_sources(values[:, block], self.guess[:, block], at, seen)
        return self._improved(*changes, kinds_alike=True) if changes.any() else self

    def estimates(self, row: np.ndarray, column: np.ndarray) -> np.ndarray:
        """[value, low or high, cell], within the range of their column's observed cells."""
        margin = margins(self._error(), self.kind)[self.kind[row, column], column]
        found = self.guess[row, column] + margin * np.array([[0], [-1], [1]])
        found = found.clip(np.fmin.reduce(self.values)[column], np.fmax.reduce(self.values)[column])
        return self.centre[column] + self.scale[column] * (_BEND * np.sinh(found / _BEND))

    def _improved(self, tried: np.ndarray, whole: np.ndarray, *, kinds_alike: bool) -> Series:
        """Given the changes that are suggested without the hidden cells, and with them."""
        change = stacked(np.where(self.hidden, tried, whole), self._error(), self.kind, kinds_alike=kinds_alike)
        return replace(self, guess=self.guess + change, moved=self.moved | (change != 0))

    def _error(self) -> np.ndarray:
        return np.where(self.hidden, self.values - self.guess, np.nan)


def _compressed(cells: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return _BEND * np.arcsinh(((cells - centre) / scale).clip(-_FAR, _FAR) / _BEND)


def _without_spikes(values: np.ndarray) -> np.ndarray:
    """A wild value is a spike, unless the row before or after has one too."""
    wild = np.pad(np.abs(values) > _BEND * np.arcsinh(WILD / _BEND), ((1, 1), (0, 0)))
    return np.where(wild[1:-1] & ~wild[:-2] & ~wild[2:], np.nan, values)
