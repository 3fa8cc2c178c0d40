"""An algorithm with all that surrounds it: seeds, feature maps, offsets, window models, tracking and the monitor.

The job, the estimators and `compare` all go through these methods.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from .base import NOISE, Algorithm, Clustering, Learnt, Offsets, Record, Rows, Summary, stable_hash
from .columns import Columns
from .impute.panel import Panel
from .moments import SubspaceMoments
from .monitor import Monitor
from .monitor.alerts import Alert, FleetWatch
from .monitor.fleet_rows import Findings
from .monitor.reports import Report
from .monitor.scores import RowScores
from .monitor.source import SourceWatch
from .numeric.precision import compact
from .offsets import centred, coarse_columns, is_far, moved, shift, stream_offsets, taken_out, unwrapped, wrapped
from .papers.entropy import EntropyFeatures
from .sample import BUDGET_BYTES, Sample
from .scores import Probe
from .spectrum import log_spectrum
from .tracking import Event, History, track

FEATURES = ("raw", "spectrum", "entropy")
_FAINTEST = 1 / 16  # a damped window forgets what has faded below this


@dataclass(frozen=True)
class WindowClusters(Record):
    """A window's final clusters, their lasting numbers, and what changed."""

    window: int
    clustering: Clustering
    numbers: np.ndarray
    events: tuple[Event, ...]
    age: int = 0  # earlier windows
    offsets: Offsets | None = None  # that `clustering` is measured from. None in format 1, which took none out
    alerts: tuple[Alert, ...] = ()
    findings: Findings = field(default_factory=dict)
    panel: Panel | None = None  # for the imputer, on the way to relabelling
    sources: tuple[str, ...] | None = None  # likewise: those that wait for these clusters, if they are known

    @property
    def centres(self) -> np.ndarray:
        """[cluster, column] in the user's units: float64 if any column has an offset, and otherwise float32."""
        found = self.clustering
        return found.centre + self.offsets.on(found.columns) if self.offsets else found.centre

    @property
    def stability(self) -> np.ndarray:
        """[cluster] from 0 to 1, or NaN where the algorithm has not measured it."""
        found = self.clustering
        return np.full(len(found.size), np.nan) if found.stability is None else found.stability

    def indices(self, numbers: np.ndarray) -> np.ndarray:
        """The place in `clustering` of each of these cluster numbers. Noise stays as it is."""
        known = np.append(NOISE, self.numbers)
        order = known.argsort()
        return order[np.searchsorted(known[order], numbers)] - 1

    def numbered(self, labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.append(self.numbers, NOISE).astype(np.int64)[labels], scores.astype(np.float32)


@dataclass(frozen=True)
class StreamState(Record):
    """What the sources have in common, carried from window to window."""

    latest: WindowClusters
    memory: Learnt  # about the offsets of `latest`, as is `history`
    history: History | None  # of an algorithm without a catalogue, as is `earlier`
    earlier: tuple[Summary, ...]  # each about its own
    fleet: FleetWatch | None = None
    panel: Panel | None = None  # its latest rows

    @property
    def window(self) -> int:
        return self.latest.window

    def about(self, offsets: Offsets) -> StreamState:
        """With its memory and history moved to these offsets."""
        old, state, target = self.latest.offsets, self, offsets
        if old is None and (coarse := coarse_columns(offsets)):  # what it holds of these columns is rounding error
            state = replace(self, history=self.history and self.history.forgetting(coarse), earlier=())
            target = replace(offsets, offset=np.where(np.isin(offsets.columns, coarse), np.nan, offsets.offset))
        history = state.history and state.history.moved(shift(state.history.columns, old, offsets))
        return replace(state, memory=moved(state.memory, old, target), history=history)


@dataclass(frozen=True)
class Model:
    algorithm: Algorithm
    seed: int = 0
    features: str = "raw"
    span: int = 1  # steps in a sliding window
    half_life: float | None = None  # of a damped window, in steps
    monitor: Monitor = field(default_factory=Monitor)

    def learn(self, state: Learnt, rows: Rows) -> tuple[Learnt, Summary, Record]:
        """One window of one source: its new state, its summary, and what `label` needs."""
        state, rows, offsets = centred(state, self._mapped(rows))
        state, summary, local = self._method.step(state, rows, self.rng("step", rows.source, rows.window))
        if offsets:
            summary, local = replace(summary, offsets=offsets), wrapped(local, offsets)
        return wrapped(state, offsets), summary, local

    def watch(self, state: SourceWatch | None, rows: Rows) -> tuple[SourceWatch, RowScores, Report]:
        """The same window against the source's past: its new state, its rows' scores, and its report."""
        rows = self._mapped(rows)
        return self.monitor.watch(state, replace(rows, values=compact(rows.values)))

    def sample(self, summary: Summary, *reports: Report) -> Sample:
        sample = Sample.of(summary, self._method.brief(summary), keep_extremes=self.algorithm.SAMPLES_ROWS)
        return replace(sample, reports=reports)

    def conclude(self, state: StreamState | None, sample: Sample) -> StreamState:
        """One window of all sources."""
        window = sample.window
        offsets = stream_offsets(state.latest.offsets if state else None, self._summaries(state, sample))
        state = state and state.about(offsets)
        memory, history, earlier = (state.memory, state.history, state.earlier) if state else (None, None, ())
        summaries = [moved(summary, summary.offsets, offsets) for summary in self._summaries(state, sample)]
        if memory is not None and (self.span > 1 or self.half_life is not None):
            memory = self._method.faded(memory, lambda earlier: self._weight(earlier, window))
        memory, clustering = self._method.merge(memory, summaries, self.rng("merge", window))
        if clustering.numbers is not None:
            history, numbers, events = None, clustering.numbers, clustering.events
        else:
            history, numbers, events = track(history, clustering)
            kept = [Sample.of(old) for old in (*sample.summaries, *earlier) if self._weight(old.window, window + 1)]
            earlier = Sample.merge(kept, BUDGET_BYTES // 3).summaries if kept else ()
        age = state.latest.age + 1 if state else 0
        fleet, alerts, findings = self.monitor.conclude(state and state.fleet, sample.reports, window)
        latest = WindowClusters(window, clustering, numbers, events, age, offsets, alerts, findings)
        return StreamState(latest, memory, history, earlier, fleet)

    def label(self, merged: WindowClusters, local: Record) -> tuple[np.ndarray, np.ndarray]:
        """Cluster numbers of rows that were learnt from, and how ill each fits the clusters, from 0 to 1."""
        return merged.numbered(*self._method.label(merged.clustering, moved(*unwrapped(local), merged.offsets)))

    def scored(
        self, merged: WindowClusters, local: Record, misfit: np.ndarray, source: str, own: RowScores
    ) -> RowScores:
        """Their outlier scores, from those of `label` and of `watch`."""

        def observed() -> tuple[Columns, np.ndarray] | None:
            return self._method.observed(moved(*unwrapped(local), merged.offsets))

        return own.with_fleet(misfit, merged.findings.get(source, ()), merged.clustering, observed)

    def moments(self, merged: WindowClusters, local: Record, numbers: np.ndarray) -> SubspaceMoments | None:
        """Of the rows to which `label` gave these numbers."""
        rows, offsets = unwrapped(local)
        own = self._method.moments(rows, merged.indices(numbers))
        return own and SubspaceMoments.of(own, offsets, merged.clustering)

    def predict(self, merged: WindowClusters, state: Learnt, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """As `label`, for new rows, which change nothing."""
        (state, own), common = unwrapped(state), merged.offsets
        rows = taken_out(self._mapped(rows), common, wide=is_far(own, common))
        return merged.numbered(*self._method.predict(merged.clustering, moved(state, own, common), rows))

    def score(
        self, stream: StreamState, state: SourceWatch | None, rows: Rows, misfit: np.ndarray
    ) -> tuple[SourceWatch, RowScores]:
        """The outlier scores of new rows as their source's next, given what `predict` says of them."""
        (state, own, report), merged = self.watch(state, rows), stream.latest
        findings = stream.fleet.usual.findings([report]).get(rows.source, ()) if stream.fleet else ()

        def observed() -> tuple[Columns, np.ndarray]:
            return (moved := taken_out(self._mapped(rows), merged.offsets, wide=True)).columns, moved.values

        return state, own.with_fleet(misfit, findings, merged.clustering, observed)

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

    def _summaries(self, state: StreamState | None, sample: Sample) -> list[Summary]:
        """The window's own, and the earlier ones that still count, faded."""
        weights = [(old, self._weight(old.window, sample.window)) for old in (state.earlier if state else ())]
        return [*sample.weighted(), *(replace(old, size=old.size * weight) for old, weight in weights if weight)]

    def _weight(self, earlier: int, window: int) -> float:
        """How much an earlier step still counts in this window."""
        age = window - earlier
        if self.half_life is None:
            return float(age < self.span)
        weight = 0.5 ** (age / self.half_life)
        return weight if weight >= _FAINTEST else 0.0
