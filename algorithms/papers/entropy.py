"""E-Stream's ranking of columns by entropy, and the wrapper that puts it before any algorithm."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..base import Algorithm, Clustering, ColumnMoments, Learnt, Record, Rows, Summary
from ..columns import Columns, align
from .scaling import SAMPLE, draw

BINS = 16
SHARE = 0.88


def entropies(values: np.ndarray) -> np.ndarray:
    """Each column's entropy in bits, over equal bins between its least and greatest observed value."""
    low, high = np.fmin.reduce(values, axis=0).astype(np.float64), np.fmax.reduce(values, axis=0)
    place = np.minimum((values - low) / np.where(high > low, high - low, 1) * BINS, BINS - 1)
    cells = np.nan_to_num(place, nan=BINS).astype(np.intp) + (BINS + 1) * np.arange(values.shape[1])
    counts = np.bincount(cells.ravel(), minlength=(BINS + 1) * values.shape[1]).reshape(-1, BINS + 1)[:, :BINS]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return (shares * np.log2(1 / np.where(shares > 0, shares, 1))).sum(axis=1)


def most_informative(entropy: np.ndarray, share: float) -> np.ndarray:
    """The positions of this share of the columns, in their own order."""
    return np.sort(np.argsort(-entropy, kind="stable")[: math.ceil(share * len(entropy))])


@dataclass(frozen=True)
class EntropyState(Record):
    LEVELS = ("recent", "inner")

    columns: Columns
    recent: np.ndarray
    inner: Learnt


@dataclass(frozen=True)
class EntropyFeatures(Algorithm):
    """Shows `inner` only the columns that have the most entropy in each source's latest rows."""

    inner: Algorithm = field(kw_only=True)

    def faded(self, memory: Learnt, weight: Callable[[int], float]) -> Learnt:
        return self.inner.faded(memory, weight)

    def step(
        self, state: EntropyState | None, rows: Rows, rng: np.random.Generator
    ) -> tuple[EntropyState, Summary, Record]:
        recent = rows.values[draw(len(rows.values), SAMPLE, rng)]
        if state is not None:
            recent = np.vstack([align(state.recent, state.columns, rows.columns), recent])[-SAMPLE:]
        kept = most_informative(entropies(recent), SHARE)
        chosen = replace(rows, columns=tuple(rows.columns[i] for i in kept), values=rows.values.take(kept, axis=1))
        inner, summary, local = self.inner.step(state and state.inner, chosen, rng)
        return EntropyState(rows.columns, recent, inner), summary, local

    def brief(self, summary: Summary) -> Summary | None:
        return self.inner.brief(summary)

    def merge(
        self, memory: Learnt, summaries: Sequence[Summary], rng: np.random.Generator
    ) -> tuple[Learnt, Clustering]:
        return self.inner.merge(memory, summaries, rng)

    def label(self, clustering: Clustering, local: Record) -> tuple[np.ndarray, np.ndarray]:
        return self.inner.label(clustering, local)

    def moments(self, local: Record, labels: np.ndarray) -> ColumnMoments | None:
        return self.inner.moments(local, labels)

    def observed(self, local: Record) -> tuple[Columns, np.ndarray] | None:
        return self.inner.observed(local)

    def predict(self, clustering: Clustering, state: EntropyState | None, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return self.inner.predict(clustering, state and state.inner, rows)
