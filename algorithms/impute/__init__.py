"""Fill a source's holes: from similar rows, then from the rows around each hole, then from the other sources."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..base import Record, Rows
from ..columns import Columns
from ..offsets import Centred, centred, wrapped
from .donors import Donors, times_with, with_rows
from .panel import Panel
from .series import Series
from .similar_rows import estimated


@dataclass(frozen=True)
class Imputed(Record):
    """In the user's units: float64 if any column has an offset, and otherwise float32."""

    columns: Columns
    values: np.ndarray  # [row, column]. Observed cells are untouched, and a hole that nothing predicts stays NaN
    holes: np.ndarray  # [hole]: flat indices in `values`, ascending
    low: np.ndarray  # [hole]: an interval that holds the estimate, and about four in five true values
    high: np.ndarray
    series: Series | None = None  # what `with_panel` needs

    def with_panel(self, panel: Panel | None) -> Imputed:
        """Improved by what the other sources showed at the same times."""
        series = self.series.with_panel(panel) if self.series and panel else self.series
        return self if series is self.series else self.following(series)

    def following(self, series: Series | None) -> Imputed:
        """With the estimates that the series has moved."""
        if series is None:
            return self
        places = {name: place for place, name in enumerate(series.columns)}
        row, column = np.divmod(self.holes, len(self.columns))
        row -= len(self.values)  # the series ends with these rows
        column = np.array([places.get(name, -1) for name in self.columns])[column]
        moved = (column >= 0) & series.moved[row, column]
        values, low, high = self.values.copy(), self.low.copy(), self.high.copy()
        found, low[moved], high[moved] = series.estimates(row[moved], column[moved])
        values.put(self.holes[moved], found)
        return Imputed(self.columns, values, self.holes, low, high, series)


def remember(past: Donors | Centred | None, rows: Rows, rng: np.random.Generator) -> Donors | Centred:
    """The donors for the next window, from rows in the user's units."""
    donors, rows, offsets = centred(past, rows)
    return wrapped(with_rows(donors, rows, rng, in_order=True), offsets)


def impute(past: Donors | Centred | None, given: Rows) -> Imputed:
    """The best estimate for each hole that the source's own rows give, and its interval."""
    donors, rows, offsets = centred(past, given)
    donors, missing = donors or Donors(rows.columns, rows.values[:0]), np.isnan(rows.values)
    earlier, holes = donors.on(rows.columns), np.flatnonzero(missing)
    values, low, high = _estimated(rows.values, earlier)
    latest, older = np.split(earlier, [len(donors.times)])
    cells, times = np.concatenate((latest[::-1], rows.values)), times_with(donors, rows)
    series = Series.of(rows.source, rows.columns, times, cells, values, lambda tried: _estimated(tried, older)[0])
    if offsets:
        offset = offsets.on(rows.columns)
        values, low, high = np.where(missing, values + offset, given.values), low + offset, high + offset
        series = series and replace(series, centre=series.centre + offsets.on(series.columns))
    return Imputed(rows.columns, values.copy(), holes, low.take(holes), high.take(holes)).following(series)


def _estimated(values: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    return estimated(np.concatenate((values, earlier)), len(values))
