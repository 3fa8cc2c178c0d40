"""Scores against the past, and alerts, beside any clustering algorithm. docs/alerts.md explains them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..base import Rows
from . import thresholds as t
from .alerts import Alert, FleetWatch
from .fleet_rows import Findings
from .reports import Report
from .scores import RowScores
from .source import SourceWatch, watch


@dataclass(frozen=True)
class Monitor:
    sensitivity: float = 1.0
    usual_after: tuple[int, bool] | None = None  # microseconds or rows, and whether it is rows
    step: float = t.SILENT_TIME  # between windows, in microseconds
    expiry: int = 1000  # windows without a row, after which a source is forgotten

    def watch(self, state: SourceWatch | None, rows: Rows) -> tuple[SourceWatch, RowScores, Report]:
        """One window of one source."""
        return watch(state, rows, self.sensitivity, self.usual_after, float(min(self.step, t.SILENT_TIME)))

    def conclude(
        self, state: FleetWatch | None, reports: Sequence[Report], window: int
    ) -> tuple[FleetWatch, tuple[Alert, ...], Findings]:
        """One window of all sources."""
        return (state or FleetWatch.new()).after(reports, window, self.expiry)
