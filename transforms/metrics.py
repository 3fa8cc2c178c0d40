"""The job's counters, as Beam metrics."""

from __future__ import annotations

from apache_beam.metrics.metric import Metrics

from .io.tables import WindowOutput
from .stages.write import Output
from .streaming import counters

_COUNTERS = {name: Metrics.counter(counters.NAMESPACE, name) for name in counters.COUNTERS}
_CLUSTERS = Metrics.gauge(counters.NAMESPACE, counters.CLUSTERS)
WINDOW_MS = Metrics.distribution(counters.NAMESPACE, counters.WINDOW_MS)
count_in = _COUNTERS[counters.ROWS_IN].inc
count_deletes = _COUNTERS["deletes"].inc


def count_out(output: Output) -> None:
    for name, count in counters.counts(output).items():
        _COUNTERS[name].inc(count)
    if isinstance(output, WindowOutput):
        _CLUSTERS.set(counters.clusters(output))
