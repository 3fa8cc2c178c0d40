"""Windows that follow a time zone, through whole jobs."""

import json
import shutil

import pandas as pd
import pytest
from messaging import FLEET_OPTIONS, LOCAL_DAYS, WINDOW_TABLES, as_flags, from_files, over_a_clock_change
from support import FIXTURES, FLEET_FLAGS, KEYS, as_released, files, read, run, saved, sihd, small_fleet

from sihd.pipelines.ledger import KAFKA_STREAM, Ledger
from sihd.pipelines.report.page import contents
from sihd.pipelines.streams.folder import STREAM, open_stream
from sihd.runners.live import LiveOptions
from sihd.transforms.rows.grid import SECOND, Grid
from sihd.transforms.settings.job import Settings

FLAGS = [*KEYS, *as_flags(LOCAL_DAYS)]
ZONE = "Asia/Kathmandu"  # 5:45 from UTC, so that windows of ten minutes would move


def test_backfills_from_local_midnight_give_the_local_days_of_one_run(tmp_path):
    expected, out = from_files(over_a_clock_change(small_fleet(windows=4)), tmp_path, *FLAGS), tmp_path / "out"
    paths = ["--input", tmp_path / "in.parquet", "--output", out, *FLAGS]
    first = sihd("backfill", "--start=2025-03-28", "--end=2025-03-31", *paths).summary
    assert (first["start"], first["end"]) == ("2025-03-28T00:00:00+01:00", "2025-03-31T00:00:00+02:00")
    cut = sihd("backfill", "--start=2025-03-31T00:00Z", "--end=2025-04-02", *paths)
    assert (cut.code, "use 2025-03-31T00:00:00+02:00 or 2025-04-01T00:00:00+02:00" in cut.err) == (2, True)
    assert sihd("backfill", "--start=2025-03-30T22:00Z", "--end=2025-04-02", *paths).code == 0
    assert files(out, WINDOW_TABLES) == expected
    assert {"assignments/20250329T230000Z.parquet", "assignments/20250330T220000Z.parquet"} < expected.keys()
    rows = read(out, "assignments")
    assert (rows["window_start"] == rows["time"].dt.tz_convert("Europe/Berlin").dt.normalize()).all()
    days = pd.date_range("2025-03-28", periods=5).strftime("%Y-%m-%d %H:%M")
    assert contents(str(out))["run"].timeline.period_names() == days.tolist()

    places = ["--state", out, "--input", tmp_path / "in.parquet", "--output", tmp_path / "new"]
    assert sihd("assign", *places, "--time_zone=Asia/Tokyo").code == 0
    assert read(tmp_path / "new", "assignments")["window_start"].equals(rows["window_start"])


def test_a_sliding_window_starts_at_a_local_midnight(tmp_path):
    source = saved(over_a_clock_change(small_fleet(windows=4)), tmp_path / "in.parquet")
    run(source, tmp_path / "out", *FLAGS, "--window=2d", "--slide=1d")
    rows = read(tmp_path / "out", "assignments")
    day = rows["time"].dt.tz_convert("Europe/Berlin").dt.normalize()
    assert (rows["window_start"] == day - pd.DateOffset(days=1)).all()


def with_zone(folder):
    """A folder of 0.2.0 whose times all name their zone differs only in its manifest."""
    manifest = json.loads((path := folder / "_sihd/run.json").read_text())
    manifest["options"]["time_zone"] = ZONE
    path.write_text(json.dumps(manifest))
    return folder


def test_a_released_folder_with_a_zone_keeps_its_windows(tmp_path):
    out = with_zone(shutil.copytree(FIXTURES / "format-1/output", tmp_path / "out"))
    before, flags = files(out), [*FLEET_FLAGS, "--half_life=20m", "--emit=imputed,intervals", f"--time_zone={ZONE}"]
    command = ["backfill", "--input", FIXTURES / "format-1/readings.parquet", *flags]
    command += ["--start=2026-01-01T06:05", "--end=2026-01-01T06:15"]
    assert sihd(*command, "--output", out).summary["assigned"] == 120
    assert sihd(*command, "--output", out).summary["status"] == "unchanged"
    assert as_released(out, before) and (out / "assignments/20260101T002000Z.parquet").exists()
    assert sihd(*command, "--output", tmp_path / "new").code == 2
    assert sihd(*command, "--output", tmp_path / "new", "--window_zone=epoch").summary["assigned"] == 120


@pytest.mark.parametrize(("kind", "job"), [("stream", STREAM), ("savepoint", KAFKA_STREAM)])
def test_a_released_stream_with_a_zone_keeps_its_windows(tmp_path, kind, job):
    shutil.unpack_archive(FIXTURES / f"format-1/{kind}.tar.xz", tmp_path, filter="data")
    settings = Settings.of(**FLEET_OPTIONS, window="10m", time_zone=ZONE)
    for out, zone in ((with_zone(tmp_path / kind), None), (tmp_path / "new", ZONE)):
        for _ in range(2):  # the second time, from what this release has stored
            task = open_stream(ledger := Ledger(str(out)), "address", settings, LiveOptions(), job)
            ledger.commit()
            assert task.settings.windows.grid == task.watermark().grid == Grid(600 * SECOND, zone)
