import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from streams_in_memory import blobs
from support import read, run, saved, sihd

from sihd.transforms.io.outbox import MESSAGE_BYTES, messages
from sihd.transforms.io.tables import SCHEMAS

FLAGS = ["--source_column=device", "--time_column=at", "--id_column=id", "--window=1h", "--ignore_columns=mode"]


def readings(windows=3):
    """Three modes, of which the last window has only the first. Device c lacks a column, and one of the categories."""
    values, mode = blobs(600 * windows, 6, missing=0.1)
    table = pd.DataFrame(values).add_prefix("x").assign(mode=mode, id=range(len(mode)))
    table["at"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(6 * table["id"], "s")
    table["device"] = np.array(list("abc"))[table["id"] % 3]
    table["valve"] = np.array(["open", "shut", "stuck"])[np.where(table["device"] == "c", np.minimum(mode, 1), mode)]
    table.loc[table["device"] == "c", "x5"] = np.nan
    return table[(table["id"] < 600 * (windows - 1)) | (mode == 0)]


def clustered(table, root, *flags):
    summary = run(saved(table, root / "in.parquet"), root / "out", *FLAGS, *flags)
    rows = read(root / "out", "assignments").astype({"id": int}).merge(table, on="id")
    return summary, rows, read(root / "out", "clusters")


@pytest.mark.parametrize("level", [0, 1e9])
def test_centre_and_spread_are_what_pandas_gives(tmp_path, level):
    table = readings()
    table[["x0", "x1"]] += level
    _, rows, clusters = clustered(table, tmp_path)
    rows = rows.join(pd.get_dummies(rows[["valve"]], prefix_sep="=", dtype=float))
    assert {"x0", "x5", "valve=stuck"} <= {*np.concatenate(clusters["subspace"])}
    for cluster in clusters.itertuples():
        own = rows[(rows["window"] == cluster.window) & (rows["cluster"] == cluster.cluster)]
        assert (cluster.size, list(cluster.sources)) == (len(own), sorted({*own["source"]}))
        np.testing.assert_allclose(cluster.centre, own[list(cluster.subspace)].mean(), rtol=0, atol=1e-5)
        np.testing.assert_allclose(cluster.spread, own[list(cluster.subspace)].std(), rtol=0, atol=1e-5)


def test_a_window_lists_the_clusters_that_have_rows_and_assign_uses_them_all(tmp_path):
    summary, rows, clusters = clustered(readings().drop(columns="valve"), tmp_path)
    assert (clusters.groupby("window").size().tolist(), summary["clusters"]) == ([3, 3, 1], 1)
    assert clusters["stability"].between(0.8, 1).all()
    assert set(read(tmp_path / "out", "events")["kind"]) == {"born"}
    for choices in read(tmp_path / "out", "diagnostics")["choices"]:
        assert {"sources", "partition"} <= {choice.partition(": ")[0] for choice in choices}
    sihd("assign", "--state", tmp_path / "out", "--input", tmp_path / "in.parquet", "--output", tmp_path / "again")
    assert (read(tmp_path / "again", "assignments")["cluster"] == rows["cluster"]).mean() > 0.98
    assert sihd("report", tmp_path / "out").code == 0


def test_the_papers_algorithms_have_no_stability_and_make_no_choices(tmp_path):
    _, _, clusters = clustered(readings(), tmp_path, "--algorithm=adaptive-kmeans", "--clusters=3")
    assert len(clusters) and clusters["stability"].isna().all() and (clusters["size"] > 0).all()
    assert not read(tmp_path / "out", "diagnostics")["choices"].map(len).any()


def test_a_lone_cluster_has_no_subspace(tmp_path):
    _, _, clusters = clustered(readings().query("mode == 0"), tmp_path, "--clusters=1")
    assert len(clusters) == 3
    assert not clusters[["subspace", "weights", "centre", "spread"]].map(len).any(axis=None)


def test_an_event_says_which_column_changed_by_how_much_and_where(tmp_path):
    table = readings(4)
    changed = (table["id"] >= 1200) & (table["mode"] == 0) & (table["device"] == "b")
    table.loc[changed, "x2"] += 60
    _, _, clusters = clustered(table, tmp_path)
    events = read(tmp_path / "out", "events")
    (event,) = events[events["window"] > events["window"].min()].itertuples()
    assert (event.kind, list(event.sources), list(event.columns)) == ("born", ["b"], ["x2"])
    assert event.shifts[0] == pytest.approx(60, abs=1)
    assert event.size == clusters.set_index(["window", "cluster"])["size"][event.window, event.cluster]


def test_an_event_of_very_many_sources_fits_in_a_message():
    sources = [f"turbine-{number:06}" for number in range(100_000)]
    table = pa.Table.from_pylist([{"window": 0, "sources": sources, "shifts": [1.5]}], SCHEMAS["events"])
    (message,) = messages("events", table)
    event = json.loads(message.data)
    assert len(message.data) < MESSAGE_BYTES and (event["sources"], event["shifts"]) == (sources[:1000], [1.5])
