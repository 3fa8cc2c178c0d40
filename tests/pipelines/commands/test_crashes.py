"""A backfill is stopped at seeded points among its file operations, and then run again."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import FLEET_FLAGS, files, saved, sihd, small_fleet

pytestmark = pytest.mark.long

# Counts each opening for writing, renaming and deleting under the output folder, and strikes at one of them.
STRIKE = """
import errno, itertools, os, signal, sys
from sihd.pipelines.__main__ import main

how, point, root = sys.argv.pop(1), int(sys.argv.pop(1)), sys.argv[-1]
operations = itertools.count()

def audit(event, args):
    writes = event in ("os.rename", "os.remove") or (event == "open" and "w" in (args[1] or ""))
    if writes and str(args[0]).startswith(root):
        count = next(operations)
        print(count, file=sys.stderr) if how == "count" else None
        if how == "full" and count >= point and event == "open":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if how in ("SIGKILL", "SIGINT") and count == point:
            os.kill(os.getpid(), getattr(signal, how))

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
sys.addaudithook(audit)
main()
"""
EXITS = {"SIGKILL": -signal.SIGKILL, "SIGINT": 130, "full": 1}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_the_same_command_finishes_with_the_same_output(tmp_path):
    rows = small_fleet(windows=4).to_pandas()
    rows.loc[400, rows.columns[4:]] = None
    rows.loc[9, "at"] = None
    source = saved(rows, tmp_path / "in.parquet")
    command = ["backfill", "--input", source, *FLEET_FLAGS, "--emit", "imputed", "--slice_mb", "0.01"]
    command += ["--start", "2026-01-01", "--end", "2026-01-01T00:40", "--output"]

    def strike(how, point):
        output = tmp_path / f"{how}-{point}"
        argv = [sys.executable, "-c", STRIKE, how, str(point), *command, output]
        return output, subprocess.run(argv, capture_output=True, text=True, timeout=280, check=False)

    unbroken, done = strike("count", 0)
    assert done.returncode == 0, done.stderr
    operations, expected = sum(line.isdigit() for line in done.stderr.splitlines()), files(unbroken)
    rng = np.random.default_rng(0)
    blows = [("SIGKILL", point) for point in rng.choice(operations, 20, replace=False)]
    blows += [(how, point) for how in ("SIGINT", "full") for point in rng.choice(operations * 3 // 4, 2, replace=False)]

    with ThreadPoolExecutor(2) as pool:
        for (how, _), (output, stopped) in zip(blows, pool.map(lambda blow: strike(*blow), blows), strict=True):
            assert stopped.returncode == EXITS[how], stopped.stderr
            assert "Traceback" not in stopped.stderr
            for name in files(output):  # whatever a reader finds is a whole window
                assert len(pq.read_table(output / name)) == len(pq.read_table(unbroken / name))
            summary = sihd(*command, output).summary
            assert (summary["rows_in"], summary["assigned"], summary["rejected"]) == (720, 718, 2)
            assert files(output) == expected
            assert len(list(output.glob("_sihd/*/*"))) == len(list(unbroken.glob("_sihd/*/*")))


# Takes any input for a large one, and strikes when a worker writes the third window.
FORKING = """
import errno, os, signal, sys, numpy
from sihd.pipelines.__main__ import main
from sihd.runners.local import engine

engine._FORK_BYTES, engine.CORES = 0, 2
how, job = sys.argv.pop(1), os.getpid()

def audit(event, args):
    if event == "os.rename" and "T002000Z" in str(args[1]) and os.getpid() != job:
        if how == "full":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if how == "memory":
            numpy.empty(1 << 60, "u1")
        if how != "none":
            os.kill(job if how == "job" else os.getpid(), signal.SIGKILL)

sys.addaudithook(audit)
main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_worker_processes_give_the_same_output_and_end_with_the_job(tmp_path):
    command = ["backfill", "--input", saved(small_fleet(), tmp_path / "in.parquet"), *FLEET_FLAGS, "--slice_mb", "0.01"]
    command += ["--start", "2026-01-01", "--end", "2026-01-01T01:00", "--output"]
    assert sihd(*command, tmp_path / "plain").code == 0
    for how, code, cause in [
        ("worker", 1, "died"),
        ("full", 1, "No space"),
        ("memory", 1, "memory ran out"),
        ("job", -signal.SIGKILL, ""),  # after the others, since the worker may get the window written first
        ("none", 0, ""),
    ]:
        argv = [sys.executable, "-c", FORKING, how, *command, tmp_path / "forked"]
        # This returns only when every process has let go of the pipes.
        done = subprocess.run(argv, capture_output=True, text=True, timeout=200, check=False)
        assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (code, True, False), done.stderr
    assert files(tmp_path / "forked") == files(tmp_path / "plain")
