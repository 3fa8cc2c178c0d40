"""Distances, moments and graph labelling. Points are writable float32 rows in C order, so each kernel compiles once."""

from __future__ import annotations

import numpy as np

from ..base import NOISE
from ..numeric.jit import kernel, vector_kernel


@vector_kernel
def squared_distance(these: np.ndarray, i: int, those: np.ndarray, j: int) -> float:
    total = np.float32(0)
    for column in range(these.shape[1]):
        gap = these[i, column] - those[j, column]
        total += gap * gap
    return total  # type: ignore[return-value]


@kernel
def assign(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre and its distance: NOISE and infinity if there are no centres."""
    nearest, least = np.full(len(points), NOISE), np.full(len(points), np.inf)
    for row in range(len(points)):
        for index in range(len(centres)):
            gap = squared_distance(points, row, centres, index)
            if gap < least[row]:
                nearest[row], least[row] = index, gap
    return nearest, np.sqrt(least)


@vector_kernel
def partial_distances(points: np.ndarray, row: int, others: np.ndarray, gaps: np.ndarray) -> None:
    """Write a row's mean squared gap to each other, over the columns that both know: infinity if there are none."""
    for index in range(len(others)):
        total = shared = np.float32(0)
        for column in range(points.shape[1]):
            gap = points[row, column] - others[index, column]
            known = gap == gap
            gap = gap if known else np.float32(0)
            total += gap * gap
            shared += np.float32(known)
        gaps[index] = total / shared if shared else np.inf


@kernel
def partial_assign(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`assign` by the root of that partial distance."""
    nearest, least, gaps = np.full(len(points), NOISE), np.full(len(points), np.inf), np.empty(len(centres))
    for row in range(len(points)):
        partial_distances(points, row, centres, gaps)
        for index in range(len(centres)):
            if gaps[index] < least[row]:
                nearest[row], least[row] = index, gaps[index]
    return nearest, np.sqrt(least)


def distances(points: np.ndarray) -> np.ndarray:
    """The matrix of all distances, for a bounded number of points."""
    centred = points.astype(np.float64) - (points[0] if len(points) else 0)
    products = centred @ centred.T
    norms = products.diagonal()
    return np.sqrt(np.maximum(norms[:, None] + norms - 2 * products, 0))


@vector_kernel
def moments(points: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The size, mean and variance of each group, without the NOISE."""
    size = np.zeros(count)
    mean, variance = np.zeros((count, points.shape[1])), np.zeros((count, points.shape[1]))
    for row in range(len(points)):
        group = groups[row]
        if group != NOISE:
            size[group] += 1
            share = 1 / size[group]
            for column in range(points.shape[1]):
                gap = points[row, column] - mean[group, column]
                mean[group, column] += gap * share
                variance[group, column] += (gap * gap * (1 - share) - variance[group, column]) * share
    return size, mean, variance


@kernel
def components(linked: np.ndarray, core: np.ndarray) -> np.ndarray:
    """DBSCAN's labelling: a cluster spreads through core nodes, and takes in the other nodes that it touches."""
    cluster, stack = np.full(len(core), NOISE), np.empty(len(core), np.int64)
    found = 0
    for seed in range(len(core)):
        if not core[seed] or cluster[seed] != NOISE:
            continue
        cluster[seed], stack[0], depth = found, seed, 1
        while depth:
            depth -= 1
            node = stack[depth]
            for other in range(len(core)):
                if linked[node, other] and cluster[other] == NOISE:
                    cluster[other] = found
                    if core[other]:
                        stack[depth] = other
                        depth += 1
        found += 1
    return cluster


def look_up(table: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`table[index]`, where NOISE stays NOISE."""
    return np.append(table, NOISE).astype(np.int64)[index]
