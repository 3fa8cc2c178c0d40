"""A bounded sample of the rows of many summaries, on common columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..base import Summary
from ..columns import Columns, align
from .frames import RAW, Units
from .local import BRIEF_ROWS


def fade(summary: Summary) -> float:
    """How much the summary's rows still count: 1 for this window's."""
    return float(summary.size.sum()) / summary.detail.rows


@dataclass(frozen=True)
class Pool:
    columns: Columns
    summaries: Sequence[Summary]
    owner: np.ndarray  # each row's summary
    place: np.ndarray  # and its place in that summary's sample
    mass: np.ndarray  # the rows that it stands for

    def parts(self) -> Iterator[tuple[Summary, np.ndarray]]:
        starts = np.flatnonzero(np.diff(self.owner, prepend=-1))
        for start, end in zip(starts, [*starts[1:], len(self.owner)], strict=True):
            yield self.summaries[self.owner[start]], self.place[start:end]

    def values(self, units: Units = RAW, filled: bool = False) -> np.ndarray:
        parts = []
        for summary, rows in self.parts():
            sample = summary.detail.sample
            values = sample.values[rows] if filled else sample.observed(rows)
            parts.append(align(units(values, sample.columns, sample.frame), sample.columns, self.columns))
        return np.vstack(parts)

    def sources(self) -> np.ndarray:
        """Each row's source, as a number. A sliding or damped window has several summaries of one."""
        return np.unique([summary.source for summary in self.summaries], return_inverse=True)[1][self.owner]

    def micro(self) -> np.ndarray:
        """Each row's micro-cluster in its summary."""
        return np.concatenate([summary.detail.micro[rows] for summary, rows in self.parts()])

    def take(self, rows: np.ndarray, total: float) -> Pool:
        """Some rows, standing for `total` rows."""
        mass = self.mass[rows] * (total / self.mass[rows].sum())
        return Pool(self.columns, self.summaries, self.owner[rows], self.place[rows], mass)


def draw(summaries: Sequence[Summary], columns: Columns, most: int, rng: np.random.Generator) -> Pool:
    """Sources get equal shares as far as they have the rows, and a faded summary a share smaller by its fade."""
    length = np.array([len(summary.detail.sample.values) for summary in summaries])
    size = np.array([summary.size.sum() for summary in summaries])
    weight = size / np.array([summary.detail.rows for summary in summaries])
    weight = weight / weight.max() + 1e-9
    owner = np.repeat(np.arange(len(summaries)), length)
    luck = rng.random(len(owner)) / weight[owner]
    key = np.where(luck < 1, luck * length[owner], np.inf)
    cutoff = np.partition(key, most)[most] if len(key) > most else np.inf
    if 4 * sum(summary.detail.is_brief for summary in summaries) > len(summaries):
        # Or the few whole ones would shape the axes, and each seem a cluster of its own.
        cutoff = min(cutoff, max(1.25 * BRIEF_ROWS, most / 2 / len(summaries)))
    rows = np.flatnonzero(key < cutoff)
    mass = size / (weight * np.minimum(length, cutoff))
    return Pool(columns, summaries, owner[rows], rows - (np.cumsum(length) - length)[owner[rows]], mass[owner[rows]])
