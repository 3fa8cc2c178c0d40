"""What it costs to redo the first of many backfill ranges, so that all the later ones follow, and to compact a folder.

python benchmarks/backfills.py [RANGES ...]    by default 20, 100 and 200
"""

import argparse
import io
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
from measure import FLEET_FLAGS

from sihd.pipelines import cli
from sihd.pipelines.fleet import fleet

SOURCES, ROWS = 3, 40


def cpu_seconds(*argv):
    """Of the command, in this process, so without its start."""
    started = time.process_time()
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        code = cli.main([str(word) for word in argv])
    if code:
        raise SystemExit(errors.getvalue())
    return time.process_time() - started


def backfill(folder, number):
    start, end = (pd.Timestamp("2026-01-01") + pd.Timedelta(minutes=10 * n) for n in (number, number + 1))
    range_ = ["--start", start.isoformat(), "--end", end.isoformat()]
    return cpu_seconds("backfill", "--input", folder / "in", "--output", folder / "out", *range_, *FLEET_FLAGS)


def arrive(folder, table, number):
    """Each range has one window, and a file of its own in the one input folder."""
    (folder / "in").mkdir(exist_ok=True)
    pq.write_table(table.slice(number * SOURCES * ROWS, SOURCES * ROWS), folder / f"in/{number:05}.parquet")


def main(sizes):
    print(f"{'ranges':>8}{'redo, CPU s':>13}{'a range, ms':>13}{'compact, CPU s':>16}")
    for size in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            first, mended = (fleet(seed, SOURCES, size, rows=ROWS, columns=24).sort_by("at") for seed in (0, 1))
            for number in range(size):
                arrive(folder, first, number)
                backfill(folder, number)
            arrive(folder, mended, 0)
            redo, compact = backfill(folder, 0), cpu_seconds("compact", folder / "out")
            print(f"{size:8}{redo:13.1f}{1000 * redo / size:13.0f}{compact:16.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ranges", nargs="*", type=int, default=[20, 100, 200])
    main(parser.parse_args().ranges)
