import os
import re
import subprocess
import sys

import pytest
from sklearn.metrics import adjusted_rand_score
from support import FLEET_FLAGS, KEYS, files, read, run, saved, sihd, small_fleet

from sihd.pipelines.cli import COMMANDS, command_parser
from sihd.pipelines.fleet import fleet
from sihd.transforms.rows.windows import duration


@pytest.fixture
def source(tmp_path):
    return saved(small_fleet(windows=2), tmp_path / "in.parquet")


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (["--sorce_column", "device"], 2, "did you mean --source_column?"),
        (["--window", "10 fortnights"], 2, "10 fortnights"),
        (["--window", "1000"], 2, "1000rows"),
        (["--window", "10m"], 2, "--time_column"),
        (["--window", "0rows"], 2, "more than zero"),
        (["--window", "100rows", "--slide", "30rows"], 2, "does not divide"),
        (["--window", "100rows", "--half_life", "1h"], 2, "both be rows"),
        (["--clusters", "0"], 2, "--clusters"),
        (["--clusters", "many"], 2, "many"),
        (["--algorithm", "denstrem"], 2, "denstream"),
        (["--param", "radius"], 2, "key=value"),
        (["--emit", "everything"], 2, "imputed or intervals"),
        (["--runner", "DataflowRuner"], 2, "DataflowRunner"),
        (["--config", "nowhere.toml"], 2, "nowhere.toml"),
        (["second.parquet"], 2, "quotes"),
        (["--source_column", "devise"], 1, "did you mean 'device'?"),
        (["--input", "nowhere.csv"], 1, "nowhere.csv"),
        (["--time_column", "mode", "--window", "1h"], 1, "no usable row"),
    ],
)
def test_a_wrong_call_is_one_line_and_leaves_nothing(source, tmp_path, flags, code, cause):
    outcome = sihd("run", "--input", source, "--output", tmp_path / "out", *flags)
    assert outcome.code == code
    assert cause in outcome.err
    assert outcome.err.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_a_folder_that_holds_something_else_is_left_alone(source, tmp_path):
    thesis = tmp_path / "out/assignments/thesis.txt"
    thesis.parent.mkdir(parents=True)
    thesis.write_text("mine")
    for output in (tmp_path / "out", thesis):
        outcome = sihd("run", "--input", source, "--output", output)
        assert (outcome.code, "did not write" in outcome.err) == (2, True)
    assert [path for path in (tmp_path / "out").rglob("*") if path.is_file()] == [thesis]


def test_a_failed_run_keeps_the_earlier_output(source, tmp_path):
    run(source, tmp_path / "out", *FLEET_FLAGS)
    before = files(tmp_path / "out")
    assert sihd("run", "--input", source, "--output", tmp_path / "out", "--time_column", "mode").code == 1
    assert files(tmp_path / "out") == before


def test_flags_override_the_config_file(source, tmp_path):
    config = tmp_path / "job.toml"
    config.write_text(
        f"input = '{source}'\nsource_column = 'device'\ntime_column = 'at'\nignore_columns = ['mode', 'id']\n"
        "window = '1h'\nclusters = 2\njson = true\n"
    )
    summary = sihd("run", "--config", config, "--output", tmp_path / "out", "--window", "10m").summary
    assert (summary["windows"], summary["clusters"]) == (2, 2)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_leads_with_an_example(command):
    opening = command_parser(command).format_help().partition("options:")[0]
    assert re.search(f"\n *sihd {command} ", opening)


def test_the_command_runs_as_a_process_with_beams_flags(source, tmp_path):
    command = [sys.executable, "-m", "sihd.pipelines", "run", "--input", source, "--output", tmp_path / "out"]
    done = subprocess.run([*command, *FLEET_FLAGS, "--job_name=check"], capture_output=True, text=True, check=True)
    assert "360 rows in: 360 assigned" in done.stdout
    assert [line for line in done.stderr.splitlines() if "compiling" not in line] == []
    assert len(read(tmp_path / "out", "assignments")) == 360


@pytest.mark.parametrize("words", [["--help"], ["run", "--help"]])
def test_a_reader_that_has_left_is_no_error(words):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, "-m", "sihd.pipelines", *words], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("text", "seconds"), [("250ms", 0.25), ("90 sec", 90), ("5min", 300), ("1h30m", 5400), ("2 hours", 7200)]
)
def test_lengths_of_time(text, seconds):
    assert duration(text, "window") == seconds * 10**6


def test_the_summary_says_why_records_were_rejected_and_what_to_try(tmp_path):
    rows = small_fleet(windows=2).to_pandas().astype({"at": str})
    rows.loc[3, "at"] = "yesterday"
    rows.to_csv(tmp_path / "in.csv", index=False)
    text = sihd("run", "--input", tmp_path / "in.csv", "--output", tmp_path / "out", *KEYS, "--window", "100s").out
    assert "among the rejects: the time in at cannot be read" in text
    assert "about 30 rows; a longer --window" in text


def test_assign_has_hints_of_its_own(source, tmp_path):
    run(source, tmp_path / "out", *KEYS, "--window", "100s")
    rows = small_fleet(windows=2).to_pandas()
    rows[rows.columns[4:]] *= 50
    unlike = saved(rows, tmp_path / "unlike.parquet")
    text = sihd("assign", "--state", tmp_path / "out", "--input", unlike, "--output", tmp_path / "labels").out
    assert re.findall("hint: (.*)", text) == ["many rows are unlike every cluster of the saved run's last window"]


def test_the_demo_replaces_no_other_file(tmp_path):
    (mine := tmp_path / "mine.parquet").write_text("mine")
    outcome = sihd("demo", "--output", tmp_path / "out", "--save_input", mine)
    assert (outcome.code, mine.read_text()) == (2, "mine")


def test_the_demo_finds_the_fleets_modes_and_its_incident(tmp_path):
    earlier = saved(fleet(incident=True), tmp_path / "earlier.parquet")
    outcome = sihd("demo", "--output", tmp_path / "out", "--save_input", earlier)
    rows = read(tmp_path / "out", "assignments")
    assert str(tmp_path / "out") in outcome.out
    assert adjusted_rand_score(rows["label"], rows["cluster"]) > 0.9
    assert "pump-02 became unusual: vibration_0" in outcome.out and "pump-02 recovered" in outcome.out
