"""Fills Numba's cache, for the arrays that a worker gets, by running the graph with its real coders."""

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from sihd.pipelines.fleet import fleet
from sihd.transforms import ClusterStreams

LAYOUT = {"source_column": "device", "time_column": "at", "id_column": "id", "ignore_columns": "mode", "window": "10m"}

if __name__ == "__main__":
    small, large = fleet(sources=3, windows=3, rows=100), fleet(sources=2, windows=2, rows=3000, columns=60)
    for elements, options in (
        (large.to_batches(), {}),
        (small.to_batches(), {"emit": "imputed,intervals", "clusters": 5}),
        (small.to_pylist(), {"features": "spectrum"}),
        (large.to_batches(), {"resample": "5s", "summaries": "bands"}),
    ):
        with beam.Pipeline(FnApiRunner()) as pipeline:
            _ = pipeline | beam.Create(elements) | ClusterStreams(**LAYOUT, **options, as_tables=True)
