import doctest
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import streams_in_memory
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import FIXTURES, KEYS, check_incidents, read, run, saved, sihd, troubled_fleet

from sihd import algorithms
from sihd.algorithms import SIHD, DenStream
from sihd.algorithms.registry import ALGORITHMS
from sihd.pipelines.fleet import fleet


@pytest.fixture(scope="module")
def blobs():
    values, truth = make_blobs(900, 20, centers=4, random_state=0)
    values[np.random.default_rng(0).random(values.shape) < 0.1] = np.nan
    return values, truth


def test_it_works_in_a_scikit_learn_pipeline(blobs):
    values, truth = blobs
    pipeline = make_pipeline(StandardScaler(), SIHD())
    assert adjusted_rand_score(truth[:600], pipeline.fit_predict(values[:600])) > 0.95
    restored = pickle.loads(pickle.dumps(pipeline))
    assert adjusted_rand_score(truth, np.append(pipeline[-1].labels_, restored.predict(values[600:]))) > 0.95


def test_parameters_clone_and_fit_starts_afresh(blobs):
    model = clone(SIHD(3, random_state=5)).set_params(n_clusters=4)
    first = model.fit(blobs[0]).labels_
    assert (model.random_state, len(model.clusters_), model.cluster_centers_.shape) == (5, 4, (4, 20))
    assert model.partial_fit(blobs[0][::-1] + 50).fit(blobs[0]).labels_.tolist() == first.tolist()
    assert set(DenStream().get_params()) > set(SIHD().get_params())


def test_misuse_is_named(blobs):
    with pytest.raises(NotFittedError):
        SIHD().predict(blobs[0])
    with pytest.raises(ValueError, match="expecting 20 features"):
        SIHD().fit(blobs[0]).predict(blobs[0][:, :5])
    with pytest.raises(ValueError, match="2 sources for 900 rows"):
        SIHD().fit(blobs[0], sources=["a", "b"])
    for times, cause in (([1, 2], "2 times for 900 rows"), (["2026-01-01"] * 899 + ["soon"], r"times\[899\] is soon")):
        with pytest.raises(ValueError, match=cause):
            SIHD().fit(blobs[0], times=times)
    with pytest.raises(ValueError, match="sensitivity must be a number above 0"):
        SIHD(sensitivity=0).fit(blobs[0])


def test_it_gives_what_the_job_gives(tmp_path):
    rows, out = troubled_fleet().to_pandas(), tmp_path / "out"
    run(saved(rows, tmp_path / "in.parquet"), out, *KEYS, "--window", "200rows", "--sensitivity", 1.5)
    job, model, alerts = read(out, "assignments").set_index("id"), SIHD(sensitivity=1.5), []
    for start in range(0, len(rows), 200):
        window = rows[start : start + 200].sample(frac=1, random_state=0)
        model.partial_fit(window.iloc[:, 4:], sources=window["device"], times=window["at"])
        expected = job.loc[window["id"].astype(str)]
        assert model.labels_.tolist() == expected["cluster"].tolist()
        assert model.outlier_scores_.tolist() == expected["outlier_score"].tolist()
        assert model.outlier_columns_.tolist() == list(map(tuple, expected["outlier_columns"]))
        alerts += model.alerts_
    assert [vars(alert) for alert in alerts] == [
        row | {"sources": [row["source"]]} for row in pq.read_table(out / "alerts").to_pylist()
    ]
    check_incidents(pd.DataFrame(alerts))


def test_it_scores_new_rows_as_assign_does_and_keeps_nothing_of_them(tmp_path):
    rows = troubled_fleet().to_pandas()
    past, new = rows[:400], rows[400:]
    run(saved(past, tmp_path / "past.parquet"), tmp_path / "past", *KEYS)
    places = ["--state", tmp_path / "past", "--input", saved(new, tmp_path / "new.parquet")]
    assert sihd("assign", *places, "--output", tmp_path / "new").code == 0
    model = SIHD().fit(past.iloc[:, 4:], sources=past["device"], times=past["at"].astype(str))
    before = pickle.dumps(model)
    scores = model.outlier_score(new.iloc[:, 4:], new["device"], new["at"].tolist())
    job = read(tmp_path / "new", "assignments").set_index("id")["outlier_score"]
    assert scores.tolist() == job[new["id"].astype(str)].tolist() and pickle.dumps(model) == before
    assert np.median(scores[new["flow_01_l_min"] > 400]) > 0.5 > np.median(scores)


def test_a_source_is_forgotten_after_a_thousand_silent_windows(pumps):
    model = SIHD().fit(pumps[0][:40], sources=["gone", "stays"] * 20)
    model.source_watches_["gone"] = -998, model.source_watches_["gone"][1]  # as if last heard that long ago
    for is_kept in (True, False):
        model.partial_fit(pumps[0][:20], sources=["stays"] * 20)
        assert ["gone" in own for own in (model.source_states_, model.reader_.types)] == [is_kept] * 2


def test_it_passes_scikit_learns_own_checks():
    results = check_estimator(SIHD(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


@pytest.fixture(scope="module")
def pumps():
    """Six sensors with holes, and the model that pandas' floats give."""
    sensors = pd.read_csv(FIXTURES / "exports/fleet.csv")[["temp", "press", "flow", "vib", "amps", "rpm"]]
    model = SIHD().fit(sensors)
    assert len(model.clusters_) == 3 and sensors.isna().any().all()
    return sensors, model


def test_an_array_and_a_frame_stand_for_each_other(pumps):
    sensors, model = pumps
    labels = model.predict(sensors).tolist()
    assert model.feature_names_in_.tolist() == list(sensors) and {*labels} >= {0, 1, 2}
    with pytest.warns(UserWarning, match="X does not have valid feature names, but SIHD was fitted with feature"):
        assert model.predict(sensors.to_numpy()).tolist() == labels
    plain = clone(model).fit(sensors).fit(sensors.to_numpy())
    assert not hasattr(plain, "feature_names_in_") and adjusted_rand_score(plain.labels_, model.labels_) == 1
    with pytest.warns(UserWarning, match="X has feature names, but SIHD was fitted without feature names"):
        assert plain.predict(sensors).tolist() == plain.predict(sensors.to_numpy()).tolist()
    with pytest.raises(ValueError, match="none of the columns that were fitted"):
        model.predict(sensors.add_prefix("other_"))


FORMS = {
    "polars": lambda X: pl.from_arrow(pa.table(X)),
    "Arrow": pa.table,
    "pd.NA": lambda X: X.fillna(-999).replace(-999, pd.NA),
    "nullable": lambda X: X.convert_dtypes(),
    "Decimal": lambda X: X.map(lambda cell: Decimal(str(cell))),
    "NAN": lambda X: X.astype(object).where(X.notna(), "NAN"),
    "a status word": lambda X: X.astype(object).where(X.notna(), "Bad Input"),
    "decimal commas": lambda X: X.map(lambda cell: str(cell).replace(".", ",")),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_frame_gives_what_floats_give(pumps, form):
    sensors, model = pumps
    other = SIHD().fit(FORMS[form](sensors))
    assert other.labels_.tolist() == model.labels_.tolist()
    assert (other.feature_names_in_.tolist(), other.columns_) == (list(sensors), sorted(sensors))
    assert other.predict(FORMS[form](sensors.iloc[:, ::-1])).tolist() == model.predict(sensors).tolist()


def test_masked_cells_and_objects_in_an_array(pumps):
    values = pumps[0].to_numpy()
    masked, expected = np.ma.masked_equal(np.nan_to_num(values, nan=-999), -999), SIHD().fit_predict(values).tolist()
    for form in (masked, masked.astype(object), values.astype(str), np.where(masked.mask, None, values).tolist()):
        assert SIHD().fit_predict(form).tolist() == expected


def test_a_frames_columns_become_features_as_a_files_do(pumps, tmp_path):
    frame = pd.read_csv(FIXTURES / "exports/fleet.csv").reset_index()
    frame = frame.assign(spare=np.nan, gear=np.where(frame["temp"] > 50, "2", "low"))
    model = SIHD().fit(frame.drop(columns="device"), sources=frame["device"])
    assert model.columns_ == sorted([*pumps[0], "gear=2", "gear=low", "spare"])
    assert "index is a row counter, so it is not a feature" in model.notes_
    run(saved(frame, tmp_path / "in.parquet"), tmp_path / "out", "--source_column", "device")
    job = read(tmp_path / "out", "assignments").set_index("id")["cluster"]
    assert model.labels_.tolist() == job[frame.index.astype(str)].tolist()
    hot = frame.query("temp > 50")[:3].assign(gear=2)
    assert model.predict(hot).tolist() == model.labels_[hot.index].tolist()
    assert model.predict(pd.DataFrame({"temp": [None]})).tolist() == [-1]
    with pytest.raises(ValueError, match=r"no column of X is a usable feature: .*index is a row counter"):
        SIHD().fit(frame[["index"]])


def test_it_needs_no_beam():
    check = "import sys; from sihd.algorithms import SIHD; sys.exit('apache_beam' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_an_unrelated_text_column_does_not_cut_subspace_clusters():
    rows = fleet(sources=3, windows=1, rows=100, columns=18, drift=False).to_pandas()
    rows["shift"] = np.random.default_rng(0).choice(["early", "late", "night"], len(rows))
    labels = SIHD().fit_predict(rows.drop(columns=["id", "device", "at", "mode"]), sources=rows["device"])
    assert adjusted_rand_score(rows["mode"], labels) > 0.95


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_estimator_is_listed_and_documents_itself(algorithm):
    listed = [getattr(algorithms, name) for name in dir(algorithms)]
    (kind,) = [member for member in listed if isinstance(member, type) and member.algorithm == algorithm]
    assert "\nReference: " in kind.__doc__
    assert all(f"\n    {name}: " in kind.__doc__ for name in kind().get_params())
    example = doctest.DocTestParser().get_doctest(kind.__doc__, {}, algorithm, None, 0)
    assert f"{kind.__name__}()" in kind.__doc__ and doctest.DocTestRunner().run(example) == (0, 5)


def test_the_whole_catalogue_is_described_and_predicted_after_a_quiet_window():
    values, classes = streams_in_memory.blobs(600)
    model = SIHD().fit(values)
    numbers = model.labels_
    model.partial_fit(values[classes == 0] + 0.01)
    assert len({*model.labels_} - {-1}) == 1
    assert len(model.clusters_) == len(model.stability_) == len(model.subspaces_) == 3
    assert ((model.stability_ > 0.8) & (model.stability_ <= 1)).all()
    assert np.mean(model.predict(values) == numbers) > 0.99
    assert np.isnan(DenStream().fit(values).stability_).all()
