import json
import shutil
from collections import Counter

import pandas as pd
import pytest
from apache_beam.internal import pickler
from support import FLEET_FLAGS, check_incidents, files, read, run, saved, sihd, small_fleet, troubled_fleet

from sihd.common.errors import FolderBusy
from sihd.pipelines import range_inputs
from sihd.pipelines.ledger import Ledger
from sihd.runners.engine import Reader


def at(minutes):
    return (pd.Timestamp("2026-01-01") + pd.Timedelta(minutes=minutes)).isoformat()


def backfill(source, output, start, end, *flags):
    range_ = ["--start", at(start), "--end", at(end)]
    return sihd("backfill", "--input", source, "--output", output, *range_, *FLEET_FLAGS, "--emit", "imputed", *flags)


def save_by_window(rows, folder):
    for start, window in rows.groupby(rows["at"].dt.floor("10min")):
        saved(window, folder / f"{start:%M}.parquet")
    return folder


def stamps(output):
    return {path: path.stat().st_mtime_ns for path in output.glob("[!_]*/*")}


@pytest.fixture(scope="module")
def rows():
    rows = small_fleet().to_pandas()
    rows.loc[[5, 700], rows.columns[4:]] = None  # rejected, with a time
    return rows


@pytest.fixture(scope="module")
def whole(rows, tmp_path_factory):
    """The output of one backfill over the whole hour."""
    folder = tmp_path_factory.mktemp("whole")
    assert backfill(save_by_window(rows, folder / "in"), folder / "out", 0, 60).summary["rejected"] == 2
    return files(folder / "out")


@pytest.fixture
def source(rows, tmp_path):
    return save_by_window(rows, tmp_path / "in")


@pytest.fixture
def thirds(source, tmp_path):
    for start in (0, 20, 40):
        assert backfill(source, tmp_path / "out", start, start + 20).summary["rows_in"] == 360
    return tmp_path / "out"


def test_consecutive_ranges_give_the_output_of_one(thirds, whole):
    assert files(thirds) == whole


def test_running_again_changes_nothing(source, thirds):
    before = stamps(thirds)
    assert backfill(source, thirds, 20, 40).summary["status"] == "unchanged"
    (source / "20.parquet").touch()
    summary = backfill(source, thirds, 20, 40).summary
    assert (summary["status"], summary["later_redone"]) == ("done", [])
    assert any("later windows stand" in note for note in summary["notes"])
    assert backfill(source, thirds, 10, 50).summary["rows_in"] == 720
    assert stamps(thirds) == before


@pytest.mark.parametrize("keep_states", [1, 14])
def test_redoing_a_range_replaces_it_and_what_follows_from_it(rows, source, thirds, tmp_path, keep_states):
    assert backfill(source, thirds, 40, 60, "--keep_states", keep_states).code == 0
    earlier = {path: stamp for path, stamp in stamps(thirds).items() if path.name < "20260101T003"}
    (source / "30.parquet").unlink()
    summary = backfill(source, thirds, 30, 50).summary
    assert summary["later_redone"] == [{"start": f"{at(50)}+00:00", "end": f"{at(60)}+00:00"}]
    assert backfill(source, tmp_path / "fresh", 0, 60).code == 0
    assert files(thirds) == files(tmp_path / "fresh")
    assert earlier.items() <= stamps(thirds).items()


def test_alerts_are_those_of_one_run_through_parts_and_redone_ranges(tmp_path):
    source, out = saved(troubled_fleet(), tmp_path / "in.parquet"), tmp_path / "out"
    once, expected = run(source, tmp_path / "run", *FLEET_FLAGS), files(tmp_path / "run", ["alerts"])
    alerts = read(tmp_path / "run", "alerts")
    check_incidents(alerts)
    assert once["alerts_opened"] == (alerts["state"] == "opened").sum()
    assert "2026-01-01 00:43:00  pump-1 resumed sending" in once["latest_alerts"]
    parts = [backfill(source, out, *range_).summary for range_ in ((0, 30), (30, 40), (40, 60))]
    assert files(out, ["alerts"]) == expected
    assert sum(part["alerts_closed"] for part in parts) == once["alerts_closed"] == len(alerts) - once["alerts_opened"]

    assert backfill(source, out, 30, 40, "--sensitivity", 1e-6).summary["status"] == "done"
    assert read(out, "alerts").query("kind == 'unusual' and source == 'pump-2'").empty
    assert backfill(source, out, 30, 40).summary["later_redone"]
    assert files(out, ["alerts"]) == expected


def test_a_redo_stops_before_it_would_lose_later_windows(source, thirds, whole):
    (source / "50.parquet").unlink()
    outcome = backfill(source, thirds, 20, 40)
    assert (outcome.code, "hold 360 rows" in outcome.err) == (1, True)
    assert files(thirds) == whole
    assert backfill(source, thirds, 20, 60).summary["rows_in"] == 540


def test_changed_settings_gaps_and_cut_windows_are_explained(source, tmp_path):
    output = tmp_path / "out"
    assert backfill(source, output, 0, 20).code == 0
    for arguments, cause in [
        ((20, 40, "--seed", 1), "--seed was 0, now 1"),
        ((30, 40), f"gap from {at(20)}+00:00 to {at(30)}+00:00"),
        ((20, 35), "cut a window"),
        ((20, 20), "after --start"),
    ]:
        outcome = backfill(source, output, *arguments)
        assert (outcome.code, cause in outcome.err) == (2, True), outcome.err
    assert "would replace" in sihd("run", "--input", source, "--output", output).err
    assert backfill(source, output, 30, 40, "--allow_gap").code == 0


def test_filling_a_gap_later_gives_the_output_of_one_run(source, tmp_path, whole):
    for arguments in [(20, 30), (40, 60, "--allow_gap"), (30, 40), (0, 20)]:
        assert backfill(source, tmp_path / "out", *arguments).code == 0
    assert files(tmp_path / "out") == whole


def test_a_redo_may_leave_an_empty_piece_of_a_range_but_not_be_empty(source, tmp_path, whole):
    assert backfill(source, tmp_path / "out", -20, 80).code == 0
    assert backfill(source, tmp_path / "out", 0, 60).code == 0
    assert "no usable row" in backfill(source, tmp_path / "out", 80, 90).err
    assert files(tmp_path / "out") == whole


def test_a_second_writer_is_turned_away(source, tmp_path):
    with Ledger.writing(str(tmp_path / "out")):
        outcome = backfill(source, tmp_path / "out", 0, 20)
    assert (outcome.code, "another sihd" in outcome.err) == (4, True)


def test_without_a_lock_the_slower_writer_cannot_commit(source, tmp_path):
    slower = Ledger(str(tmp_path / "out"))
    assert backfill(source, tmp_path / "out", 0, 20).code == 0
    with pytest.raises(FolderBusy):
        slower.commit()


def test_too_many_rejects_fail_every_time_but_lose_nothing(source, tmp_path):
    for _ in range(2):
        outcome = backfill(source, tmp_path / "out", 0, 10, "--max_rejected", 0.001)
        assert (outcome.code, json.loads(outcome.out)["rejected"]) == (3, 1)
    assert len(read(tmp_path / "out", "assignments")) + len(read(tmp_path / "out", "rejected")) == 180


def test_a_record_without_a_time_is_rejected_once_and_forgotten_once_mended(rows, tmp_path):
    text = rows.head(360).dropna(how="all", subset=rows.columns[4:]).to_csv(index=False)
    source, output = tmp_path / "in.csv", tmp_path / "out"
    source.write_text(text.replace("2026-01-01 00:00:00+00:00", "never", 1))
    for start in (0, 10):
        assert backfill(source, output, start, start + 10).code == 0
    assert len(read(output, "rejected")) == 1
    source.write_text(text)
    assert backfill(source, output, 0, 20).code == 0
    assert (len(read(output, "rejected")), len(read(output, "assignments"))) == (0, 359)


def test_a_moved_folder_continues_and_a_damaged_one_says_so(source, tmp_path, whole):
    assert backfill(source, tmp_path / "old", 0, 20).code == 0
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    for path in (tmp_path / "old/_sihd/state").glob("*.states"):
        path.write_bytes(path.read_bytes()[::-1])
    assert "is damaged" in backfill(source, tmp_path / "old", 20, 60).err
    assert backfill(source, tmp_path / "new", 20, 60).code == 0
    assert files(tmp_path / "new") == whole


def test_silent_sources_expire(rows, tmp_path):
    rows = rows[(rows["device"] != "pump-1") | (rows["at"] < "2026-01-01T00:10Z")]
    assert backfill(saved(rows, tmp_path / "in.parquet"), tmp_path / "out", 0, 60, "--expire_after", 3).code == 0
    assert set(Ledger(str(tmp_path / "out")).latest().sources) == {"pump-2", "pump-3"}


@pytest.mark.parametrize(("room", "later_reads"), [(1 << 30, (1, 1)), (0, (3, 5))])
def test_later_ranges_read_a_shared_input_once(rows, source, thirds, tmp_path, monkeypatch, room, later_reads):
    """With no room to keep its rows, each range reads its own files for the check and the redo, and the undated one."""
    call, reads = Reader.__call__, Counter()

    def counting(reader, file, counts=None):
        reads[file.name] += reader.start > pd.Timestamp(at(0)).value // 1000
        return call(reader, file, counts)

    monkeypatch.setattr(Reader, "__call__", counting)
    monkeypatch.setattr(range_inputs, "_KEPT_BYTES", room)
    saved(rows[:170], source / "00.parquet")
    saved(rows[:2].assign(at=rows["at"][:2].where(rows.index[:2] < 0)), source / "undated.parquet")
    assert len(backfill(source, thirds, 0, 20).summary["later_redone"]) == 2
    assert (reads["50.parquet"], reads["undated.parquet"]) == later_reads
    assert [span.counts["rejected"] for span in Ledger(str(thirds)).spans] == [3, 3, 2]
    assert backfill(source, tmp_path / "anew", 0, 60).code == 0
    assert files(thirds) == files(tmp_path / "anew")


def test_a_clusters_workers_get_a_plain_reader(source, thirds):
    ledger = Ledger(str(thirds))
    inputs = range_inputs.RangeInputs(ledger.settings, ledger.folder)
    inputs.expect(ledger.spans)
    file, reader = inputs.files(ledger.spans[1])[0], inputs.reader(ledger.spans[1])
    sent = pickler.loads(pickler.dumps(reader))
    assert type(sent) is Reader and sum(map(len, sent(file))) == sum(map(len, reader(file))) == 180
