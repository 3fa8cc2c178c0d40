"""Whole jobs on columns whose clusters float32 would erase."""

import json
import shutil

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that
from sklearn.metrics import adjusted_rand_score as agreement
from support import FIXTURES, files, read, run, saved, sihd

from sihd.transforms.cluster_streams import ClusterStreams
from sihd.transforms.io.readers.cells import to_matrix

LAYOUT = {"source_column": "device", "time_column": "at", "id_column": "id", "label_column": "mode", "window": "10m"}
FLAGS = [f"--{name}={value}" for name, value in LAYOUT.items()]
LEVELS, GAPS = pd.Series({"load": 1e9, "hertz": 1e7, "longitude": 151.209302}), np.array([20, 0.2, 5.4e-6])


def readings(windows=3, missing=0.0):
    """Two modes, a window of 200 rows, and devices that keep to one mode or visit both. The last starts late."""
    rng, row = np.random.default_rng(0), np.arange(200 * windows)
    device = row % np.where(row < 200, 3, 4)
    mode = np.where(device < 2, device, rng.integers(2, size=len(row)))
    cells = LEVELS.to_numpy() + GAPS * (mode[:, None] + rng.normal(0, 0.05, (len(row), 3)))
    cells[:, 0][rng.random(len(row)) < missing] = np.nan
    at = (pd.Timestamp("2026-01-01") + pd.to_timedelta(3 * row, "s")).astype(str)
    return pd.DataFrame(cells, columns=LEVELS.index).assign(id=row, device=device, at=at, mode=mode)


def score(output):
    rows = read(output, "assignments")
    return agreement(rows["label"], rows["cluster"])


def backfill(source, output, start, end, *flags):
    times = [f"--start=2026-01-01T00:{start:02}", f"--end=2026-01-01T00:{end:02}"]
    return sihd("backfill", "--input", source, "--output", output, *times, *FLAGS, *flags).summary


def test_every_format_and_split_gives_the_same_clusters(tmp_path):
    table = readings()
    table.loc[:9, LEVELS.index] = table.loc[:9, LEVELS.index].astype(np.float32).astype(float)
    run(saved(table, tmp_path / "whole.parquet"), tmp_path / "whole", *FLAGS)
    saved(table[:10], tmp_path / "parts/float32.parquet")
    table[10:250].to_csv(tmp_path / "parts/b.csv", index=False)
    table[250:400].to_feather(tmp_path / "parts/c.arrow")
    (tmp_path / "parts/d.jsonl").write_text("\n".join(map(json.dumps, table[400:].to_dict("records"))))
    run(tmp_path / "parts", tmp_path / "split", *FLAGS)
    assert score(tmp_path / "whole") > 0.9
    assert files(tmp_path / "whole") == files(tmp_path / "split")


@pytest.mark.parametrize("window", [[], ["--window=20m", "--slide=10m"]], ids=["fixed", "sliding"])
def test_a_backfill_in_parts_gives_what_one_run_gives(tmp_path, window):
    source, flags = saved(readings(missing=0.1), tmp_path / "in.parquet"), [*window, "--emit=imputed,intervals"]
    run(source, tmp_path / "whole", *FLAGS, *flags)
    for start, end in ((0, 10), (10, 30)):
        backfill(source, tmp_path / "parts", start, end, *flags)
    assert score(tmp_path / "whole") > 0.95
    assert files(tmp_path / "whole") == files(tmp_path / "parts")


def test_the_output_is_in_the_users_units_and_other_commands_use_it(tmp_path):
    table, output = readings(missing=0.1), tmp_path / "out"
    source = saved(table, tmp_path / "in.parquet")
    run(source, output, *FLAGS, "--emit=imputed,intervals")
    centres = read(output, "clusters").explode(["subspace", "centre"])
    gaps = pd.Series(GAPS, LEVELS.index)[centres["subspace"]].to_numpy()
    in_gaps = (centres["centre"].to_numpy(float) - LEVELS[centres["subspace"]].to_numpy()) / gaps
    assert {*in_gaps.round(1)} == {0, 1}
    for name, columns in (("imputed", ["load"]), ("intervals", ["value", "low", "high"])):
        filled = read(output, name)
        expected = 1e9 + 20 * table["mode"][filled["id"].astype(int)].to_numpy()
        assert np.quantile(np.abs(filled[columns].to_numpy() - expected[:, None]), 0.9) < 3
    assert sihd("assign", "--state", output, "--input", source, "--output", tmp_path / "new").code == 0
    assert score(tmp_path / "new") > 0.95
    assert sihd("report", output).code == 0
    compared = sihd("compare", "--json", "--input", source, *FLAGS, "--algorithms=sihd", "--hide=0.1").summary
    assert compared["results"][0]["adjusted_rand"] > 0.9
    assert compared["results"][0]["silhouette"] > 0.6


def test_the_transform_tells_the_modes_apart():
    def check(rows):
        assert agreement([row["label"] for row in rows], [row["cluster"] for row in rows]) > 0.95

    with beam.Pipeline(FnApiRunner()) as pipeline:
        found = pipeline | beam.Create(readings(2).to_dict("records")) | ClusterStreams(**LAYOUT)
        assert_that(found.assignments, check)


@pytest.mark.parametrize("name", ["sihd", "denstream"])
def test_state_of_format_1_goes_on_with_all_the_digits(tmp_path, name):
    """0.2.0 backfilled the first two windows of `readings(4, 0.1)`, and saw one point where there are two modes."""
    shutil.unpack_archive(FIXTURES / "coarse-format-1.tar.xz", tmp_path, filter="data")
    table, output = readings(4, 0.1), tmp_path / name
    flags = [f"--algorithm={name}", "--window=20m", "--slide=10m", "--emit=imputed"]
    backfill(saved(table, tmp_path / "in.parquet"), output, 20, 40, *flags)
    rows = read(output, "assignments").query("id.astype('int') >= 400")
    assert agreement(rows["label"], rows["cluster"]) > 0.9
    filled = read(output, "imputed")["load"][400:].to_numpy()
    assert (
        np.quantile(np.abs(filled - 1e9 - 20 * table["mode"][read(output, "imputed")["id"][400:].astype(int)]), 0.98)
        < 4
    )


def test_decoding_narrows_only_what_float32_holds():
    assert to_matrix([pa.array([1, None, 2**24]), np.array([0.5, np.nan, 1e300])], 3, (), False).dtype == np.float32
    late = np.append(np.zeros(999), 1e9 + 20)
    assert to_matrix([np.zeros(1000)] * 20 + [late], 1000, (), False)[-1, -1].item() == 1e9 + 20


def test_a_missing_value_does_not_match_its_neighbours():
    cells = np.array([999_999_999, 1e9, 1e9 + 20, -999.9, np.float32(-999.9)])
    missing = np.isnan(to_matrix([cells], 5, (999_999_999, -999.9), False))
    assert missing.ravel().tolist() == [True, False, False, True, True]


def test_a_table_is_widened_whole_when_a_later_window_needs_the_digits(tmp_path):
    table = readings(missing=0.1)
    table.loc[:199, LEVELS.index] -= LEVELS
    run(saved(table, tmp_path / "in.parquet"), tmp_path / "out", *FLAGS, "--emit=intervals")
    centres = np.concatenate(read(tmp_path / "out", "clusters")["centre"])
    assert {*centres[centres > 1e8].round(-1)} == {1e9, 1e9 + 20}
    assert read(tmp_path / "out", "intervals")["value"].dtype == float


def test_the_report_shows_the_digits_that_tell_the_clusters_apart(tmp_path):
    run(saved(readings(), tmp_path / "in.parquet"), tmp_path / "out", *FLAGS)
    assert sihd("report", tmp_path / "out").code == 0
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "1,000,000,020" in page and "10,000,000.2" in page
