"""An algorithm with all that surrounds it: seeds, feature maps, window models and tracking.

The job, the estimators and `compare` all go through these methods.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .base import NOISE, Algorithm, Clustering, Record, Rows, Summary, stable_hash
from .papers.entropy import EntropyFeatures
from .sample import BUDGET_BYTES, Sample
from .scores import Probe
from .spectrum import log_spectrum
from .tracking import Event, History, track

FEATURES = ("raw", "spectrum", "entropy")
_FAINTEST = 1 / 16  # a damped window forgets what has faded below this


@dataclass(frozen=True)
class Verdict(Record):
    """A window's final clusters, their lasting numbers, and what changed."""

    window: int
    clustering: Clustering
    numbers: np.ndarray
    events: tuple[Event, ...]
    age: int = 0  # earlier windows

    def numbered(self, labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.append(self.numbers, NOISE).astype(np.int64)[labels], scores.astype(np.float32)


@dataclass(frozen=True)
class StreamState(Record):
    """What the sources have in common, carried from window to window."""

    verdict: Verdict
    memory: Any
    history: History
    earlier: tuple[Summary, ...]

    @property
    def window(self) -> int:
        return self.verdict.window


@dataclass(frozen=True)
class Model:
    algorithm: Algorithm
    seed: int = 0
    features: str = "raw"
    span: int = 1  # steps in a sliding window
    half_life: float | None = None  # of a damped window, in steps

    def learn(self, state: Any, rows: Rows) -> tuple[Any, Summary, Any]:
        """One window of one source: its new state, its summary, and what `label` needs."""
        return self._method.step(state, self._mapped(rows), self.rng("step", rows.source, rows.window))

    def sample(self, summary: Summary) -> Sample:
        return Sample.of(summary, self._method.brief(summary))

    def conclude(self, state: StreamState | None, sample: Sample) -> StreamState:
        """One window of all sources."""
        window = sample.window
        memory, history, earlier = (state.memory, state.history, state.earlier) if state else (None, None, ())
        faded = [replace(old, size=old.size * weight) for old in earlier if (weight := self._weight(old, window))]
        memory, clustering = self._method.merge(memory, [*sample.summaries, *faded], self.rng("merge", window))
        history, numbers, events = track(history, clustering)
        kept = [Sample.of(summary) for summary in (*sample.summaries, *earlier) if self._weight(summary, window + 1)]
        earlier = Sample.merge(kept, BUDGET_BYTES // 3).summaries if kept else ()
        age = state.verdict.age + 1 if state else 0
        return StreamState(Verdict(window, clustering, numbers, events, age), memory, history, earlier)

    def label(self, verdict: Verdict, local: Any) -> tuple[np.ndarray, np.ndarray]:
        """Cluster numbers and outlier scores of rows that were learnt from."""
        return verdict.numbered(*self._method.label(verdict.clustering, local))

    def predict(self, verdict: Verdict, state: Any, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The same for new rows, which change nothing."""
        return verdict.numbered(*self._method.predict(verdict.clustering, state, self._mapped(rows)))

    def rng(self, *purpose: object) -> np.random.Generator:
        return np.random.default_rng(stable_hash(self.seed, *purpose))

    def probe(self, rows: Rows) -> Probe:
        """A sample of the rows for the silhouette."""
        return Probe.of(self._mapped(rows), self.rng("probe", rows.source, rows.window))

    @property
    def _method(self) -> Algorithm:
        return EntropyFeatures(inner=self.algorithm) if self.features == "entropy" else self.algorithm

    def _mapped(self, rows: Rows) -> Rows:
        return log_spectrum(rows) if self.features == "spectrum" else rows

    def _weight(self, summary: Summary, window: int) -> float:
        """How much an earlier step still counts in this window."""
        age = window - summary.window
        if self.half_life is None:
            return float(age < self.span)
        weight = 0.5 ** (age / self.half_life)
        return weight if weight >= _FAINTEST else 0.0
