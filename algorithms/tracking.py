"""Give clusters numbers that last from window to window, and report what changed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .base import Clustering, Record
from .columns import Columns, align


@dataclass(frozen=True)
class Event(Record):
    cluster: int
    kind: str
    involved: tuple[int, ...] = ()


@dataclass(frozen=True)
class History(Record):
    columns: Columns
    issued: int
    number: np.ndarray
    live: np.ndarray
    centre: np.ndarray


def track(
    history: History | None, clustering: Clustering, window: int
) -> tuple[History, np.ndarray, tuple[Event, ...]]:
    columns = clustering.columns
    if history is None:
        history = History(columns, 0, np.empty(0, np.int64), np.empty(0, bool), clustering.centre[:0])
    known = align(history.centre, history.columns, columns)
    cost = np.zeros((len(clustering.size), len(known)))
    for index, (centre, spread) in enumerate(zip(clustering.centre, clustering.spread, strict=True)):
        gap = np.minimum(np.abs(known - centre) / (spread.astype(float) + 1e-30), 5)
        cost[index] = np.nansum(gap**2 * clustering.weight[index], axis=1)
    numbers, taken = np.full(len(cost), -1, np.int64), np.zeros(len(known), bool)
    events, issued = [], history.issued
    for new, old in zip(*np.unravel_index(cost.argsort(None), cost.shape), strict=True):
        if numbers[new] < 0 and not taken[old] and cost[new, old] < 6:
            numbers[new], taken[old] = history.number[old], True
            if not history.live[old]:
                events.append(Event(int(numbers[new]), "returned"))
    for new in np.flatnonzero(numbers < 0):
        events.append(Event(issued, "born"))
        numbers[new], issued = issued, issued + 1
    events += [Event(int(number), "ended") for number in history.number[history.live & ~taken]]
    number = np.concatenate((numbers, history.number[~taken]))[:512]
    centre = np.concatenate((clustering.centre, known[~taken]))[:512]
    return History(columns, issued, number, np.arange(len(number)) < len(numbers), centre), numbers, tuple(events)
