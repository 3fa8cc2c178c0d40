"""What each setting in runners/local/tuning.py gains: the cost of `sihd run` without it, over the cost with all.

python benchmarks/tuning.py [--repeats N] [--inputs NAME ...] [--settings NAME ...]
"""

import argparse
import inspect
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from measure import FLEET_FLAGS, measure

from sihd.pipelines.fleet import fleet
from sihd.runners.local import tuning

INPUTS = {  # sources, windows, rows of each source in a window, columns; and further flags
    "small": ((4, 1, 250, 120), []),
    "wide": ((4, 6, 750, 2000), []),
    "windows": ((10, 100, 10, 12), []),
    "slices": ((10, 30, 10, 12), ["--slice_mb=0.01"]),  # a window at a time, as in a live stream
    "sources": ((1000, 1, 5, 12), []),
    "long": ((10, 20, 500, 300), []),
}
SETTINGS = [name for name, value in inspect.getmembers(tuning) if inspect.getmodule(value) is tuning and name[0] != "_"]
WITHOUT = """
import contextlib, sys
from sihd.runners.local import tuning
setattr(tuning, sys.argv.pop(1), contextlib.nullcontext)
from sihd.pipelines.__main__ import main
main()
"""


def cost(without, flags):
    with tempfile.TemporaryDirectory() as output:
        used = measure(sys.executable, "-c", WITHOUT, without, "run", "--output", output, *flags)
    return used.cpu, used.peak_mb


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--inputs", nargs="+", default=INPUTS)
    parser.add_argument("--settings", nargs="+", default=SETTINGS)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    for name in args.inputs:
        shape, flags = INPUTS[name]
        with tempfile.TemporaryDirectory() as folder:
            pq.write_table(fleet(3, *shape, drift=False), source := Path(folder, "in.parquet"))
            flags = ["--input", source, *FLEET_FLAGS, *flags]
            cost("none", flags)  # which compiles the kernels
            # Taken in turns, so that a slow minute of the machine falls on all alike.
            costs = np.array([[cost(each, flags) for each in ("none", *args.settings)] for _ in range(args.repeats)])
        tuned, *others = costs.min(axis=0)
        print("{}: {:.2f} CPU s, {:.0f} MB".format(name, *tuned))
        for setting, other in zip(args.settings, others, strict=True):
            print("  without {:24}{:+5.0%} CPU {:+5.0%} memory".format(setting, *(other / tuned - 1)), flush=True)
