"""What each source tells the merge of its window, so that alerts are raised in one place."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..base import Record
from ..columns import Columns
from . import thresholds as t

UNUSUAL, SILENT, COLUMN_LOST = "unusual", "silent", "column_lost"
RECOVERED, LASTED = "recovered", "lasted"  # how an incident ends
_OFFERED_BYTES, _WITNESS_BYTES = 2 << 20, 8 << 20


@dataclass(frozen=True)
class Witnesses(Record):
    """A few rows of an incident, in the user's units, by which to tell whether it is a mode of the fleet."""

    rows: np.ndarray  # [row, column]
    named: np.ndarray  # [row]: the place of the column that does most for its score
    expected: np.ndarray  # [row]: what the source expected there
    mean: np.ndarray  # [column], of the source's baseline
    deviation: np.ndarray


@dataclass(frozen=True)
class Incident(Record):
    """As far as one window shows it. Times are None if the rows have none."""

    kind: str
    start: int | None
    end: int | None
    ending: str | None = None  # None while it goes on
    score: float | None = None
    columns: Columns = ()
    deviations: tuple[float, ...] = ()
    witnesses: Witnesses | None = None


@dataclass(frozen=True)
class Report(Record):
    source: str
    priority: int
    first_time: int | None
    last_time: int | None
    patience: float  # microseconds after that, when the source is silent
    incidents: tuple[Incident, ...]
    columns: Columns  # of the witnesses and of the next
    offered: np.ndarray | None  # usual rows, for the fleet's sample
    keys: np.ndarray | None  # random. The fleet keeps the rows of least key
    costs: tuple[int, int]  # the bytes that the offered rows and the witnesses had at first


def gathered(reports: Iterable[Report]) -> tuple[Report, ...]:
    """Those of least priority, with their rows as far as those fit. It is the same in any order or grouping."""
    kept, offered, witnesses = [], 0, 0
    for report in sorted(reports, key=lambda report: report.priority)[: t.MOST_SOURCES]:
        offered, witnesses = offered + report.costs[0], witnesses + report.costs[1]
        if kept and offered > _OFFERED_BYTES and report.offered is not None:
            report = replace(report, offered=None, keys=None)
        if kept and witnesses > _WITNESS_BYTES and report.costs[1]:
            report = replace(report, incidents=tuple(replace(each, witnesses=None) for each in report.incidents))
        kept.append(report)
    return tuple(kept)
