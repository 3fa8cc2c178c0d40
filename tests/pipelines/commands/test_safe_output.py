"""Good output is never replaced by less, and no input is skipped in silence."""

import errno
import os
import shutil
import sys
from pathlib import Path
from threading import Lock
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pytest
from support import FLEET_FLAGS, KEYS, files, read, run, saved, sihd, small_fleet

from sihd.pipelines.ledger import Ledger
from sihd.transforms.io.folder import Folder
from sihd.transforms.io.readers import columnar
from sihd.transforms.io.readers.files import find_files
from sihd.transforms.stages.source import SourceStage

FULL = OSError(errno.ENOSPC, "No space left on device")
RANGE = ["--start", "2026-01-01", "--end", "2026-01-01T00:20"]


@pytest.fixture(scope="module")
def rows():
    return small_fleet(windows=2).to_pandas()


@pytest.fixture(scope="module")
def made(rows, tmp_path_factory):
    """An input, and the output of each command in a folder of that name."""
    folder = tmp_path_factory.mktemp("made")
    saved(rows, folder / "in/a.parquet")
    for command in ("run", "backfill", "assign"):
        assert call(command, folder, folder / "in").code == 0
    return folder


@pytest.fixture
def here(made, tmp_path):
    return shutil.copytree(made, tmp_path / "here")


def call(command, folder, source, *flags):
    own = {"run": FLEET_FLAGS, "backfill": [*FLEET_FLAGS, *RANGE], "assign": ["--state", folder / "run"]}
    return sihd(command, "--input", source, "--output", folder / command, *own[command], *flags)


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "lock"}


@pytest.mark.parametrize("command", ["run", "backfill", "assign"])
def test_mostly_rejected_input_replaces_nothing(rows, here, command):
    before = files(here / command)
    bad = saved(rows.assign(device=rows["device"].where(rows.index % 50 == 0)), here / "bad.parquet")
    outcome = call(command, here, bad)
    assert (outcome.code, files(here / command)) == (3, before)
    rejects = Path(outcome.err.rpartition("see ")[2].strip())
    assert read(rejects.parent, rejects.name)["reason"].tolist() == ["no source in device"] * 352
    assert call(command, here, bad, "--max_rejected", 1).code == 0
    assert (len(read(here / command, "assignments")), rejects.exists()) == (8, False)


def test_a_first_run_with_too_many_rejects_has_nothing_to_keep(rows, tmp_path):
    bad = saved(rows.assign(device=rows["device"].where(rows.index % 2 == 0)), tmp_path / "bad.parquet")
    assert call("run", tmp_path, bad).code == 3
    assert len(read(tmp_path / "run", "assignments")) == len(read(tmp_path / "run", "rejected")) == 180


def test_a_redo_does_not_replace_later_windows_whose_input_has_gone_bad(rows, tmp_path):
    def backfill(start, end):
        range_ = ["--start", f"2026-01-01T00:{start}0", "--end", f"2026-01-01T00:{end}0"]
        return sihd("backfill", "--input", tmp_path / "in.parquet", "--output", tmp_path / "out", *FLEET_FLAGS, *range_)

    saved(rows, tmp_path / "in.parquet")
    assert [backfill(0, 1).code, backfill(1, 2).code] == [0, 0]
    before = files(tmp_path / "out")
    saved(rows.assign(device=rows["device"].where(rows.index < 190))[1:], tmp_path / "in.parquet")
    assert (backfill(0, 1).code, files(tmp_path / "out")) == (1, before)


@pytest.mark.parametrize("command", ["run", "backfill", "assign"])
def test_input_with_no_feature_is_an_error(rows, here, command):
    before = files(here / command)
    words = rows[["device", "at", "id", "mode"]].assign(remark=[f"remark {row} of the day" for row in rows.index])
    outcome = call(command, here, saved(words, here / "words.parquet"))
    assert (outcome.code, files(here / command)) == (1, before)
    assert "no column is a usable feature" in outcome.err
    assert ("none of the clusters" if command == "assign" else "remark") in outcome.err


@pytest.mark.parametrize("command", ["run", "backfill"])
@pytest.mark.parametrize(
    ("cell", "why"), [("ERR", "load has held only a status"), ("on", "load never changes"), (0.0, "load never changes")]
)
def test_input_that_never_changes_replaces_nothing(rows, here, command, cell, why):
    before = files(here / command)
    stuck = rows[["device", "at", "id", "mode"]].assign(load=cell, speed=cell, tick=rows.groupby("device").cumcount())
    stuck["speed"] = stuck["speed"].where(rows.index % 3 == 0)
    outcome = call(command, here, saved(stuck, here / "stuck.parquet"))
    assert (outcome.code, files(here / command)) == (1, before)
    assert "tick is a row counter, so it is not a feature" in outcome.err and why in outcome.err


@pytest.mark.parametrize("change", ["one cell", "by source", "by category"])
def test_any_variation_is_enough(rows, here, change):
    load = {"one cell": 1.0 * (rows.index == 7), "by source": rows["device"].factorize()[0] / 2}.get(change)
    table = rows[["device", "at", "id", "mode"]].assign(load=rows["device"] if load is None else load)
    assert [call(command, here, saved(table, here / "a.parquet")).code for command in ("run", "backfill")] == [0, 0]


def test_rows_that_are_alike_can_be_labelled(rows, here):
    assert call("assign", here, saved(rows.iloc[[0, 0]].assign(id=[1, 2]), here / "alike.parquet")).code == 0


@pytest.mark.parametrize(("error", "code"), [(FULL, 1), (KeyboardInterrupt(), 130)])
def test_a_failed_run_leaves_no_trace(here, monkeypatch, error, code):
    before = everything(here)
    monkeypatch.setattr(Ledger, "record", Mock(side_effect=error))  # once the first window is written
    for output in ("run", "new"):
        flags = [*FLEET_FLAGS, "--seed", 1, "--slice_mb", 0.001]
        assert sihd("run", "--input", here / "in", "--output", here / output, *flags).code == code
    assert (everything(here), (here / "new").exists()) == (before, False)


@pytest.mark.parametrize("has_links", [sys.platform == "linux", False])
def test_whenever_a_run_is_killed_one_output_is_whole(here, tmp_path, monkeypatch, has_links):
    """A copy of the folder before each change to it is what a kill at that moment would leave."""
    output, stops, busy = here / "run", [], Lock()
    (output / "assignments/_notes.txt").write_text("mine")
    old = files(output)

    def copying(change):
        def changed(*args, **options):
            if busy.acquire(blocking=False):  # the copy makes links too
                stops.append(shutil.copytree(output, tmp_path / str(len(stops)), symlinks=True))
                busy.release()
            return change(*args, **options)

        return changed

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "remove", "symlink", "readlink"):
            patch.setattr(os, name, copying(getattr(os, name)))
        for name in () if has_links else ("link", "symlink"):
            patch.setattr(os, name, Mock(side_effect=OSError(errno.EPERM, "Operation not permitted")))
        run(here / "in", output, *KEYS, "--window", "20m", "--emit", "imputed")
    new = files(output)
    assert (len(stops) > 10, new["assignments/_notes.txt"]) == (True, b"mine")
    for stop in stops:
        assert files(stop) in (old, new) or not has_links
        with Ledger.writing(str(stop)):  # any writer ends a swap
            assert files(stop) in (old, new)


def test_the_report_says_when_a_folder_is_unfinished(here, monkeypatch):
    def report(name):
        outcome = sihd("report", here / name)
        assert outcome.code == 0, outcome.err
        return "unfinished" in outcome.err, "is unfinished" in (here / name / "report.html").read_text()

    assert report("backfill") == report("run") == (False, False)
    shutil.rmtree(here / "backfill")
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "record", Mock(side_effect=FULL))
        assert call("backfill", here, here / "in", "--slice_mb", 0.001).code == 1
    assert report("backfill") == (True, True)
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "copy_from", Mock(side_effect=FULL))
        assert call("run", here, here / "in", "--window", "20m").code == 1
    assert report("run") == (True, True)
    assert "1 window in" in call("assign", here, here / "in").out  # the new run's settings


@pytest.mark.parametrize("pattern", ["in", "in/**/*.parquet", "in/*"])
@pytest.mark.parametrize("fault", ["folder", "link", "b.parquet", "b.arrow", "b.csv.gz", "b.csv", "b.jsonl"])
def test_input_that_cannot_be_read_is_an_error(here, monkeypatch, pattern, fault):
    before, bad = files(here / "backfill"), here / "in" / fault
    if fault == "folder":
        bad.mkdir()
        listdir = os.listdir

        def refusing(path):  # permissions do not bind root
            if str(path) == str(bad):
                raise PermissionError(errno.EACCES, "Permission denied", str(bad))
            return listdir(path)

        monkeypatch.setattr(os, "listdir", refusing)
    elif fault == "link":
        bad.symlink_to(here / "unmounted")
    else:
        bad.touch()
    outcome = call("backfill", here, here / pattern)
    is_covered = not (pattern.endswith(".parquet") and fault not in ("folder", "link", "b.parquet"))
    assert (outcome.code, fault in outcome.err) == ((1, True) if is_covered else (0, False))
    assert files(here / "backfill") == before


def test_hidden_names_and_links_that_lead_back_up_do_no_harm(here):
    (here / "in/.#lock").symlink_to("nowhere")
    (here / "in/again").symlink_to(here / "in")
    assert [file.name for file in find_files(str(here / "in"))] == ["a.parquet"]


@pytest.mark.parametrize(
    ("owner", "name", "allocate"),
    [
        (SourceStage, "advance", lambda *_: np.empty(1 << 60, np.uint8)),
        (SourceStage, "advance", lambda *_: pa.allocate_buffer(1 << 60)),
        (columnar, "parquet_batches", lambda *_: pa.allocate_buffer(1 << 60)),
    ],
)
def test_lack_of_memory_is_one_line(here, monkeypatch, owner, name, allocate):
    before = files(here / "run")
    monkeypatch.setattr(owner, name, allocate)
    outcome = call("run", here, here / "in")
    assert (outcome.code, outcome.err.count("\n"), "memory ran out" in outcome.err) == (1, 1, True)
    assert files(here / "run") == before


def test_no_text_of_the_input_commands_the_terminal(rows, tmp_path):
    evil = "\x1b]0;title\x07\x1b[2J\x9b\u202e"
    source = saved(rows.assign(**{f"remark{evil}": [f"a b {row}" for row in rows.index]}), tmp_path / f"{evil}.parquet")
    outcomes = [
        call("run", tmp_path / evil, source),
        call("backfill", tmp_path / evil, source),
        call("run", tmp_path, source, "--source_column", "nothing"),
        sihd("report", tmp_path / evil / "run"),
        sihd("compare", "--input", source, *FLEET_FLAGS, "--algorithms", "sihd"),
    ]
    for outcome in outcomes:
        text = outcome.out + outcome.err
        assert (r"\x1b]0;title\x07" in text, text.replace("\n", "").isprintable()) == (True, True), text
