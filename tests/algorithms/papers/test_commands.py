"""`compare`, and what the papers add to `run`, through the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import minmax_scale
from streams_in_memory import agreement, around, blobs

from sihd.algorithms.scores import LABEL_MEASURES, label_scores
from sihd.pipelines.cli import main

LAYOUT = ["--source_column=device", "--id_column=id", "--window=200rows"]


@pytest.fixture(scope="module")
def readings(tmp_path_factory):
    values, classes = around(3 * np.eye(3, 4), 400)  # they overlap, so that scores differ
    frame = pd.DataFrame(values, columns=list("abcd")).assign(kind=classes, device=["p", "q"] * 200)
    path = tmp_path_factory.mktemp("input") / "readings.csv"
    frame.to_csv(path, index_label="id")
    return path


def call(capsys, *words):
    code = main(list(map(str, words)))
    out, err = capsys.readouterr()
    assert code == 0, err
    return out


def test_compare_scores_the_clusters_that_run_writes(readings, tmp_path, capsys):
    common = [f"--input={readings}", *LAYOUT, "--label_column=kind", "--clusters=3", "--algorithm=clustream", "--json"]
    summary = json.loads(call(capsys, "run", *common, "--output", tmp_path / "run", "--param=capacity=20"))
    call(capsys, "compare", *common, "--output", tmp_path / "compared", "--param=clustream.capacity=20")
    rows = pd.read_parquet(tmp_path / "run/assignments")
    compared, features = pd.read_parquet(tmp_path / "compared/comparison"), pd.read_csv(readings)[list("abcd")]
    assert compared.window.tolist() == [0, 1]
    for (_, window), figures in zip(rows.groupby("window"), compared.itertuples(), strict=True):
        assert figures.adjusted_rand == pytest.approx(agreement(window.label, window.cluster))
        points, kept = minmax_scale(features.loc[window.id.astype(int)]), window.cluster >= 0
        assert figures.silhouette == pytest.approx(silhouette_score(points[kept], window.cluster[kept]), abs=1e-5)
    expected = label_scores(rows.label, rows.cluster) | {"silhouette": compared.silhouette.mean()}
    assert summary["scores"] == pytest.approx(expected, abs=1e-5) and len(expected) == len(LABEL_MEASURES) + 1


def test_compare_hides_cells_repeats_and_tests(readings, tmp_path, capsys):
    flags = ["--algorithms=cedas,clustream,feac-stream", "--hide=0,40%", "--pattern=uniform,column", "--repeats=2"]
    flags += ["--label_column=kind", "--clusters=3", "--output", tmp_path]
    out = call(capsys, "compare", "--input", readings, *LAYOUT, *flags)
    table, tests = pd.read_parquet(tmp_path / "comparison"), pd.read_parquet(tmp_path / "significance")
    assert len(table) == 3 * 3 * 2 * 2 and (table[["seconds", "state_bytes", "peak_bytes"]] > 0).all(axis=None)
    accuracy = table.groupby("missing_rate").accuracy.mean()
    assert accuracy[0] > accuracy[0.4] + 0.05
    assert tests.query("measure == 'accuracy' and missing_rate > 0").anova_p.between(0, 1).tolist() == [True] * 2
    assert "40% of cells hidden by column" in out and "accuracy over 2 repeats: ANOVA F" in out


def test_compare_without_labels(readings, capsys):
    out = call(capsys, "compare", "--input", readings, *LAYOUT, "--ignore_columns=kind", "--algorithms=dbiecm,e-cauchy")
    assert "silhouette" in out and "Davies-Bouldin" in out and "accuracy" not in out
    assert "note: without --label_column" in out


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--algorithms=densteam", "did you mean 'denstream'?"),
        ("--param=radios=1", "did you mean radius?"),
        ("--param=cedas.radius=wide", "radius must be a number"),
        ("--param=cedas.capacity=99999", "capacity must be from 2 to 4,096"),
        ("--hide=20", "--hide takes shares"),
        ("--pattern=rows", "--pattern takes uniform or column"),
        ("--repeats=0", "--repeats must be 1 or more"),
    ],
)
def test_a_wrong_call_says_why(readings, capsys, flag, message):
    assert main(["compare", "--input", str(readings), flag]) == 2
    assert message in capsys.readouterr().err


def test_sources_are_joined_on_the_id_as_views(tmp_path, capsys):
    values, classes = blobs(200, 6)
    (folder := tmp_path / "views").mkdir()
    clinic = pd.DataFrame(values[:, :3], columns=list("abc")).assign(lab="clinic", kind=classes)
    genes = pd.DataFrame(values[:, 3:], columns=list("axy")).assign(lab="genes").sample(195, random_state=0)
    for name, frame in (("clinic", clinic), ("genes", genes)):
        frame.to_csv(folder / f"{name}.csv", index_label="patient")
    flags = ["--source_column=lab", "--id_column=patient", "--label_column=kind", "--algorithm=mutual-kmedoids"]
    out = call(capsys, "run", "--input", folder, "--output", tmp_path / "out", "--join_sources", "--json", *flags)
    summary, rows = json.loads(out), pd.read_parquet(tmp_path / "out/assignments")
    assert (summary["rows_in"], summary["assigned"], summary["joined"]) == (395, 200, 195)
    assert agreement(classes[rows.id.astype(int)], rows.cluster) > 0.95 and summary["scores"]["accuracy"] > 0.95
    assert rows.missing_cells.sum() == 15 and ["lack a source" in note for note in summary["notes"]] == [True]
    for subspace in pd.read_parquet(tmp_path / "out/clusters").subspace:
        assert {name.split(".")[0] for name in subspace} == {"clinic", "genes"}
