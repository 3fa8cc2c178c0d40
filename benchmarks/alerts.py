"""How well scores and alerts find incidents. docs/alerts.md has the figures.

python benchmarks/alerts.py servers.parquet --window 1h --skip 7D
python benchmarks/alerts.py

The file has `source`, `at`, numbers, and a `label` that is 1 during an incident. Without one, steady fleets that switch
between modes are generated, and their alerts, all false, are counted.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import sihd
from sklearn.metrics import average_precision_score, roc_auc_score

from sihd.pipelines.fleet import fleet


def watched(table, window):
    """The rows' scores, and the alerts."""
    with tempfile.TemporaryDirectory() as scratch:
        path, output = Path(scratch, "in.parquet"), Path(scratch, "out")
        table.drop(columns="label", errors="ignore").assign(id=range(len(table))).to_parquet(path)
        keys = "--source_column", "source", "--time_column", "at", "--id_column", "id"
        sihd("run", "--input", path, "--output", output, "--window", window, *keys)
        rows = pd.read_parquet(output / "assignments")
        return rows["outlier_score"].to_numpy()[rows["id"].astype(int).argsort()], pd.read_parquet(output / "alerts")


def stretches(flags):
    """A number for each run of true flags, and 0 elsewhere."""
    return np.cumsum(np.diff(flags.astype(int), prepend=0) > 0) * flags


def labelled(table, window, skip):
    table = table.assign(at=pd.to_datetime(table["at"], utc=True))
    table["score"], alerts = watched(table, window)
    table = table[table["at"] >= table["at"].min() + pd.Timedelta(skip)]
    found, right, covered = [], [], []
    for source, rows in table.groupby("source"):
        own, is_incident = alerts[alerts["source"] == source].query("kind == 'unusual'"), rows["label"].to_numpy() > 0
        opened, closed = (own["time"][own["state"] == state].sort_values() for state in ("opened", "closed"))
        is_open = opened.searchsorted(rows["at"], "right") > closed.searchsorted(rows["at"])
        for hits, ours, theirs in ((found, is_incident, is_open), (right, is_open, is_incident)):
            hits += pd.Series(theirs[ours]).groupby(stretches(ours)[ours]).any().tolist()
        covered += is_open[~is_incident].tolist()
    parts = [rows for _, rows in table.groupby("source") if rows["label"].nunique() > 1] or [table]
    for name, measure in (("AUC", roc_auc_score), ("average precision", average_precision_score)):
        print(f"{name}: {np.mean([measure(rows['label'], rows['score']) for rows in parts]):.3f}")
    print(f"incidents found: {np.mean(found):.2f}; alerts right: {np.mean(right):.2f}")
    print(
        f"F1: {2 / (1 / np.mean(found) + 1 / np.mean(right)):.2f}; normal rows under an alert: {np.mean(covered):.3f}"
    )


def switching(columns, dwell, rng, sources=30, rows=3000):
    """Four modes, in which each source keeps to one for about `dwell` rows, and has an offset of its own."""
    mode = np.take_along_axis(
        rng.integers(4, size=(sources, rows + 1)), (rng.random((sources, rows)) < 1 / dwell).cumsum(1), 1
    )
    values = rng.normal(0, 3, (4, columns))[mode] + rng.normal(0, 0.5, (sources, 1, columns))
    values = np.where(rng.random(values.shape) < 0.1, np.nan, values + rng.normal(size=values.shape))
    at = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.tile(np.arange(rows) * 12, sources), unit="s")
    return (
        pd.DataFrame(values.reshape(-1, columns)).add_prefix("x").assign(source=np.arange(sources).repeat(rows), at=at)
    )


def steady(seed):
    rng = np.random.default_rng(seed)
    fleets = {f"{c} columns, {d} rows a mode": switching(c, d, rng) for c in (8, 40, 150) for d in (1, 20, 200)}
    demo = fleet(seed, sources=30, windows=40, rows=100, drift=False).to_pandas()
    fleets["the demo's fleet without drift"] = demo.drop(columns=["id", "mode"]).rename(columns={"device": "source"})
    for name, table in fleets.items():
        windows = table.groupby(["source", table["at"].dt.floor("10min")]).ngroups
        print(
            f"{name}: {(watched(table, '10m')[1]['state'] == 'opened').sum()} in {windows} source-windows", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", nargs="?")
    parser.add_argument("--window", default="1h")
    parser.add_argument("--skip", default="0s", help="the first stretch, which is not scored")
    parser.add_argument("--seed", type=int, default=100)
    args = parser.parse_args()
    labelled(pd.read_parquet(args.file), args.window, args.skip) if args.file else steady(args.seed)
