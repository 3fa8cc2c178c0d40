import numpy as np
import pytest
from sklearn import metrics
from sklearn.preprocessing import minmax_scale
from streams_in_memory import blobs, rows_of

from sihd.algorithms.columns import indicator
from sihd.algorithms.in_memory import hide
from sihd.algorithms.scores import LABEL_MEASURES, Probe, label_scores, shape_scores, significance


def test_a_worked_example():
    scores = label_scores(list("aaaabbbbcc"), [7, 7, 7, 3, 3, 3, 5, -1, 5, 5])
    assert tuple(scores) == LABEL_MEASURES
    matched = list("aaabbbc-cc")
    precision, recall, f_score, _ = metrics.precision_recall_fscore_support(
        list("aaaabbbbcc"), matched, labels=list("abc"), average="macro"
    )
    expected = {"misclassifications": 3, "accuracy": 0.7, "purity": 0.7, "specificity": (1 + 5 / 6 + 7 / 8) / 3}
    expected |= {"precision": precision, "sensitivity": recall, "f_score": f_score, "jaccard": 5 / 17, "rand": 33 / 45}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_extra_clusters_and_noise_earn_nothing():
    apart, noise = label_scores([0, 0, 1, 1], [0, 1, 2, 3]), label_scores([0, 0, 1, 1], [-1] * 4)
    assert (apart["purity"], apart["accuracy"]) == (1, 0.5)
    assert (noise["purity"], noise["accuracy"], noise["f_score"]) == (0, 0, 0)
    assert np.isfinite([*apart.values(), *noise.values(), *label_scores([0], [0]).values()]).all()


def test_shape_scores_pool_the_sources_and_leave_out_noise():
    (values, classes), rng = blobs(), np.random.default_rng(0)
    classes[:5] = -1
    probes = [Probe.of(rows_of(part), rng) for part in (values[:100], values[100:])]
    points = minmax_scale(values)[5:]
    assert shape_scores(probes, [classes[:100], classes[100:]]) == pytest.approx(
        {
            "silhouette": metrics.silhouette_score(points, classes[5:]),
            "davies_bouldin": metrics.davies_bouldin_score(points, classes[5:]),
        }
    )
    assert shape_scores(probes, [np.zeros(100, int), np.zeros(200, int)]) == {}


def test_significance():
    found = significance(np.array([[1.0, 4, 7], [2, 5, 8], [3, 6, 9]]))
    assert found == pytest.approx({"anova": 27, "anova_p": 0.001, "friedman": 6, "friedman_p": np.exp(-3)})
    assert set(significance(np.ones((3, 3))).values()) == {None}
    assert significance(np.array([[1.0, 4], [2, 6]]))["friedman"] is None


@pytest.mark.parametrize(("pattern", "columns_with_holes"), [("uniform", 20), ("column", 8)])
def test_hiding(pattern, columns_with_holes):
    holes = np.isnan(hide(rows_of(np.ones((2000, 20))), 0.2, pattern, 0).values)
    assert holes.mean() == pytest.approx(0.2, abs=0.01) and holes.any(axis=0).sum() == columns_with_holes


def test_a_text_cell_is_hidden_whole():
    rows = rows_of(np.ones((100, 2)), columns=(indicator("kind", "p"), indicator("kind", "q")))
    holes = np.isnan(hide(rows, 0.3, "uniform", 0).values)
    assert holes.any() and np.array_equal(holes[:, 0], holes[:, 1])
