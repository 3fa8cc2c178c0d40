"""A window's `alerts`."""

from __future__ import annotations

from collections import Counter

import pyarrow as pa

from ...algorithms.columns import display
from ...algorithms.model import WindowClusters
from ..io.tables import SCHEMAS


def alerts_table(merged: WindowClusters, start: int) -> pa.Table:
    together = Counter((alert.kind, alert.state) for alert in merged.alerts)
    rows = [
        vars(alert)
        | {"window_start": start, "window": merged.window, "columns": list(map(display, alert.columns))}
        | {"together": together[alert.kind, alert.state]}
        for alert in merged.alerts
    ]
    return pa.Table.from_pylist(rows, SCHEMAS["alerts"])
