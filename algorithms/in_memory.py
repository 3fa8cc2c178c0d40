"""One algorithm on a stream of windows in memory, for the estimators. `compare` and the benchmarks measure it too."""

from __future__ import annotations

import math
import time
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .base import NOISE, Learnt, Record, Rows, stable_hash
from .columns import parse
from .model import Model, StreamState, WindowClusters
from .monitor.reports import Report, gathered
from .monitor.scores import RowScores
from .monitor.source import SourceWatch
from .sample import Sample, array_bytes
from .scores import Probe, label_scores, shape_scores

PATTERNS = ("uniform", "column")


def hide(rows: Rows, rate: float, pattern: str, seed: int) -> Rows:
    """The rows with this share of their cells missing: anywhere, or in the fewest columns that keep half of theirs."""
    if not rate:
        return rows
    names, place = np.unique([parse(feature)[0] for feature in rows.columns], return_inverse=True)
    chance = np.full(len(names), rate)
    if pattern == "column":
        chosen = np.argsort([stable_hash(seed, name) for name in names])[: math.ceil(2 * rate * len(names))]
        chance[:] = 0
        chance[chosen] = rate * len(names) / len(chosen)
    rng = np.random.default_rng(stable_hash(seed, "hide", rows.source, rows.window))
    hidden = rng.random((len(rows.values), len(names)), np.float32) < chance
    return replace(rows, values=np.ascontiguousarray(np.where(hidden[:, place], np.float32(np.nan), rows.values)))


@dataclass
class InMemoryRun:
    model: Model
    states: dict[str, Learnt] = field(default_factory=dict)
    stream: StreamState | None = None
    notes: set[str] = field(default_factory=set)

    def advance(self, window: Sequence[Rows]) -> list[np.ndarray]:
        return [clusters for clusters, _ in self.learn(window)]

    def learn(self, window: Sequence[Rows], each: Callable = map) -> list[tuple[np.ndarray, np.ndarray]]:
        """Learn the sources' rows of one window, as the job does, and return their clusters and misfits."""
        locals_, merged = self._merged(window, each)
        return list(each(lambda local: self.model.label(merged, local), locals_))

    def _merged(
        self, window: Sequence[Rows], each: Callable, reports: Sequence[Report] = ()
    ) -> tuple[list[Record], WindowClusters]:
        steps = list(each(lambda rows: self.model.learn(self.states.get(rows.source), rows), window))
        self.states = self.states | {rows.source: step[0] for rows, step in zip(window, steps, strict=True)}
        self.notes.update(note for _, summary, _ in steps for note in summary.notes)
        sample = Sample.merge(self.model.sample(summary) for _, summary, _ in steps)
        self.stream = self.model.conclude(self.stream, replace(sample, reports=gathered(reports)))
        return [local for _, _, local in steps], self.stream.latest

    def measure(self, window: Sequence[Rows], probes: Sequence[Probe], labels: np.ndarray) -> dict[str, float]:
        """Advance and score. `labels` has a class for each row of the window, or -1 where it is not known."""
        started = time.process_time()
        clusters = self.advance(window)
        seconds = time.process_time() - started
        found, known = np.concatenate(clusters), labels >= 0
        costs = {
            "rows": len(found),
            "clusters": len(np.unique(found[found != NOISE])),
            "noise": float(np.mean(found == NOISE)),
            "seconds": seconds,
            "state_bytes": array_bytes(self.states) + array_bytes(self.stream),
        }
        return costs | label_scores(labels[known], found[known]) | (shape_scores(probes, clusters) if probes else {})


@dataclass
class MonitoredRun(InMemoryRun):
    """With the monitor beside the algorithm, as in the job."""

    watches: dict[str, tuple[int, SourceWatch]] = field(default_factory=dict)  # each with its source's last window

    @property
    def next_window(self) -> int:
        return self.stream.window + 1 if self.stream else 0

    def monitor(self, window: Sequence[Rows], each: Callable = map) -> list[tuple[np.ndarray, RowScores]]:
        """`learn`, with outlier scores and alerts. Then forget the sources that have been silent for too long."""
        model = self.model
        watched = list(each(lambda rows: model.watch(self._watch(rows.source), rows), window))
        locals_, merged = self._merged(window, each, [report for _, _, report in watched])
        self.watches = self.watches | {
            rows.source: (rows.window, own[0]) for rows, own in zip(window, watched, strict=True)
        }
        for source in [
            name for name, (last, _) in self.watches.items() if last + model.monitor.expiry <= merged.window
        ]:
            del self.watches[source], self.states[source]

        def labelled(place: int) -> tuple[np.ndarray, RowScores]:
            cluster, misfit = model.label(merged, locals_[place])
            return cluster, model.scored(merged, locals_[place], misfit, window[place].source, watched[place][1])

        return list(each(labelled, range(len(window))))

    def predict(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        assert self.stream is not None
        return self.model.predict(self.stream.latest, self.states.get(rows.source), rows)

    def score(self, rows: Rows) -> RowScores:
        """As their source's next rows, but nothing is kept of them."""
        assert self.stream is not None
        return self.model.score(self.stream, self._watch(rows.source), rows, self.predict(rows)[1])[1]

    def _watch(self, source: str) -> SourceWatch | None:
        return self.watches[source][1] if source in self.watches else None


def peak_bytes(model: Model, window: Sequence[Rows]) -> int:
    """The most memory that learning this window holds at once. It also loads the kernels, which must not be timed."""
    rehearsal, first = InMemoryRun(model), window[0]
    for step, rate in enumerate((0.1, 0)):
        rehearsal.advance([hide(replace(first, window=step, values=first.values[:200]), rate, "uniform", 0)])
    tracemalloc.start()
    try:
        InMemoryRun(model).advance(window)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
