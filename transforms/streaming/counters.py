"""The metrics that every engine reports, how much each record adds to them, and the reasons to mention."""

from __future__ import annotations

from collections.abc import Iterable

from ...algorithms.base import Record
from ..io.tables import WindowOutput
from ..rows.block import Rejects
from ..rows.rejects import reject_counts

NAMESPACE = "sihd"
ROWS_IN = "rows_in"  # counted where records are decoded
COUNTERS = (ROWS_IN, "assigned", "rejected", "late", "redelivered", "noise", "filled_cells", "windows", "clusters_born")
COUNTERS += ("deletes",)  # change events that are no rows
COUNTERS += ("joined",)  # records that became part of another's row
ALERTS = ("alerts_opened", "alerts_closed")
COUNTERS += ALERTS
CLUSTERS = "clusters"  # a gauge: those of the latest window
WINDOW_MS = "window_ms"  # a distribution: the time that closing one window of one source took
_MOST_REASONS = 10


class Reasons:
    """The reasons for rejection that the user has been told of. A few are enough."""

    def __init__(self) -> None:
        self.told: list[str] = []

    def new(self, reasons: Iterable[str]) -> list[str]:
        new = [reason for reason in reasons if reason not in self.told][: _MOST_REASONS - len(self.told)]
        self.told += new
        return new


def counts(record: Record) -> dict[str, int]:
    """What to add to the counters when this record is written."""
    if isinstance(record, Rejects):
        return reject_counts(record)
    if not isinstance(record, WindowOutput):
        return {}
    own = record.receipt.counts
    kinds = record.tables["events"]["kind"].to_pylist() if "events" in record.tables else []
    added = {name: own.get(name, 0) for name in ("assigned", "joined", "redelivered", "noise", "windows", *ALERTS)}
    return added | {"filled_cells": own.get("missing_cells", 0), "clusters_born": kinds.count("born")}


def clusters(output: WindowOutput) -> int:
    return len(output.tables.get("clusters", ()))
