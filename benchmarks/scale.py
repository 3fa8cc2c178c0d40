"""Time and peak memory of `sihd run` as the rows, sources, columns or windows grow tenfold.

python benchmarks/scale.py                  the four pairs
python benchmarks/scale.py --gigabytes 5    one backfill over that much Parquet
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from measure import FLEET_FLAGS, sihd
from sklearn.metrics import adjusted_rand_score

from sihd.pipelines.fleet import fleet

PAIRS = {
    "rows": ({"sources": 1, "windows": 1, "columns": 120}, 20_000),
    "sources": ({"rows": 5, "windows": 1, "columns": 120}, 1000),
    "columns": ({"sources": 4, "windows": 3, "rows": 500}, 500),
    "windows": ({"sources": 4, "rows": 100, "columns": 120}, 100),
}


def tenfold(scratch):
    print(f"{'':18}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}{'ARI':>7}{'state MB':>10}")
    for name, (shape, size) in PAIRS.items():
        for count in (size, 10 * size):
            table = fleet(3, drift=False, **shape, **{name: count})
            pq.write_table(table, scratch / "in.parquet")
            cost = sihd("run", "--input", scratch / "in.parquet", "--output", scratch / "out", *FLEET_FLAGS)
            found = pd.read_parquet(scratch / "out/assignments").set_index("id")["cluster"]
            ari = adjusted_rand_score(table["mode"].to_numpy(), found[table["id"].cast(pa.string()).to_numpy()])
            state = sum(path.stat().st_size for path in scratch.glob("out/_sihd/state/*")) / 2**20
            print(
                f"{count:9,} {name:8}{cost.wall:8.1f}{cost.cpu:8.1f}{cost.peak_mb:9.0f}{ari:7.3f}{state:10.1f}",
                flush=True,
            )


def large_backfill(scratch, gigabytes):
    (scratch / "in").mkdir()
    hours = size = rows = 0
    table = fleet(4, sources=20, windows=6, rows=500, columns=500, drift=False)
    while size < gigabytes * 1e9:
        later = table.set_column(0, "id", pc.add(table["id"], rows))
        later = later.set_column(2, "at", pc.add(table["at"], pa.scalar(hours * 3600, pa.duration("s"))))
        pq.write_table(later, path := scratch / f"in/{hours:04}.parquet", use_dictionary=["device", "mode"])
        hours, size, rows = hours + 1, size + path.stat().st_size, rows + len(table)
    end = (pd.Timestamp("2026-01-01") + pd.Timedelta(hours=hours)).isoformat()
    cost = sihd(
        "backfill",
        "--start=2026-01-01",
        f"--end={end}",
        "--input",
        scratch / "in",
        "--output",
        scratch / "out",
        *FLEET_FLAGS,
    )
    print(f"{size / 1e9:.1f} GB, {rows:,} rows: {cost.wall:.0f} s, {cost.cpu:.0f} CPU s, peak {cost.peak_mb:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gigabytes", type=float)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        large_backfill(Path(folder), args.gigabytes) if args.gigabytes else tenfold(Path(folder))
