"""A live stream on one machine, from Google's Pub/Sub emulator: its rate, its delay and its memory (Linux only).

    python benchmarks/streaming.py [rate] [delay] [--scale 10]

The emulator and the publisher share the machine with the job, so the job's CPU time is given too.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from measure import FLEET_FLAGS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from messaging import as_arrow
from pubsub_emulator import MISSING, SIHD, Emulator, Job, find_emulator

from sihd.pipelines.fleet import fleet
from sihd.transforms.io.outbox import json_lines


def cpu_seconds(job):
    fields = Path(f"/proc/{job.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(job, name="VmRSS"):
    lines = Path(f"/proc/{job.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name)) / 1024


def from_file(path, output):
    """Seconds, and CPU seconds, of a whole command."""
    before, started = os.times(), time.perf_counter()
    subprocess.run(
        [*SIHD, "run", "--input", path, "--output", output, *FLEET_FLAGS], check=True, stdout=subprocess.PIPE
    )
    after = os.times()
    return time.perf_counter() - started, sum(after[2:4]) - sum(before[2:4])


def from_backlog(emulator, messages, rows, output):
    """The same for a stream, up to its last window but one. The last waits for silence."""
    channel = emulator.channel()
    channel.publish(messages)
    started = time.perf_counter()
    with Job(channel.subscription, output, *FLEET_FLAGS) as job:
        job.until(lambda: job.counts.get("assigned", 0) >= rows, 1200)
        cost = time.perf_counter() - started, cpu_seconds(job), megabytes(job, "VmHWM")
    channel.subscriber.delete_subscription(subscription=channel.subscription)
    return cost


def rate(emulator, folder, scale):
    print(
        "| messages | rows | file, rows/s | stream, rows/s | share | share by CPU time | peak MB |\n" + "|---" * 7 + "|"
    )
    for name, windows, batch in (
        ("Arrow, 1,000 rows", 100, 1000),
        ("JSON Lines, 100 rows", 20, 100),
        ("JSON, 1 row", 20, 1),
    ):
        table = fleet(seed=5, sources=10, windows=round(windows * scale), rows=500, columns=120)
        if name.startswith("Arrow"):
            pq.write_table(table, path := folder / "in.parquet")
            messages = (as_arrow(table[start : start + batch]) for start in range(0, len(table), batch))
        else:
            lines = [line for part in table.to_batches(5000) for line in json_lines(part)]
            (path := folder / "in.jsonl").write_bytes(b"\n".join(lines))
            messages = (b"\n".join(lines[start : start + batch]) for start in range(0, len(lines), batch))
        wall, cpu = from_file(path, folder / f"file-{batch}")
        rows = len(table) - 5000
        live_wall, live_cpu, peak = from_backlog(emulator, messages, rows, folder / f"live-{batch}")
        share = rows / len(table)
        print(
            f"| {name} | {len(table):,} | {len(table) / wall:,.0f} | {rows / live_wall:,.0f} "
            f"| {share * wall / live_wall:.2f} | {share * cpu / live_cpu:.2f} | {peak:.0f} |",
            flush=True,
        )


def delay(emulator, folder, windows, seconds):
    """A window closes as the message that passes its lateness is published, which here is the next one's first."""
    table, rows, channel = fleet(seed=6, sources=4, windows=windows + 11, rows=100, columns=60), 400, emulator.channel()
    closed, memory, output = [], {}, folder / "delay"
    with Job(channel.subscription, output, *FLEET_FLAGS) as job:
        job.until(lambda: "reading" in job.log)
        channel.publish([as_arrow(table[: 10 * rows])])  # so that the kernels are loaded
        job.until(lambda: job.counts.get("windows", 0) == 9)
        started = time.monotonic()
        for index in range(windows + 1):
            for half in (0, 1):
                time.sleep(max(0, started + (index + half / 2) * seconds - time.monotonic()))
                closed += [] if half else [time.time()]
                channel.publish([as_arrow(table.slice((10 + index) * rows + half * rows // 2, rows // 2))])
            if index and index % (windows // 5) == 0:
                memory[index] = round(megabytes(job))
        job.until(lambda: job.counts["windows"] >= windows + 10)
    written = [path.stat().st_mtime for path in sorted(output.glob("assignments/2*"))][9:]
    delays = np.subtract(written, closed)
    print(f"delay over {len(delays):,} windows, {1 / seconds:.0f} a second:", end=" ")
    print("median {:.2f} s, 99th percentile {:.2f} s, most {:.2f} s".format(*np.percentile(delays, [50, 99, 100])))
    print(f"resident MB by window: {json.dumps(memory)}; files in _sihd: {len(list(output.glob('_sihd/*/*')))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["rate", "delay"])
    parser.add_argument("--scale", type=float, default=1, help="of the rows for the rate")
    parser.add_argument("--windows", type=int, default=1000, help="for the delay and the memory")
    parser.add_argument("--seconds", type=float, default=0.25, help="between those windows")
    args = parser.parse_args()
    if find_emulator() is None:
        sys.exit(MISSING)
    with Emulator() as running, tempfile.TemporaryDirectory() as scratch:
        pq.write_table(fleet(), warm := Path(scratch, "warm.parquet"))
        from_file(warm, Path(scratch, "warm"))
        if "rate" in args.parts:
            rate(running, Path(scratch), args.scale)
        if "delay" in args.parts:
            delay(running, Path(scratch), args.windows, args.seconds)
