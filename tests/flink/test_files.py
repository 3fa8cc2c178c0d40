"""Files on Flink give the same bytes as on the local runner."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from cluster import wait_for
from flink.conftest import needs
from flink.harness import on
from support import FLEET_FLAGS, KEYS, files, read, run, saved, sihd, small_fleet

from sihd.pipelines.fleet import fleet
from sihd.runners.flink.spill import LARGEST_ELSEWHERE

COUNTS = ("rows_in", "assigned", "rejected", "noise", "windows", "clusters")


@pytest.fixture
def readings(tmp_path):
    """Three files that each hold rows of every window, a repeated row, and a row with no time."""
    table = small_fleet()
    for index in range(3):
        saved(table.take(list(range(index, len(table), 3))), tmp_path / f"in/{index}.parquet")
    undated = table[1:2].set_column(2, "at", pa.nulls(1, table["at"].type))
    saved(pa.concat_tables([table[:1], undated]), tmp_path / "in/3.parquet")
    return tmp_path / "in"


@pytest.mark.parametrize(
    ("parallelism", "flags"),
    [
        (1, FLEET_FLAGS),
        (2, [*FLEET_FLAGS, "--emit", "imputed,intervals"]),
        (2, [*KEYS, "--window", "20m", "--slide", "10m", "--algorithm", "denstream"]),
        (2, [*KEYS, "--window", "250rows"]),
        (1, ["--ignore_columns", "id,device,at,mode"]),
    ],
)
def test_same_output_as_the_local_runner(flink, readings, tmp_path, parallelism, flags):
    local = run(readings, tmp_path / "local", *flags)
    summary = run(readings, tmp_path / "flink", *flags, *on(flink, parallelism))
    assert [summary[name] for name in COUNTS] == [local[name] for name in COUNTS]
    assert summary["rows_in"] == 1082
    assert files(tmp_path / "flink") == files(tmp_path / "local")


def test_a_window_too_large_for_one_element(flink, tmp_path):
    source = saved(fleet(sources=1, windows=1, rows=5000, columns=240), tmp_path / "in.parquet")
    for name, engine in (("local", []), ("flink", on(flink))):
        run(source, tmp_path / name, *FLEET_FLAGS, "--emit", "imputed", *engine)
    assert read(tmp_path / "flink", "imputed").memory_usage().sum() > LARGEST_ELSEWHERE
    assert files(tmp_path / "flink") == files(tmp_path / "local")
    assert not list(tmp_path.glob("flink/_sihd/scratch/*"))


def test_embedded_from_relative_paths(readings, tmp_path):
    needs("pyflink")
    run(readings, tmp_path / "local", *FLEET_FLAGS)
    argv = ["run", "--runner", "PyFlink", "--parallelism", "4", "--input", "in", "--output", "my out", *FLEET_FLAGS]
    done = subprocess.run([sys.executable, "-m", "sihd.pipelines", *argv], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert files(tmp_path / "my out") == files(tmp_path / "local")


def test_a_backfill_passes_its_state_between_engines(flink, tmp_path):
    rows = small_fleet().to_pandas().replace({"device": {"pump-1": "Pumpe ü/🔧"}})
    source = saved(rows, tmp_path / "in.parquet")
    run(source, tmp_path / "whole", *FLEET_FLAGS)
    for start, end, engine in (("00:00", "00:20", on(flink)), ("00:20", "00:40", on(flink, 2)), ("00:40", "01:00", [])):
        span = ["--start", f"2026-01-01T{start}", "--end", f"2026-01-01T{end}"]
        outcome = sihd("backfill", *span, "--input", source, "--output", tmp_path / "out", *FLEET_FLAGS, *engine)
        assert outcome.summary["assigned"] == 360
    assert files(tmp_path / "out") == files(tmp_path / "whole")


def test_a_killed_taskmanager_changes_nothing(flink, tmp_path):
    source = saved(fleet(sources=4, windows=60, rows=60, columns=24), tmp_path / "in.parquet")
    run(source, tmp_path / "local", *FLEET_FLAGS)

    def kill():
        wait_for(lambda: list(tmp_path.glob("flink/assignments/2*")), "the first window")
        flink.kill("taskmanager")
        flink.start_taskmanager()

    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill)
        outcome = sihd("run", "--json", "--input", source, "--output", tmp_path / "flink", *FLEET_FLAGS, *on(flink, 2))
    killing.result()
    assert "Flink is restarting the job" in outcome.err
    assert outcome.summary["assigned"] == 14_400
    assert files(tmp_path / "flink") == files(tmp_path / "local")


def test_a_fault_in_the_input_is_one_line_and_is_not_retried(flink, readings, tmp_path):
    damaged = readings / "2.parquet"
    saved(small_fleet(), damaged, row_group_size=600, compression="gzip")
    data = damaged.read_bytes()
    damaged.write_bytes(data[: len(data) * 6 // 10] + bytes(5000) + data[len(data) * 6 // 10 + 5000 :])
    outcome = sihd("run", "--input", readings, "--output", tmp_path / "out", *FLEET_FLAGS, *on(flink))
    assert outcome.code == 1
    assert outcome.err.startswith("sihd: cannot read 2.parquet") and outcome.err.count("\n") == 1
    assert "RUNNING" not in {job["status"] for job in flink.rest("jobs")["jobs"]}
