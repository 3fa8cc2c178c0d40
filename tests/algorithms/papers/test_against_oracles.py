"""The shared parts and the kernels, against brute force, SciPy and scikit-learn."""

from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist, pdist
from scipy.stats import entropy
from sklearn.cluster import DBSCAN, KMeans
from sklearn.metrics.pairwise import nan_euclidean_distances
from streams_in_memory import agreement

from sihd.algorithms.numeric.ward import cut, ward
from sihd.algorithms.papers.adaptive_kmeans import turning_points
from sihd.algorithms.papers.dbiecm import davies_bouldin_with
from sihd.algorithms.papers.entropy import BINS, entropies
from sihd.algorithms.papers.geometry import distances, moments, partial_assign
from sihd.algorithms.papers.i_hastream import spanning_tree
from sihd.algorithms.papers.micro import CORE, SLOT
from sihd.algorithms.papers.mutual_kmedoids import pairwise_spread
from sihd.algorithms.papers.partition import kmeans
from sihd.algorithms.papers.sihd_paper import dbscan, neighbour_intervals
from sihd.algorithms.papers.subscale import columns_of, count_units, dense_units

pytestmark = pytest.mark.parametrize("seed", range(4))


def uniform(seed, rows, columns, missing=0.0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random((rows, columns)) < missing, np.nan, rng.random((rows, columns))).astype(np.float32)


@pytest.mark.parametrize(("columns", "tau"), [(3, 1), (6, 3), (70, 2)])
def test_dense_units_are_those_of_the_printed_signatures(seed, columns, tau):
    points, epsilon = np.round(uniform(seed, 13, columns, 0.1) * 8) / 8, 0.25  # ties, and gaps of exactly ε
    printed, listed = defaultdict(set), 0
    for column in range(columns):
        for unit in combinations(range(len(points)), tau + 1):
            if np.ptp(points[unit, column]) < epsilon:
                printed[unit].add(column)
                listed += 1
    units, subspaces = dense_units(points, epsilon, tau)
    found = [set(np.flatnonzero(mask)) for mask in columns_of(subspaces, columns)]
    assert listed and dict(zip(map(tuple, units), found, strict=True)) == printed and len(units) == len(printed)
    assert count_units(points, epsilon, tau) == pytest.approx(listed)


def test_intervals_come_from_the_nearest_donors_in_the_subspaces_of_the_holes(seed):
    points, donors = uniform(seed, 20, 6, 0.2), uniform(seed + 9, 30, 6, 0.3)
    subspaces = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 0]], bool)
    bounds = neighbour_intervals(points, donors, subspaces, 4)
    assert np.isnan(bounds[:, 0][~np.isnan(points)]).all()
    for row, column in np.argwhere(np.isnan(points)):
        holes = np.isnan(points[row])
        used = subspaces[(subspaces & holes).any(axis=1)].any(axis=0) & ~holes
        used |= not used.any()
        gaps = nan_euclidean_distances(points[row : row + 1, used], donors[:, used])[0]
        lent = [donors[d, column] for d in np.argsort(gaps) if not np.isnan(gaps[d] + donors[d, column])][:4]
        assert bounds[row, :, column].tolist() == [min(lent), max(lent)]


def test_dbscan(seed):
    points = uniform(seed, 150, 2)
    expected = DBSCAN(0.08, min_samples=4, metric="manhattan").fit(points)
    labels, core = dbscan(points, np.arange(150), 0.04, 3)[0], expected.core_sample_indices_
    assert labels.max() > 2 and np.array_equal(labels == -1, expected.labels_ == -1)
    assert agreement(labels[core], expected.labels_[core]) == 1


def test_partial_distance(seed):
    points, centres = uniform(seed, 60, 3, 0.4), uniform(seed + 9, 4, 3, 0.4)
    expected = np.nan_to_num(nan_euclidean_distances(points, centres), nan=np.inf, posinf=np.inf) / np.sqrt(3)
    nearest, distance = partial_assign(points, centres)
    assert np.allclose(distance, expected.min(axis=1), atol=1e-3)
    assert np.array_equal(nearest == -1, np.isinf(expected).all(axis=1))


def test_moments(seed):
    points, groups = uniform(seed, 50, 3) + 1000, np.arange(50) % 4 - 1
    size, mean, variance = moments(points, groups, 3)
    for group in range(3):
        members = points[groups == group].astype(float)
        assert size[group] == len(members)
        assert np.allclose(mean[group], members.mean(axis=0)) and np.allclose(variance[group], members.var(axis=0))


def test_weighted_kmeans(seed):
    points, weight = uniform(seed, 80, 3), np.arange(1.0, 81)
    expected = KMeans(4, init=points[:4], n_init=1, tol=0).fit(points, sample_weight=weight).cluster_centers_
    assert np.allclose(kmeans(points, weight, points[:4].copy(), 100), expected, atol=1e-5)


def test_weighted_ward_is_ward_on_repeated_points(seed):
    points, weight = uniform(seed, 25, 3), np.arange(25) % 3 + 1
    expected = fcluster(linkage(np.repeat(points, weight, axis=0), "ward"), 5, "maxclust")
    assert agreement(np.repeat(cut(ward(distances(points) ** 2, weight.astype(float)), 5), weight), expected) == 1


def test_spanning_tree(seed):
    gaps = distances(uniform(seed, 30, 3))
    assert np.allclose([edge[0] for edge in spanning_tree(gaps)], np.sort(minimum_spanning_tree(gaps).data))


def test_davies_bouldin_after_a_row_joins(seed):
    points, groups = uniform(seed, 41, 3), np.arange(40) % 4

    def described(groups):
        members = [points[: len(groups)][groups == group] for group in range(4)]
        centres = np.array([rows.mean(axis=0) for rows in members])
        return (
            centres,
            np.array([rows.var(axis=0).sum() for rows in members]),
            cdist(centres, centres) + np.diag([np.inf] * 4),
        )

    centres, variance, gaps = described(groups)
    slots = np.zeros(4, SLOT)
    slots["kind"], slots["weight"], slots["scatter"] = CORE, 10, 10 * variance
    found = davies_bouldin_with(slots, (gaps**2).astype(np.float32), cdist(points[40:], centres)[0] ** 2, 2)
    _, variance, gaps = described(np.append(groups, 2))
    assert found == pytest.approx((np.add.outer(variance**0.5, variance**0.5) / gaps).max(axis=1).sum(), rel=1e-4)


def test_entropy_and_pairwise_spread(seed):
    holed, points = uniform(seed, 200, 4, 0.2) ** 3, uniform(seed, 30, 4)
    expected = [entropy(np.histogram(column[~np.isnan(column)], BINS)[0], base=2) for column in holed.T]
    assert np.allclose(entropies(holed), expected)
    assert np.allclose(pairwise_spread(points), [pdist(column[:, None]).mean() for column in points.T])


def test_a_density_turns_at_its_peaks_and_between_them(seed):
    sample = np.random.default_rng(seed).normal([0.2, 0.8] * 200, 0.04)[:, None].astype(np.float32)
    assert np.allclose(np.flatnonzero(turning_points(sample)[0])[[0, -1]] / 64, [0.2, 0.8], atol=0.03)
