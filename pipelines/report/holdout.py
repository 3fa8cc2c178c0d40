"""The imputer's error, measured by hiding observed cells of the sampled rows and filling them in again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...algorithms.base import Rows
from ...algorithms.columns import parse
from ...algorithms.impute import impute

HIDDEN = 0.1
_FEWEST_ROWS, _FEWEST_CELLS = 30, 3


@dataclass(frozen=True)
class ColumnError:
    """Mean absolute errors in the column's units, or for a text column the shares that are wrong."""

    column: str
    is_text: bool
    cells: int
    error: float
    plain_error: float  # of filling with the source's median, or its commonest text

    @property
    def share(self) -> float:
        """Under a half where the imputer does better. Unlike a ratio, it stays bounded when a plain fill is exact."""
        return self.error / (self.error + self.plain_error)


@dataclass(frozen=True)
class Holdout:
    sources: int
    rows: int
    columns: list[ColumnError]  # best first

    @property
    def cells(self) -> int:
        return sum(column.cells for column in self.columns)

    @property
    def ratio(self) -> float:
        """Of the imputer's error to that of the plain fill, with every column counting alike."""
        share = float(np.mean([column.share for column in self.columns]))
        return share / max(1 - share, 1e-3)


def holdout(sources: Sequence[Rows]) -> Holdout | None:
    """None if there are too few rows, or neither fill is ever wrong."""
    sources = [rows for rows in sources if len(rows.values) >= _FEWEST_ROWS and rows.columns]
    sums: dict[tuple[str, bool], np.ndarray] = defaultdict(lambda: np.zeros(3))
    for rows in sources:
        for name, is_text, errors, plain_errors in _trial(rows):
            sums[name, is_text] += len(errors), errors.sum(), plain_errors.sum()
    columns = [
        ColumnError(name, is_text, int(cells), error / cells, plain / cells)
        for (name, is_text), (cells, error, plain) in sums.items()
        if cells >= _FEWEST_CELLS and error + plain > 0
    ]
    columns.sort(key=lambda column: (column.share, column.column))
    return Holdout(len(sources), sum(len(rows.values) for rows in sources), columns) if columns else None


def _trial(rows: Rows) -> Iterator[tuple[str, bool, np.ndarray, np.ndarray]]:
    """For each of the user's columns, the errors in its hidden cells. A text's indicators are hidden together."""
    places = defaultdict(list)
    for place, feature in enumerate(rows.columns):
        name, category = parse(feature)
        places[name, category is not None].append(place)
    rng, holed, hidden = np.random.default_rng(0), rows.values.copy(), {}
    for column, own in places.items():
        observed = np.flatnonzero(~np.isnan(rows.values[:, own]).any(axis=1))
        if count := int(HIDDEN * len(observed)):
            hidden[column] = np.ix_(rng.choice(observed, count, replace=False), own)
            holed[hidden[column]] = np.nan
    filled = impute(None, replace(rows, values=holed)).values
    for (name, is_text), cells in hidden.items():
        truth, known = rows.values[cells].astype(float), holed[:, places[name, is_text]].astype(float)
        plain = np.nanmean(known, axis=0) if is_text else np.median(known[~np.isnan(known)])
        guesses = np.where(np.isnan(filled[cells]), plain, filled[cells]), np.broadcast_to(plain, truth.shape)
        if is_text:
            errors = [1 - truth[np.arange(len(truth)), guess.argmax(axis=1)] for guess in guesses]
        else:
            errors = [np.abs(guess - truth)[:, 0] for guess in guesses]
        yield name, is_text, errors[0], errors[1]
