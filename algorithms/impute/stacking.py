"""Trust each further estimate as far as it predicts observed cells that were hidden from it."""

from __future__ import annotations

import numpy as np

from ..numeric.jit import vector_kernel

_HIDDEN = 0.2  # of the cells, or so
_REACHES = (1, 4)  # rows from the nearest observed cell, which divide the holes into three kinds
_PRIOR_CELLS = 40  # the weights of all columns together count as so many of one column's cells
_CHANCE = 1.5  # an improvement counts only beyond so many times what chance would give
_COVERED = 0.8  # of the hidden cells, by their intervals


def hidden_like(holes: np.ndarray) -> np.ndarray:
    """Cells to hide: copies of the holes in other rows, so that blocks and outages are tried too."""
    copies = np.arange(min(max(round(_HIDDEN / holes.mean()), 1), 64)) + 1
    shifts = (copies * 0.618034 % 1 * len(holes)).astype(np.intp)  # the golden ratio spreads them evenly
    hidden, (row, column) = np.zeros_like(holes), np.nonzero(holes)
    hidden[(row + shifts[:, None]) % len(holes), column] = True
    return hidden


@vector_kernel
def kinds(missing: np.ndarray) -> np.ndarray:
    """How far each cell lies from an observed one of its column: 0, 1 or 2."""
    rows, width = missing.shape
    kind = np.full((rows, width), len(_REACHES), np.int8)
    for backward in range(2):
        reach = np.full(width, _REACHES[1], np.int32)
        for step in range(rows):
            row = rows - 1 - step if backward else step
            for column in range(width):
                reach[column] = far = reach[column] + 1 if missing[row, column] else 0
                kind[row, column] = min(kind[row, column], int(far > _REACHES[0]) + int(far > _REACHES[1]))
    return kind


def stacked(changes: np.ndarray, error: np.ndarray, kind: np.ndarray, *, kinds_alike: bool) -> np.ndarray:
    """The mix of `changes` [change, row, column] that best gives `error`, which is NaN but in the hidden cells.

    Each column and kind has its own weights, by Huber's regression. They are drawn towards those of all columns,
    and those, if `kinds_alike`, start from the weights of all kinds together.
    """
    row, column, group = _groups(error, kind)
    tried, error, count = changes[:, row, column].T.copy(), error[row, column], len(changes)
    shape, eye, rest = (len(_REACHES) + 1, kind.shape[1]), np.eye(count), np.abs(error)
    cells = np.bincount(group, minlength=shape[0] * shape[1]).reshape(shape).sum(axis=1)[:, None, None, None]
    weights = np.zeros((*shape, count))
    for _ in range(3):
        usual = _usual(rest, group, shape, 1).take(group) + 1e-6
        gram, moment = np.zeros((*shape, count, count)), np.zeros((*shape, count, 1))
        _add_products(
            tried,
            error,
            1 / (usual * np.maximum(rest, usual)),
            group,
            gram.reshape(-1, count, count),
            moment.reshape(-1, count),
        )
        whole = gram.sum(axis=1, keepdims=True)
        start = _beyond_chance(whole.sum(axis=(0, 1)) + eye, moment.sum(axis=(0, 1))) * kinds_alike
        common = start + _beyond_chance(whole + eye, moment.sum(axis=1, keepdims=True) - whole @ start)
        own = _beyond_chance(gram + whole * _PRIOR_CELLS / (cells + 1) + eye, moment - gram @ common)
        weights = (common + own).reshape(-1, count).astype(np.float32)
        rest = np.abs(error - np.vecdot(tried, weights[group]))
    group = kind.astype(np.intp) * shape[1] + np.arange(shape[1])
    return np.sum([change * weight.take(group) for change, weight in zip(changes, weights.T, strict=True)], axis=0)


def margins(error: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """[kind, column]: a size of error within which most of such hidden cells stayed."""
    row, column, group = _groups(error, kind)
    rest = np.abs(error[row, column])
    usual = _usual(rest, group, (len(_REACHES) + 1, kind.shape[1]), 2) + 1e-9
    return np.quantile(rest / usual.take(group), _COVERED) * usual


def _groups(error: np.ndarray, kind: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each hidden cell's row and column, and its flat index in [kind, column]."""
    row, column = np.nonzero(~np.isnan(error))
    return row, column, kind[row, column].astype(np.intp) * kind.shape[1] + column


def _usual(rest: np.ndarray, group: np.ndarray, shape: tuple[int, int], prior: int) -> np.ndarray:
    """[kind, column]: the mean error, with that of the whole kind counting as `prior` cells."""
    total, cells = (np.bincount(group, part, shape[0] * shape[1]).reshape(shape) for part in (rest, None))
    overall = (total.sum(axis=1) + rest.mean()) / (cells.sum(axis=1) + 1)
    return (total + prior * overall[:, None]) / (cells + prior)


def _beyond_chance(gram: np.ndarray, moment: np.ndarray) -> np.ndarray:
    """Least squares, shrunk as by James and Stein: to nothing, if chance explains the gain."""
    weights, chance = np.linalg.solve(gram, moment), _CHANCE * gram.shape[-1]
    return weights * (1 - chance / np.maximum(weights.mT @ moment, chance))


@vector_kernel
def _add_products(
    changes: np.ndarray, error: np.ndarray, trust: np.ndarray, group: np.ndarray, gram: np.ndarray, moment: np.ndarray
) -> None:
    for cell in range(len(error)):
        for i in range(changes.shape[1]):
            weighted = trust[cell] * changes[cell, i]
            moment[group[cell], i] += weighted * error[cell]
            for j in range(changes.shape[1]):
                gram[group[cell], i, j] += weighted * changes[cell, j]
