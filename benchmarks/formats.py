"""CPU time and peak memory of reading each format, beside the reader library alone, at 1x and 10x.

python benchmarks/formats.py [--rows 5000] [--columns 561] [--formats parquet,csv]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

FORMATS = ("parquet", "arrow", "csv", "jsonl")


def readings(rows, columns, seed):
    """float32 with a fifth of the cells null, from 30 sources."""
    rng = np.random.default_rng(seed)
    keys = {
        "device": (np.arange(rows) % 30).astype(str),
        "at": pa.array(1_767_225_600_000 + (seed * rows + np.arange(rows)) * 100, pa.timestamp("ms")),
    }
    cells = (pa.array(rng.standard_normal(rows, np.float32), mask=rng.random(rows) < 0.2) for _ in range(columns))
    return pa.table(keys | {f"x{place}": column for place, column in enumerate(cells)})


def write(table, path):
    match path.suffix:
        case ".parquet":
            pyarrow.parquet.write_table(table, path)
        case ".arrow":
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write_table(table, 5000)
        case ".csv":
            pyarrow.csv.write_csv(table, path)
        case ".jsonl":
            import duckdb

            with duckdb.connect() as database:
                database.from_arrow(table).query("readings", f"COPY readings TO '{path}' (FORMAT json)")


def with_sihd(path):
    from sihd.transforms.io.readers.files import find_files, read_file
    from sihd.transforms.settings.layout import Layout

    layout = Layout(source_column="device", time_column=("at",))
    return sum(len(block) for file in find_files(str(path), layout) for block in read_file(file, layout))


def alone(path):
    """The library's own streaming read, which gives columns or dicts and not yet a matrix."""
    match path.suffix:
        case ".parquet":
            file = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
            return sum(map(len, file.iter_batches(10_000)))
        case ".arrow":
            file = pa.ipc.open_file(pa.OSFile(str(path)))
            return sum(len(file.get_batch(place)) for place in range(file.num_record_batches))
        case ".csv":
            return sum(map(len, pyarrow.csv.open_csv(path, pyarrow.csv.ReadOptions(block_size=16 << 20))))
    with path.open("rb") as lines:
        return sum(bool(orjson.loads(line)) for line in lines)


def peak_megabytes():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def measure(reader, path):
    """Runs in a process of its own. A tiny file goes first, to pay for imports and for loading kernels."""
    read = {"sihd": with_sihd, "alone": alone}[reader]
    read(path.with_stem("tiny"))
    memory, rows, seconds = peak_megabytes(), 0, []
    for _ in range(3):  # the best of three, since the kernel's time for fresh pages varies widely
        started = time.process_time()
        rows = read(path)
        seconds.append(time.process_time() - started)
    print(json.dumps([rows, min(seconds) / rows * 1e6, max(0, peak_megabytes() - memory)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--columns", type=int, default=561)
    parser.add_argument("--formats", default=",".join(FORMATS))
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        return measure(args.measure[0], Path(args.measure[1]))
    print("| format | rows | file MB | sihd µs/row | alone µs/row | ratio | sihd peak MB | alone peak MB |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for kind in args.formats.split(","):
        for rows in (args.rows, 10 * args.rows):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"readings.{kind}")
                write(readings(rows, args.columns, 1), path)
                write(readings(20, args.columns, 0), path.with_stem("tiny"))
                commands = ([sys.executable, __file__, "--measure", reader, path] for reader in ("sihd", "alone"))
                ours, theirs = (json.loads(subprocess.check_output(command)) for command in commands)
                assert ours[0] == theirs[0] == rows
                print(
                    f"| {kind} | {rows:,} | {path.stat().st_size / 1e6:.0f} | {ours[1]:.1f} | {theirs[1]:.1f} "
                    f"| {ours[1] / theirs[1]:.2f} | {ours[2]:.0f} | {theirs[2]:.0f} |",
                    flush=True,
                )
    return None


if __name__ == "__main__":
    main()
