"""Nearest rows by partial distance, and the fills that they give."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..numeric.jit import vector_kernel
from . import thresholds as t
from .scaling import frozen, patched

_BLOCK = 32


def squares(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Squared distances between complete rows."""
    left = np.column_stack((a, np.einsum("ij,ij->i", a, a), np.ones(len(a), a.dtype)))
    return left @ np.column_stack((-2 * b, np.ones(len(b), b.dtype), np.einsum("ij,ij->i", b, b))).T


def partial_squares(points: np.ndarray) -> np.ndarray:
    """Mean squared gap over the columns that both rows have, drawn towards the usual gap when those are few."""
    seen = (~np.isnan(points)).astype(np.float32)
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


def nearest(distance: np.ndarray, count: int) -> Neighbours:
    size = len(distance)
    count = max(1, min(count, size - 1))
    index, square = np.repeat(np.arange(size), count).reshape(size, count), np.full((size, count), np.inf, np.float32)
    _nearest(distance, index, square)
    return Neighbours(index, np.maximum(square, 0))


def distances(points: np.ndarray) -> np.ndarray:
    return partial_squares(points) if np.isnan(points).any() else squares(points, points)


@vector_kernel
def _fill(values: np.ndarray, index: np.ndarray, donors: int, out: np.ndarray) -> None:
    columns, zero, one = values.shape[1], np.float32(0), np.float32(1)
    total, found = np.empty(columns, np.float32), np.empty(columns, np.float32)
    for row in range(len(values)):
        for column in range(columns):
            total[column] = found[column] = zero
        for donor in index[row]:
            for column in range(columns):
                x = values[donor, column]
                take = (x == x) & (found[column] < np.float32(donors))
                total[column] += x if take else zero
                found[column] += one if take else zero
        for column in range(columns):
            x = values[row, column]
            out[row, column] = x if x == x else total[column] / found[column]


def fill(values: np.ndarray, near: Neighbours) -> np.ndarray:
    """Each hole gets the mean of the nearest rows that have the cell, or stays a hole if none has."""
    out = np.empty(values.shape, np.float32)
    _fill(frozen(values), near.index, t.DONORS, out)
    return out
