"""The job's counters, as Beam metrics."""

from __future__ import annotations

from typing import Any

from apache_beam.metrics.metric import Metrics

from .io.receipt import Receipt
from .io.tables import WindowOutput
from .rows.block import Rejects
from .streaming import counters

_COUNTERS = {name: Metrics.counter(counters.NAMESPACE, name) for name in counters.COUNTERS}
_CLUSTERS = Metrics.gauge(counters.NAMESPACE, counters.CLUSTERS)
WINDOW_MS = Metrics.distribution(counters.NAMESPACE, counters.WINDOW_MS)


def count_in(rows: int) -> None:
    _COUNTERS[counters.ROWS_IN].inc(rows)


def count_out(record: Any) -> Any:
    """Gives the record back."""
    if isinstance(record, (WindowOutput, Rejects)):
        for name, count in counters.counts(record).items():
            _COUNTERS[name].inc(count)
    if isinstance(record, Receipt):  # of a file's rows, as they are read
        count_in(record.counts.get(counters.ROWS_IN, 0))
    if isinstance(record, WindowOutput):
        _CLUSTERS.set(counters.clusters(record))
    return record
