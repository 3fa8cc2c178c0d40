import numpy as np
import pytest
from sklearn.metrics import silhouette_samples
from sklearn.metrics.pairwise import nan_euclidean_distances

from sihd.algorithms.base import Rows
from sihd.common.phrases import shortened
from sihd.pipelines.report.holdout import holdout
from sihd.pipelines.report.separation import balanced, flat_map, separation
from sihd.pipelines.report.timeline import MOST_PERIODS, Timeline
from sihd.pipelines.report.wording import natural, percent, quantity


def as_rows(values):
    return Rows("a", 0, tuple(f"x{index}" for index in range(values.shape[1])), values.astype(np.float32))


def apart(flat, clusters):
    return silhouette_samples(flat, clusters).mean()


def test_separation_is_scikit_learns_silhouette_in_the_subspace():
    rng = np.random.default_rng(0)
    clusters = rng.integers(3, size=150)
    points = rng.normal(size=(150, 12)) * 0.6 + np.array([0, 0.7, 2.5])[clusters, None]
    points[rng.random(points.shape) < 0.1] = np.nan
    distances = nan_euclidean_distances(points[:, :9])
    nearest = (distances + np.diag([np.inf] * 150)).argmin(axis=1)
    for number, closest in enumerate([1, 0, 1]):
        found, own = separation(points, clusters, number, np.arange(12) < 9), clusters == number
        assert found.silhouette == pytest.approx(
            silhouette_samples(distances, clusters, metric="precomputed")[own].mean()
        )
        assert found.agreement == np.mean(clusters[nearest[own]] == number)
        assert found.closest == closest


def test_the_map_shows_real_clusters_and_invents_none():
    rng = np.random.default_rng(0)
    clusters, noise = np.arange(600) % 6, rng.normal(size=(600, 300))
    real = noise + 3 * (np.arange(300) // 20 == clusters[:, None])
    assert apart(flat_map(real, clusters, np.ones(300)), clusters) > 0.6
    assert apart(flat_map(noise, clusters, np.ones(300)), clusters) < 0.05
    assert apart(flat_map(noise, clusters % 2, np.ones(300)), clusters % 2) < 0.1


def test_a_small_cluster_keeps_all_its_rows_on_the_map():
    clusters = np.repeat([0, 1], [4000, 30])
    assert np.bincount(clusters[balanced(clusters)]).tolist() == [1470, 30]


def test_held_out_error_is_small_only_where_other_columns_tell():
    rng = np.random.default_rng(0)
    related = rng.normal(size=(1000, 1)) + rng.normal(0, 0.05, (1000, 5))
    found = holdout([as_rows(np.column_stack([related, rng.normal(500, 100, 1000)]))])
    *good, alone = found.columns
    assert (found.cells, alone.column) == (600, "x5")
    assert all(column.error < 0.2 * column.plain_error for column in good)
    # The mean absolute deviation of a normal variable. Any less would mean that the imputer saw the hidden cells.
    assert alone.plain_error == pytest.approx(100 * np.sqrt(2 / np.pi), rel=0.2)
    assert alone.error > 0.9 * alone.plain_error


def test_a_long_run_is_joined_into_periods_that_keep_its_gaps():
    minutes = [minute for minute in range(1200) if not 500 <= minute < 600]
    timeline = Timeline([f"20260101T{minute // 60:02}{minute % 60:02}00Z" for minute in minutes])
    assert (timeline.periods, timeline.each) == (MOST_PERIODS, 5)
    assert timeline.windows.tolist() == [5] * 100 + [0] * 20 + [5] * 120
    assert timeline.period_name(120) == "2026-01-01 10:00"


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (0, 0, "0"), (65.04, 6, "65"), (1798.4, 120, "1,798"), (-0.9712, 0.04, "−0.971"), (-1e-9, 1, "0"),
        (100_000.25, 0.1, "100,000.25"), (1.234e-7, 0, "1.23e-07"), (3e29, 1e29, "3e+29"), (np.nan, np.nan, "unknown"),
    ],
)  # fmt: skip
def test_quantities_have_the_digits_that_matter(value, spread, text):
    assert quantity(value, spread) == text


def test_words():
    assert list(map(percent, (0, 1e-6, 0.024, 0.5, 0.9999, 1))) == ["0%", "<0.1%", "2.4%", "50%", ">99.9%", "100%"]
    assert sorted(["p10", "p2", "10", "p", "9"], key=natural) == ["9", "10", "p", "p2", "p10"]
    assert shortened("abcdefghij", 7) == "abc…hij"
