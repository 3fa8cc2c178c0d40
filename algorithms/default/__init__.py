"""The default algorithm. docs/method.md explains it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..base import NOISE, Algorithm, Clustering, ColumnMoments, Rows, Summary
from ..columns import Columns
from .catalogue import Catalogue
from .examples import thinned
from .history import FilledRows, SourceHistory, learn
from .projection import renumber
from .scaling import moments
from .thresholds import BRIEF_ROWS


@dataclass(frozen=True)
class Sihd(Algorithm):
    """Subspace clustering of wide, incomplete rows from many sources, with no parameter to tune. It keeps a catalogue
    of every cluster seen, and revises it from a sample of all sources' rows. docs/method.md has the steps.

    Reference: "Incomplete high dimensional data streams clustering", whose stages it follows.
    """

    SAMPLES_ROWS = True

    def step(
        self, state: SourceHistory | None, rows: Rows, rng: np.random.Generator
    ) -> tuple[SourceHistory, Summary, FilledRows]:
        return learn(state, rows, rng)

    def brief(self, summary: Summary) -> Summary | None:
        return thinned(summary, BRIEF_ROWS) if len(summary.size) > BRIEF_ROWS else None

    def faded(self, memory: Catalogue, weight: Callable[[int], float]) -> Catalogue:
        return replace(memory, reservoir=memory.reservoir and memory.reservoir.faded(weight))

    def merge(
        self, memory: Catalogue | None, summaries: Sequence[Summary], rng: np.random.Generator
    ) -> tuple[Catalogue, Clustering]:
        catalogue = (memory or Catalogue.empty()).after(summaries, self.clusters, rng)
        return catalogue, catalogue.clustering

    def label(self, clustering: Clustering, local: FilledRows) -> tuple[np.ndarray, np.ndarray]:
        return _labelled(clustering, local, in_order=True)

    def moments(self, local: FilledRows, labels: np.ndarray) -> ColumnMoments:
        clusters = np.flatnonzero(np.bincount(labels[labels != NOISE]))
        return ColumnMoments(local.columns, clusters, *moments(local.observed(), renumber(labels)))

    def observed(self, local: FilledRows) -> tuple[Columns, np.ndarray]:
        return local.columns, local.observed()

    def predict(self, clustering: Clustering, state: SourceHistory | None, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return _labelled(clustering, FilledRows(rows.columns, rows.values, None, state and state.frame), in_order=False)


def _labelled(clustering: Clustering, rows: FilledRows, in_order: bool) -> tuple[np.ndarray, np.ndarray]:
    if not len(clustering.size):
        return np.full(len(rows.values), NOISE), np.ones(len(rows.values))
    return clustering.detail.of_rows(rows, in_order)[:2]
