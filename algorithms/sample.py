"""A bounded sample of summaries that is the same in whatever order or grouping they are gathered."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .base import Record, Summary, stable_hash

BUDGET_BYTES = 16 << 20
_LEAST_BYTES = 4 << 10  # bounds the number of summaries too, when they are tiny
_NO_CUTOFF = 1 << 63


def array_bytes(value: Any) -> int:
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
    """The summaries of lowest hash that fit the budget, and always at least one."""

    window: int
    summaries: tuple[Summary, ...]
    priorities: tuple[int, ...]
    costs: tuple[int, ...]
    # The lowest priority ever left out. Without it, a small latecomer could take the place of a large reject.
    cutoff: int = _NO_CUTOFF

    @staticmethod
    def of(summary: Summary) -> Sample:
        priority = stable_hash(summary.source, summary.window)
        return Sample(summary.window, (summary,), (priority,), (max(array_bytes(summary), _LEAST_BYTES),))

    @staticmethod
    def merge(samples: Iterable[Sample], budget: int = BUDGET_BYTES) -> Sample:
        samples = list(samples)
        cutoff = min(sample.cutoff for sample in samples)
        entries = [entry for s in samples for entry in zip(s.summaries, s.priorities, s.costs, strict=True)]
        kept, used = [], 0
        for summary, priority, cost in sorted(entries, key=lambda entry: entry[1]):
            used += cost
            if priority >= cutoff or (kept and used > budget):
                cutoff = min(cutoff, priority)
                break
            kept.append((summary, priority, cost))
        summaries, priorities, costs = zip(*kept, strict=True)
        return Sample(max(sample.window for sample in samples), summaries, priorities, costs, cutoff)
