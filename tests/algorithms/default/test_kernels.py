"""The default algorithm's parts against plain NumPy, SciPy and brute force."""

import itertools

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from sihd.algorithms.default import joining, matching, neighbours, projection, prototypes, subspaces, valleys
from sihd.algorithms.default.communities import between, graph
from sihd.algorithms.default.scaling import Scale, frozen, moments, patched, robust_scale


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def holed(rng, rows=70, columns=19, rate=0.2):
    values = rng.normal(size=(rows, columns)).astype(np.float32)
    values[rng.random(values.shape) < rate] = np.nan
    return values


def test_scale_is_linear_within_the_range_and_pulls_in_the_rest(rng):
    values = holed(rng) * 5
    origin, gain = rng.random((2, 19), np.float32)
    linear = (values - origin) * gain
    pulled = np.sign(linear) * np.minimum(2 * np.sqrt(np.abs(linear)) - 1, 4)
    np.testing.assert_allclose(Scale(origin, gain)(values), np.where(np.abs(linear) > 1, pulled, linear), atol=1e-5)


def test_a_spike_does_not_change_the_scale(rng):
    values = rng.random((150, 3), np.float32)
    values[7, 1] = 1e30
    scale = robust_scale(values, rng)
    np.testing.assert_allclose(scale.gain, 1, atol=0.1)
    np.testing.assert_allclose(scale.origin, 0.5, atol=0.1)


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


def test_partial_distance_uses_common_columns_and_needs_one():
    points = np.array([[0, 1, np.nan], [3, 5, 7], [np.nan, np.nan, 2]], np.float32)
    square = neighbours.partial_squares(points)
    assert square[0, 1] == pytest.approx((9 + 16) / 2)
    assert square[2, 1] == pytest.approx(25)
    assert square[0, 2] == np.inf


def test_a_fill_is_the_mean_of_the_nearest_rows_that_have_the_cell(rng):
    values = holed(rng)
    near = neighbours.nearest(neighbours.distances(values), 9)
    expected = values.copy()
    for row, column in np.argwhere(np.isnan(values)):
        cells = values[near.index[row], column]
        expected[row, column] = cells[~np.isnan(cells)][: neighbours.DONORS].mean()
    np.testing.assert_allclose(neighbours.fill(values, near), expected, atol=1e-6)


def test_agglomerating_a_chain_never_crosses_a_step(rng):
    level = np.repeat([0, 1, 0, 2], [23, 9, 31, 17])
    points = (10 * level[:, None] + rng.normal(size=(80, 3))).astype(np.float32)
    group = neighbours.agglomerate(points, np.ones(80), np.column_stack((range(79), range(1, 80))), 12)
    assert group.max() == 11 and (np.diff(group) >= 0).all()
    assert np.diff(group)[np.diff(level) != 0].all()


def test_joining_is_wards_method(rng):
    points = rng.normal(size=(40, 5))
    expected = fcluster(linkage(points, "ward"), 6, "maxclust")
    assert adjusted_rand_score(expected, joining._joined(points, np.ones(40), 6, np.inf)) == 1


def test_partition_finds_the_best_modularity_of_a_small_graph(rng):
    side = np.arange(10) < 4
    links = rng.random((10, 10)) * np.where(side[:, None] == side, 1, 0.5)
    nodes = graph((links + links.T).astype(np.float32), np.zeros(10, int))
    splits = np.array(list(itertools.product((0, 1), repeat=10)))[1:-1]
    best = max(nodes.gain[split[:, None] == split].sum() for split in splits)
    assert between(nodes.gain, nodes.partition(2, rng)).trace() == pytest.approx(best, abs=1e-4)


def test_balancing_is_sinkhorn_scaling_for_each_pair_of_sources(rng):
    source = np.repeat(range(3), [4, 6, 5])
    links = rng.random((15, 15), np.float32) * (source[:, None] != source)
    links += links.T
    price = np.ones((15, 3))
    for _ in range(5):
        price = np.sqrt(price / ((links * price[:, source].T) @ np.eye(3)[source] + 0.3))
    expected = links * price[:, source] * price[:, source].T
    matching._balance(links, np.array([0, 4, 10, 15]), 0.3)
    np.testing.assert_allclose(links, expected, rtol=1e-4)


def test_each_point_is_projected_on_a_line_drawn_without_it(rng):
    points, first = rng.normal(size=(13, 5)).astype(np.float32), 6  # so few that no other row is left out
    a, b = points[:first].mean(0), points[first:].mean(0)
    expected = []
    for index, point in enumerate(points):
        others, cut = np.delete(points, index, 0), first - (index < first)
        own, axis = (a if index < first else b), others[cut:].mean(0) - others[:cut].mean(0)
        expected.append((index >= first) + (point - own) @ axis / np.square(b - a).sum())
    np.testing.assert_allclose(valleys._line(points, np.arange(13), first), expected, atol=1e-4)


@pytest.mark.parametrize(("gap", "distinct"), [(0, False), (1.5, False), (5, True)])
def test_a_valley_needs_a_real_gap(rng, gap, distinct):
    line = np.sort(rng.normal(size=600) + gap * (np.arange(600) % 2))
    assert (valleys._evidence(line, 300, 3.15) >= 1) == distinct


def test_distances_from_prototypes_skip_holes(rng):
    values, which = holed(rng), rng.integers(3, size=70)
    centre, precision = rng.random((2, 3, 19), np.float32)
    distance, cells = prototypes._distances(frozen(values), frozen(centre), frozen(precision), np.arange(70), which)
    np.testing.assert_allclose(distance**2, np.nanmean((values - centre[which]) ** 2 * precision[which], 1), rtol=1e-5)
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
    bins, counts = subspaces._binned(values, np.full(4, -0.5, np.float32))
    edges = [-np.inf, *np.linspace(-0.5, 0.5, counts.shape[1] - 1), np.inf]
    np.testing.assert_array_equal(counts, [np.histogram(column[column == column], edges)[0] for column in values.T])
    np.testing.assert_array_equal(bins < 0, np.isnan(values))
