"""SUBSCALE's maximal subspaces (Kaur and Datta, 2015), found without listing each column's dense units.

A dense unit is τ + 1 rows that lie within ε in a column, and its subspace is all the columns in which they do. Each
pair of rows gets a bit mask of such columns, and a unit's subspace is the AND of its pairs' masks. That is the
result of the paper's signatures, without their chance of a collision.
"""

from __future__ import annotations

import numpy as np

from ..numeric.jit import kernel


def count_units(points: np.ndarray, epsilon: float, tau: int) -> float:
    """The dense units of all columns, as the printed method would list them."""
    ends = np.array([column.searchsorted(column + epsilon) for column in np.sort(points.T.astype(float), axis=1)])
    tally = np.bincount((ends - np.arange(len(points)) - 1).clip(min=0).ravel())  # cells, by their later cells within ε
    return float(tally @ choose(np.arange(len(tally)), tau))


def choose(count: np.ndarray | int, size: int) -> np.ndarray:
    return np.prod([np.maximum(count - taken, 0) / (taken + 1) for taken in range(size)], axis=0)


@kernel
def _pair_masks(points: np.ndarray, epsilon: float) -> np.ndarray:
    masks = np.zeros((len(points), len(points), (points.shape[1] + 63) // 64), np.uint64)
    for a in range(len(points)):
        for b in range(a + 1, len(points)):
            for column in range(points.shape[1]):
                low, high = np.float64(points[a, column]), np.float64(points[b, column])
                near = np.uint64((low < high + epsilon) & (high < low + epsilon))  # never, for a missing cell
                masks[a, b, column >> 6] |= near << np.uint64(column & 63)
    return masks


@kernel
def _search(pairs: np.ndarray, units: np.ndarray, subspaces: np.ndarray) -> int:
    """Fill `units` and `subspaces` depth first, dropping a branch when its mask is empty. Returns their number."""
    size, words = units.shape[1], pairs.shape[2]
    path, masks = np.zeros(size, np.int64), np.zeros((size + 1, words), np.uint64)
    masks[0] = ~np.uint64(0)
    depth = found = 0
    while depth >= 0:
        if path[depth] == len(pairs):
            depth -= 1
            path[max(depth, 0)] += 1
            continue
        alive = False
        for word in range(words):
            mask = masks[depth, word]
            for earlier in range(depth):
                mask &= pairs[path[earlier], path[depth], word]
            masks[depth + 1, word] = mask
            alive |= mask != 0
        if alive and depth + 1 < size:
            path[depth + 1] = path[depth] + 1
            depth += 1
            continue
        if alive:
            for place in range(size):
                units[found, place] = path[place]
            for word in range(words):
                subspaces[found, word] = masks[size, word]
            found += 1
        path[depth] += 1
    return found


def most_units(points: np.ndarray, epsilon: float, tau: int) -> float:
    """A bound on the distinct dense units, which is the work of `dense_units`."""
    return min(count_units(points, epsilon, tau), float(choose(len(points), tau + 1)))


def dense_units(points: np.ndarray, epsilon: float, tau: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of every dense unit, and its maximal subspace as packed bits."""
    pairs, room = _pair_masks(points, epsilon), round(most_units(points, epsilon, tau)) + 1
    units, subspaces = np.empty((room, tau + 1), np.int32), np.empty((room, pairs.shape[2]), np.uint64)
    found = _search(pairs, units, subspaces)
    return units[:found], subspaces[:found]


def ranking(subspaces: np.ndarray) -> np.ndarray:
    """The units from the highest subspace down.

    Among many units a few are dense in one more column by chance, so a hundred times the units count as a column.
    """
    labels = np.random.default_rng(0).integers(1 << 62, size=subspaces.shape[1], dtype=np.uint64) * 2 + 1
    _, kind, units = np.unique(subspaces @ labels, return_inverse=True, return_counts=True)
    return np.argsort(-np.bitwise_count(subspaces).sum(axis=1, dtype=float) - np.log10(units)[kind] / 2, kind="stable")


def columns_of(subspace: np.ndarray, width: int) -> np.ndarray:
    """Packed bits as a mask over the columns."""
    return np.unpackbits(subspace.view(np.uint8), axis=-1, count=width, bitorder="little").astype(bool)
