"""Nearest rows by partial distance, and what they tell: fills, strays and small groups."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..numeric.jit import kernel, vector_kernel
from .projection import principal_axes, renumber
from .scaling import frozen, patched

DONORS = 5
_RANK = 32
_BLOCK = 32
_STRAY = 2.5


def squares(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Squared distances between complete rows."""
    left = np.column_stack((a, np.einsum("ij,ij->i", a, a), np.ones(len(a), a.dtype)))
    return left @ np.column_stack((-2 * b, np.ones(len(b), b.dtype), np.einsum("ij,ij->i", b, b))).T


def partial_squares(points: np.ndarray) -> np.ndarray:
    """Mean squared gap over the columns that both rows have, drawn towards the usual gap when those are few."""
    seen = (points == points).astype(np.float32)
    known = patched(points)
    total = np.hstack((known * known, seen, known)) @ np.hstack((seen, known * known, -2 * known)).T
    common = seen @ seen.T
    usual = 2 * float((known * known).sum()) / max(float(seen.sum()), 1)
    total += (seen.sum(1)[:, None] - common) * np.float32(0.1 * usual)
    total[common == 0] = np.inf
    return total / np.maximum(common, 1)


@vector_kernel
def _nearest(distance: np.ndarray, index: np.ndarray, square: np.ndarray) -> None:
    size, count = index.shape
    for row in range(size):
        best, place = square[row], index[row]
        worst = best[-1]
        for first, end in ((row + 1, size), (0, row)):  # starting after the row, so that ties go to different rows
            for start in range(first, end, _BLOCK):
                block, hits = distance[row, start : min(start + _BLOCK, end)], np.int32(0)
                for other in range(len(block)):
                    hits += np.int32(block[other] < worst)
                for other in range(len(block) if hits else 0):
                    if block[other] < worst:
                        slot = count - 1
                        while slot and best[slot - 1] > block[other]:
                            best[slot], place[slot] = best[slot - 1], place[slot - 1]
                            slot -= 1
                        best[slot], place[slot] = block[other], start + other
                        worst = best[-1]


@dataclass(frozen=True)
class Neighbours:
    """Each row's nearest other rows, nearest first. Where there are too few, the row itself at infinity."""

    index: np.ndarray
    square: np.ndarray

    def strays(self) -> np.ndarray:
        """Rows whose neighbours lie much closer to their own neighbours: the local outlier factor."""
        reach = np.sqrt(self.square[:, min(DONORS, self.square.shape[1]) - 1])
        return reach > _STRAY * _middle(reach[self.index]) + _middle(reach)


def _middle(values: np.ndarray) -> np.ndarray:
    return np.sort(values)[..., values.shape[-1] // 2]


def nearest(distance: np.ndarray, count: int) -> Neighbours:
    size = len(distance)
    count = max(1, min(count, size - 1))
    index, square = np.repeat(np.arange(size), count).reshape(size, count), np.full((size, count), np.inf, np.float32)
    _nearest(distance, index, square)
    return Neighbours(index, np.maximum(square, 0))


def coordinates(scaled: np.ndarray, rng: np.random.Generator, refit: bool = False) -> np.ndarray:
    """Narrow rows as they are, holes and all. Wide ones on their leading axes.

    There a hole counts as its column's mean or, with `refit`, as what the row's other cells imply.
    """
    if scaled.shape[1] <= _RANK:
        return scaled
    known = patched(scaled)
    axes = principal_axes(known, _RANK, rng)
    if refit:
        leading = principal_axes(known, min(_RANK, scaled.shape[1] // 6), rng)
        known = patched(scaled, known @ leading @ leading.T)
    return known @ axes


def distances(points: np.ndarray) -> np.ndarray:
    return partial_squares(points) if np.isnan(points).any() else squares(points, points)


@vector_kernel
def _fill(values: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    columns, zero, one = values.shape[1], np.float32(0), np.float32(1)
    total, found = np.empty(columns, np.float32), np.empty(columns, np.float32)
    for row in range(len(values)):
        for column in range(columns):
            total[column] = found[column] = zero
        for donor in index[row]:
            for column in range(columns):
                x = values[donor, column]
                take = (x == x) & (found[column] < DONORS)
                total[column] += x if take else zero
                found[column] += one if take else zero
        for column in range(columns):
            x = values[row, column]
            out[row, column] = x if x == x else total[column] / found[column]


def fill(values: np.ndarray, near: Neighbours) -> np.ndarray:
    """Each hole gets the mean of the nearest rows that have the cell, or stays a hole if none has."""
    out = np.empty(values.shape, np.float32)
    _fill(frozen(values), near.index, out)
    return out


def completed(scaled: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rows with no hole left, even where all of a row's nearest come from a source that lacks the column."""
    if not np.isnan(scaled).any():
        return scaled
    distance = distances(coordinates(scaled, rng, refit=True))
    for _ in range(3):
        scaled = fill(scaled, nearest(distance, 12))
        holes = np.isnan(scaled)
        holes = holes[:, holes.any(0) & ~holes.all(0)].astype(np.float32)
        if holes.any(1).mean() < 0.02:
            break
        distance = distance + (holes * (1e3 / np.maximum(holes.sum(1, keepdims=True), 1))) @ holes.T
    return patched(scaled)


@vector_kernel
def _ward_costs(total: np.ndarray, size: np.ndarray, noise: np.ndarray, ends: np.ndarray) -> np.ndarray:
    cost = np.empty(len(ends))
    for edge in range(len(ends)):
        a, b = ends[edge, 0], ends[edge, 1]
        square, per_a, per_b = np.float32(0), np.float32(1 / size[a]), np.float32(1 / size[b])
        for axis in range(total.shape[1]):
            square += (total[a, axis] * per_a - total[b, axis] * per_b) ** 2
        cost[edge] = (square / min(noise[a] * per_a, noise[b] * per_b) + 0.1) / (per_a + per_b)
    return cost


@kernel
def _join(total: np.ndarray, size: np.ndarray, noise: np.ndarray, ends: np.ndarray, most: int) -> tuple:
    target, used, joined = np.arange(len(size)), np.zeros(len(size), np.bool_), 0
    for edge in range(len(ends)):
        a, b = ends[edge, 0], ends[edge, 1]
        if joined < most and not used[a] and not used[b]:
            used[a] = used[b] = True
            target[b] = a
            size[a] += size[b]
            noise[a] += noise[b]
            for axis in range(total.shape[1]):
                total[a, axis] += total[b, axis]
            joined += 1
    return target, joined


def agglomerate(points: np.ndarray, noise: np.ndarray, ends: np.ndarray, groups: int) -> np.ndarray:
    """Ward's method along the edges `ends` [edge, 2] alone, in rounds, with costs in units of the local `noise`."""
    total, size = np.array(points, np.float32, order="C"), np.ones(len(points))
    noise = noise + 1e-3 * float(np.mean(noise)) + np.float64(1e-9)
    group, left = np.arange(len(points)), len(points)
    while left > groups and len(ends := ends[ends[:, 0] != ends[:, 1]]):
        cheapest = np.argsort(_ward_costs(total, size, noise, ends))[: len(ends) // 2 + 1]
        target, joined = _join(total, size, noise, ends[cheapest], left - groups)
        group, ends, left = target[group], target[ends], left - joined
    return renumber(group)


def edges(near: Neighbours, count: int) -> np.ndarray:
    index = near.index[:, :count]
    return np.column_stack((np.repeat(np.arange(len(index)), index.shape[1]), index.ravel()))
