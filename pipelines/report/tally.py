"""Exact counts from `assignments`, in one pass whose memory does not grow with the rows."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from ...algorithms.base import NOISE
from .snapshot import Snapshot
from .timeline import MOST_PERIODS, Timeline

OUTLIERS = 10
_COLUMNS = ("id", "source", "time", "cluster", "outlier_score", "missing_cells", "label")
_MOST_LABELS = 1000


class Names(dict[str, int]):
    """Numbers names in the order that they come."""

    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]

    def numbers(self, names: pa.Array) -> np.ndarray:
        coded = names.dictionary_encode()
        return np.array([self[name] for name in coded.dictionary.to_pylist()], np.int64)[coded.indices.to_numpy()]


def grouped(keys: np.ndarray, *weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The distinct columns of `keys` [key, row] in order, and the sum of each weight for them."""
    order = np.lexsort(keys[::-1])
    firsts = np.flatnonzero(np.append(True, np.diff(keys[:, order]).any(axis=0)))
    return keys[:, order[firsts]], *(np.add.reduceat(weight[order], firsts, dtype=np.int64) for weight in weights)


@dataclass(frozen=True)
class Leaders:
    """For each source and each part of a period in which it has rows: its commonest cluster, and that one's share."""

    source: np.ndarray
    part: np.ndarray
    cluster: np.ndarray
    share: np.ndarray


class Tally:
    def __init__(self, snapshot: Snapshot, timeline: Timeline) -> None:
        self.timeline = timeline
        self.sources = Names()
        self.source_rows, self.source_missing = np.zeros((2, 0), np.int64)
        self.period_sizes: dict[int, Counter[int]] = defaultdict(Counter)  # by cluster, then period
        self.members: dict[int, set[int]] = defaultdict(set)  # each cluster's sources
        self.labels: dict[int, Counter[str]] = defaultdict(Counter)
        self.outliers: list[dict[str, Any]] = []
        self.times: list[int] = []  # the first and the last, if rows have times
        self.parts = 0  # of a period: a source can change cluster many times within a window
        self.leaders: list[Leaders] = []
        tables = snapshot.tables("assignments", _COLUMNS)
        for period, windows in groupby(tables, key=lambda item: int(timeline.period[item[0]])):
            counted = [self._window(window, table) for window, table in windows]
            self._period(period, *grouped(*(np.concatenate(each, axis=-1) for each in zip(*counted, strict=True))))
        self.sizes = Counter({cluster: sizes.total() for cluster, sizes in sorted(self.period_sizes.items())})
        self.rows, self.noise = self.sizes.total(), self.sizes.pop(NOISE, 0)

    def _window(self, window: int, table: pa.Table) -> tuple[np.ndarray, ...]:
        source, cluster = self.sources.numbers(table["source"].combine_chunks()), table["cluster"].to_numpy()
        times = None if table["time"].null_count else table["time"].to_numpy().astype(np.int64)
        if times is not None:
            self.times = [min([int(times.min()), *self.times]), max([int(times.max()), *self.times])]
        self._add_outliers(window, table)
        self._add_labels(table["label"].combine_chunks(), cluster)
        keys = np.stack([source, self._part(window, source, times), cluster])
        return grouped(keys, np.ones(len(table), np.int64), table["missing_cells"].to_numpy())

    def _part(self, window: int, source: np.ndarray, times: np.ndarray | None) -> np.ndarray:
        """By the clock where the axis has one, and else by a row's place among those of its source."""
        timeline = self.timeline
        firsts = np.flatnonzero(np.diff(source, prepend=-1))
        lengths = np.diff(firsts, append=len(source))
        self.parts = self.parts or max(1, min(MOST_PERIODS // timeline.slots, int(np.median(lengths)) // 2))
        if timeline.dated and times is not None:
            return ((times - timeline.starts[window]) * self.parts // timeline.step).clip(0, self.parts - 1)
        return (np.arange(len(source)) - firsts.repeat(lengths)) * self.parts // lengths.repeat(lengths)

    def _period(self, period: int, keys: np.ndarray, rows: np.ndarray, missing: np.ndarray) -> None:
        source, part, cluster = keys
        known = len(self.sources)
        self.source_rows, self.source_missing = (
            np.pad(total, (0, known - len(total))) + np.bincount(source, more, known).astype(np.int64)
            for total, more in ((self.source_rows, rows), (self.source_missing, missing))
        )
        order = np.argsort(cluster, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(cluster[order])) + 1):
            self.period_sizes[int(cluster[own[0]])][period] = int(rows[own].sum())
            self.members[int(cluster[own[0]])].update(source[own].tolist())
        order = np.lexsort((-rows, part, source))
        firsts = np.flatnonzero(np.append(True, np.diff(keys[:2]).any(axis=0)))
        best = order[firsts]
        share = rows[best] / np.add.reduceat(rows, firsts)
        self.leaders.append(Leaders(source[best], period * self.parts + part[best], cluster[best], share))

    def _add_outliers(self, window: int, table: pa.Table) -> None:
        scores = table["outlier_score"].to_numpy()
        floor = self.outliers[-1]["outlier_score"] if len(self.outliers) == OUTLIERS else -np.inf
        if len(above := np.flatnonzero(scores > floor)):
            found = table.take(above[np.argsort(-scores[above], kind="stable")[:OUTLIERS]])
            times = found["time"].cast(pa.int64()).to_pylist()
            rows = found.drop_columns("time").to_pylist()
            self.outliers += [row | {"time": time, "window": window} for row, time in zip(rows, times, strict=True)]
            self.outliers = sorted(self.outliers, key=lambda row: -row["outlier_score"])[:OUTLIERS]

    def _add_labels(self, labels: pa.Array, cluster: np.ndarray) -> None:
        if labels.null_count == len(labels):
            return
        coded = labels.dictionary_encode()
        names, codes = coded.dictionary.to_pylist(), coded.indices.fill_null(-1).to_numpy()
        pairs, rows = grouped(np.stack([cluster, codes])[:, codes >= 0], np.ones(len(labels), np.int64))
        for (number, code), count in zip(pairs.T.tolist(), rows.tolist(), strict=True):
            if len(own := self.labels[number]) < _MOST_LABELS or names[code] in own:
                own[names[code]] += count
