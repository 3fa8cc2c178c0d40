"""The default algorithm on streams whose clusters are known."""

from dataclasses import replace

import numpy as np
import pytest
from streams_in_memory import agreement, around, cluster, rings, rows_of, run_of

from sihd.algorithms import SIHD
from sihd.algorithms.base import NOISE
from sihd.algorithms.columns import indicator
from sihd.algorithms.numeric.threads import one_blas_thread
from sihd.transforms.state.codec import pack, unpack

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(autouse=True, scope="module")
def _as_in_the_job():
    with one_blas_thread():
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def centres(count, columns, seed=0):
    """At least 10 deviations apart, and more in many columns."""
    places = np.random.default_rng(seed).normal(size=(count, columns))
    nearest = (np.linalg.norm(places[:, None] - places, axis=2) + 1e9 * np.eye(count)).min()
    return places * max(10, 1.5 * np.sqrt(columns)) / nearest


def holed(values, rate, rng):
    return np.where(rng.random(values.shape) < rate, np.nan, values)


def advance(in_memory, parts):
    """The clusters of one more window, whose sources hold `parts`."""
    window = in_memory.stream.window + 1 if in_memory.stream else 0
    return np.concatenate(in_memory.advance([rows_of(part, window, f"s{index}") for index, part in enumerate(parts)]))


def found(in_memory):
    return in_memory.stream.latest.clustering


def assert_recovers(parts, classes, in_memory=None):
    in_memory = in_memory or run_of("sihd")
    labels = advance(in_memory, parts)
    assert agreement(np.concatenate(classes), labels) > 0.97
    assert len(set(labels) - {NOISE}) == len(set(np.concatenate(classes)) - {NOISE})


@pytest.mark.parametrize(("count", "columns"), [(2, 2), (7, 2), (3, 5), (20, 20), (5, 60), (4, 500)])
def test_a_steady_stream_keeps_its_count_and_numbers(count, columns, rng):
    in_memory, labels, classes = run_of("sihd"), [], []
    for window in range(4):
        values, truth = around(centres(count, columns), 60 * max(count, 6), window)
        labels.append(advance(in_memory, np.array_split(holed(values, 0.2 * (columns > 5), rng), 3)))
        classes.append(truth)
        assert len(found(in_memory).size) == count
        assert window == 0 or not in_memory.stream.latest.events
    assert agreement(np.concatenate(classes), np.concatenate(labels)) > 0.99


@pytest.mark.parametrize("clusters", [None, 4])
def test_small_clusters_survive_beside_a_large_one(clusters):
    values, classes = around(centres(4, 30)[[0] * 27 + [1, 2, 3]], 900)
    assert_recovers([values], [np.maximum(classes - 26, 0)], run_of("sihd", clusters))


@pytest.mark.parametrize("seed", range(2))
def test_thousands_of_columns(seed, rng):
    values, classes = around(centres(4, 5000, seed), 960, seed)
    assert_recovers(np.split(holed(values, 0.1, rng), 3), [classes])


@pytest.mark.parametrize("is_asked", [False, True])
def test_clusters_need_not_be_convex(is_asked):
    values, classes = rings()
    assert_recovers([values], [classes], run_of("sihd", len(set(classes)) if is_asked else None))


@pytest.mark.parametrize(("clusters", "sources"), [(None, 3), (5, 1), (None, 300)])
def test_planted_subspaces_are_found_and_reported(clusters, sources, rng):
    values, classes = rng.random((1500, 150)), rng.integers(5, size=1500)
    classes[rng.random(1500) < 0.05] = NOISE
    planted = [rng.choice(150, 6, replace=False) for _ in range(5)]
    for index, columns in enumerate(planted):
        members = np.flatnonzero(classes == index)
        values[np.ix_(members, columns)] = rng.normal(rng.uniform(0.1, 0.9, 6), 0.02, (len(members), 6))
    in_memory = run_of("sihd", clusters)
    assert_recovers(np.array_split(holed(values, 0.1, rng), sources), [classes], in_memory)
    assert {frozenset(found(in_memory).subspace(index)) for index in range(5)} == set(map(frozenset, planted))


def test_a_column_with_one_cell_in_a_cluster_does_not_define_it(rng):
    values, classes = around(centres(3, 20), 300)
    sparse = rng.normal(size=(300, 5))
    sparse[np.flatnonzero(classes == 0)[1:]] = np.nan
    in_memory = run_of("sihd")
    assert_recovers([np.hstack((values, sparse))], [classes], in_memory)
    assert all(max(found(in_memory).subspace(index)) < 20 for index in range(3))


def test_the_subspace_leaves_out_columns_of_noise(rng):
    values, classes = around(10 * np.array([[0, 0, 1], [1, 1, 0], [2, 2, 2]]), 600)
    in_memory = run_of("sihd")
    assert_recovers([np.hstack((values, rng.normal(size=(600, 40))))], [classes], in_memory)
    assert all(set(found(in_memory).subspace(index)) == {0, 1, 2} for index in range(3))


@pytest.mark.parametrize("columns", [4, 80])
@pytest.mark.parametrize("seen", [[[0], [1], [2]], [[0, 1], [2, 3], [4, 5]], [[0, 1, 2], [1, 2, 3], [3, 4]]])
def test_sources_may_share_some_clusters_or_none(seen, columns):
    draws = [around(centres(6, columns)[own], 200, seed) for seed, own in enumerate(seen)]
    assert_recovers([values for values, _ in draws], [np.take(own, d[1]) for own, d in zip(seen, draws, strict=True)])


@pytest.mark.parametrize("columns", [6, 60])
def test_sources_may_be_in_different_units(columns, rng):
    draws = [around(centres(4, columns), 200, seed) for seed in range(3)]
    parts = [values * rng.lognormal(0, 2, columns) + rng.normal(0, 50, columns) for values, _ in draws]
    assert_recovers(parts, [classes for _, classes in draws])


@pytest.mark.parametrize("columns", [6, 40])
def test_one_source_of_many_may_be_in_other_units(columns):
    draws = [around(centres(4, columns), 120, seed) for seed in range(8)]
    parts = [values * 1.8 + 320 if source == 5 else values for source, (values, _) in enumerate(draws)]
    assert_recovers(parts, [classes for _, classes in draws])


def test_rare_values_do_not_make_sources_look_differently_scaled(rng):
    values = np.hstack(
        (around(centres(3, 20), 900)[0], rng.lognormal(0, 3, (900, 40)) * (rng.random((900, 40)) < 0.01))
    )
    in_memory = run_of("sihd")
    advance(in_memory, [values[source::3] for source in range(3)])
    assert found(in_memory).detail.choices["sources"] != "each standardised"


def habits(rng, shapes, own, ordered=True, source=None):
    """A source that repeats each shape in its own way, further from the shape than its rows are from each other."""
    classes = np.repeat(rng.permutation(np.tile(own, 2)), 25)
    classes = classes if ordered else rng.permutation(classes)
    way = rng.normal(0, 1.2, shapes.shape)
    if source is not None:  # it keeps to its way, which in no column is so far off as to be a cluster of its own
        way = np.random.default_rng([1, source]).normal(0, 1.2, shapes.shape).clip(-1.8, 1.8)
    values = (shapes + way)[classes] + rng.normal(size=(len(classes), shapes.shape[1]))
    return holed(values, 0.2, rng), classes


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize("clusters", [None, 5])
def test_sources_that_each_have_their_own_way_are_matched(clusters, ordered, rng):
    shapes, in_memory = rng.normal(0, 3, (5, 120)), run_of("sihd", clusters)
    for window in range(3):
        draws = [habits(rng, shapes, range(5), ordered) for _ in range(3)]
        labels = in_memory.advance([rows_of(values, window, f"{window}-{s}") for s, (values, _) in enumerate(draws)])
        assert agreement(np.concatenate([classes for _, classes in draws]), np.concatenate(labels)) > 0.97


@pytest.mark.parametrize("clusters", [None, 4])
def test_displaced_sources_keep_small_clusters_beside_a_large_one(clusters, rng):
    shapes, in_memory = rng.normal(0, 3, (4, 60)), run_of("sihd", clusters)
    for _ in range(4):
        assert_recovers(
            *zip(*(habits(rng, shapes, [0] * 9 + [1, 2, 3], source=s) for s in range(3)), strict=True), in_memory
        )


@pytest.mark.parametrize("seed", [0, 1])
def test_sources_that_each_visit_half_of_the_clusters_are_still_matched(seed):
    rng, in_memory = np.random.default_rng(seed), run_of("sihd", 6)
    shapes = np.repeat(rng.normal(0, 3, (2, 120)), 3, axis=0) + rng.normal(0, 0.9, (6, 120))
    for window in range(6):
        visits = [range(6)] * 3 if window < 3 else (rng.permutation(6)[:3] for _ in range(10))
        draws = [habits(rng, shapes, own) for own in visits]
        labels = in_memory.advance([rows_of(values, window, f"{window}-{s}") for s, (values, _) in enumerate(draws)])
        assert agreement(np.concatenate([classes for _, classes in draws]), np.concatenate(labels)) > 0.7


def test_each_visit_to_a_cluster_may_differ_a_little(rng):
    shapes, classes = rng.normal(0, 3, (4, 120)), np.repeat(np.tile(np.arange(4), 4), 40)
    visits = np.repeat(rng.normal(0, 2, (16, 120)), 40, axis=0)
    steps = rng.normal(size=(642, 120))
    values = shapes[classes] + visits + (steps[2:] + steps[1:-1] + steps[:-2]) / 2
    in_memory = run_of("sihd", 4)
    assert_recovers([values], [classes], in_memory)


def test_an_empty_row_is_noise_when_sources_are_matched(rng):
    shapes = rng.normal(0, 3, (4, 60))
    parts, in_memory = [habits(rng, shapes, range(4))[0] for _ in range(3)], run_of("sihd")
    parts[0][10] = np.nan
    assert np.flatnonzero(advance(in_memory, parts) == NOISE).tolist() == [10]


def test_matched_sources_take_up_a_new_cluster_at_once(rng):
    shapes, in_memory = rng.normal(0, 3, (5, 60)), run_of("sihd")
    for own in [range(4)] * 8 + [range(5), range(1, 5)]:
        assert_recovers(*zip(*(habits(rng, shapes, own, source=s) for s in range(3)), strict=True), in_memory)


def test_row_order_helps_when_it_carries_information(rng):
    classes = np.repeat(np.arange(20) % 2, 40)
    values = np.outer(classes, np.full(6, 1.2)) + rng.normal(size=(800, 6))
    order = rng.permutation(800)
    shuffled = agreement(classes[order], cluster(run_of("sihd", 2), values[order]))
    assert 0.6 < shuffled < 0.85 < 0.95 < agreement(classes, cluster(run_of("sihd", 2), values))


@pytest.mark.parametrize("columns", [6, 90])
def test_a_source_may_lack_columns(columns):
    values, classes = around(2 * centres(3, columns), 600)
    values[:200, : columns // 3] = np.nan
    assert_recovers(np.split(values, 3), [classes])


def test_a_text_column_that_goes_with_no_other_neither_makes_clusters_nor_cuts_them(rng):
    values, classes = around(centres(3, 6), 400)
    names = (*"abcdef", *(indicator("kind", category) for category in "xyz"))
    unrelated = np.hstack((values, np.eye(3)[rng.integers(3, size=400)]))
    alone = np.hstack((rng.normal(size=(400, 6)), np.eye(3)[classes]))
    assert agreement(classes, cluster(run_of("sihd"), unrelated, columns=names)) > 0.97
    assert set(cluster(run_of("sihd"), alone, columns=names)) <= {0, NOISE}


def test_outliers_are_noise_and_score_highest(rng):
    values, _ = around(centres(3, 20), 600)
    values[:30] = rng.uniform(-10, 10, (30, 20))
    in_memory = run_of("sihd")
    assert np.flatnonzero(cluster(in_memory, values) == NOISE).tolist() == list(range(30))
    scores = in_memory.model.predict(in_memory.stream.latest, None, rows_of(values))[1]
    assert scores[:30].min() > 0.5 > scores[30:].max()


def test_faded_windows_count_by_their_weight():
    in_memory = run_of("sihd")
    in_memory.model = replace(in_memory.model, half_life=1.0)
    for window, centre in enumerate(centres(3, 8)):
        cluster(in_memory, around([centre], 600, window)[0])
    np.testing.assert_allclose(found(in_memory).size[found(in_memory).numbers.argsort()], [150, 300, 600], rtol=0.2)


DEGENERATE = {
    "one row": lambda rng, columns: rng.normal(size=(1, columns)) + 100,
    "identical rows": lambda rng, columns: np.full((200, columns), 3.0),
    "no cell": lambda rng, columns: np.full((200, columns), np.nan),
    "normal noise": lambda rng, columns: holed(rng.normal(size=(400, columns)), 0.1, rng),
    "even noise": lambda rng, columns: rng.random((400, columns)),
    "counts": lambda rng, columns: rng.poisson(4, (600, columns)),
    "huge noise": lambda rng, columns: rng.uniform(-1e30, 1e30, (200, columns)),
    "tiny noise": lambda rng, columns: rng.normal(0, 1e-38, (200, columns)),
    "one spike": lambda rng, columns: np.vstack((np.full(columns, 1e30), rng.normal(size=(200, columns)))),
    "dead columns": lambda rng, columns: rng.normal(size=(200, columns)) * np.resize([1, 0, np.nan], columns),
}


@pytest.mark.parametrize("columns", [3, 70])
@pytest.mark.parametrize("kind", DEGENERATE)
def test_a_degenerate_window_invents_nothing_and_spoils_nothing(kind, columns, rng):
    in_memory, (values, classes) = run_of("sihd"), around(centres(3, columns), 1500)
    before = advance(in_memory, np.split(values, 2))
    odd = DEGENERATE[kind](rng, columns)
    advance(in_memory, np.array_split(odd, min(2, len(odd))))
    # Rows at the ends of float32 are clipped to the corners of the scale, which may each be a cluster.
    assert len(found(in_memory).size) <= 3 + (8 if kind == "huge noise" else 1)
    after = advance(in_memory, np.split(values, 2))
    assert agreement(classes, after) > 0.98 and np.mean(before == after) > 0.98


@pytest.mark.parametrize("kind", ["identical rows", "normal noise", "one spike"])
def test_a_window_that_cannot_hold_the_clusters_asked_for_gives_fewer(kind, rng):
    in_memory = run_of("sihd", 4)
    cluster(in_memory, DEGENERATE[kind](rng, 30))
    assert len(found(in_memory).size) == 1


def test_overlapping_clusters_of_different_shapes_stay_apart_when_asked_for(rng):
    classes = np.arange(600) % 2
    values = rng.normal(size=(600, 4)) * np.array([[1, 2, 1, 0.5], [1, 0.5, 2, 1]])[classes]
    values[:, 0] += 3.5 * classes
    assert agreement(classes, cluster(run_of("sihd", 2), values)) > 0.8


def test_a_window_of_two_rows_uses_the_clusters_before_it():
    in_memory, (values, _) = run_of("sihd"), around(centres(3, 10), 300)
    before = cluster(in_memory, values)
    assert cluster(in_memory, values[:2]).tolist() == before[:2].tolist()


def test_a_large_window_has_a_bounded_summary_and_every_row_a_cluster(rng):
    values, classes = around(centres(5, 40), 20_000)
    values, in_memory = holed(values, 0.2, rng), run_of("sihd")
    assert_recovers([values], [classes], in_memory)
    small, large = (len(pack(in_memory.model.learn(None, rows_of(values[:rows]))[1])) for rows in (2500, 20_000))
    assert large < 1.05 * small


@pytest.mark.long
def test_saved_state_gives_the_same_result_and_does_not_grow(rng):
    shapes, in_memory, resumed, sizes = rng.normal(0, 3, (4, 40)), run_of("sihd"), run_of("sihd"), []
    for _ in range(12):
        parts = [habits(rng, shapes, range(4))[0] for _ in range(3)]
        np.testing.assert_array_equal(advance(in_memory, parts), advance(resumed, parts))
        resumed.states, resumed.stream = unpack(pack((resumed.states, resumed.stream)))
        sizes.append(len(pack((in_memory.states, in_memory.stream.memory))))
    assert sizes[-1] <= 1.05 * sizes[7]


def test_the_rows_of_a_small_and_distant_cluster_score_above_the_rest():
    values, classes = around(centres(2, 20)[[0] * 29 + [1]] * 3, 1500)
    in_memory = run_of("sihd")
    assert NOISE not in cluster(in_memory, values)[classes == 29]
    scores = in_memory.model.predict(in_memory.stream.latest, None, rows_of(values))[1]
    assert np.median(scores[classes == 29]) > np.quantile(scores[classes < 29], 0.99)


@pytest.mark.parametrize(("slow", "hold"), [(2, 30), (4, 10), (5, 15)])
def test_slow_sensors_beside_fast_ones_make_no_cluster_of_each_reading(rng, slow, hold):
    truth = rng.integers(3, size=20).repeat(60)
    values = centres(3, 6)[truth] + rng.normal(size=(len(truth), 6))
    values[:, :slow] = values[::hold, :slow].repeat(hold, axis=0)
    found = SIHD().fit_predict(values)
    assert len(set(zip(truth, found, strict=True))) == len(set(found)) == 3
