"""Better estimates for holes, from the rest of the row: the conditional mean of a Gaussian fitted to the other rows."""

from __future__ import annotations

import numpy as np

from .neighbours import WILD, DonorPool, standardised

_BLOCK_COLUMNS = 768  # wider tables are regressed in blocks of related columns, which keeps the cost linear
_QUICK_COLUMNS = 128  # the same for `from_others`, whose blocks are of adjacent columns
_ROUNDS = 2
_STEPS = 2
_TRUST = 1.8  # in the regression over the neighbours, when their variances are equal


def refine(pool: DonorPool, estimate: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """`estimate` and `deviation` are the neighbours' mean and standard deviation at the pool's holes."""
    refined = estimate.copy()
    columns = np.concatenate([np.empty(0, np.intp), *pool.subspaces])
    for block in np.array_split(columns, len(columns) // _BLOCK_COLUMNS + 1):
        if len(block) < 2:
            continue
        scale = pool.scale[block]
        given = standardised(pool.values.take(block, axis=1), pool.centre[block], scale)
        with np.errstate(over="ignore"):
            start = (estimate.take(block, axis=1) - pool.centre[block]) / scale
            variance = np.fmin(np.square(deviation.take(block, axis=1) / scale), WILD**2)
        tame = np.abs(start) < WILD
        start[~tame] = 0
        change = _blend(start, variance, (np.abs(given) < WILD).astype(np.float32)) - start
        refined[:, block] += np.where(tame & np.isfinite(change), change, 0) * scale
    return refined


def from_others(values: np.ndarray, missing: np.ndarray, ridge: float) -> np.ndarray:
    """Each cell of centred columns from the rest of its row, in one round. `values` has a first guess in each hole."""
    rows, width = values.shape
    blocks = np.array_split(np.arange(width), width // _QUICK_COLUMNS + 1)
    return np.hstack([
        _conditional_means(
            values.take(block, axis=1),
            missing.take(block, axis=1).astype(np.float32),
            np.full(len(block), 0.05 * rows + ridge * len(block)),
        )
        for block in blocks
    ])  # fmt: skip


def _blend(start: np.ndarray, variance: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Weigh the regression against the neighbours at each hole, by how much each of them is seen to err."""
    rows, width = start.shape
    count, hole = seen.sum(axis=0) + 1, 1 - seen
    mean = np.einsum("rc,rc->c", start, seen) / count
    values = start = start - mean
    error = np.full(width, 0.3, np.float32)
    for _ in range(_ROUNDS):
        # The ridge grows with the share of variance that is unexplained, overall and in each column.
        typical = min(error.mean(), 1)
        ridge = (0.005 * rows + 0.25 * width * typical / (1.05 - typical)) * (1 + 2 * error / error.mean()) / 3
        predicted = _conditional_means(values, hole, ridge)
        # A column that the others predict poorly is pulled to its mean.
        checked = predicted * seen
        slope = (np.einsum("rc,rc->c", checked, start) + 1) / (np.einsum("rc,rc->c", checked, checked) + 1)
        predicted *= slope.clip(0, 1.1)
        gap = start - predicted
        error = (np.einsum("rc,rc,rc->c", gap, gap, seen) + 0.1) / count
        values = start - hole * gap * (variance / (variance + error / _TRUST))
    return values + mean


def _conditional_means(values: np.ndarray, hole: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """Predict every cell from its row's observed cells, under a covariance that leaves that row out.

    With precision P, the holes of a row x minimise xᵀPx. Conjugate gradients do that for all rows at once.
    """
    unit = np.sqrt(ridge, dtype=np.float32)
    values = values / unit
    precision = _precision(values)
    # Sherman and Morrison: without its row, the precision is P + uuᵀ. Otherwise a row would only confirm its guesses.
    gradient = values @ precision
    rest = np.maximum(1 - _dots(gradient, values), 1e-4)
    own = gradient / np.sqrt(rest)
    gradient /= rest
    diagonal = precision.diagonal() + own * own
    conditioner = hole / diagonal
    direction, before = np.zeros_like(values), np.float32(1)
    for _ in range(_STEPS):
        steepest = gradient * conditioner
        size = _dots(gradient, steepest) + 1e-20
        direction *= size / before
        direction -= steepest
        curved = direction @ precision
        curved += own * _dots(own, direction)
        length, before = size / (_dots(direction, curved) + 1e-20), size
        values += length * direction
        gradient += length * curved
    return (values - (1 - hole) * gradient / diagonal) * unit


def _precision(values: np.ndarray) -> np.ndarray:
    """(XᵀX + I)⁻¹, through the smaller of the two Gram matrices."""
    from scipy.linalg import blas, lapack

    rows, width = values.shape
    gram = values @ values.T if rows < width else values.T @ values
    gram[np.diag_indices_from(gram)] += 1
    factor, _ = lapack.spotrf(gram.T, lower=True, overwrite_a=True)  # pyright: ignore[reportAttributeAccessIssue]
    if rows >= width:
        root, _ = lapack.strtri(factor, lower=True, overwrite_c=True)  # pyright: ignore[reportAttributeAccessIssue]
        return root.T @ root
    root = blas.strsm(1, factor, values.T, side=1, lower=True, trans_a=1)  # pyright: ignore[reportAttributeAccessIssue]
    precision = -(root @ root.T)  # NumPy halves the work of an array times its own transpose
    precision[np.diag_indices(width)] += 1
    return precision


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.vecdot(left, right)[:, None]
