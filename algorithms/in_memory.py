"""One algorithm on a stream of windows in memory, for the estimators. `compare` and the benchmarks measure it too."""

from __future__ import annotations

import math
import time
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .base import NOISE, Learnt, Rows, stable_hash
from .columns import parse
from .model import Model, StreamState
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
        """Learn the sources' rows of one window, as the job does, and return their clusters and outlier scores."""
        steps = list(each(lambda rows: self.model.learn(self.states.get(rows.source), rows), window))
        self.states |= {rows.source: step[0] for rows, step in zip(window, steps, strict=True)}
        self.notes.update(note for _, summary, _ in steps for note in summary.notes)
        sample = Sample.merge(self.model.sample(summary) for _, summary, _ in steps)
        self.stream = stream = self.model.conclude(self.stream, sample)
        return list(each(lambda step: self.model.label(stream.latest, step[2]), steps))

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
