"""Compacting changes a folder's files, and never its rows. DuckDB and Arrow stand for its readers."""

import os
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from unittest.mock import Mock

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest
from support import FIXTURES, KEYS, TABLES, files, go_on, read, run, saved, sihd, small_fleet

from sihd.pipelines import compaction, regroup
from sihd.pipelines.commands.backfill import Backfill
from sihd.pipelines.ledger import DATAFLOW_STREAM, KAFKA_STREAM, Ledger
from sihd.transforms.io import joined
from sihd.transforms.io.folder import Folder
from sihd.transforms.io.joined import Pieces
from sihd.transforms.io.tables import SCHEMAS

pytestmark = pytest.mark.long

# The day ends in Kolkata at 18:30 UTC, after the third of six windows.
START = pd.Timestamp("2026-01-01T18:00Z")
FLAGS = [*KEYS, "--window", "10m", "--time_zone", "Asia/Kolkata"]
DAYS = ["20260101T180000Z_20260101T182000Z.parquet", "20260101T183000Z_20260101T185000Z.parquet", "empty.parquet"]


def backfill(folder, first, stop, *flags):
    start, end = ((START + pd.Timedelta(minutes=10 * window)).isoformat() for window in (first, stop))
    places = ["--input", folder / "in.parquet", "--output", folder / "out"]
    return sihd("backfill", *places, "--start", start, "--end", end, *FLAGS, *flags).summary


def compact(output):
    return sihd("compact", output, "--json").summary


def rows_of(output, tables=TABLES):
    """As text, in which NaN equals itself."""
    present = [table for table in tables if Path(output, table).exists()]
    return {table: Counter(map(str, pq.read_table(Path(output, table)).to_pylist())) for table in present}


def names(output, table="assignments"):
    return sorted(os.listdir(output / table))


@pytest.fixture(scope="module")
def rows():
    rows = small_fleet().to_pandas()
    rows["at"] += pd.Timedelta(hours=18)
    rows.loc[[5, 200, 700], rows.columns[4:]] = None
    rows.loc[9, "at"] = None
    return rows


@pytest.fixture(scope="module")
def made(rows, tmp_path_factory):
    saved(rows, (folder := tmp_path_factory.mktemp("made")) / "in.parquet")
    assert [backfill(folder, first, first + 2)["status"] for first in (0, 2, 4)] == ["done"] * 3
    return folder


@pytest.fixture
def here(made, tmp_path):
    return shutil.copytree(made, tmp_path / "here")


@pytest.fixture
def out(here):
    return here / "out"


def test_each_local_day_becomes_one_file_with_the_same_rows(made, out, monkeypatch):
    monkeypatch.setattr(joined, "_BATCH_ROWS", 70)  # so that pieces, batches and row groups all end apart
    monkeypatch.setattr(regroup, "_ROW_GROUP_BYTES", 30_000)
    (out / "assignments/.mine").write_text("kept")
    assert compact(out)["joined"] > 18
    assert names(out) == [".mine", *DAYS] and names(out, "diagnostics") == names(out, "clusters") == DAYS
    assert pq.read_metadata(out / "assignments" / DAYS[0]).num_row_groups > 1
    assert rows_of(out) == rows_of(made / "out")
    for table in ("assignments", "events", "rejected"):
        query = "from '{}/" + table + "/*.parquet' order by all"
        assert duckdb.sql(query.format(out)).df().equals(duckdb.sql(query.format(made / "out")).df())
        pieces = Pieces(Folder(str(out)), table)
        assert pieces.names == sorted(files(made / "out", [table]).keys() - {f"{table}/empty.parquet"})
        for name, found in [*pieces.read(pieces.names), *pieces.read(pieces.names[-2:])]:
            assert found.equals(pq.read_table(made / "out" / name))
    stamps = {path: path.stat().st_mtime_ns for path in out.glob("[!_]*/*")}
    assert compact(out) == {"joined": 0, "into": 0}
    assert stamps == {path: path.stat().st_mtime_ns for path in out.glob("[!_]*/*")}


def test_report_assign_and_the_summary_are_the_same(here, out):
    def results(name):
        assert sihd("assign", "--state", out, "--input", here / "in.parquet", "--output", here / name).code == 0
        assert sihd("report", out).code == 0
        return (out / "report.html").read_bytes(), files(here / name), backfill(here, 0, 2) | {"seconds": 0}

    backfill(here, 0, 2)  # from the copy of its input
    before = results("before")
    compact(out)
    assert results("after") == before


def test_a_range_inside_a_joined_day_is_redone(rows, here, out, tmp_path):
    compact(out)
    late = rows["at"] >= START + pd.Timedelta(minutes=40)
    mended = rows[~(late & (rows["at"] < START + pd.Timedelta(minutes=50)) & (rows["device"] == "pump-1"))]
    for folder in (here, tmp_path):
        saved(mended.drop(700), folder / "in.parquet")
    assert len(backfill(here, 3, 5)["later_redone"]) == 1
    backfill(tmp_path, 0, 6)
    assert rows_of(out) == rows_of(tmp_path / "out")
    compact(out), compact(tmp_path / "out")
    assert files(out) == files(tmp_path / "out")


def test_only_committed_windows_are_joined_beside_a_backfill(made, tmp_path, monkeypatch):
    record, seen = Ledger.record, []

    def compact_first(ledger, *args):
        compaction.compact(Ledger(ledger.folder.root))
        seen.append(len(Pieces(ledger.folder, "assignments").names) - len(list(out.glob("assignments/*_*"))))
        record(ledger, *args)

    out = tmp_path / "out"
    shutil.copy(made / "in.parquet", tmp_path)
    monkeypatch.setattr(Ledger, "record", compact_first)
    assert backfill(tmp_path, 0, 6, "--slice_mb", 0.01)["windows"] == len(seen) == 6
    assert DAYS[0] in names(out) and "20260101T185000Z.parquet" in names(out)
    assert rows_of(out) == rows_of(made / "out")
    compact(out)
    assert names(out) == DAYS


def test_compacting_waits_for_a_redo(rows, here, out, monkeypatch):
    redo, started = Backfill._redo, []

    def start_compacting(*args, **named):
        started.append(started[0] if started else pool.submit(compaction.compact, Ledger(str(out))))
        assert not wait(started, 0.05).done
        redo(*args, **named)

    monkeypatch.setattr(Backfill, "_redo", start_compacting)
    saved(rows.drop(750), here / "in.parquet")
    with ThreadPoolExecutor(1) as pool:
        backfill(here, 4, 6)
    assert started[0].result()["joined"] and names(out) == DAYS


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("change", ["join", "join more", "split"])
def test_a_kill_at_any_step_loses_nothing(out, tmp_path, monkeypatch, has_links, change):
    """A kill leaves the folder as it stands between two steps, so each such state is copied, and then checked."""
    for table in set(TABLES) - {"assignments", "imputed", "intervals"}:
        shutil.rmtree(out / table)
    shutil.rmtree(out / "_sihd/state")
    for name in names(out)[3:-1]:
        os.remove(out / "assignments" / name)
    expected, folder = sorted(read(out, "assignments")["id"]), Folder(str(out))
    if change != "join":
        regroup.FileGroup(folder, folder.list("assignments")[:2]).regroup(
            {"assignments/20260101T180000Z_20260101T181000Z.parquet": folder.list("assignments")[:2]}
        )
    states, is_copying = [], []

    def copying(call):
        def step(*args, **named):
            if not is_copying:
                is_copying.append(True)
                states.append(shutil.copytree(out, tmp_path / str(len(states)), symlinks=True))
                is_copying.clear()
            if not has_links and call.__name__ == "link":
                raise OSError("no links here")
            return call(*args, **named)

        return step

    with monkeypatch.context() as patch:
        for call in ("replace", "remove", "unlink", "symlink", "link"):
            patch.setattr(os, call, copying(getattr(os, call)))
        regroup.EarlierFiles(folder).take("0", "A") if change == "split" else compact(out)
    compact(out)
    assert len(states) > 5
    monkeypatch.setattr(Folder, "sync", Mock())
    for state in states:
        found = sorted(duckdb.sql(f"select id from '{state}/assignments/*.parquet'").fetchnumpy()["id"])
        assert found == sorted(pq.read_table(state / "assignments")["id"].to_pylist())
        assert (found if has_links else sorted(set(found))) == expected
        pieces = Pieces(Folder(str(state)), "assignments")
        assert sorted(cell for table in pieces.tables(pieces.names) for cell in table["id"].to_pylist()) == expected
        compaction.compact(Ledger(str(state)))
        assert names(state) == names(out) and pq.read_table(state / "assignments") == pq.read_table(out / "assignments")
        assert not any(path.is_symlink() for path in state.rglob("*")) and not (state / "_sihd/switch").exists()


def test_a_reader_follows_pieces_that_move(made, out):
    folder = Folder(str(out))
    for move in (lambda: compact(out), lambda: regroup.EarlierFiles(folder).take("0", "A")):
        pieces, counted = (Pieces(folder, "assignments") for _ in range(2))
        move()
        assert sum(map(len, pieces.tables(pieces.names))) == counted.rows(counted.names) == 1076
    assert rows_of(out) == rows_of(made / "out")


def as_stream(out, job, recorded):
    """The windows were written half an hour apart, and the last commit came after the `recorded` one."""
    ledger = Ledger(str(out))
    span, ledger.job = ledger.spans[0], job
    span.reached, span.start, span.end, span.digest, ledger.spans = span.start + 5, None, None, None, [span]
    ledger.commit()
    for place, name in enumerate(names(out)[:-1]):
        for path in out.glob(f"*/{name[:16]}*"):
            os.utime(path, (0, 1800 * place + 1))
    os.utime(out / span.checkpoint, (0, 1800 * recorded + 2))


@pytest.mark.parametrize(
    ("job", "recorded", "loose"), [("stream", 4, 1), (KAFKA_STREAM, 4, 1), (DATAFLOW_STREAM, 0, 3)]
)
def test_a_streams_latest_files_stay(made, out, job, recorded, loose):
    as_stream(out, job, recorded)
    compact(out)
    assert [name for name in names(out) if "_" not in name] == names(made / "out")[-1 - loose :]
    assert DAYS[0] in names(out) and rows_of(out) == rows_of(made / "out")


def test_a_late_row_waits_for_its_commit_and_then_joins_its_day(out):
    as_stream(out, "stream", 4)
    compact(out)
    day, *others = names(out, "rejected")
    late = saved(pq.read_table(out / "rejected" / others[0]), out / "rejected/20260101T180000Z-ff.parquet")
    assert compact(out)["joined"] == 0
    os.utime(late, (0, 0))
    assert compact(out) == {"joined": 2, "into": 1}
    assert names(out, "rejected") == [day, *others] and len(pq.read_table(out / "rejected" / day)) == 3


def test_a_window_that_is_written_again_counts_once(made, out):
    compact(out)
    shutil.copy(made / "out/assignments/20260101T181000Z.parquet", out / "assignments")
    pieces = Pieces(Folder(str(out)), "assignments")
    assert pieces.rows(pieces.names) == 1076
    compact(out)
    assert names(out) == DAYS and rows_of(out) == rows_of(made / "out")


def test_counted_windows_and_very_large_days(here, monkeypatch):
    monkeypatch.setattr(compaction, "COUNTED_WINDOWS", 4)
    monkeypatch.setattr(compaction, "_MOST_CELLS", 400 * len(SCHEMAS["assignments"]))
    run(here / "in.parquet", out := here / "counted", *KEYS, "--window", "180rows")
    before, plain = rows_of(out), files(out)
    compact(out)
    assert names(out, "clusters")[:2] == ["0000000000_0000000003.parquet", "0000000004_0000000005.parquet"]
    assert names(out)[:2] == ["0000000000_0000000001.parquet", "0000000002_0000000003-1.parquet"]
    assert rows_of(out) == before and compact(out)["joined"] == 0
    run(here / "in.parquet", out, *KEYS, "--window", "180rows")
    assert files(out) == plain


def test_a_folder_of_the_first_format_is_compacted_and_continued(tmp_path):
    stored, found = FIXTURES / "format-1", []
    for name in ("plain", "compacted"):
        out = shutil.copytree(stored / "output", tmp_path / name)
        if name == "compacted":
            assert compact(out)["joined"] and Ledger(str(out)).format > 1
            assert rows_of(out) == rows_of(stored / "output")
        assert go_on(stored, out).summary["assigned"] == 120
        assert len({pq.read_schema(path).remove_metadata() for path in out.glob("assignments/*")}) == 1
        found.append((rows_of(out), Pieces(Folder(str(out)), "assignments").names))
    assert found[0] == found[1]


def test_a_damaged_file_is_named_and_nothing_goes(out, tmp_path):
    (out / "assignments/20260101T181000Z.parquet").write_bytes(b"PAR1 and no more")
    before, outcome = files(out, ["assignments"]), sihd("compact", out)
    assert outcome.code == 1 and "assignments/20260101T181000Z.parquet" in outcome.err
    assert files(out, ["assignments"]) == before
    assert "not an output folder" in sihd("compact", tmp_path / "none").err
