"""A few axes that stand for many columns, and the metric on them."""

from __future__ import annotations

import numpy as np

from ..numeric.jit import vector_kernel


@vector_kernel
def _inverse_root(matrix: np.ndarray, ridge: float) -> np.ndarray:
    """The inverse of the Cholesky factor of `matrix` plus `ridge` on its diagonal."""
    size = len(matrix)
    root, inverse = np.zeros((size, size)), np.zeros((size, size))
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            root[i, j] = rest / root[j, j] if j < i else np.sqrt(abs(rest) + ridge)
        inverse[i, i] = 1.0
        for j in range(i):
            factor = root[i, j]
            for k in range(j + 1):
                inverse[i, k] -= factor * inverse[j, k]
        for k in range(i + 1):
            inverse[i, k] /= root[i, i]
    return inverse


def whitener(scatter: np.ndarray, shrinkage: float) -> np.ndarray:
    """The map under which `scatter`, plus `shrinkage` times its mean variance on every axis, is the identity."""
    matrix = np.array(scatter, float, order="C")
    return _inverse_root(matrix, shrinkage * abs(matrix.trace()) / len(matrix) + 1e-9).T.astype(np.float32)


def principal_axes(points: np.ndarray, rank: int, rng: np.random.Generator, rounds: int = 1) -> np.ndarray:
    """Orthonormal axes [column, axis] that nearly span the points' leading components, by subspace iteration."""
    rank = min(rank, len(points))
    if points.shape[1] <= rank:
        return np.eye(points.shape[1], dtype=np.float32)
    axes = _orthonormal(points.T @ (rng.random((len(points), rank), np.float32) - np.float32(0.5)))
    for _ in range(rounds):
        axes = _orthonormal(points.T @ _orthonormal(points @ axes))
    return axes


def _orthonormal(axes: np.ndarray) -> np.ndarray:
    return axes @ whitener(axes.T @ axes, 1e-4)


def group_means(points: np.ndarray, group: np.ndarray) -> np.ndarray:
    return (sums(points, group) / np.maximum(np.bincount(group), 1)[:, None]).astype(np.float32)


@vector_kernel
def _sums(points: np.ndarray, group: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(points)):
        total = out[group[row]]
        for axis in range(points.shape[1]):
            total[axis] += points[row, axis]


def sums(points: np.ndarray, group: np.ndarray) -> np.ndarray:
    out = np.zeros((group.max() + 1, points.shape[1]), np.float32)
    _sums(np.ascontiguousarray(points, np.float32), group, out)
    return out


def within(points: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The covariance of the points about their groups' means."""
    gaps = points - group_means(points, group)[group]
    return gaps.T @ gaps / max(len(points) - int(group.max()) - 1, 1)


def renumber(group: np.ndarray) -> np.ndarray:
    """The same groups as 0, 1, 2 and so on. Negative ones stay -1."""
    present = np.bincount(np.maximum(group, -1) + 1, minlength=1) > 0
    present[0] = False
    return (np.cumsum(present) - 1)[np.maximum(group, -1) + 1]


def overlap(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The points that each of our groups shares with each of theirs."""
    shape = ours.max() + 1, theirs.max() + 1
    return np.bincount(ours * shape[1] + theirs, minlength=shape[0] * shape[1]).reshape(shape)


def pulled_in(vectors: np.ndarray, most: float) -> np.ndarray:
    """Those longer than `most` times the median are shortened to that, so that wild rows shape no covariance."""
    length = np.sqrt(np.einsum("ij,ij->i", vectors, vectors)) + np.float32(1e-30)
    return vectors * np.minimum(1, np.float32(most * np.median(length)) / length)[:, None] if len(length) else vectors
