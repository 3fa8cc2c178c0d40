"""A bounded sample of summaries that is the same in whatever order or grouping they are gathered."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from .base import Record, Summary, stable_hash

BUDGET_BYTES = 24 << 20  # two thirds for whole summaries, and the rest for brief ones
_LEAST_BYTES = 4 << 10  # bounds the number of summaries too, when they are tiny
_NO_CUTOFF = 1 << 63


def array_bytes(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, Sample):
        return sum(value.costs)
    if isinstance(value, Record):
        return sum(map(array_bytes, vars(value).values()))
    if isinstance(value, dict):
        return sum(map(array_bytes, value.values()))
    if isinstance(value, (tuple, list)) and value and not isinstance(value[0], str):
        return sum(map(array_bytes, value))
    return 0


@dataclass(frozen=True)
class Sample(Record):
    """The summaries of lowest hash that fit, at least one, and then in brief as many of the next as fit."""

    window: int
    summaries: tuple[Summary, ...]
    priorities: tuple[int, ...]
    costs: tuple[int, ...]
    # The lowest priorities ever left out and ever cut short, so that no small latecomer takes a large one's place.
    cutoff: int = _NO_CUTOFF
    brief_from: int = _NO_CUTOFF
    briefs: tuple[Summary | None, ...] = ()  # None where a summary is as brief as it gets

    @staticmethod
    def of(summary: Summary, brief: Summary | None = None) -> Sample:
        priority = stable_hash(summary.source, summary.window)
        return Sample(summary.window, (summary,), (priority,), (_cost((summary, brief)),), briefs=(brief,))

    @staticmethod
    def merge(samples: Iterable[Sample], budget: int = BUDGET_BYTES) -> Sample:
        samples = list(samples)
        cutoff, brief_from = min(s.cutoff for s in samples), min(s.brief_from for s in samples)
        entries = [entry for s in samples for entry in zip_longest(s.priorities, s.summaries, s.costs, s.briefs)]
        kept, whole, short = [], 0, 0
        for priority, summary, cost, brief in sorted(entries, key=lambda entry: entry[0]):
            whole += cost
            if priority >= brief_from or (kept and whole > budget * 2 // 3):
                brief_from = min(brief_from, priority)
                summary, cost, brief = (summary, cost, None) if brief is None else (brief, _cost(brief), None)
                short += cost
            if priority >= cutoff or short > budget // 3:
                cutoff = min(cutoff, priority)
                break
            kept.append((summary, priority, cost, brief))
        summaries, priorities, costs, briefs = zip(*kept, strict=True)
        return Sample(max(s.window for s in samples), summaries, priorities, costs, cutoff, brief_from, briefs)


def _cost(value: object) -> int:
    return max(array_bytes(value), _LEAST_BYTES)
