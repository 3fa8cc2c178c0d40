"""What `diagnostics` holds, over all windows: the missing cells, and a bounded share of its sampled rows."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...algorithms.base import Rows, stable_hash
from ...algorithms.columns import Columns, align, parse, union
from ...algorithms.spectrum import log_spectrum
from ...transforms.io.diagnostics import WindowSample, sampled
from .snapshot import Snapshot
from .timeline import Timeline

_SAMPLE_ROWS, _SAMPLE_CELLS = 4000, 1 << 21
_FOLLOWED, _FOLLOWED_ROWS, _FOLLOWED_CELLS = 4, 1024, 1 << 18


@dataclass(frozen=True)
class Points:
    """Sampled rows, in the columns that were clustered."""

    columns: Columns
    values: np.ndarray
    weights: np.ndarray  # how many rows each stands for
    clusters: np.ndarray
    sources: list[str]
    windows: np.ndarray


class Evidence:
    def __init__(self, snapshot: Snapshot, timeline: Timeline, total: int, spectrum: bool) -> None:
        self.rows = 0
        self.by_period = np.zeros((timeline.periods, 3), np.int64)  # cells observed, missing, and not sent
        self.lacking: Counter[str] = Counter()  # by source: cells of columns that it does not send
        self._by_layout: dict[Columns, tuple[np.ndarray, np.ndarray]] = {}
        self._drawn: list[Points] = []
        self._followed: dict[str, list[Rows]] = {}
        rng = np.random.default_rng(0)
        for window, table in snapshot.tables("diagnostics"):
            sample = sampled(table)
            self._count(table, sample, timeline.period[window])
            self._draw(sample, window, min(_SAMPLE_ROWS, _SAMPLE_CELLS / len(sample.columns)) / max(total, 1), rng)
            self._follow(sample)
        self.points = self._joined(spectrum)

    def by_column(self) -> dict[str, np.ndarray]:
        """Cells observed, missing and not sent, for each of the user's columns, in the windows that had it."""
        totals: dict[str, np.ndarray] = {}
        for columns, (firsts, counts) in self._by_layout.items():
            for first, own in zip(firsts.tolist(), counts, strict=True):
                name = parse(columns[first])[0]
                totals[name] = totals.get(name, 0) + own
        return totals

    def later_columns(self) -> list[str]:
        """The user's columns that the first window did not have."""
        first = {parse(feature)[0] for feature in next(iter(self._by_layout), ())}
        return [name for name in self.by_column() if name not in first]

    def followed(self) -> list[Rows]:
        """The sampled rows of a few sources, each as one window."""
        joined = []
        for source, parts in sorted(self._followed.items()):
            columns, values = _stacked([(part.columns, part.values) for part in parts])
            sent = np.flatnonzero(~np.isnan(values).all(axis=0))
            columns = tuple(columns[place] for place in sent.tolist())
            joined.append(Rows(source, parts[0].window, columns, np.ascontiguousarray(values[:, sent])))
        return joined

    def _count(self, table: pa.Table, sample: WindowSample, period: int) -> None:
        if sample.columns not in self._by_layout:
            firsts = np.unique([parse(feature)[0] for feature in sample.columns], return_index=True)[1]
            self._by_layout[sample.columns] = firsts, np.zeros((len(firsts), 3), np.int64)
        firsts, totals = self._by_layout[sample.columns]
        observed, missing = (table[name][0].values.to_numpy()[firsts] for name in ("observed", "missing"))
        counts = np.stack([observed, missing, sample.rows - observed - missing], axis=1)
        totals += counts
        self.by_period[period] += counts.sum(axis=0)
        self.rows += sample.rows
        sources, cells = (table[name][0].values.to_pylist() for name in ("lacking_sources", "lacking_cells"))
        self.lacking.update(dict(zip(sources, cells, strict=True)))

    def _draw(self, sample: WindowSample, window: int, rate: float, rng: np.random.Generator) -> None:
        """Every window gives the same share of its rows, as far as it has them."""
        uniform = np.flatnonzero(sample.uniform)
        if count := min(len(uniform), int(rate * sample.rows + rng.random())):
            rows = np.sort(rng.choice(uniform, count, replace=False))
            weights = np.full(count, max(1 / rate, sample.rows / len(uniform)))
            sources = [sample.sources[row] for row in rows.tolist()]
            drawn = sample.values[rows], weights, sample.clusters[rows], sources, np.full(count, window)
            self._drawn.append(Points(sample.columns, *drawn))

    def _follow(self, sample: WindowSample) -> None:
        """The job keeps more rows of the sources of lowest hash."""
        wanted = sorted({*self._followed, *sample.sources}, key=stable_hash)[:_FOLLOWED]
        self._followed = {source: self._followed.get(source, []) for source in wanted}
        most = min(_FOLLOWED_ROWS, max(64, _FOLLOWED_CELLS // len(sample.columns)))
        for source, parts in self._followed.items():
            if (room := most - sum(len(part.values) for part in parts)) > 0 and source in sample.sources:
                first, count = sample.sources.index(source), sample.sources.count(source)
                values = sample.values[first : first + min(room, count)].copy()
                parts.append(Rows(source, sample.window, sample.columns, values))

    def _joined(self, spectrum: bool) -> Points | None:
        if not self._drawn:
            return None
        columns, values = _stacked([(part.columns, part.values) for part in self._drawn])
        if spectrum:
            mapped = log_spectrum(Rows("", 0, columns, values))
            columns, values = mapped.columns, mapped.values
        weights, clusters, windows = (
            np.concatenate([getattr(part, name) for part in self._drawn]) for name in ("weights", "clusters", "windows")
        )
        sources = [source for part in self._drawn for source in part.sources]
        return Points(columns, values.astype(np.float64), weights, clusters, sources, windows)


def _stacked(parts: list[tuple[Columns, np.ndarray]]) -> tuple[Columns, np.ndarray]:
    columns = union(own for own, _ in parts)
    return columns, np.concatenate([align(values, own, columns) for own, values in parts])
