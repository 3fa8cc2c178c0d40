"""A bounded sample of summaries that is the same in whatever order or grouping they are gathered."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from .base import Record, Summary, stable_hash
from .extremes import extremes
from .impute.panel import Panel
from .monitor.reports import Report, gathered

BUDGET_BYTES = 24 << 20  # two thirds for whole summaries, and the rest for brief ones. Extremes get a third more
_LEAST_BYTES = 4 << 10  # bounds the number of summaries too, when they are tiny
_NO_CUTOFF = 1 << 63


def array_bytes(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, Sample):
        return sum(value.costs) + array_bytes(value.panel)
    if isinstance(value, Record):
        return sum(map(array_bytes, vars(value).values()))
    if isinstance(value, dict):
        return sum(map(array_bytes, value.values()))
    if isinstance(value, (tuple, list)) and value and not isinstance(value[0], str):
        return sum(map(array_bytes, value))
    return 0


@dataclass(frozen=True)
class Sample(Record):
    """The summaries of lowest hash that fit, at least one, and then in brief as many of the next as fit.

    If it keeps extremes, the briefs of the sources that lie furthest out follow those, whatever their hash.
    """

    window: int
    summaries: tuple[Summary, ...]
    priorities: tuple[int, ...]
    costs: tuple[int, ...]
    # The lowest priorities ever left out and ever cut short, so that no small latecomer takes a large one's place.
    cutoff: int = _NO_CUTOFF
    brief_from: int = _NO_CUTOFF
    briefs: tuple[Summary | None, ...] = ()  # None where a summary is as brief as it gets
    rows: int = 0  # of all sources, kept or not. This and the next are 0 unless it keeps extremes
    brief_cost: int = 0  # the greatest
    reports: tuple[Report, ...] = ()  # of all sources, for the alerts
    panel: Panel | None = None  # for the imputer

    @staticmethod
    def of(summary: Summary, brief: Summary | None = None, *, keep_extremes: bool = False) -> Sample:
        priority = stable_hash(summary.source, summary.window)
        sample = Sample(summary.window, (summary,), (priority,), (_cost((summary, brief)),), briefs=(brief,))
        if keep_extremes:
            return replace(sample, rows=round(summary.size.sum()), brief_cost=_cost(brief or summary))
        return sample

    @staticmethod
    def merge(samples: Iterable[Sample], budget: int = BUDGET_BYTES) -> Sample:
        samples = list(samples)
        cutoff, brief_from = min(s.cutoff for s in samples), min(s.brief_from for s in samples)
        entries = [_Entry(*e) for s in samples for e in zip_longest(s.summaries, s.priorities, s.costs, s.briefs)]
        entries.sort(key=lambda entry: entry.priority)
        kept, whole, short = [], 0, 0
        for entry in entries:
            whole += entry.cost
            if entry.priority >= brief_from or (kept and whole > budget * 2 // 3):
                brief_from, entry = min(brief_from, entry.priority), entry.in_brief()
                short += entry.cost
            if entry.priority >= cutoff or short > budget // 3:
                cutoff = min(cutoff, entry.priority)
                break
            kept.append(entry)
        rows, brief_cost = sum(s.rows for s in samples), max(s.brief_cost for s in samples)
        if brief_cost and len(kept) < len(entries):
            places = extremes([entry.brief or entry.summary for entry in entries], budget // 3 // (2 * brief_cost))
            kept += [entries[place].in_brief() for place in sorted(places) if place >= len(kept)]
        summaries, priorities, costs, briefs = zip(*kept, strict=True)
        window, reports = max(s.window for s in samples), gathered(r for s in samples for r in s.reports)
        merged = Sample(window, summaries, priorities, costs, cutoff, brief_from, briefs, rows, brief_cost, reports)
        return replace(merged, panel=Panel.merge(s.panel for s in samples))

    @property
    def sources(self) -> tuple[str, ...] | None:
        """All that sent a summary, unless some were left out."""
        return tuple(summary.source for summary in self.summaries) if self.cutoff == _NO_CUTOFF else None

    def weighted(self) -> list[Summary]:
        """The summaries. Those kept by hash stand for the sources left out too, and an extreme only for itself."""
        if not self.rows or self.cutoff == _NO_CUTOFF:
            return list(self.summaries)
        count = bisect_left(self.priorities, self.cutoff)
        drawn, extreme = self.summaries[:count], self.summaries[count:]
        weight = (self.rows - sum(s.size.sum() for s in extreme)) / sum(s.size.sum() for s in drawn)
        return [*(replace(summary, size=summary.size * weight) for summary in drawn), *extreme]


class _Entry(NamedTuple):
    summary: Summary
    priority: int
    cost: int
    brief: Summary | None

    def in_brief(self) -> _Entry:
        return self if self.brief is None else _Entry(self.brief, self.priority, _cost(self.brief), None)


def _cost(value: object) -> int:
    return max(array_bytes(value), _LEAST_BYTES)
