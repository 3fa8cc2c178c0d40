"""What every algorithm in the registry promises."""

from dataclasses import replace

import numpy as np
import pytest
from streams_in_memory import agreement, around, blobs, cluster, rows_of, run_of

import sihd.algorithms
from sihd.algorithms.base import NOISE
from sihd.algorithms.columns import indicator
from sihd.algorithms.numeric.threads import one_blas_thread
from sihd.algorithms.registry import ALGORITHMS, make_algorithm, parameters
from sihd.common.errors import SihdError
from sihd.transforms.state.codec import pack, unpack

pytestmark = pytest.mark.parametrize("name", ALGORITHMS)


@pytest.fixture(autouse=True, scope="module")
def _as_in_the_job():
    with one_blas_thread():
        yield


def estimator(name):
    return getattr(sihd.algorithms, "SIHD" if name == "sihd" else ALGORITHMS[name].partition(":")[2])()


def assert_sound(in_memory, rows):
    """The last window's clusters, and its predictions, are well formed."""
    merged = in_memory.stream.latest
    found = merged.clustering
    assert found.centre.shape == found.spread.shape == found.weight.shape == (len(found.size), len(found.columns))
    assert np.isfinite(found.size).all() and not np.isinf(found.centre).any()
    is_lone = len(found.size) == 1 and not found.weight.any()  # nothing sets it apart
    assert is_lone or ((found.weight >= 0).all() and np.allclose(found.weight.sum(axis=1), 1, atol=1e-3))
    labels, scores = in_memory.model.predict(merged, in_memory.states.get(rows.source), rows)
    assert set(labels) <= {NOISE, *merged.numbers} and ((scores >= 0) & (scores <= 1)).all()


@pytest.mark.parametrize("columns", [5, 100])
def test_finds_blobs_with_a_tenth_of_the_cells_missing(name, columns):
    values, classes = blobs(600, columns, missing=0.1)
    assert agreement(classes, cluster(run_of(name), values)) >= 0.9


def test_gives_the_number_of_clusters_asked_for(name):
    values, classes = blobs(count=4)
    assert agreement(classes, cluster(run_of(name, clusters=4), values)) >= 0.9
    assert len(set(cluster(run_of(name, clusters=2), values)) - {NOISE}) == 2


def test_the_seed_decides_everything_and_saved_state_continues_alike(name):
    straight, restored = run_of(name, seed=7), run_of(name, seed=7)
    for window in range(3):
        values = blobs(120, seed=window, missing=0.1)[0] + window
        assert np.array_equal(cluster(straight, values), cluster(restored, values))
        saved = pack((restored.states, restored.stream))
        assert saved == pack((straight.states, straight.stream))
        restored.states, restored.stream = unpack(saved)  # read-only from here on


def test_state_and_summary_do_not_grow_with_the_stream(name):
    in_memory, rng, sizes = (
        run_of(name, **({"budget": 10_000} if name == "sihd-paper" else {})),
        np.random.default_rng(0),
        [],
    )
    for _ in range(16):  # new clusters in every window
        cluster(in_memory, around(rng.uniform(0, 100, (4, 4)), 400, rng.integers(99))[0])
        sizes.append(len(pack(in_memory.states)))
    assert max(sizes[8:]) <= 1.5 * max(sizes[:8])
    summary = in_memory.model.learn(None, rows_of(blobs(50_000)[0]))[1]
    assert len(pack(summary)) < 100_000  # the rows take a million bytes


def test_sources_are_merged_by_column_name_in_any_order(name):
    values, classes = blobs(600, 6)
    names = tuple("abcdef")
    window = [
        rows_of(values[:200], source="p", columns=names),
        rows_of(values[200:400, 1:], source="q", columns=names[1:]),
        rows_of(values[400:, :5], source="r", columns=names[:5]),
    ]
    forwards, backwards = run_of(name).advance(window), run_of(name).advance(window[::-1])[::-1]
    assert agreement(classes, np.concatenate(forwards)) >= 0.9
    assert all(map(np.array_equal, forwards, backwards))


def test_a_source_outside_the_sample_is_labelled(name):
    in_memory = run_of(name)
    cluster(in_memory, blobs()[0])
    values, classes = blobs(seed=5)
    local = in_memory.model.learn(None, rows_of(values, source="other"))[2]
    assert agreement(classes, in_memory.model.label(in_memory.stream.latest, local)[0]) >= 0.9


def test_faded_summaries_and_changing_columns(name):
    in_memory = run_of(name)
    in_memory.model = replace(in_memory.model, half_life=2.0)
    for window, names in enumerate(["abcde", "bcdef", "abdef"]):
        values, classes = blobs(200, 6, seed=window)
        values = values[:, ["abcdef".index(column) for column in names]]
        assert agreement(classes, cluster(in_memory, values, columns=tuple(names))) >= 0.9


def test_predicting_needs_learning_and_changes_nothing(name):
    from sklearn.exceptions import NotFittedError

    model, (values, classes) = estimator(name), blobs(400, missing=0.05)
    with pytest.raises(NotFittedError):
        model.predict(values)
    model.fit(values[:300])
    before = pack((model.source_states_, model.stream_state_))
    predicted = model.predict(values[300:])
    assert agreement(classes, np.append(model.labels_, predicted)) >= 0.9
    assert pack((model.source_states_, model.stream_state_)) == before


def test_old_clusters_end_and_live_ones_keep_their_numbers(name):
    in_memory, centres = run_of(name), 20 * np.array([[0, 1, 2, 3], [1, 3, 0, 2], [2, 0, 3, 1], [3, 2, 1, 0]])
    kept = set()
    for window in range(8):
        values, classes = around(centres[[0, 1, 2 if window < 2 else 3]], 200, window)
        labels = cluster(in_memory, values)
        kept.add(np.bincount(labels[classes == 0] + 1).argmax())
    assert len(kept) == 1 and agreement(classes, labels) >= 0.9
    assert len(set(labels) - {NOISE}) == 3


def test_isolated_rows_are_noise(name):
    values, classes = blobs(400)
    values[[0, 150, 399]] = [[90, -70, 80, 60, -90], [-80, 90, -60, 70, 80], [1e6, 1e6, -1e6, 1e6, 1e6]]
    labels = cluster(run_of(name), values)
    assert (labels[[0, 150, 399]] == NOISE).all() and agreement(classes, labels) >= 0.9


def test_identical_rows_are_one_cluster(name):
    model = estimator(name).fit(np.full((60, 4), 3.0))
    assert len(set(model.labels_)) == 1 and model.labels_[0] != NOISE
    assert np.isfinite(model.outlier_scores_).all() and (model.cluster_centers_ == 3).all()


def test_constant_empty_and_unevenly_scaled_columns_do_no_harm(name):
    values, classes = blobs(columns=8)
    values[:, 1], values[:, 2] = 7, np.nan
    values[:, 3], values[:, 4] = values[:, 3] * 1e20, values[:, 4] * 1e-9
    in_memory = run_of(name)
    assert agreement(classes, cluster(in_memory, values)) >= 0.9
    centres = estimator(name).fit(values.astype(np.float32)).cluster_centers_
    assert centres.shape[1] == 8 and np.isnan(centres[:, 2]).all()
    assert np.allclose(np.sort(centres[:, 0]), [0, 8, 16], atol=0.5)
    assert_sound(in_memory, rows_of(values))


def test_a_row_with_nothing_observed_is_noise(name):
    values = blobs()[0]
    values[10] = np.nan
    model = estimator(name).fit(values)
    assert model.labels_[10] == model.predict(values)[10] == NOISE


def test_a_source_with_no_column_in_common_is_no_neighbour(name):
    in_memory = run_of(name)
    cluster(in_memory, blobs()[0])
    strange = rows_of(blobs()[0], source="other", columns=tuple("vwxyz"))
    assert (in_memory.model.predict(in_memory.stream.latest, None, strange)[0] == NOISE).all()


def test_categories(name):
    values, classes = blobs(columns=4)
    columns = ("a", "b", "c", "d", *(indicator("kind", kind) for kind in "pqr"))
    assert agreement(classes, cluster(run_of(name), np.hstack([values, np.eye(3)[classes]]), columns=columns)) >= 0.9


@pytest.mark.parametrize("clusters", [None, 3])
def test_tiny_and_empty_windows(name, clusters):
    rng = np.random.default_rng(0)
    for columns in (1, 3):
        in_memory = run_of(name, clusters)
        for rows, missing in [(2, 1), (1, 0), (2, 0.5), (5, 1), (3, 0), (20, 0.8), (1, 0.3)]:
            values = np.where(rng.random((rows, columns)) < missing, np.nan, rng.normal(size=(rows, columns)))
            assert len(cluster(in_memory, values)) == rows
            assert_sound(in_memory, rows_of(values))


def test_a_large_dense_window_needs_no_table_of_all_pairs(name):
    import tracemalloc

    in_memory, (values, classes) = run_of(name), blobs(30_000)
    cluster(in_memory, values[:200])
    tracemalloc.start()
    labels = cluster(in_memory, values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6  # one bit for each pair, twice over, would be more
    assert agreement(classes, labels) >= 0.9


def test_behind_entropy_features(name):
    values, classes = blobs(columns=20)
    values[:, [3, 11]] = 0
    in_memory = run_of(name, features="entropy")
    assert agreement(classes, cluster(in_memory, values)) >= 0.9
    assert len(in_memory.stream.latest.clustering.columns) == 18
    assert not {"x003", "x011"} & set(in_memory.stream.latest.clustering.columns)


def test_bad_parameters_are_refused(name):
    with pytest.raises(SihdError, match="has no parameter 'nonsense'"):
        make_algorithm(name, None, {"nonsense": "1"})
    for key in parameters(name):
        with pytest.raises(SihdError, match=key):
            make_algorithm(name, None, {key: "-7"})
