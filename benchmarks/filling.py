"""The error of `--emit imputed` on a time series, beside the simple methods. docs/imputation.md has the figures.

python benchmarks/filling.py stations.parquet --window 7d

The file has numbers, and may have the columns `source`, `at` and `label`. Without one, a fleet is generated.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import sihd
from scipy.signal import lfilter
from sklearn.impute import KNNImputer

KEYS = ["source", "at"]
OUTAGE_ROWS = 24


def generated(sources, rows, rng):
    """Each column is one wandering level that all sources share, plus a smaller one of the source's own."""
    levels = lfilter([1], [1, -0.9], rng.normal(size=(sources + 1, rows, 4)), axis=1)
    table = pd.DataFrame((levels[0] * rng.uniform(1, 2, (sources, 1, 4)) + levels[1:] / 2).reshape(-1, 4))
    return table.add_prefix("x").assign(source=np.arange(sources).repeat(rows))


def prepared(table, args, rng):
    table = table.assign(source=table.get("source", 0)).drop(columns="label", errors="ignore")
    step = table.groupby("source").cumcount()
    if "at" not in table:
        table["at"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(step, unit="min")
    if args.irregular:
        usual = table.groupby("source")["at"].diff().median()
        table["at"] += (usual * rng.random(len(table))).astype("timedelta64[ms]")
    kept = (step < args.rows) & (rng.random(len(table)) < (0.5 if args.irregular else 1))
    return pd.concat([table[KEYS], table.drop(columns=KEYS).select_dtypes("number")], axis=1)[kept].reset_index(
        drop=True
    )


def holes(table, width, rng):
    """3% of the cells one by one, and in a tenth of all stretches of 24 rows, each column with a chance of 30%."""
    stretch = table.groupby(["source", table.groupby("source").cumcount() // OUTAGE_ROWS]).ngroup()
    count = stretch.max() + 1
    outage = ((rng.random((count, 1)) < 0.1) & (rng.random((count, width)) < 0.3))[stretch]
    return {"scattered": (rng.random(outage.shape) < 0.03) & ~outage, "outages": outage}


def simple_methods(keys, holed):
    standard = (holed - holed.mean()) / holed.std().replace(0, 1)
    line, neighbours = holed.copy(), standard.copy()
    for rows in keys.groupby("source").indices.values():
        line.iloc[rows] = holed.iloc[rows].set_index(keys["at"].iloc[rows]).interpolate("time", limit_direction="both")
        neighbours.iloc[rows] = KNNImputer(n_neighbors=6, keep_empty_features=True).fit_transform(standard.iloc[rows])
    moment = keys["at"].dt.floor(keys.groupby("source")["at"].diff().median())
    return {
        "line": line,
        "KNNImputer": neighbours * holed.std() + holed.mean(),
        "others' mean": holed.fillna(holed.groupby(moment).transform("mean")).fillna(line),
    }


def filled(table, window):
    with tempfile.TemporaryDirectory() as scratch:
        source, output = Path(scratch, "in.parquet"), Path(scratch, "out")
        table.assign(id=table.index).to_parquet(source)
        flags = "--id_column=id", "--source_column=source", "--time_column=at", "--emit=imputed,intervals"
        cost = sihd("run", "--input", source, "--output", output, "--window", window, *flags)
        imputed, intervals = (pd.read_parquet(output / name).astype({"id": int}) for name in ("imputed", "intervals"))
    return imputed.set_index("id").sort_index(), intervals, cost


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", nargs="?")
    parser.add_argument("--window", default="4h", help="rows with no time come a minute apart")
    parser.add_argument("--rows", type=int, default=2000, help="of each source, at most")
    parser.add_argument("--sources", type=int, default=1000, help="to generate")
    parser.add_argument("--irregular", action="store_true", help="drop half the rows, and delay each by up to a step")
    args, rng = parser.parse_args(), np.random.default_rng(0)
    table = prepared(pd.read_parquet(args.file) if args.file else generated(args.sources, args.rows, rng), args, rng)
    truth = table.drop(columns=KEYS).astype(float)
    hidden = holes(table, truth.shape[1], rng)
    holed = truth.mask(hidden["scattered"] | hidden["outages"])
    ours, intervals, cost = filled(table[KEYS].join(holed), args.window)
    # A cell that is left null counts as filled with its column's mean.
    methods = {"sihd": ours.reindex(columns=truth.columns).fillna(holed.mean())} | simple_methods(table[KEYS], holed)
    gaps = {name: ((guess - truth).abs() / truth.std()).to_numpy() for name, guess in methods.items()}
    errors = {name: {kind: np.nanmean(gap[mask]) for kind, mask in hidden.items()} for name, gap in gaps.items()}
    true = truth.to_numpy()[intervals["id"], truth.columns.get_indexer(intervals["column"])]
    covered = ((intervals["low"] <= true) & (true <= intervals["high"]))[~np.isnan(true)].mean()
    print(pd.DataFrame(errors).round(3).to_string())
    print(f"{covered:.0%} within their intervals; {len(table):,} rows, {cost.cpu:.0f} CPU s, {cost.peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
