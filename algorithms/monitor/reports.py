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
class Drawn(Record):
    """Usual rows of a source. Each row has a random key, and a sample keeps those of least key."""

    values: np.ndarray  # [row, column]
    keys: np.ndarray  # rising


@dataclass(frozen=True)
class Profile(Record):
    """What is usual for a source, in the user's units."""

    mean: np.ndarray  # [column]
    deviation: np.ndarray  # [column], of its residuals


@dataclass(frozen=True)
class Witnesses(Record):
    """A few rows that stand for an incident, by which to tell whether it is only a mode of the fleet."""

    rows: np.ndarray  # [row, column]
    named: np.ndarray  # [row]: the place of the column that lies furthest out
    expected: np.ndarray  # [row]: what the source expected there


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
    columns: Columns  # of all its rows
    offered: Drawn | None  # to the fleet's sample
    profile: Profile | None  # if there are witnesses
    costs: tuple[int, int]  # the bytes that the offered rows and the witnesses had at first


def gathered(reports: Iterable[Report]) -> tuple[Report, ...]:
    """Those of least priority, with their rows as far as those fit. It is the same in any order or grouping."""
    kept, offered, witnesses = [], 0, 0
    for report in sorted(reports, key=lambda report: report.priority)[: t.MOST_SOURCES]:
        offered, witnesses = offered + report.costs[0], witnesses + report.costs[1]
        if kept and offered > _OFFERED_BYTES and report.offered:
            report = replace(report, offered=None)
        if kept and witnesses > _WITNESS_BYTES and report.profile:
            incidents = tuple(replace(incident, witnesses=None) for incident in report.incidents)
            report = replace(report, incidents=incidents, profile=None)
        kept.append(report)
    return tuple(kept)
