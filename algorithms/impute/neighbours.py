"""Each hole's nearest neighbours, by partial distance over the subspace of its column."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..numeric.jit import kernel

NEIGHBOURS = 8
WILD = 12.0  # standard deviations from a column's centre
_GAP_LIMIT = 6.0  # standard deviations, so that a spike does not choose the neighbours
_WHOLE_ROW = 0.3  # weight of the distance over all subspaces beside that over the hole's own
_SUBSPACE_COLUMNS = 16  # at least, on average
_SAMPLE_ROWS = 128
_AXES = 12
_BATCH_PAIRS = 1 << 16
_CONSTANT = 1e-30  # the scale of a constant column: any other value in it is wild
_STRANGER = 1e6  # the distance of a donor that shares none of the compared columns


class DonorPool(NamedTuple):
    """Rows that can lend each other values."""

    values: np.ndarray
    centre: np.ndarray  # [column], NaN if it is empty
    scale: np.ndarray  # [column]
    standard: np.ndarray  # (values - centre) / scale, within ±WILD
    subspaces: list[np.ndarray]  # groups of related columns. An empty column is in none


def donor_pool(values: np.ndarray, subspaces: int) -> DonorPool:
    step = -(-len(values) // _SAMPLE_ROWS)
    centre, scale, count = _moments(_sorted_columns(values[::step]))
    unsure = np.flatnonzero((count < _SAMPLE_ROWS // 8) | (scale <= _CONSTANT))
    centre[unsure], scale[unsure], count[unsure] = _moments(_sorted_columns(values[:, unsure]))
    standard = _standardised(values, centre, scale)
    return DonorPool(values, centre, scale, standard, _related(standard[::step], np.flatnonzero(count), subspaces))


def borrow(pool: DonorPool, out: np.ndarray, compared: int) -> None:
    """Write what the neighbours say at each hole of the pool's first rows, comparing so many columns a subspace.

    `out` [layer, row, column] receives their weighted mean and, if it has four layers, their lowest value, highest
    value and standard deviation. It is left alone where there is no neighbour.
    """
    terms = [_terms(pool.standard, columns[:: -(-len(columns) // compared)].copy()) for columns in pool.subspaces]
    incomplete = np.flatnonzero((np.isnan(pool.values[: out.shape[1]]) & ~np.isnan(pool.centre)).any(axis=1))
    size = max(32, _BATCH_PAIRS // len(pool.values))
    index_bits = np.int32((1 << len(pool.values).bit_length()) - 1)
    for start in range(0, len(incomplete), size):
        batch = incomplete[start : start + size]
        squares, common = np.empty((2, len(terms), len(batch), len(pool.values)), np.float32)
        for subspace, (ours, theirs) in enumerate(terms):
            has = theirs[:, : theirs.shape[1] // 3]
            np.matmul(ours[batch], theirs.T, out=squares[subspace])
            np.matmul(has[batch], has.T, out=common[subspace])
        # A donor with few columns in common may be near by luck, so it is held further off.
        shared = common.sum(axis=0) + 0.5
        whole = (squares.sum(axis=0).clip(min=0) + 0.04) * (shared + 3) / shared**2
        whole[shared < 1] = _STRANGER
        for subspace, columns in enumerate(pool.subspaces):
            keys = _sort_keys(squares[subspace], common[subspace], whole, index_bits)
            keys.sort()
            _lend(pool.values, pool.standard, columns, batch, keys, index_bits, out)


def similar_groups(values: np.ndarray, largest: int) -> list[np.ndarray]:
    """Split the rows into groups of similar ones, by halving each along its main axis until it is small enough."""
    if len(values) <= largest:
        return [np.arange(len(values))]
    sample = donor_pool(values[:: -(-len(values) // 512)], subspaces=1)
    known = _known(sample.standard)
    axes = known[:: len(known) // _AXES].T
    for _ in range(3):
        axes = np.linalg.qr(known.T @ (known @ axes))[0]
    parts = np.array_split(values, len(values) // largest)
    position = np.concatenate([_known(_standardised(part, sample.centre, sample.scale)) @ axes for part in parts])
    pending, groups = [np.arange(len(values))], []
    while pending:
        group = pending.pop()
        if len(group) <= largest:
            groups.append(group)
            continue
        points = position[group] - position[group].mean(axis=0)
        main_axis = np.linalg.eigh(points.T @ points)[1][:, -1]
        pending += np.array_split(group[np.argsort(points @ main_axis, kind="stable")], 2)
    return groups


def _standardised(values: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        standard = values - centre
        standard /= scale
    return standard.clip(-WILD, WILD, out=standard)


def _known(standard: np.ndarray) -> np.ndarray:
    """With the tails pulled in, and the centre in each hole."""
    return np.fmax(standard, 0).clip(max=3) + np.fmin(standard, 0).clip(min=-3)


def _sorted_columns(values: np.ndarray) -> np.ndarray:
    ordered = values.T.copy()
    ordered.sort()
    return ordered


def _related(standard: np.ndarray, columns: np.ndarray, most: int) -> list[np.ndarray]:
    """Group the columns that rise and fall together: k-means on the columns, blind to sign."""
    count = min(most, len(columns) // _SUBSPACE_COLUMNS)
    if count < 2:
        return [columns] if len(columns) else []
    standard = _known(standard[:, columns])
    axes = standard[:, np.linspace(0, len(columns) - 1, count).astype(np.intp)]
    group = np.zeros(len(columns), np.intp)
    for _ in range(3):
        likeness = standard.T @ (axes / (np.linalg.norm(axes, axis=0) + 1e-9))
        group = np.abs(likeness).argmax(axis=1)
        axes = standard @ (likeness * (group[:, None] == np.arange(count)))
    return [columns[group == index] for index in np.unique(group)]


@kernel
def _moments(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean, standard deviation and count of each sorted line, with values far beyond its bulk pulled in."""
    lines = len(ordered)
    centre, scale, counts = np.empty(lines, np.float32), np.empty(lines, np.float32), np.empty(lines, np.int64)
    for line in range(lines):
        values, count = ordered[line], ordered.shape[1]
        while count and np.isnan(values[count - 1]):
            count -= 1
        cut = count // 20 + (count > 3)
        low, high = np.float64(values[cut]), np.float64(values[count - 1 - cut])
        if low == high and cut > 2 and values[count - 1] - values[0] <= 1e6:  # a rare value, and no wild one
            low, high = np.float64(values[1]), np.float64(values[count - 2])
        reach, total, squares = 5 * (high - low), 0.0, 0.0
        for rank in range(count):
            value = values[rank]
            gap = (low if value < low - reach else high if value > high + reach else value) - low
            total += gap
            squares += gap * gap
        centre[line], counts[line] = low + total / count, count
        scale[line] = max(np.sqrt(abs(squares / count - (total / count) ** 2)), _CONSTANT)
    return centre, scale, counts


@kernel
def _terms(standard: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two matrices whose product sums (a - b)² = a²·1 + 1·b² - 2a·b over the cells that both rows have."""
    width, limit = len(columns), np.float32(_GAP_LIMIT)
    ours, theirs = np.empty((len(standard), 3 * width), np.float32), np.empty((len(standard), 3 * width), np.float32)
    for row in range(len(standard)):
        for place in range(width):
            value = standard[row, columns[place]]
            has = value == value
            value = min(max(value, -limit), limit) if has else np.float32(0)
            ours[row, place] = theirs[row, width + place] = value * value
            ours[row, width + place] = theirs[row, place] = has
            ours[row, 2 * width + place], theirs[row, 2 * width + place] = -2 * value, value
    return ours, theirs


@kernel
def _sort_keys(squares: np.ndarray, common: np.ndarray, whole: np.ndarray, index_bits: np.int32) -> np.ndarray:
    """Turn `squares` into distances whose last bits are the donor's index, which sort faster than argsort does."""
    keys, prior, share = squares.view(np.int32), np.float32(2), np.float32(_WHOLE_ROW)
    for row in range(len(keys)):
        for donor in range(keys.shape[1]):
            overall = whole[row, donor]
            squares[row, donor] = (squares[row, donor] + prior * overall) / (
                common[row, donor] + prior
            ) + share * overall
        for donor in range(keys.shape[1]):
            keys[row, donor] = keys[row, donor] & ~index_bits | donor
    return keys


@kernel
def _overlap(ours: np.ndarray, theirs: np.ndarray) -> bool:
    column = 0
    while column < len(ours) and np.isnan(ours[column] - theirs[column]):
        column += 1
    return column < len(ours)


@kernel
def _lend(
    values: np.ndarray,
    standard: np.ndarray,
    columns: np.ndarray,
    batch: np.ndarray,
    keys: np.ndarray,
    index_bits: np.int32,
    out: np.ndarray,
) -> None:
    # Lists are built by writing every item and advancing past the wanted ones, since holes defeat branch prediction.
    lenders, holes = np.empty(NEIGHBOURS, np.uintp), np.empty(len(columns), np.uintp)
    distances, distance = keys.view(np.float32), np.empty(NEIGHBOURS, np.float32)
    for index in range(len(batch)):
        row, order, missing = np.uintp(batch[index]), keys[index], 0
        for column in columns:
            holes[missing] = column
            missing += np.isnan(values[row, column])
        usable = len(order)
        if missing and distances[index, -1] > _STRANGER / 10:
            usable = 0
            for key in order:
                order[usable] = key
                usable += distances[index, usable] < _STRANGER / 10 or _overlap(
                    standard[row], standard[key & index_bits]
                )
        for column in holes[:missing]:
            found = wild = 0
            for rank in range(usable):
                lenders[found] = donor = np.uintp(order[rank] & index_bits)
                distance[found] = distances[index, rank]
                found += not np.isnan(standard[donor, column])
                wild += abs(standard[donor, column]) == WILD
                if found == NEIGHBOURS:
                    break
            if not found:
                continue
            weights, mean, square, low, high = 0.0, 0.0, 0.0, np.float32(np.inf), np.float32(-np.inf)
            for rank in range(found):
                # A wild value is a spike, unless most neighbours have one: then it is a rare state.
                if 0 < 2 * wild <= found and abs(standard[lenders[rank], column]) == WILD:
                    continue
                value, far = values[lenders[rank], column], distance[rank] + 0.07 * distance[found - 1]
                weight = 1 / ((NEIGHBOURS + rank) * far * far + 1e-12)
                weights += weight
                mean += weight * value
                square += weight * value * value
                low, high = min(low, value), max(high, value)
            mean /= weights
            out[0, row, column] = mean
            if len(out) > 1:
                out[1, row, column], out[2, row, column] = low, high
                out[3, row, column] = np.sqrt(abs(square / weights - mean * mean))
