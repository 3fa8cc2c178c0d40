"""Streams the demo fleet through a real Kafka broker and Flink cluster on loopback, and stops them again."""

import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from cluster import Flink, Kafka

from sihd.pipelines.commands.demo import FLEET_OPTIONS
from sihd.pipelines.fleet import fleet


def sihd(*argv: object) -> None:
    print(f"\n$ sihd {shlex.join(map(str, argv))}", flush=True)
    if code := subprocess.call([sys.executable, "-m", "sihd.pipelines", *map(str, argv)]):
        sys.exit(code)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting Kafka and Flink", flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="sihd-cluster-") as folder,
        Kafka(Path(folder, "kafka")) as kafka,
        Flink(Path(folder, "flink")) as flink,
    ):
        # A folder belongs to one topic, and each demo has a new broker.
        output = Path(tempfile.mkdtemp(prefix="sihd-demo-flink-", dir=".")).name
        topic, readings = kafka.create_topic("readings", 4), Path(folder, "fleet.parquet")
        pq.write_table(fleet(), readings)
        sihd("replay", readings, "--topic", topic)
        layout = [f"--{name}={value}" for name, value in FLEET_OPTIONS.items()]
        cluster = ["--runner=PyFlink", f"--flink_master={flink.master}", "--parallelism=2"]
        sihd("run", "--input", topic, "--output", output, *layout, *cluster, "--quiet_after=3s", "--stop_when_quiet")
    sihd("report", output)


if __name__ == "__main__":
    main()
