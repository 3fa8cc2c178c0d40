"""Each hole's nearest neighbours, by partial distance over the subspace of its column."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..numeric.jit import kernel, vector_kernel

NEIGHBOURS = 8
WILD = 12.0  # standard deviations from a column's centre
_GAP_LIMIT = 6.0  # standard deviations, so that a spike does not choose the neighbours
_WHOLE_ROW = 0.3  # weight of the distance over all subspaces beside that over the hole's own
_SUBSPACE_COLUMNS = 16  # at least, on average
_COMPARED = 64  # columns of a subspace, at most
_AT_ONCE = 13  # donors, among which nearly every hole finds its neighbours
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
    subspaces: list[np.ndarray]  # groups of related columns. An empty column is in none
    points: list[np.ndarray]  # for each of those, [row, axis]: where the rows are compared. NaN is unknown


def donor_pool(values: np.ndarray, subspaces: int) -> DonorPool:
    centre, scale, _ = centre_and_scale(values)
    sample = standardised(values[:: -(-len(values) // _SAMPLE_ROWS)], centre, scale)
    groups = _related(sample, np.flatnonzero(~np.isnan(centre)), subspaces)
    compared = (columns[:: -(-len(columns) // _COMPARED)] for columns in groups)
    points = [standardised(values.take(columns, axis=1), centre[columns], scale[columns]) for columns in compared]
    return DonorPool(values, centre, scale, groups, points)


def centre_and_scale(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean and deviation, which wild values do not spoil, and whether it varies."""
    centre, scale, count = _moments(_sorted_columns(values[:: -(-len(values) // _SAMPLE_ROWS)]))
    unsure = np.flatnonzero((count < _SAMPLE_ROWS // 8) | (scale <= _CONSTANT))
    centre[unsure], scale[unsure], _ = _moments(_sorted_columns(values[:, unsure]))
    return centre, scale, scale > np.float32(_CONSTANT)


def borrow(pool: DonorPool, out: np.ndarray) -> None:
    """Write what the neighbours say at each hole of the pool's first rows.

    `out` [layer, row, column] receives their weighted mean and, if it has four layers, their lowest value, highest
    value and standard deviation. It is left alone where there is no neighbour.
    """
    terms, values = [_terms(points) for points in pool.points], pool.values
    incomplete = np.flatnonzero((np.isnan(values[: out.shape[1]]) & ~np.isnan(pool.centre)).any(axis=1))
    reach = np.float32(WILD) * pool.scale
    size = max(32, _BATCH_PAIRS // len(values))
    index_bits = np.int32((1 << len(values).bit_length()) - 1)
    for start in range(0, len(incomplete), size):
        batch = incomplete[start : start + size]
        squares, common = np.empty((2, len(terms), len(batch), len(values)), np.float32)
        for subspace, (ours, theirs, has) in enumerate(terms):
            np.matmul(ours[batch], theirs.T, out=squares[subspace])
            np.matmul(has[batch], has.T, out=common[subspace])
        keys = _sort_keys(squares, common, index_bits)
        keys.sort()
        for columns, own in zip(pool.subspaces, keys, strict=True):
            _lend(values, pool.centre, reach, columns, batch, own, index_bits, out)


def similar_groups(values: np.ndarray, largest: int) -> list[np.ndarray]:
    """Split the rows into groups of similar ones, by halving each along its main axis until it is small enough."""
    if len(values) <= largest:
        return [np.arange(len(values))]
    sample = values[:: -(-len(values) // 512)]
    centre, scale, _ = centre_and_scale(sample)
    known = _known(standardised(sample, centre, scale))
    axes = known[:: len(known) // _AXES].T
    for _ in range(3):
        axes = np.linalg.qr(known.T @ (known @ axes))[0]
    parts = np.array_split(values, len(values) // largest)
    position = np.concatenate([_known(standardised(part, centre, scale)) @ axes for part in parts])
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


def standardised(values: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Within ±WILD."""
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


def _terms(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Two matrices whose product sums (a - b)² = a²·1 + 1·b² - 2a·b over the cells that both rows have.

    The product of a third with itself counts those cells. The complete axes share one term.
    """
    known = ~np.isnan(points)
    points, whole = np.where(known, points, 0).clip(-_GAP_LIMIT, _GAP_LIMIT), known.all(axis=0)
    squares, root = points * points, np.float32(max(np.count_nonzero(whole), 1e-9) ** 0.5)
    has = np.column_stack((known[:, ~whole], np.full(len(points), root)))
    squares = np.column_stack((squares[:, ~whole], squares @ (whole / root)))
    return np.hstack((squares, has, -2 * points)), np.hstack((has, squares, points)), has


@vector_kernel
def _sort_keys(squares: np.ndarray, common: np.ndarray, index_bits: np.int32) -> np.ndarray:
    """Turn `squares` into distances whose last bits are the donor's index, which sort faster than argsort does."""
    subspaces, rows, donors = squares.shape
    keys, f = squares.view(np.int32), np.float32
    whole, shared = np.empty(donors, f), np.empty(donors, f)
    for row in range(rows):
        whole[:], shared[:] = 0, 0.5
        for subspace in range(subspaces):
            for donor in range(donors):
                whole[donor] += squares[subspace, row, donor]
                shared[donor] += common[subspace, row, donor]
        for donor in range(donors):
            # A donor with few columns in common may be near by luck, so it is held further off.
            mean = (max(whole[donor], f(0)) + f(0.04)) * (shared[donor] + f(3)) / (shared[donor] * shared[donor])
            whole[donor] = mean if shared[donor] > 1 else f(_STRANGER)
        for subspace in range(subspaces):
            own, count, key = squares[subspace, row], common[subspace, row], keys[subspace, row]
            for donor in range(donors):
                own[donor] = (own[donor] + f(2) * whole[donor]) / (count[donor] + f(2)) + f(_WHOLE_ROW) * whole[donor]
            for donor in range(donors):
                key[donor] = key[donor] & ~index_bits | donor
    return keys


@kernel
def _overlap(ours: np.ndarray, theirs: np.ndarray) -> bool:
    column = 0
    while column < len(ours) and np.isnan(ours[column] - theirs[column]):
        column += 1
    return column < len(ours)


@vector_kernel
def _lend(
    values: np.ndarray,
    centre: np.ndarray,
    reach: np.ndarray,
    columns: np.ndarray,
    batch: np.ndarray,
    keys: np.ndarray,
    index_bits: np.int32,
    out: np.ndarray,
) -> None:
    """A value is wild beyond `reach` of its column's `centre`."""
    # Lists are built by writing every item and advancing past the wanted ones, since holes defeat branch prediction.
    holes, weights = np.empty(len(columns), np.uintp), np.empty(keys.shape[1], np.float32)
    lent, weight = np.empty(NEIGHBOURS, np.float32), np.empty(NEIGHBOURS, np.float32)
    distances = keys.view(np.float32)
    for index in range(len(batch)):
        row, order, distance = np.uintp(batch[index]), keys[index], distances[index]
        usable, missing = len(order), 0
        if distance[-1] > _STRANGER / 10:
            usable = 0
            for key in order:
                order[usable] = key
                usable += distance[usable] < _STRANGER / 10 or _overlap(values[row], values[key & index_bits])
        near = np.float32(0.07) * distance[min(NEIGHBOURS + 1, usable - 1)] + np.float32(1e-7)
        for rank in range(usable):
            closeness = near / (distance[rank] + near)
            weights[rank] = closeness * closeness / np.float32(NEIGHBOURS + rank)
        if len(out) == 1 and len(columns) == values.shape[1]:
            _lend_to_all(values, centre, reach, order[: min(usable, _AT_ONCE)], index_bits, weights, out[0, row])
        for column in columns:
            holes[missing] = column
            missing += np.isnan(out[0, row, column])
        for column in holes[:missing]:
            found, wild = np.uintp(0), 0
            for rank in range(usable):
                lent[found] = value = values[np.uintp(order[rank] & index_bits), column]
                weight[found] = weights[rank]
                found += np.uintp(value == value)
                wild += abs(value - centre[column]) > reach[column]
                if found == NEIGHBOURS:
                    break
            total, mean, square, low, high = 0.0, 0.0, 0.0, np.float32(np.inf), np.float32(-np.inf)
            for rank in range(found):
                # A wild value is a spike, unless most neighbours have one: then it is a rare state.
                if not (0 < 2 * wild <= found and abs(lent[rank] - centre[column]) > reach[column]):
                    value, share = lent[rank], np.float64(weight[rank])
                    total, mean, square = total + share, mean + share * value, square + share * value * value
                    low, high = min(low, value), max(high, value)
            if found:
                out[0, row, column] = mean = mean / total
                if len(out) > 1:
                    out[1, row, column], out[2, row, column] = low, high
                    out[3, row, column] = np.sqrt(abs(square / total - mean * mean))


@vector_kernel
def _lend_to_all(
    values: np.ndarray,
    centre: np.ndarray,
    reach: np.ndarray,
    order: np.ndarray,
    index_bits: np.int32,
    weights: np.ndarray,
    row: np.ndarray,
) -> None:
    """The same means, for all columns at once. It leaves the holes that meet a wild value or need further donors."""
    zero, one, enough = np.float32(0), np.float32(1), np.float32(NEIGHBOURS)
    found, total, gaps, first = np.zeros_like(row), np.zeros_like(row), np.zeros_like(row), np.zeros_like(row)
    for rank in range(len(order)):
        donor, weight = values[order[rank] & index_bits], weights[rank]
        for column in range(len(row)):
            value, count = donor[column], found[column]
            takes = (value == value) & (count < enough)
            first[column] = origin = value if count == zero else first[column]  # so equal values have an exact mean
            step = np.float32(np.nan) if abs(value - centre[column]) > reach[column] else one
            found[column] += step if takes else zero
            total[column] += weight if takes else zero
            gaps[column] += weight * (value - origin) if takes else zero
    for column in range(len(row)):
        is_done = np.isnan(row[column]) & (found[column] == enough)
        row[column] = first[column] + gaps[column] / total[column] if is_done else row[column]
