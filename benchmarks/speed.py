"""The command, the PTransform and the estimator, beside KNNImputer + KMeans for each source and window.

    python benchmarks/speed.py                      generated fleets, small and large
    python benchmarks/speed.py --har har.parquet    also UCI HAR (with `source` and `label` columns), 20% hidden

The command's figures are for its whole process: start-up, reading and writing. The others are for data in memory.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from measure import FLEET_FLAGS, sihd
from sklearn.cluster import KMeans
from sklearn.impute import KNNImputer
from sklearn.preprocessing import minmax_scale
from threadpoolctl import threadpool_limits

from sihd.algorithms import SIHD
from sihd.pipelines.fleet import fleet
from sihd.transforms import ClusterStreams

CLUSTERS = 6
KEYS = ["id", "device", "at", "mode"]
SLOW_ROWS = 10_000  # the slow contenders are timed on the first windows only


def har(path, copies):
    """Three wearers a window, the whole set repeated with a little noise."""
    rows, rng = pd.read_parquet(path), np.random.default_rng(0)
    wearer, mode = pd.factorize(rows.pop("source"))[0], rows.pop("label").astype(str)
    values = np.tile(rows.to_numpy(np.float32), (copies, 1))
    values += rng.standard_normal(values.shape, np.float32) * 0.01 * rows.std().to_numpy(np.float32)
    values[rng.random(values.shape, np.float32) < 0.2] = np.nan
    window = pd.Series(np.tile(wearer // 3, copies) + np.repeat(np.arange(copies), len(rows)) * 10)
    at = pd.to_datetime(window * 600_000 + window.groupby(window).cumcount() * 100, unit="ms", utc=True)
    keys = {"id": window.index, "device": np.tile(wearer, copies).astype(str), "at": at, "mode": np.tile(mode, copies)}
    return pa.Table.from_pandas(pd.concat([pd.DataFrame(keys), pd.DataFrame(values, columns=rows.columns)], axis=1))


def windows_of(table):
    rows = table.to_pandas()
    return [window for _, window in rows.groupby(rows["at"].dt.floor("10min"))]


def peer(table):
    parts = [
        minmax_scale(rows.drop(columns=KEYS)) for window in windows_of(table) for _, rows in window.groupby("device")
    ]

    def work():
        with threadpool_limits(1):
            for values in parts:
                filled = KNNImputer(n_neighbors=6, keep_empty_features=True).fit_transform(values)
                KMeans(CLUSTERS, n_init=1, random_state=0).fit_predict(filled)

    return work


def estimator(table):
    windows = [(window.drop(columns=KEYS).to_numpy(), window["device"].to_numpy()) for window in windows_of(table)]

    def work():
        model = SIHD(CLUSTERS)
        for values, sources in windows:
            model.partial_fit(values, sources=sources)

    return work


ELEMENTS = []  # Create would put them into the graph itself


def transform(elements):
    ELEMENTS[:] = elements
    options = {"source_column": "device", "time_column": "at", "id_column": "id", "ignore_columns": "mode"}

    def work():
        with beam.Pipeline(FnApiRunner()) as pipeline:
            rows = pipeline | beam.Impulse() | beam.FlatMap(lambda _: __import__("__main__").ELEMENTS)
            _ = rows | ClusterStreams(**options, window="10m", clusters=CLUSTERS)

    return work


def batches(table):
    """Copies, as a reader would give. Beam pickles elements to size them, and a slice takes its table along."""
    return [batch.take(np.arange(len(batch))) for batch in table.to_batches(5000)]


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def command(table):
    with tempfile.TemporaryDirectory() as scratch:
        pq.write_table(table, source := Path(scratch, "in.parquet"))
        return sihd("run", "--input", source, "--output", Path(scratch, "out"), *FLEET_FLAGS, f"--clusters={CLUSTERS}")[
            :2
        ]


def compare(name, table):
    table = table.sort_by("at")
    first = table[:SLOW_ROWS]
    costs = {
        "KNNImputer + KMeans": (len(first), timed(peer(first))),
        "sihd run": (len(table), command(table)),
        "ClusterStreams, Arrow batches": (len(table), timed(transform(batches(table)))),
        "ClusterStreams, dicts": (len(first), timed(transform(first.to_pylist()))),
        "SIHD estimator": (len(table), timed(estimator(table))),
    }
    rates = {interface: rows / cpu for interface, (rows, (_, cpu)) in costs.items()}
    print(f"\n{name}: {len(table):,} rows of {table.num_columns - len(KEYS)} columns")
    for interface, (rows, (wall, cpu)) in costs.items():
        ratio = rates[interface] / rates["KNNImputer + KMeans"]
        cost = f"{rows:9,} rows {wall:6.2f} s {cpu:6.2f} CPU s"
        print(f"  {interface:30}{cost} {rates[interface]:9,.0f} rows/CPU s {ratio:6.1f}x", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--har", type=Path)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "All-NaN")  # the peer, on a column that a source lacks
    warm = fleet(9, sources=3, windows=2, rows=300, columns=300)
    command(warm), estimator(warm)(), transform(warm.to_batches())()
    if args.har:
        compare("HAR", har(args.har, 10))
    compare("small fleet", fleet(1, sources=4, windows=1, rows=250, columns=300, missing=0.2))
    compare("large fleet", fleet(2, sources=10, windows=40, rows=500, columns=300, missing=0.2))
