"""From the sources' reports to alerts, each of which opens once and closes once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, repeat

import numpy as np

from ..base import Record
from ..columns import Columns
from . import thresholds as t
from .fleet_rows import Finding, Findings, FleetRows
from .reports import LASTED, RECOVERED, SILENT, Incident, Report

OPENED, CLOSED = "opened", "closed"


@dataclass(frozen=True)
class Alert(Record):
    source: str
    kind: str  # unusual, silent or column_lost
    state: str  # opened or closed
    time: int | None
    score: float | None = None
    columns: Columns = ()
    deviations: tuple[float, ...] = ()
    ending: str | None = None  # when it closes: recovered, or lasted


@dataclass(frozen=True)
class Roster(Record):
    """The sources that are expected to send."""

    sources: tuple[str, ...]
    window: np.ndarray  # [source]: its last
    time: np.ndarray  # of its last row
    patience: np.ndarray

    def after(self, reports: Sequence[Report], window: int, expiry: int) -> Roster:
        heard = {report.source for report in reports}
        is_kept = (self.window >= window - expiry) & np.array([source not in heard for source in self.sources], bool)
        is_kept &= is_kept.cumsum() <= t.MOST_SOURCES - len(reports)
        return Roster(
            (*(report.source for report in reports), *compress(self.sources, is_kept)),
            np.append(np.full(len(reports), window), self.window[is_kept]),
            np.append(np.array([report.last_time or 0 for report in reports], np.int64), self.time[is_kept]),
            np.append([report.patience for report in reports], self.patience[is_kept]),
        )


@dataclass(frozen=True)
class FleetWatch(Record):
    roster: Roster
    usual: FleetRows
    open: dict[str, dict[str, Incident]]  # by source and kind, as each was at its worst

    @staticmethod
    def new() -> FleetWatch:
        none = np.empty(0, np.int64)
        return FleetWatch(Roster((), none, none, np.empty(0)), FleetRows.none(), {})

    def after(
        self, reports: Sequence[Report], window: int, expiry: int
    ) -> tuple[FleetWatch, tuple[Alert, ...], Findings]:
        """With one more window. A source is forgotten after `expiry` windows without a row."""
        usual, roster = self.usual.after(reports), self.roster.after(reports, window, expiry)
        still_open, alerts, findings = dict(self.open), list[Alert](), usual.findings(reports)
        for report in reports:
            if report.incidents or report.source in still_open:
                own = dict(still_open.pop(report.source, {}))
                alerts += _changes(report, findings.get(report.source, ()), own)
                still_open |= {report.source: own} if own else {}

        # The fleet's latest row tells the time, since the input may end before its last window does.
        now = max((report.last_time for report in reports if report.last_time is not None), default=None)
        for place in np.flatnonzero(now - roster.time > roster.patience).tolist() if now is not None else ():
            if SILENT not in (own := still_open.get(source := roster.sources[place], {})):
                still_open[source] = own | {SILENT: Incident(SILENT, int(roster.time[place]), now)}
                alerts.append(_alert(source, still_open[source][SILENT]))
        for source in sorted(still_open.keys() - roster.sources) if still_open else ():
            for incident in still_open.pop(source).values():
                alerts.append(
                    _alert(source, replace(incident, end=now) if incident.kind == SILENT else incident, LASTED)
                )
        alerts.sort(key=lambda alert: (alert.time or 0, alert.source, alert.kind))
        return FleetWatch(roster, usual, still_open), tuple(alerts), findings


def _changes(report: Report, findings: Sequence[Finding], own: dict[str, Incident]) -> Iterator[Alert]:
    """The alerts that a source's report opens and closes. `own` has those that are open, and is kept up to date."""
    source, going_on = report.source, set()
    for incident, finding in zip(report.incidents, chain(findings, repeat(Finding())), strict=False):
        kind, earlier = incident.kind, own.get(incident.kind)
        if finding.is_within(t.KNOWN if earlier else 1):  # it is only in a mode of the fleet that is new to it
            yield from [_alert(source, own.pop(kind), RECOVERED)] if earlier else ()
        elif earlier or incident.columns or kind == SILENT:
            if finding.columns:
                incident = replace(incident, columns=finding.columns, deviations=finding.deviations)
            worst = earlier if earlier and (earlier.score or 0) > (incident.score or 0) else incident
            own[kind] = replace(worst, end=incident.end, witnesses=None)
            going_on.add(kind)
            if not earlier:
                yield _alert(source, incident)
            if incident.ending:
                yield _alert(source, own.pop(kind), incident.ending)
    for kind in sorted(own.keys() - going_on):  # such as a silence that outlasted the source's own state
        earlier = own.pop(kind)
        yield _alert(source, replace(earlier, end=report.first_time) if kind == SILENT else earlier, RECOVERED)


def _alert(source: str, incident: Incident, ending: str | None = None) -> Alert:
    state, time = (CLOSED, incident.end) if ending else (OPENED, incident.start)
    return Alert(source, incident.kind, state, time, incident.score, incident.columns, incident.deviations, ending)
