"""The default algorithm's parts against plain NumPy, SciPy, scikit-learn and brute force."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from streams_in_memory import rows_of

from sihd.algorithms.default import dense_regions, neighbours, projection, prototypes, separation, source_frame
from sihd.algorithms.default import thresholds as t
from sihd.algorithms.default.communities import Graph
from sihd.algorithms.default.examples import thinned
from sihd.algorithms.default.history import learn
from sihd.algorithms.default.layout import laid_out
from sihd.algorithms.default.mixture import gain_of_halves, mixture
from sihd.algorithms.default.partition import agreement
from sihd.algorithms.default.reservoir import UNFAMILIAR, Reservoir
from sihd.algorithms.default.scaling import Scale, moments, patched, quantiles, robust_scale
from sihd.algorithms.default.voids import Voids
from sihd.algorithms.impute.donors import FADE
from sihd.algorithms.numeric.precision import frozen


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def holed(rng, rows=70, columns=19, rate=0.2):
    values = rng.normal(size=(rows, columns)).astype(np.float32)
    values[rng.random(values.shape) < rate] = np.nan
    return values


def test_scale_is_linear_near_the_origin_and_a_capped_square_root_beyond(rng):
    values = holed(rng) * 5
    origin, bend, gain = rng.random((3, 19), np.float32)
    linear = (values - origin) * bend
    expected = np.clip(linear / (1 + linear**2) ** 0.25 * gain, -2, 2)
    assert np.nanmax(expected) == 2
    np.testing.assert_allclose(Scale(origin, bend, gain)(values), expected, atol=1e-5)


def test_quantiles_skip_holes_and_round_towards_the_median(rng):
    values = holed(rng)
    low = np.nanquantile(values, (0, 0.1, 0.25), axis=0, method="higher")
    high = np.nanquantile(values, (0.5, 0.75, 1), axis=0, method="lower")
    np.testing.assert_array_equal(quantiles(values, (0, 0.1, 0.25, 0.5, 0.75, 1)), np.vstack((low, high)))


def test_a_range_is_scaled_to_one_whatever_its_units_and_spikes(rng):
    values = rng.random((1000, 3), np.float32) * np.float32([1, 1, 1e6])
    spiked = values.copy()
    spiked[7, 1] = 1e30
    scaled = robust_scale(spiked)(values)
    np.testing.assert_allclose(np.ptp(scaled, axis=0), 1, atol=0.03)
    np.testing.assert_allclose(np.median(scaled, axis=0), 0, atol=0.01)


def test_moments_weigh_the_observed_cells(rng):
    values, group, mass = holed(rng), rng.integers(-1, 3, 70), rng.random(70)
    seen, centre, spread = moments(values, group, mass)
    for g in range(3):
        rows, weights = np.ma.masked_invalid(values[group == g]), mass[group == g]
        mean = np.ma.average(rows, 0, weights)
        np.testing.assert_allclose(seen[g], weights @ ~rows.mask)
        np.testing.assert_allclose(centre[g], mean, atol=1e-6)
        np.testing.assert_allclose(spread[g], np.sqrt(np.ma.average((rows - mean) ** 2, 0, weights)), atol=1e-6)


def test_patches_fill_only_holes(rng):
    values, patches, which = holed(rng), rng.random((3, 19), np.float32), rng.integers(3, size=70)
    np.testing.assert_array_equal(patched(values, patches, which), np.where(np.isnan(values), patches[which], values))


def test_a_void_is_closed_and_the_steps_on_each_side_are_kept(rng):
    values = rng.random((100, 2))
    assert Voids.of(values) is None
    values[50:, 0] += 1e6
    closed = Voids.of(values).closed(values)
    np.testing.assert_array_equal(closed[:, 1], values[:, 1])
    for side in (slice(50), slice(50, None)):
        np.testing.assert_allclose(np.diff(closed[side, 0]), np.diff(values[side, 0]), atol=1e-6)
    rest = np.ptp(values[:50, 0]) + np.ptp(values[50:, 0])
    assert closed[50:, 0].min() - closed[:50, 0].max() == pytest.approx(2 * rest)


def test_the_gap_between_two_categories_is_no_void(rng):
    assert Voids.of(1e6 * rng.integers(2, size=(100, 1))) is None


def test_cells_are_fenced_a_span_beyond_the_usual_ones(rng):
    values, usual = holed(rng) * 10, holed(rng)
    low, high = np.sort(usual, axis=0)[1], -np.sort(-usual, axis=0)[1]
    fenced = source_frame._fenced(frozen(values), frozen(usual))
    np.testing.assert_allclose(fenced, values.clip(2 * low - high, 2 * high - low), rtol=1e-5)


def test_a_frame_has_the_moments_of_its_faded_past_and_its_new_rows(rng):
    past, new, columns = rng.random((70, 4), np.float32), 3 + 2 * rng.random((30, 4), np.float32), tuple("abcd")
    new[:, 3] = np.nan
    frame = source_frame.updated(source_frame.updated(None, columns, past, past), columns, new, new)
    rows, weights = np.ma.masked_invalid(np.vstack((past, new))), np.repeat((FADE, 1), (70, 30))
    mean = np.ma.average(rows, 0, weights)
    assert frame.rows == pytest.approx(weights.sum())
    np.testing.assert_allclose(frame.mean, mean, rtol=1e-5)
    np.testing.assert_allclose(frame.deviation**2, np.ma.average((rows - mean) ** 2, 0, weights), rtol=1e-5)


def test_whitener_inverts_the_shrunk_scatter(rng):
    scatter = np.cov(rng.normal(size=(12, 30)))
    white = projection.whitener(scatter, 0.2)
    np.testing.assert_allclose(
        white @ white.T, np.linalg.inv(scatter + 0.2 * scatter.trace() / 12 * np.eye(12)), atol=1e-5
    )


def test_principal_axes_span_the_leading_components(rng):
    points = (rng.normal(size=(200, 4)) @ rng.normal(size=(4, 80)) + 0.1 * rng.normal(size=(200, 80))).astype("f")
    axes = projection.principal_axes(points, 8, rng)
    assert np.linalg.norm(np.linalg.svd(points)[2][:4] @ axes, axis=1).min() > 0.99


def test_nearest_rows_match_a_full_sort(rng):
    points = rng.normal(size=(150, 6)).astype(np.float32)
    square = cdist(points, points, "sqeuclidean") + np.diag(np.full(150, np.inf))
    near = neighbours.nearest(neighbours.squares(points, points), 7)
    np.testing.assert_array_equal(near.index, square.argsort(1)[:, :7])
    np.testing.assert_allclose(near.square, np.sort(square)[:, :7], atol=1e-4)


def partitions(nodes):
    """Every way to group them."""
    groups = [[0]]
    for _ in range(nodes - 1):
        groups = [[*group, next_] for group in groups for next_ in range(max(group) + 2)]
    return np.array(groups)


@pytest.mark.parametrize("resolution", [0.5, 1, 3])
def test_communities_have_the_best_modularity_of_a_small_graph(rng, resolution):
    side = np.repeat(range(3), (2, 3, 3))
    links = np.triu(rng.uniform(0.5, 1, (8, 8)) * np.where(side[:, None] == side, 1, 0.2), 1)
    links += links.T
    gain = links - resolution * np.outer(links.sum(0), links.sum(0)) / links.sum()
    best = max(gain[group[:, None] == group].sum() for group in partitions(8))
    start, end = map(np.array, np.nonzero(links))
    found = Graph(8, start, end, links[start, end]).communities(resolution, rng)
    assert gain[found[:, None] == found].sum() == pytest.approx(best)


@pytest.mark.parametrize(("ours", "theirs"), [(1, 1), (1, 4), (3, 3), (7, 2)])
def test_agreement_is_the_adjusted_rand_index(rng, ours, theirs):
    first = rng.integers(ours, size=90)
    second = np.where(rng.random(90) < 0.6, first % theirs, rng.integers(theirs, size=90))
    assert agreement(first, second) == pytest.approx(adjusted_rand_score(first, second))


def test_a_mixture_matches_scikit_learns(rng, monkeypatch):
    monkeypatch.setattr(t, "MIXTURE_PRIOR", 0)
    points = np.vstack((rng.normal(size=(900, 3)) * (3, 1, 1), rng.normal(size=(300, 3)) * (0.5, 1, 3) + (3, 2, 0)))
    one, two = (GaussianMixture(count, random_state=0, tol=1e-6).fit(points) for count in (1, 2))
    halves = mixture(points, (points[:, 0] > 2).astype(int), 60)
    assert agreement(halves, two.predict(points)) > 0.95
    assert gain_of_halves(points, halves) == pytest.approx((one.aic(points) - two.aic(points)) / 2, rel=0.15)


def test_a_layout_parts_groups_that_start_mixed(rng):
    group = np.arange(300) % 3
    graph = Graph.of((rng.normal(size=(300, 10)) + 8 * np.eye(10)[group]).astype(np.float32), 10)
    square = cdist(*[laid_out(graph, rng.normal(size=(300, 4)), rng)] * 2)
    assert square[group[:, None] == group].max() < square[group[:, None] != group].min()


def test_each_point_is_projected_on_a_line_drawn_without_it(rng):
    points, first = rng.normal(size=(13, 5)).astype(np.float32), 6  # so few that no other row is left out
    a, b = points[:first].mean(0), points[first:].mean(0)
    expected = []
    for index, point in enumerate(points):
        others, cut = np.delete(points, index, 0), first - (index < first)
        own, axis = (a if index < first else b), others[cut:].mean(0) - others[:cut].mean(0)
        expected.append((index >= first) + (point - own) @ axis / np.square(b - a).sum())
    np.testing.assert_allclose(separation._line(points, np.arange(13), first), expected, atol=1e-4)


@pytest.mark.parametrize(("gap", "distinct"), [(0, False), (1.5, False), (5, True)])
def test_distinct_halves_need_a_real_gap(rng, gap, distinct):
    line = np.sort(rng.normal(size=600) + gap * (np.arange(600) % 2))
    assert (separation._evidence(line, 300, t.SEPARATION, t.DIP) >= 1) == distinct


def test_distances_from_prototypes_skip_holes(rng):
    values, which = holed(rng), rng.integers(3, size=70)
    centre, precision = rng.random((2, 3, 19), np.float32)
    arrays, terms = tuple(map(frozen, (values, centre, precision))), (values[:, None] - centre) ** 2 * precision
    np.testing.assert_allclose(prototypes._misfits(*arrays), np.nanmean(terms, 2), rtol=1e-5)
    distance, worst, cells = prototypes._distances(*arrays, np.arange(70), which)
    np.testing.assert_allclose(distance**2, np.nanmean(terms[range(70), which], 1), rtol=1e-5)
    np.testing.assert_allclose(worst**2, np.nanmax(terms[range(70), which], 1), rtol=1e-5)
    np.testing.assert_array_equal(cells, (~np.isnan(values)).sum(1))


def test_the_posterior_sums_over_all_paths(rng):
    likelihood, expected = rng.random((5, 3)), np.zeros((5, 3))
    move = 0.8 * np.eye(3) + 0.2 / 3
    for path in map(list, itertools.product(range(3), repeat=5)):
        expected[range(5), path] += likelihood[range(5), path].prod() * move[path[:-1], path[1:]].prod()
    found = prototypes._posterior(likelihood, 0.8)
    np.testing.assert_allclose(found / found.sum(1, keepdims=True), expected / expected.sum(1, keepdims=True))


def test_bins_match_a_histogram(rng):
    values = holed(rng, 300, 4) / 4
    bins, counts = dense_regions._binned(values, np.full(4, -0.5, np.float32))
    edges = [-np.inf, *np.linspace(-0.5, 0.5, counts.shape[1] - 1), np.inf]
    np.testing.assert_array_equal(counts, [np.histogram(column[column == column], edges)[0] for column in values.T])
    np.testing.assert_array_equal(bins < 0, np.isnan(values))


def summary_of(values, rng, window=0, source="a"):
    return learn(None, rows_of(values, window, source), rng)[1]


def test_priority_sampling_favours_novel_rows_and_keeps_sizes_true(rng):
    is_novel = np.arange(400) < 40
    whole, novelty = summary_of(is_novel[:, None], rng), np.where(is_novel, 10.0, 1.0)
    kept, sizes = [], []
    for _ in range(500):
        examples = replace(whole.detail, novelty=novelty, priority=novelty / (1 - rng.random(400)))
        sample = thinned(replace(whole, detail=examples), 50)
        assert len(sample.size) == 50 and sample.size.sum() == pytest.approx(400)
        kept.append(sample.centre.sum())
        sizes.append(sample.size @ sample.centre[:, 0])
    assert np.mean(kept) == pytest.approx(50 * novelty[is_novel].sum() / novelty.sum(), rel=0.05)
    assert np.mean(sizes) == pytest.approx(40, rel=0.05)


def test_the_reservoir_is_bounded_and_keeps_rare_points_and_sizes(rng):
    reservoir, clusters = None, []
    for window in range(100):
        cluster = rng.choice(2, 1000, p=(0.8, 0.2))
        if window == 0:
            cluster[:30] = np.repeat((2, UNFAMILIAR), (20, 10))
        summary = summary_of(cluster[:, None], rng, window, f"s{window}")
        new = replace(Reservoir.of([summary], summary.columns, rng), cluster=cluster)
        reservoir = new if reservoir is None else reservoir.joined(new).trimmed()[0]
        clusters.append(cluster)
        assert len(reservoir) <= t.RESERVOIR_POINTS[1]
    np.testing.assert_array_equal(reservoir.values[:, 0], reservoir.cluster)
    assert [reservoir.sources[place] for place in reservoir.source] == [f"s{window}" for window in reservoir.window]
    sizes = np.bincount(reservoir.cluster - UNFAMILIAR, reservoir.size)
    np.testing.assert_allclose(sizes, np.bincount(np.concatenate(clusters) - UNFAMILIAR))
    assert np.sum(reservoir.cluster == 2) >= t.KEPT_POINTS and np.sum(reservoir.cluster == UNFAMILIAR) == 10
    assert np.mean(reservoir.window[reservoir.cluster == 0] < 50) == pytest.approx(0.5, abs=0.05)
