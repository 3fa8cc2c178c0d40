"""What the report costs: the time and size of a large page, and the job's share of CPU for the diagnostics.

python benchmarks/report.py page WORK [--windows 1000]
python benchmarks/report.py diagnostics WORK [--data FOLDER]
python benchmarks/report.py holdout WORK --data FOLDER

WORK is a scratch folder, and what is made there is used again. FOLDER holds har.parquet.
"""

import argparse
import gc
import os
import time
from pathlib import Path
from unittest.mock import patch

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import FLEET_FLAGS, sihd

from sihd.algorithms.base import Rows
from sihd.pipelines import cli
from sihd.pipelines.fleet import fleet
from sihd.pipelines.report.holdout import holdout
from sihd.pipelines.report.page import contents
from sihd.transforms.io.folder import Folder
from sihd.transforms.stages import relabel, source

HAR_FLAGS = ["--source_column=source", "--ignore_columns=label"]
SOURCES, AT_A_TIME, ROWS_A_WINDOW = 1000, 10, 1000


def megabytes(folder):
    return sum(file.stat().st_size for file in Path(folder).rglob("*.parquet")) / 1e6


def page(work, windows):
    """The fleet's devices take turns, ten in each window."""
    readings, output = work / f"fleet-{windows}.parquet", work / f"fleet-{windows}"
    if not output.exists():
        table = fleet(sources=AT_A_TIME, windows=windows, rows=ROWS_A_WINDOW // AT_A_TIME)
        row = np.arange(len(table))
        device = (row // ROWS_A_WINDOW * AT_A_TIME + row % AT_A_TIME) % SOURCES
        names = pa.array([f"pump-{number}" for number in range(SOURCES)]).take(device)
        pq.write_table(table.set_column(1, "device", names), readings, row_group_size=50_000)
        sihd("run", "--input", readings, "--output", output, *FLEET_FLAGS)
    print(f"input {readings.stat().st_size / 1e6:.0f} MB, diagnostics {megabytes(output / 'diagnostics'):.1f} MB")
    for _ in range(3):
        cost = sihd("report", output)
        size = (output / "report.html").stat().st_size / 1e6
        print(f"{cost.wall:.1f} s, {cost.cpu:.1f} s of CPU, {cost.peak_mb:.0f} MB of memory, a page of {size:.1f} MB")


def diagnostics(name, readings, output, flags):
    """Timed from inside, because the cost is less than the difference between two runs of the same job."""
    spent = []

    def timed(function, counts=lambda *_: True):
        def wrapper(*arguments):
            started = time.thread_time()
            result = function(*arguments)
            spent.append((time.thread_time() - started) * counts(*arguments))
            return result

        return wrapper

    gc.disable()  # or a collection that the whole job has earned would be charged to whichever step it fell in
    with (
        patch.object(source, "diagnostic_sample", timed(source.diagnostic_sample)),
        patch.object(relabel, "diagnostics", timed(relabel.diagnostics)),
        patch.object(Folder, "write_table", timed(Folder.write_table, lambda _, file, __: "diagnostics/" in file)),
    ):
        assert cli.main(["run", f"--input={readings}", f"--output={output}", *flags]) == 0
    total = sihd("run", "--input", readings, "--output", output, *flags).cpu
    print(
        f"{name}: diagnostics take {sum(spent):.3f} s of the job's {total:.1f} s of CPU ({sum(spent) / total:.1%}), "
        f"and {megabytes(output / 'diagnostics'):.1f} MB for {readings.stat().st_size / 1e6:.0f} MB of input"
    )


def held_out(har, output):
    """The page's imputation error, beside the same measure on every row."""
    sihd("run", "--input", har, "--output", output, *HAR_FLAGS)
    sampled = contents(str(output))["trust"]["holdout"]
    wearers = pq.read_table(har).to_pandas().drop(columns="label").set_index("source").sort_index(axis=1)
    sources = [
        Rows(str(name), 0, tuple(own), own.to_numpy(np.float32).copy()) for name, own in wearers.groupby(level=0)
    ]
    print(
        f"the imputer's error: {sampled.ratio:.0%} of the median's on the sample, {holdout(sources).ratio:.0%} on all"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("page", "diagnostics", "holdout"))
    parser.add_argument("work", type=Path)
    parser.add_argument("--windows", type=int, default=1000)
    parser.add_argument("--data", type=Path)
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    if args.what == "page":
        return page(args.work, args.windows)
    if args.what == "holdout":
        return held_out((args.data or parser.error("holdout needs --data")) / "har.parquet", args.work / "holdout")
    if args.data:
        pq.write_table(
            pa.concat_tables([pq.read_table(args.data / "har.parquet")] * 10), har := args.work / "har.parquet"
        )
        diagnostics("HAR ten times", har, args.work / "har", HAR_FLAGS)
    pq.write_table(fleet(sources=10_000, windows=1, rows=5), many := args.work / "many.parquet")
    return diagnostics("10,000 sources of 5 rows", many, args.work / "many", FLEET_FLAGS)


if __name__ == "__main__":
    main()
