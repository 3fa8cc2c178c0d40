"""Groups as Gaussians that each have their own size and covariance."""

from __future__ import annotations

import numpy as np

from . import thresholds as t
from .projection import renumber, within


def on_leading_axes(points: np.ndarray) -> np.ndarray:
    """The points on their first few principal axes, the widest first."""
    centred = points - points.mean(0)
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, : t.MIXTURE_AXES]


def likelihood(points: np.ndarray, group: np.ndarray) -> float:
    """Its logarithm for a point, less a constant, if the groups are Gaussians that share one covariance."""
    floor = (t.DISCRIMINANT_SHRINKAGE * points.var(0).mean() + 1e-12) * np.eye(points.shape[1])
    share = np.bincount(group) / len(group)
    return float(share @ np.log(share) - np.linalg.slogdet(within(points, group) + floor)[1] / 2)


def gain_of_halves(points: np.ndarray, halves: np.ndarray) -> float:
    """By how much two Gaussians are likelier than one, less their further parameters, as in Akaike's criterion."""
    axes = points.shape[1]
    return _fitted(points, halves, 1)[1] - _fitted(points, 0 * halves, 1)[1] - (axes + 1) * (axes + 2) / 2


def mixture(points: np.ndarray, group: np.ndarray, rounds: int) -> np.ndarray:
    """Each point's likeliest Gaussian, after so many rounds of expectation and maximisation from `group`."""
    return renumber(_fitted(points, group, rounds)[0].argmax(1))


def _fitted(points: np.ndarray, group: np.ndarray, rounds: int) -> tuple[np.ndarray, float]:
    """Each point's shares in the Gaussians, and the log likelihood of all, less a constant."""
    points, total = points.astype(float), 0.0
    axes, share = points.shape[1], np.eye(group.max() + 1)[group]
    products = (points[:, :, None] * points[:, None]).reshape(len(points), -1)
    floor = (t.MIXTURE_FLOOR * points.var(0).mean() + 1e-12) * np.eye(axes)
    for _ in range(rounds):
        mass = share.sum(0)[:, None] + 1e-9
        mean = share.T @ points / mass
        scatter = (share.T @ products).reshape(-1, axes, axes) - (mass * mean)[:, :, None] * mean[:, None]
        pooled = t.MIXTURE_PRIOR * scatter.sum(0) / len(points)
        precision = np.linalg.inv((scatter + pooled) / (mass[:, None] + t.MIXTURE_PRIOR) + floor)
        slope = np.einsum("gij,gj->gi", precision, mean)
        bias = np.log(mass[:, 0]) + (np.linalg.slogdet(precision)[1] - (slope * mean).sum(1)) / 2
        score = slope @ points.T - precision.reshape(len(mean), -1) @ products.T / 2 + bias[:, None]
        share = np.exp((score - (best := score.max(0))).clip(min=-40))
        share, total = (share / share.sum(0)).T, float(best.sum() + np.log(share.sum(0)).sum())
    return share, total
