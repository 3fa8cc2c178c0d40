"""Every command does on an object store what it does on a disk."""

import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest
from delta_tables import WITH_VECTORS, actions, delete_by_vector
from deltalake import DeltaTable, write_deltalake
from support import FLEET_FLAGS, KEYS, files, run, saved, sihd, small_fleet

from sihd.pipelines import turns
from sihd.pipelines.commands import replay
from sihd.runners.local import engine as local
from sihd.transforms.io.folder import Folder
from sihd.transforms.io.readers.files import find_files
from sihd.transforms.io.storage import using_flags


@pytest.fixture
def source(bucket, tmp_path):
    path = saved(small_fleet(windows=3), tmp_path / "in/a.parquet")
    bucket.put("in/a.parquet", path.read_bytes())
    return path.parent


def test_run_assign_report_compare_and_replay(bucket, source, tmp_path, monkeypatch):
    for root, flags in ((tmp_path, []), (bucket.url, bucket.flags)):
        given = ["--input", f"{root}/in", *flags]
        for command in (
            ["run", *given, "--output", f"{root}/out", *FLEET_FLAGS],
            ["assign", *given, "--state", f"{root}/out", "--output", f"{root}/labels"],
            ["compare", *given, "--output", f"{root}/compared", *FLEET_FLAGS, "--algorithms", "sihd"],
            ["report", f"{root}/out", *flags],
            ["report", f"{root}/compared", *flags],
        ):
            outcome = sihd(*command)
            assert outcome.code == 0, outcome.err
    for folder in ("out", "labels"):
        assert bucket.tables(folder) == files(tmp_path / folder)
    assert bucket.get("out/report.html") == (tmp_path / "out/report.html").read_bytes()
    monkeypatch.setattr(replay, "_publisher", lambda args: Mock(publish=list))
    assert "540 rows" in sihd("replay", f"{bucket.url}/in", "--topic", "projects/p/topics/t", *bucket.flags).out


def test_table_folders_are_known_from_above_and_from_inside(bucket, tmp_path):
    table = tmp_path / "lake/t"
    write_deltalake(table, small_fleet(windows=1), partition_by=["device"], configuration=WITH_VECTORS)
    DeltaTable(table).delete("id < 30")
    DeltaTable(table).create_checkpoint()
    delete_by_vector(table, last := actions(table, "add")[-1], [1, 2])
    for path in filter(Path.is_file, table.rglob("*")):
        bucket.put(str(path.relative_to(tmp_path)), path.read_bytes())
    for number, place in enumerate(("lake", f"lake/t/{Path(last['path']).parent}", f"lake/t/{last['path']}")):
        summary = run(f"{bucket.url}/{place}", tmp_path / f"far{number}", *FLEET_FLAGS, *bucket.flags)
        run(tmp_path / place, tmp_path / f"near{number}", *FLEET_FLAGS)
        assert files(tmp_path / f"far{number}") == files(tmp_path / f"near{number}")
        assert number or summary["rows_in"] == 180 - 30 - 2
    for key in ("ice/metadata/v1.metadata.json", "ice/data/a.parquet"):
        bucket.put(key, b"{}")
    for place in ("ice", "ice/data", "ice/d*/*.parquet", "ice/data/a.parquet"):
        outcome = sihd("run", "--input", f"{bucket.url}/{place}", "--output", tmp_path / "out", *bucket.flags)
        assert outcome.code == 1 and "ice is an Apache Iceberg table" in outcome.err


def test_compacting_and_redoing_inside_a_joined_day(bucket, source, tmp_path):
    def backfill(root, flags, start, end):
        range_ = ["--start", f"2026-01-01T00:{start}0", "--end", f"2026-01-01T00:{end}0"]
        return ["backfill", "--input", source, "--output", f"{root}/out", *range_, *FLEET_FLAGS, *flags]

    for step in (
        lambda root, flags: backfill(root, flags, 0, 2),
        lambda root, flags: ["compact", f"{root}/out", *flags],
        lambda root, flags: backfill(root, flags, 2, 3),
        lambda root, flags: ["compact", f"{root}/out", *flags],
        lambda root, flags: ["report", f"{root}/out", *flags],
        lambda root, flags: backfill(root, flags, 1, 2),
        lambda root, flags: ["compact", f"{root}/out", *flags],
    ):
        for outcome in (sihd(*step(tmp_path, [])), sihd(*step(bucket.url, bucket.flags))):
            assert outcome.code == 0, outcome.err
        assert bucket.tables("out") == files(tmp_path / "out")
    assert len(bucket.names("out/assignments/")) == 2
    assert bucket.get("out/report.html") == (tmp_path / "out/report.html").read_bytes()
    assert not bucket.names("out/_sihd/switch/") + bucket.names("out/_sihd/leases/")


@pytest.mark.parametrize("deleted", [0, 1, 3])
def test_a_killed_compaction_is_finished_once_its_lease_has_run_out(bucket, source, tmp_path, monkeypatch, deleted):
    def die(folder, names):
        names = list(names)
        if any(name.startswith("assignments/") for name in names):
            delete(folder, names[:deleted])
            raise KeyboardInterrupt
        delete(folder, names)

    delete, url = Folder.delete, f"{bucket.url}/out"
    run(source, url, *FLEET_FLAGS, *bucket.flags), run(source, tmp_path / "out", *FLEET_FLAGS)
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "delete", die)
        assert sihd("compact", url, *bucket.flags).code == 130
    bucket.put("out/_sihd/leases/killed", b"0")
    assert sihd("report", url, *bucket.flags).code == sihd("report", tmp_path / "out").code == 0
    assert bucket.get("out/report.html") == (tmp_path / "out/report.html").read_bytes()
    monkeypatch.setattr(turns, "LEASE_SECONDS", 0.3)
    outcome = sihd("compact", url, *bucket.flags)
    assert outcome.code == sihd("compact", tmp_path / "out").code == 0 and "waiting" in outcome.err
    assert bucket.tables("out") == files(tmp_path / "out")


def test_a_lease_that_is_renewed_is_waited_for(s3, monkeypatch):
    def take_turn(name):
        with turns.turn(Folder(s3.url)):
            order.append(name)
            time.sleep(5 * (len(order) == 1))
            order.append(name)

    order = []
    monkeypatch.setattr(turns, "LEASE_SECONDS", 3)
    with using_flags(s3.flags), ThreadPoolExecutor(2) as pool:
        list(pool.map(take_turn, "ab"))
    assert "".join(order) in ("aabb", "bbaa")


def test_demo(s3):
    assert sihd("demo", "--output", f"{s3.url}/demo", *s3.flags).code == 0
    assert "demo/report.html" in s3.names()


def test_backfills_continue_and_repeat(bucket, source, tmp_path):
    def backfill(start, end):
        range_ = ["--start", f"2026-01-01T00:{start}0", "--end", f"2026-01-01T00:{end}0"]
        places = ["--input", f"{bucket.url}/in", "--output", f"{bucket.url}/out", *bucket.flags]
        return sihd("backfill", *places, *range_, *FLEET_FLAGS).summary["status"]

    assert [backfill(0, 2), backfill(2, 3), backfill(2, 3)] == ["done", "done", "unchanged"]
    run(source, tmp_path / "out", *FLEET_FLAGS)
    assert bucket.tables("out") == files(tmp_path / "out")


def test_a_run_replaces_another_only_once_it_is_complete(bucket, source, tmp_path, monkeypatch):
    def again(*flags):
        return sihd("run", "--input", source, "--output", f"{bucket.url}/out", *KEYS, *bucket.flags, *flags)

    assert again("--window", "15m").code == 0
    keys, old = bucket.names(), bucket.tables("out")
    with monkeypatch.context() as patch:
        patch.setattr("sihd.pipelines.ledger.Ledger.record", Mock(side_effect=OSError("the network is down")))
        assert again("--window", "30m").code == 1
    assert (bucket.names(), bucket.tables("out")) == (keys, old)

    copy = Folder.copy_from

    def cut_short(folder, other, names):
        copy(folder, other, names[:3])
        if names[3:]:
            raise OSError("the network is down")

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "copy_from", cut_short)
        assert again("--window", "30m").code == 1
    assert "unfinished" in sihd("report", f"{bucket.url}/out", *bucket.flags).err
    assert b"540 rows" in bucket.get("out/report.html")
    assert again("--window", "30m", "--input", tmp_path / "nowhere").code == 1  # any writer ends the swap
    run(source, tmp_path / "out", *KEYS, "--window", "30m")
    assert (bucket.tables("out"), bucket.names("out/_sihd/next")) == (files(tmp_path / "out"), [])


@pytest.mark.skipif(not local.CAN_FORK, reason="workers are forked only on Linux")
def test_forked_workers_use_the_endpoint(s3, tmp_path):
    source = saved(small_fleet(windows=3), tmp_path / "in.parquet")
    forking = (
        "import sihd.runners.local.engine as e; e._FORK_BYTES, e.CORES = 0, 2; import sihd.pipelines.__main__ as m"
    )
    flags = ["--input", source, "--output", f"{s3.url}/out", *FLEET_FLAGS, "--slice_mb", "0.01", *s3.flags]
    subprocess.run([sys.executable, "-c", f"{forking}; m.main()", "run", *flags], check=True)
    run(source, tmp_path / "out", *FLEET_FLAGS)
    assert s3.tables("out") == files(tmp_path / "out")


def test_a_worker_that_gets_only_the_folder_uses_the_endpoint(s3):
    """As a Flink operator does."""
    from sihd.transforms.io.storage import using_flags

    with using_flags(s3.flags):
        (folder := Folder(f"{s3.url}/out")).write("a", b"1")
        sent = pickle.dumps(folder)
    code = "import pickle, sys; folder = pickle.load(sys.stdin.buffer); folder.write('b', folder.read('a'))"
    subprocess.run([sys.executable, "-c", code], input=sent, check=True)
    assert s3.get("out/b") == b"1"


def test_flink_uses_the_endpoint(s3, tmp_path):
    pytest.importorskip("pyflink", reason="run `make test-stores-flink`")
    source = saved(small_fleet(windows=2), tmp_path / "in.parquet")
    s3.put("in/a.parquet", source.read_bytes())
    for start in (0, 1):  # the second reads saved states
        flags = ["--input", f"{s3.url}/in", "--output", f"{s3.url}/out", *FLEET_FLAGS, *s3.flags, "--runner", "PyFlink"]
        flags += ["--start", f"2026-01-01T00:{start}0", "--end", f"2026-01-01T00:{start + 1}0", "--parallelism", "1"]
        subprocess.run([sys.executable, "-m", "sihd.pipelines", "backfill", *flags], check=True)
    run(source, tmp_path / "out", *FLEET_FLAGS)
    assert s3.tables("out") == files(tmp_path / "out")


def test_a_missing_bucket_is_one_line(s3, tmp_path):
    flags = ["--input", saved(small_fleet(windows=1), tmp_path / "in.parquet"), "--output", "s3://nowhere/out"]
    command = [sys.executable, "-m", "sihd.pipelines", "run", *flags, *s3.flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n"), "NoSuchBucket" in done.stderr) == (1, 1, True), done.stderr


NAMES = [
    "g/top.csv",
    "g/a/b.csv",
    "g/a/b/c.txt",
    "g/_tmp/d.csv",
    "h/day1/e.csv",
    "h/day2.csv",
    "h/f.csv",
    "h [1]/i.csv",
]
GLOBS = {
    "g/**/*.csv": ["a/b.csv", "top.csv"],
    "g/*.csv": ["top.csv"],
    "g/**": ["a/b.csv", "a/b/c.txt", "top.csv"],
    "g/**/b": ["a/b/c.txt"],
    "h/day*": ["day1/e.csv", "day2.csv"],
    "h/day[!2]/": ["day1/e.csv"],
    "?/*/?.csv": ["g/a/b.csv", "h/day1/e.csv"],
    "h": ["day1/e.csv", "day2.csv", "f.csv"],
    "h [1]": ["i.csv"],
    "g/_tmp/d.csv": ["d.csv"],
}


def test_a_glob_finds_what_it_finds_on_a_disk(bucket, tmp_path, monkeypatch):
    for name in NAMES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x\n1\n")
        bucket.put(name, b"x\n1\n")
    found = []
    monkeypatch.setattr(replay, "main", lambda args: found.append([file.name for file in find_files(args.file)]))
    for root in (tmp_path, bucket.url):
        for glob, names in GLOBS.items():
            assert sihd("replay", f"{root}/{glob}", "--topic", "none", *bucket.flags).code == 0
            assert found.pop() == names, glob
