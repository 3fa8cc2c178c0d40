"""Long form through whole jobs."""

import json

import pytest
from support import read, run, sihd

FLAGS = ["--source_column=device", "--time_column=at", "--sensor_column=name", "--value_column=value", "--window=1h"]


def save(folder, *files):
    folder.mkdir()
    for number, lines in enumerate(files):
        (folder / f"{number}.csv").write_text("\n".join(["device,at,name,value", *lines]))
    return folder


def displaced(output):
    rejected = read(output, "rejected")
    assert rejected.reason.str.startswith("displaced").all() and rejected.time.notna().all()
    records = map(json.loads, rejected.record)
    return {(origin, r["sensor"], r["value"]) for origin, r in zip(rejected.origin, records, strict=True)}


def test_the_lesser_of_two_readings_is_rejected_with_its_line(tmp_path):
    lines = ["a,1,x,0.1", "a,1,y,ERR", "a,1,x,5", "a,1,y,2", "a,1,m,idle", "a,1,m,run", "a,1,x,5", "a,2,x,3"]
    summary = run(save(tmp_path / "in", lines), tmp_path / "out", *FLAGS, "--emit=imputed", "--max_rejected=1")
    assert [summary[count] for count in ("rows_in", "assigned", "rejected", "joined")] == [6, 2, 3, 1]
    assert displaced(tmp_path / "out") == {("0.csv:2", "x", 0.1), ("0.csv:3", "y", "ERR"), ("0.csv:6", "m", "idle")}
    assert read(tmp_path / "out", "imputed").loc[0, ["x", "y", "m"]].tolist() == [5, 2, "run"]


def test_counts_add_up_when_files_displace_each_others_readings(tmp_path):
    source = save(tmp_path / "in", ["a,1,x,1", "a,1,y,4", "a,1,z,5"], ["a,1,x,2", "a,1,y,3", "a,1,z,6"])
    summary = run(source, tmp_path / "out", *FLAGS, "--max_rejected=1")
    assert [summary[count] for count in ("rows_in", "assigned", "rejected", "joined")] == [4, 1, 3, 0]
    assert {reading[1:] for reading in displaced(tmp_path / "out")} == {("x", 1), ("y", 3), ("z", 5)}
    places = ["--state", tmp_path / "out", "--input", source, "--output", tmp_path / "new"]
    labelled = sihd("assign", "--json", *places, "--max_rejected=1")
    assert labelled.summary["assigned"] == 1
    assert displaced(tmp_path / "new") == displaced(tmp_path / "out")


@pytest.mark.parametrize("lag", [0, 0.01])
def test_a_note_says_when_times_keep_readings_apart(tmp_path, lag):
    lines = [f"a,{row + lag * sensor},s{sensor},{row % 7}.5" for row in range(20) for sensor in range(3)]
    notes = run(save(tmp_path / "in", lines), tmp_path / "out", *FLAGS)["notes"]
    assert ["--resample" in note for note in notes] == [True] * bool(lag)
