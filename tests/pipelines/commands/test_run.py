import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_rand_score
from support import FLEET_FLAGS, KEYS, files, read, run, saved, sihd, small_fleet

from sihd.runners.local import spool

EMIT = ["--emit", "imputed,intervals"]


@pytest.fixture(scope="module")
def readings():
    return small_fleet()


@pytest.fixture(scope="module")
def output(readings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run(saved(readings, folder / "in.parquet"), folder / "out", *FLEET_FLAGS, *EMIT)
    return folder / "out"


def by_id(output, table):
    rows = read(output, table)
    return rows.set_index(rows.pop("id").astype(int)).sort_index()


def test_every_row_is_assigned_once_in_its_own_window(readings, output):
    given, found = readings.to_pandas().set_index("id").sort_index(), by_id(output, "assignments")
    assert found.index.tolist() == given.index.tolist()
    assert (found["source"] == given["device"]).all()
    assert (found["time"] == given["at"]).all()
    assert (found["window_start"] == given["at"].dt.floor("10min")).all()
    assert found["outlier_score"].between(0, 1).all()


def test_cluster_sizes_and_sources_agree_with_the_assignments(output):
    rows = read(output, "assignments").query("cluster >= 0").groupby(["window_start", "cluster"])
    clusters = read(output, "clusters").query("size > 0").set_index(["window_start", "cluster"])
    assert clusters["size"].to_dict() == rows.size().to_dict()
    assert clusters["sources"].map(set).to_dict() == rows["source"].agg(set).to_dict()
    for cluster in clusters.itertuples():
        assert len(cluster.subspace) == len(cluster.weights) == len(cluster.centre) == len(cluster.spread) > 0
        assert (np.diff(cluster.weights) <= 0).all()


def test_imputed_keeps_observed_cells_and_fills_within_the_intervals(readings, output):
    given = readings.to_pandas().set_index("id").sort_index()
    cells, filled = given.drop(columns=["device", "at", "mode"]), by_id(output, "imputed")
    assert set(filled.columns) == set(cells.columns)
    pd.testing.assert_frame_equal(filled[cells.columns].where(cells.notna()), cells.astype(float), check_exact=True)
    ever_sent = cells.notna().groupby(given["device"]).transform("any")
    assert not ever_sent.all(axis=None)
    pd.testing.assert_frame_equal(filled[cells.columns].notna(), ever_sent)
    intervals = read(output, "intervals")
    assert len(intervals) == (cells.isna() & ever_sent).sum(axis=None).sum()
    assert intervals["value"].between(intervals["low"], intervals["high"]).all()


def test_asking_for_more_tables_does_not_change_the_clusters(readings, output, tmp_path):
    run(saved(readings, tmp_path / "in.parquet"), tmp_path / "out", *FLEET_FLAGS)
    tables = ("assignments", "clusters", "events")
    assert files(tmp_path / "out", tables) == files(output, tables)


@pytest.mark.parametrize("table", ["assignments", "clusters", "events", "imputed", "intervals", "rejected"])
def test_duckdb_reads_each_table(output, table):
    counted = duckdb.execute("select count(*) from read_parquet(?)", [f"{output}/{table}/*.parquet"]).fetchone()
    assert counted == (len(read(output, table)),)


@pytest.mark.parametrize(("pieces", "slice_mb", "spill"), [(1, 64, False), (7, 0.05, False), (5, 0.3, True)])
@pytest.mark.long
def test_file_split_row_order_and_slices_do_not_matter(
    readings, output, tmp_path, monkeypatch, pieces, slice_mb, spill
):
    if spill:
        monkeypatch.setattr(spool, "_HELD_BYTES", 0)
    rng = np.random.default_rng(pieces)
    for index, rows in enumerate(np.array_split(rng.permutation(len(readings)), pieces)):
        piece = readings.take(rows).select(rng.permutation(readings.num_columns).tolist())
        saved(piece, tmp_path / f"in/{index}.parquet", row_group_size=100)
    run(tmp_path / "in", tmp_path / "out", *FLEET_FLAGS, *EMIT, "--slice_mb", slice_mb)
    assert files(tmp_path / "out") == files(output)


def test_tied_times_are_ordered_by_id(readings, tmp_path):
    rows = readings.to_pandas().assign(at=lambda rows: rows["at"].dt.floor("10min"))
    for name, table in (("sorted", rows), ("shuffled", rows.sample(frac=1, random_state=0))):
        run(saved(table, tmp_path / f"{name}.parquet"), tmp_path / name, *KEYS, "--window", "250rows")
    assert files(tmp_path / "sorted") == files(tmp_path / "shuffled")
    found = by_id(tmp_path / "sorted", "assignments")
    assert (
        found["window"].tolist()
        == (rows.sort_values(["at", "id"]).reset_index().sort_values("id").index // 250).tolist()
    )


def test_a_bare_table_needs_no_flags(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=600)
    values = rng.normal(size=(600, 8)) + 8 * rng.normal(size=(3, 8))[truth]
    pd.DataFrame(values).add_prefix("x").to_csv(tmp_path / "in.csv", index=False)
    summary = run(tmp_path / "in.csv", tmp_path / "out")
    found = by_id(tmp_path / "out", "assignments")
    assert (summary["rows_in"], summary["assigned"], summary["clusters"]) == (600, 600, 3)
    assert found["time"].isna().all()
    assert adjusted_rand_score(truth, found["cluster"]) > 0.95


def test_text_and_boolean_columns_are_features(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=400)
    texts = {name: np.array([f"{name}-a", f"{name}-b"])[truth] for name in ("colour", "shape")}
    table = pa.table({"noise": rng.random(400), "open": truth == 1, **texts})
    run(saved(table, tmp_path / "in.parquet"), tmp_path / "out", "--clusters", 2)
    assert adjusted_rand_score(truth, by_id(tmp_path / "out", "assignments")["cluster"]) > 0.95
    assert any(name.startswith("colour=") for names in read(tmp_path / "out", "clusters")["subspace"] for name in names)


def test_a_column_gained_later_is_in_every_file_of_imputed(readings, tmp_path):
    rows = readings.to_pandas()
    late = rows["at"] >= "2026-01-01T00:30Z"
    saved(rows[~late], tmp_path / "in/a.parquet")
    saved(rows[late].assign(gained=np.random.default_rng(0).random(late.sum())), tmp_path / "in/b.parquet")
    run(tmp_path / "in", tmp_path / "out", *FLEET_FLAGS, "--emit", "imputed", "--slice_mb", 0.05)
    assert by_id(tmp_path / "out", "imputed")["gained"].notna().tolist() == late.tolist()


def test_bad_and_repeated_records_are_rejected_and_counted(readings, tmp_path):
    rows = readings.to_pandas().head(200).astype({"at": str})
    rows.loc[3, "at"] = "yesterday"
    pd.concat([rows, rows.iloc[[10]], rows.iloc[[11]].assign(device="other")]).to_csv(tmp_path / "in.csv", index=False)
    summary = run(tmp_path / "in.csv", tmp_path / "out", *FLEET_FLAGS)
    assert (summary["rows_in"], summary["assigned"], summary["rejected"]) == (202, 200, 2)
    assert any("duplicate ids: 2 rows" in note for note in summary["notes"])
    rejected = read(tmp_path / "out", "rejected").set_index("origin")
    assert "yesterday" in rejected.loc["in.csv:5", "record"]
    assert rejected.loc["in.csv:202", "reason"].startswith("duplicate")


def test_a_second_run_replaces_the_first_and_ignores_its_own_output(readings, tmp_path):
    saved(readings, tmp_path / "in.parquet")
    run(tmp_path, tmp_path / "out", *FLEET_FLAGS, *EMIT)
    (tmp_path / "out/assignments/_notes.txt").write_text("mine")
    run(tmp_path, tmp_path / "out", *KEYS, "--window", "30m")
    assert read(tmp_path / "out", "assignments").groupby("window_start").size().tolist() == [540, 540]
    assert not files(tmp_path / "out", ["imputed"])
    assert (tmp_path / "out/assignments/_notes.txt").read_text() == "mine"


def test_folder_names_are_not_patterns(readings, tmp_path):
    output = tmp_path / "out [a]*"
    for window in ("10m", "30m"):
        run(saved(readings, tmp_path / "in.parquet"), output, *KEYS, "--window", window)
    assert len(read(output, "assignments")) == len(readings)


def test_assign_labels_new_rows_and_changes_nothing(readings, output, tmp_path):
    before = {path: path.read_bytes() for path in output.rglob("*") if path.is_file()}
    last = readings.slice(len(readings) - 180).drop_columns("mode")
    summary = sihd(
        "assign",
        "--json",
        "--state",
        output,
        "--input",
        saved(last, tmp_path / "new.parquet"),
        "--output",
        tmp_path / "out",
    ).summary
    found = by_id(tmp_path / "out", "assignments")
    assert summary["assigned"] == 180
    assert (found["cluster"] == by_id(output, "assignments")["cluster"][found.index]).mean() > 0.9
    assert {path: path.read_bytes() for path in output.rglob("*") if path.is_file()} == before


def test_assign_replaces_its_own_labels_but_no_clusters(readings, output, tmp_path):
    source = saved(readings.slice(0, 180), tmp_path / "new.parquet")
    run(source, tmp_path / "other", *FLEET_FLAGS)
    before = files(tmp_path / "other")
    folders = [output, tmp_path / "other", tmp_path / "labels", tmp_path / "labels"]
    codes = [sihd("assign", "--state", output, "--input", source, "--output", folder).code for folder in folders]
    assert codes == [2, 2, 0, 0]
    assert files(tmp_path / "other") == before


@pytest.mark.long
def test_imputed_fills_an_outage_from_the_other_sources_however_the_run_is_sliced(tmp_path):
    truth = np.random.default_rng(0).normal(size=(120, 1)) * [1, 2, 3]  # which neither time nor the row predicts
    at = pd.date_range("2026-01-01", periods=120, freq="1min", tz="UTC").repeat(3)
    given = pd.DataFrame({"id": range(360), "device": [*"abc"] * 120, "at": at, "x": truth.ravel(), "mode": 1})
    given["y"] = np.random.default_rng(1).random(360)
    outage = (given["device"] == "a") & given["id"].between(270, 320)
    source = saved(pa.Table.from_pandas(given.assign(x=given["x"].mask(outage))), tmp_path / "in.parquet")
    for name, flags in {"whole": [], "sliced": ["--slice_mb", 0.01]}.items():
        run(source, tmp_path / name, *KEYS, "--window", "20m", "--emit", "imputed", *flags)
    assert (by_id(tmp_path / "whole", "imputed")["x"] - given["x"])[outage].abs().mean() < 0.2
    assert files(tmp_path / "whole", ["imputed"]) == files(tmp_path / "sliced", ["imputed"])
