"""A column that varies little beside its level is clustered as well as if it lay near 0."""

from dataclasses import replace

import numpy as np
import pytest
from streams_in_memory import agreement, around, blobs, rows_of, run_of

from sihd.algorithms import SIHD, AdaptiveKMeans
from sihd.algorithms.base import Rows
from sihd.algorithms.impute import impute, remember
from sihd.algorithms.numeric.threads import one_blas_thread
from sihd.algorithms.registry import ALGORITHMS
from sihd.algorithms.spectrum import log_spectrum
from sihd.transforms.state.codec import pack, unpack

every_algorithm = pytest.mark.parametrize("name", ALGORITHMS)


@pytest.fixture(autouse=True, scope="module")
def _as_in_the_job():
    with one_blas_thread():
        yield


def exact(values, window=0, source="a", columns=None):
    values = np.array(values, float, order="C")
    return Rows(source, window, columns or tuple(f"x{index:03}" for index in range(values.shape[1])), values)


def modes(rows, seed=0, level=1e9):
    """One column, with a gap of 20."""
    return around([[level], [level + 20]], rows, seed)


@pytest.mark.parametrize(("level", "gap"), [(1e9, 20), (1e7, 0.2), (-122.4194, 5.7e-6), (1e14, 20), (1e-9, 1e-18)])
@pytest.mark.parametrize("kind", [SIHD, AdaptiveKMeans])
def test_the_estimator_fits_and_predicts_in_the_users_units(kind, level, gap):
    values, classes = around([[level], [level + gap]], 900, spread=gap / 20)
    model = kind().fit(values[:300])
    first = model.labels_
    found = np.concatenate([first, model.partial_fit(values[300:600]).labels_, model.predict(values[600:])])
    assert agreement(classes, found) > 0.95
    np.testing.assert_allclose(np.sort(model.cluster_centers_[:, 0]) - level, [0, gap], atol=gap / 50)


@every_algorithm
@pytest.mark.parametrize("features", ["raw", "entropy"])
def test_levels_change_nothing_though_offsets_differ_between_sources_and_windows(name, features):

    plain, high = (run_of(name, features=features) for _ in range(2))
    levels = np.array([1e9, -3e12, 0, 123456789.5, 5e10])
    for window, sources in enumerate(["ab", "ab", "bc"]):
        cells = {s: blobs(120, seed=10 * window + ord(s), missing=0.05)[0] for s in sources}
        expected = plain.advance([rows_of(values, window, source) for source, values in cells.items()])
        found = high.advance([exact(values + levels, window, source) for source, values in cells.items()])
        assert agreement(np.concatenate(expected), np.concatenate(found)) > 0.95
        high.states, high.stream = unpack(pack((high.states, high.stream)))
    assert high.stream.latest.events == plain.stream.latest.events
    new = blobs(100, seed=99)[0]
    for source in "ac?":
        expected = plain.model.predict(plain.stream.latest, plain.states.get(source), rows_of(new))[0]
        found = high.model.predict(high.stream.latest, high.states.get(source), exact(new + levels))[0]
        assert agreement(expected, found) > 0.95


@every_algorithm
@pytest.mark.parametrize("noise", [0, 1])
def test_sources_that_each_sit_in_one_mode_are_told_apart(name, noise):
    rng, plain, in_memory = np.random.default_rng(0), run_of(name), run_of(name)
    places = {"a": 0, "b": 20, "c": 100, "d": 20}
    for window, sources in enumerate(["ab", "abcd"]):
        cells = {source: places[source] + noise * rng.normal(size=(80, 3)) for source in sources}
        expected = plain.advance([rows_of(values, window, source) for source, values in cells.items()])
        found = in_memory.advance([exact(1e9 + values, window, source) for source, values in cells.items()])
    assert agreement(np.concatenate(expected), np.concatenate(found)) > 0.95
    assert {*np.rint((in_memory.stream.latest.centres[:, 0] - 1e9) / 10)} == {0, 2, 10}


@pytest.mark.parametrize("rows", [1, 3])
def test_many_sources_with_few_rows_and_a_dropout(rows):
    rng, in_memory, classes = np.random.default_rng(0), run_of("sihd"), np.arange(80) % 2
    for window in range(4):
        cells = 1e9 + 20 * classes[:, None, None] + rng.normal(size=(80, rows, 2))
        cells[0] *= window != 1
        found = in_memory.advance([exact(own, window, str(source)) for source, own in enumerate(cells)])
    assert agreement(classes.repeat(rows), np.concatenate(found)) > 0.95
    assert found[0][0] == found[2][0]


def test_wild_cells_do_not_hide_the_need_for_an_offset():
    values, classes = modes(1000)
    values[[0, 63, 500]] = [[0], [-1], [1e300]]
    assert agreement(classes, SIHD().fit(values).labels_) > 0.95


@pytest.mark.parametrize("before", [np.nan, 0, 0.1, 5e12 + 0.5])
def test_a_column_that_comes_later_or_from_another_level(before):
    model, (values, classes) = SIHD(), modes(300)
    model.partial_fit(np.column_stack([np.full(300, before), np.ones(300)]))
    assert agreement(classes, model.partial_fit(np.column_stack([values, np.ones(300)])).labels_) > 0.95


def test_clusters_return_after_the_level_has_been_far_away():
    model = SIHD()
    numbers = [{*model.partial_fit(modes(300, 0, level)[0]).labels_} - {-1} for level in (1e9, 1e9, 3.0, 7e12, 1e9)]
    assert numbers[0] == numbers[-1] == {0, 1}
    assert numbers[2].isdisjoint(numbers[3] | {0, 1})


def test_clusters_keep_their_numbers_when_a_coarse_column_of_format_1_gets_its_digits():
    in_memory, (values, _) = run_of("sihd"), blobs(300)
    values[:, 0] += 1e9
    before = [in_memory.advance([rows_of(values, window)])[0] for window in range(3)][-1]
    in_memory.stream = replace(in_memory.stream, latest=replace(in_memory.stream.latest, offsets=None))
    assert np.mean(in_memory.advance([exact(values, 3)])[0] == before) > 0.95
    assert {event.kind for event in in_memory.stream.latest.events} <= {"drifted"}


def test_rounding_error_in_float64_is_no_feature():
    values, classes = around([[0], [20]], 400)
    jitter = np.where(np.arange(400)[:, None] % 2, [0.3, 1 / 3], np.nextafter([0.3, 1 / 3], 1))
    for sources in (None, np.arange(400) % 2):
        assert agreement(classes, SIHD().fit(np.hstack([values, jitter]), sources=sources).labels_) > 0.95


@pytest.mark.parametrize("name", ["sihd", "denstream"])
def test_ordinary_float64_is_clustered_exactly_as_its_float32(name):
    narrow, wide = run_of(name), run_of(name)
    for window, rows in enumerate([200, 1, 1, 30, 200]):
        values = np.column_stack([blobs(rows, seed=window, missing=0.1)[0] + 100, np.full(rows, 0.3 + window // 3)])
        results = narrow.learn([rows_of(values, window)]), wide.learn([exact(values, window)])
        assert pack(results[0]) == pack(results[1])
        assert pack(narrow.stream.latest.centres) == pack(wide.stream.latest.centres)


def test_holes_are_filled_from_donors_that_had_another_offset():
    donors = None
    for window, level in enumerate([0.5, 7e12, 1e9, 1e9]):
        values, _ = around([[level, 0], [level + 20, 20]], 200 if window < 3 else 4, window)
        holed = np.where(np.arange(len(values))[:, None] % 4 == [0, -1], np.nan, values)
        imputed = impute(donors, exact(holed))
        donors = remember(donors, exact(holed), np.random.default_rng(0))
        assert np.abs(imputed.values - values).max() < 6
        assert (imputed.low <= imputed.values[::4, 0]).all() and (imputed.values[::4, 0] <= imputed.high).all()


def test_a_spectrum_is_that_of_the_ripple():
    waves = np.random.default_rng(0).normal(size=(20, 64))
    levels = np.geomspace(1, 1e10, 20)[:, None]
    np.testing.assert_allclose(log_spectrum(exact(waves + levels)).values, log_spectrum(exact(waves)).values, atol=0.05)


@pytest.mark.parametrize(("name", "classes_are_found"), [("sihd", True), ("denstream", False)])
def test_sources_that_lie_far_from_each_other_keep_their_digits(name, classes_are_found):
    """Only the default algorithm compares sources about their own means. To the others, each is a cluster."""
    (values, classes), in_memory, source = blobs(1200, 8), run_of(name), np.arange(1200) // 300 % 2
    parts = np.split(values + 1e9 * (1 + source[:, None]), 4)
    found = in_memory.advance([exact(parts[0], 0, "a"), exact(parts[1], 0, "b")])
    for part, own in zip(parts[2:], "ab", strict=True):
        found.append(in_memory.model.predict(in_memory.stream.latest, in_memory.states[own], exact(part))[0])
    assert agreement(classes if classes_are_found else source, np.concatenate(found)) > 0.95
