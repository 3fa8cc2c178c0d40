"""The papers' measures of a clustering. scikit-learn and SciPy are imported on use, because they are slow to load."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .base import NOISE, Record, Rows
from .columns import Columns, align, shared
from .offsets import fewest_digits

LABEL_MEASURES = (
    "misclassifications", "accuracy", "precision", "sensitivity", "specificity", "f_score", "purity",
    "rand", "adjusted_rand", "nmi", "jaccard", "fowlkes_mallows",
)  # fmt: skip
SHAPE_MEASURES = ("silhouette", "davies_bouldin")
PROBED_ROWS = 1000


def label_scores(labels: Sequence | np.ndarray, clusters: Sequence[int] | np.ndarray) -> dict[str, float]:
    """Scores against known classes, or none if there are no rows.

    Each class is matched to at most one cluster, so that the most rows are right. Precision, sensitivity, specificity
    and F-score are means over the classes. Noise is never right, and is one more group in the measures over pairs.
    """
    from scipy.optimize import linear_sum_assignment
    from sklearn.metrics import cluster as metrics

    if not (rows := len(labels)):
        return {}
    labels, clusters = np.unique(labels, return_inverse=True)[1], np.asarray(clusters)
    table = np.asarray(metrics.contingency_matrix(labels, clusters))
    members, table = table.sum(axis=1), table[:, np.unique(clusters) != NOISE]
    # Of equally good matches take that with the smaller clusters, so that their numbering does not matter.
    classes, matches = linear_sum_assignment(table + table / (members[:, None] + table.sum(0)) / len(table), True)
    right, claimed = np.zeros((2, len(members)))
    right[classes] = table[classes, matches]
    claimed[classes] = table.sum(axis=0)[matches] * (right[classes] > 0)
    (_, joined), (split, together) = metrics.pair_confusion_matrix(labels, clusters).astype(float)
    scores = {
        "accuracy": right.sum() / rows,
        "precision": np.mean(right / np.maximum(claimed, 1)),
        "sensitivity": np.mean(right / members),
        "specificity": np.mean(1 - (claimed - right) / np.maximum(rows - members, 1)),
        "f_score": np.mean(2 * right / (members + claimed)),
        "purity": table.max(axis=0).sum() / rows,
        "rand": metrics.rand_score(labels, clusters),
        "adjusted_rand": metrics.adjusted_rand_score(labels, clusters),
        "nmi": metrics.normalized_mutual_info_score(labels, clusters),
        "jaccard": together and together / (together + joined + split),
        "fowlkes_mallows": metrics.fowlkes_mallows_score(labels, clusters),
    }
    return {"misclassifications": int(rows - right.sum())} | {name: float(value) for name, value in scores.items()}


@dataclass(frozen=True)
class Probe(Record):
    """The rows of lowest priority in one source's window. The lowest of all sources are a uniform sample."""

    columns: Columns
    values: np.ndarray
    places: np.ndarray
    priorities: np.ndarray

    @staticmethod
    def of(rows: Rows, rng: np.random.Generator) -> Probe:
        priorities = rng.random(len(rows.values))
        places = np.argsort(priorities)[:PROBED_ROWS]
        return Probe(rows.columns, rows.values[places], places, priorities[places])


def shape_scores(probes: Sequence[Probe], clusters: Sequence[np.ndarray]) -> dict[str, float]:
    """Silhouette and Davies-Bouldin index of a window, given all of each source's clusters; none for under two.

    They are taken on a sample without the noise, with each column scaled to [0, 1] and a hole at its column's mean.
    """
    from sklearn.metrics import davies_bouldin_score, silhouette_score

    columns = shared((probe.columns, len(own)) for probe, own in zip(probes, clusters, strict=True))
    cutoff = np.sort(np.concatenate([probe.priorities for probe in probes]))[:PROBED_ROWS][-1]
    kept = [probe.priorities <= cutoff for probe in probes]
    values = np.vstack([align(p.values[rows], p.columns, columns) for p, rows in zip(probes, kept, strict=True)])
    values = fewest_digits(values)
    groups = np.concatenate([own[p.places[rows]] for p, own, rows in zip(probes, clusters, kept, strict=True)])
    low, high = np.fmin.reduce(values).astype(np.float64), np.fmax.reduce(values)
    points = (values - low) / np.where(high > low, high - low, 1)
    holes = np.isnan(points)
    points = np.where(holes, np.nansum(points, axis=0) / np.maximum((~holes).sum(axis=0), 1), points)
    points, groups = points[groups != NOISE], groups[groups != NOISE]
    if not 1 < len(np.unique(groups)) < len(groups):
        return {}
    measures = silhouette_score(points, groups), davies_bouldin_score(points, groups)
    return dict(zip(SHAPE_MEASURES, map(float, measures), strict=True))


def significance(scores: np.ndarray) -> dict[str, float | None]:
    """Whether algorithms differ, from their scores in [repeat, algorithm]. A test that cannot be made gives None."""
    from scipy.stats import f_oneway, friedmanchisquare

    scores = scores[np.isfinite(scores).all(axis=1)]
    results: dict[str, float | None] = {}
    for name, test, fewest in (("anova", f_oneway, 2), ("friedman", friedmanchisquare, 3)):
        outcome = np.nan, np.nan
        if len(scores) > 1 and scores.shape[1] >= fewest:
            with warnings.catch_warnings(action="ignore"):  # scores that do not vary
                outcome = test(*scores.T)
        for key, value in zip((name, f"{name}_p"), outcome, strict=True):
            results[key] = float(value) if np.isfinite(outcome[0]) else None
    return results
