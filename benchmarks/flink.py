"""Flink beside the local runner, in rows for each second of CPU, and checkpoint size over 1,000 windows.

    .venv-flink/bin/python benchmarks/flink.py                      a generated fleet
    .venv-flink/bin/python benchmarks/flink.py --har har.parquet    UCI HAR instead, 20% hidden

Both sides have run once before they are timed. Flink's CPU is that of the JobManager and the TaskManager, from
submission to the job's end; the broker's is left out. It needs Linux.
"""

import argparse
import os
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:1] = [str(ROOT / "tests"), str(ROOT / "infra/flink")]  # in place of this folder, where `flink` is this file
os.environ.update(OPENBLAS_NUM_THREADS="1", ARROW_DEFAULT_MEMORY_POOL="system")  # as the image does

from cluster import Flink, Kafka, wait_for  # noqa: E402
from flink.harness import Stream, drain, new_topic, on, publish  # noqa: E402
from messaging import as_arrow  # noqa: E402
from support import FLEET_FLAGS, run, saved  # noqa: E402

from sihd.pipelines.fleet import fleet  # noqa: E402
from sihd.runners.local.tuning import keep_freed_memory  # noqa: E402
from sihd.transforms.io.outbox import json_lines  # noqa: E402

BATCH = 200
JSON_SHARE = 4  # JSON is slow to write, so only the first quarter of the rows is sent that way


def cluster_cpu(flink):
    fields = [Path(f"/proc/{p.pid}/stat").read_text().rpartition(")")[2].split() for p in flink.processes.values()]
    return sum(int(field[11]) + int(field[12]) for field in fields) / os.sysconf("SC_CLK_TCK")


def rates(flink, kafka, folder, table, repeats):
    outputs = (folder / f"out{index}" for index in count())
    lines = json_lines(table[: len(table) // JSON_SHARE])
    parquet, jsonl = saved(table, folder / "in.parquet", row_group_size=10_000), folder / "in.jsonl"
    jsonl.write_bytes(b"\n".join(lines))

    def rate(job, clock):
        def once():
            started = clock()
            return job(next(outputs))["assigned"] / (clock() - started)

        return sorted([once() for _ in range(repeats + 1)][1:])[repeats // 2]

    def from_kafka(messages):
        url = new_topic(kafka)
        publish(url, [(index % 4, data) for index, data in enumerate(messages)])
        return lambda output: drain(flink, url, output, *FLEET_FLAGS, "--allowed_lateness", "10m")

    print(f"{len(table):,} rows of {table.num_columns - 4} columns; median of {repeats}\n")
    print("| input | rows a CPU second | of local Parquet | of local JSON Lines |\n|---|---|---|---|")
    base = [
        rate(lambda output, path=path: run(path, output, *FLEET_FLAGS), time.process_time) for path in (parquet, jsonl)
    ]
    print(f"| local, Parquet | {base[0]:,.0f} | | |\n| local, JSON Lines | {base[1]:,.0f} | | |", flush=True)
    arrow = [as_arrow(table[at : at + BATCH]) for at in range(0, len(table), BATCH)]
    batched = [b"\n".join(lines[at : at + BATCH // JSON_SHARE]) for at in range(0, len(lines), BATCH // JSON_SHARE)]
    for name, job in {
        "Flink, Parquet": lambda output: run(parquet, output, *FLEET_FLAGS, *on(flink)),
        f"Kafka, Arrow batches of {BATCH}": from_kafka(arrow),
        f"Kafka, JSON Lines of {BATCH // JSON_SHARE}": from_kafka(batched),
        "Kafka, one JSON record a message": from_kafka(lines),
    }.items():
        found = rate(job, lambda: cluster_cpu(flink))
        of_json = f"{found / base[1]:.2f}" if "JSON" in name else ""
        print(f"| {name} | {found:,.0f} | {found / base[0]:.2f} | {of_json} |", flush=True)


def checkpoint_sizes(flink, kafka, output, drift, *flags, windows=1000, every=100):
    """In KB, with one window open."""
    sources, rows = 2, 60
    table, url = fleet(sources=sources, windows=windows + 1, rows=rows, columns=24, drift=drift), new_topic(kafka, 1)
    job, sent, each = Stream(flink, url, output, *FLEET_FLAGS, *flags), 0, sources * rows
    for done in range(every, windows + 1, every):
        publish(url, [(0, as_arrow(table[at : at + each])) for at in range(sent, (done + 1) * each, each)])
        sent = (done + 1) * each
        wait_for(lambda done=done: job.windows() == done, f"{done} windows", 600)
        yield round(job.checkpoint() / 1000)
    job.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--har", type=Path, help="UCI HAR as Parquet, with `source` and `label` columns")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=("rates", "checkpoints"))
    args = parser.parse_args()
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with Kafka(folder / "kafka") as kafka, Flink(folder / "flink") as flink:
            if args.only != "checkpoints":
                sys.path.append(str(ROOT / "benchmarks"))
                from speed import har

                rates(flink, kafka, folder, har(args.har, 8) if args.har else fleet(windows=40, rows=500), args.repeats)
            if args.only != "rates":
                print("\ncheckpoint KB after each 100 windows")
                print("steady, 5 clusters:", *checkpoint_sizes(flink, kafka, folder / "steady", False, "--clusters=5"))
                print("drifting, K found:", *checkpoint_sizes(flink, kafka, folder / "drifting", True))


if __name__ == "__main__":
    main()
