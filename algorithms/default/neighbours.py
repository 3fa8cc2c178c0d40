"""Nearest rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..numeric.jit import vector_kernel

_BLOCK = 32


def squares(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Squared distances between complete rows."""
    left = np.column_stack((a, np.einsum("ij,ij->i", a, a), np.ones(len(a), a.dtype)))
    return left @ np.column_stack((-2 * b, np.ones(len(b), b.dtype), np.einsum("ij,ij->i", b, b))).T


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
