"""What the benchmarks share: running a process, and what it cost."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

FLEET_FLAGS = ["--source_column=device", "--time_column=at", "--id_column=id", "--ignore_columns=mode", "--window=10m"]


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float


def measure(*argv):
    # A child's peak memory starts from its parent's, so a small process stands between.
    relay = (
        "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL); "
        "_, status, used = os.wait4(child.pid, 0); "
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss); sys.exit(bool(status))"
    )
    started = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-S", "-c", relay, *map(os.fspath, argv)], text=True)
    cpu, peak = map(float, output.split())
    return Cost(time.perf_counter() - started, cpu, peak / (2**20 if sys.platform == "darwin" else 2**10))


def sihd(*argv):
    return measure(sys.executable, "-m", "sihd.pipelines", *argv)
