"""Pumps with six sensors in three modes, as real systems export them. The files are generated."""

import pandas as pd
import pytest
from support import FIXTURES, read, run, sihd

EXPORTS = FIXTURES / "exports"
KEYS = "--source_column device --time_column at --window 1d"
SENSORS = ["amps", "flow", "press", "rpm", "temp", "vib"]


@pytest.mark.parametrize(
    ("name", "flags", "assigned", "rejected", "columns"),
    [
        ("held_values.csv.gz", "--time_column at --window 1d", 591, 0, SENSORS),
        ("rising_meter.csv.gz", KEYS, 1200, 0, sorted([*SENSORS, "kwh"])),
        ("header_changes.csv.gz", f"{KEYS} --id_column id", 240, 0, SENSORS),
        ("metrics_by_name.jsonl.gz", KEYS, 240, 0, [f"metrics.{name}" for name in SENSORS]),
        ("pi_outage.csv.gz", f"{KEYS} --id_column id --window 30m", 600, 0, SENSORS),
        ("int96_sentinel.parquet", KEYS, 238, 2, SENSORS),
        ("toa5.dat.gz", "", 200, 2, [f"{name}_Avg" for name in SENSORS]),
        ("grafana_units.csv.gz", "--time_column Time --window 1d", 200, 0, SENSORS),
        ("padded.dat.gz", "", 173, 0, [f"column{place}" for place in range(1, 7)]),
        ("padded.dat.gz", "--delimiter= ", 173, 0, [f"column{place}" for place in range(1, 7)]),
        ("firehose.json.gz", KEYS, 240, 0, SENSORS),
    ],
)
def test_an_export_has_three_clusters_of_numbers(tmp_path, name, flags, assigned, rejected, columns):
    summary = run(EXPORTS / name, tmp_path, "--emit=imputed", *([flags] if "=" in flags else flags.split()))
    assert (summary["assigned"], summary["rejected"]) == (assigned, rejected)
    clusters = read(tmp_path, "assignments")["cluster"]
    assert set(clusters) - {-1} == {0, 1, 2} and (clusters == -1).mean() < 0.001  # the far tails may be noise
    imputed = read(tmp_path, "imputed").set_index("id")
    assert list(imputed.select_dtypes("number")) == list(imputed) == columns
    assert imputed.notna().all(axis=None)
    if name.startswith("header_changes"):
        assert imputed.loc["r0239", "amps"] == 11.66


def test_sensors_with_their_own_stamps_are_joined_by_resampling(tmp_path):
    flags = "--time_column=last_changed", "--sensor_column=entity_id", "--value_column=state", "--window=1d"
    summary = run(EXPORTS / "ha_history.csv.gz", tmp_path, *flags, "--resample=10s", "--emit=imputed")
    assert (summary["assigned"], summary["joined"], summary["rejected"]) == (200, summary["rows_in"] - 200, 0)
    assert set(read(tmp_path, "assignments")["cluster"]) == {0, 1, 2}
    assert list(read(tmp_path, "imputed").select_dtypes("number")) == [f"sensor.{name}" for name in SENSORS]


def test_a_body_in_base64_is_no_usable_feature(tmp_path):
    flags = "--source_column=SystemProperties.connectionDeviceId", "--time_column=EnqueuedTimeUtc", "--window=1d"
    outcome = sihd("run", "--input", EXPORTS / "az_base64.json.gz", "--output", tmp_path, *flags)
    assert (outcome.code, "no column is a usable feature: Body is a unique id" in outcome.err) == (1, True)


def test_sources_that_disagree_about_a_unit_need_the_flag(tmp_path):
    frame = pd.DataFrame({"device": [*"aabb"], "power": ["900 W", "950 W", "1.2 kW", "1.3 kW"]})
    frame.to_csv(source := tmp_path / "in.csv", index=False)
    flags = "--source_column=device", "--emit=imputed"
    outcome = sihd("run", "--input", source, "--output", tmp_path / "out", *flags)
    assert (outcome.code, "pass --units 'power=W'" in outcome.err) == (1, True)
    run(source, tmp_path / "out", *flags, "--units=power=W")
    assert read(tmp_path / "out", "imputed")["power"].tolist() == [900, 950, 1200, 1300]


@pytest.mark.parametrize("flags", [[], ["--resample=10s"]])
def test_a_new_source_is_assigned_in_the_units_of_the_run(tmp_path, flags):
    rows = pd.read_csv(EXPORTS / "fleet.csv").drop(columns="id").dropna()
    rows.assign(flow=rows["flow"].map("{} l/h".format)).to_csv(old := tmp_path / "old.csv", index=False)
    others = rows.assign(flow=(rows["flow"] * 1000).map("{:.0f} ml/h".format), device=rows["device"] + "b")
    others.to_csv(new := tmp_path / "new.csv", index=False)
    run(old, tmp_path / "run", *KEYS.split(), *flags)
    assert sihd("assign", "--state", tmp_path / "run", "--input", new, "--output", tmp_path / "new").code == 0
    before, after = (read(tmp_path / name, "assignments").sort_values(["source", "time"]) for name in ("run", "new"))
    assert before["cluster"].tolist() == after["cluster"].tolist()
