"""Whether two groups are distinct: they lie apart on the line between them, or the density dips there."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..base import Record
from ..numeric.jit import kernel, vector_kernel
from . import thresholds as t
from .communities import Graph
from .projection import overlap, renumber, whitener, within
from .scaling import moments, patched

_BINS = 16
_BLOCK = 8


@vector_kernel
def _line(points: np.ndarray, rows: np.ndarray, first: int) -> np.ndarray:
    """Where `rows` lie on the line from the mean of the first few, at 0, to the mean of the others, at 1.

    Each is projected on the line drawn without it and the rows about it in time. Otherwise any cut through wide
    noise would show a dip.
    """
    axes, line = points.shape[1], np.empty(len(rows))
    total = np.zeros((len(rows) + 1, axes), np.float32)
    mean = np.empty((2, axes), np.float32)
    for index in range(len(rows)):
        for axis in range(axes):
            total[index + 1, axis] = total[index, axis] + points[rows[index], axis]
    length = 1e-12
    for axis in range(axes):
        mean[0, axis] = total[first, axis] / first
        mean[1, axis] = (total[-1, axis] - total[first, axis]) / (len(rows) - first)
        length += (mean[1, axis] - mean[0, axis]) ** 2
    if length < 1e-2:  # only rounding tells them apart
        return np.zeros(len(rows))
    for index in range(len(rows)):
        side = int(index >= first)
        start, end = (first, len(rows)) if side else (0, first)
        reach = (end - start) // _BLOCK
        low, high = max(start, index - reach), min(end, index + reach + 1)
        left_out, per_kept = np.float32(high - low), np.float32((1 - 2 * side) / max(end - start - high + low, 1))
        along = np.float32(0)
        for axis in range(axes):
            x, direction = points[rows[index], axis], mean[1, axis] - mean[0, axis]
            pull = (total[high, axis] - total[low, axis] - left_out * mean[side, axis]) * per_kept
            along += (x - mean[0, axis]) * direction + (x - mean[side, axis]) * pull
        line[index] = along / length
    return line


@kernel
def _evidence(line: np.ndarray, first: int, separation: float, dip: float) -> float:
    """1 or more if the two parts lie more than `separation` deviations apart, or if a histogram dips between them."""
    count, total, square = np.zeros(2), np.zeros(2), np.zeros(2)
    for index in range(len(line)):
        side = int(index >= first)
        count[side] += 1
        total[side] += line[index]
        square[side] += line[index] ** 2
    low, high = total[0] / count[0], total[1] / count[1]
    if high - low < 1e-3:
        return 0.0
    scatter_a, scatter_b = max(square[0] - count[0] * low**2, 0.0), max(square[1] - count[1] * high**2, 0.0)
    usual = 4 * (scatter_a + scatter_b) / len(line)
    width = np.sqrt((scatter_a + usual) / (count[0] + 3)) + np.sqrt((scatter_b + usual) / (count[1] + 3))
    chance = 1 / count[0] + 1 / count[1]
    evidence = 2 * (high - low) / (width + 1e-9) / (separation + max(0.25, np.sqrt(chance) + 5 * chance))

    below = np.zeros(2 * _BINS + 2)
    for place in line:
        below[int(min(max(((place - low) / (high - low) + 0.5) * _BINS + 1, 0), 2 * _BINS + 1))] += 1
    for edge in range(1, len(below)):
        below[edge] += below[edge - 1]
    for reach in (_BINS // 4, _BINS // 8):
        for middle in range(_BINS // 2, _BINS + _BINS // 2):
            left = right = 0.0
            for other in range(_BINS // 2, _BINS + _BINS // 2 + 1):
                height = below[other + reach] - below[other - reach]
                left, right = max(left, height * (other <= middle)), max(right, height * (other >= middle))
            peak, floor = min(left, right) + 1e-9, below[middle + reach] - below[middle - reach]
            evidence = max(evidence, min((peak - floor) / np.sqrt(peak + floor) / dip, 2 * (1 - floor / peak)))
    return evidence


def distinct(points: np.ndarray, group: np.ndarray, graph: Graph, is_asked: bool = False) -> np.ndarray:
    """Join linked groups, the least distinct first, until all are distinct. Less is needed if they were asked for."""
    linked, scatter = graph.between(group), within(points, group)
    variances = np.linalg.eigvalsh(scatter)
    axes = variances.sum() ** 2 / np.sum(variances**2 + 1e-30)
    few_axes = variances[:-3].sum() < t.FLAT * variances.sum() and not is_asked
    linked += len(scatter) == 1  # on a line, a chance gap can break all links
    separation = t.EVEN_SEPARATION if few_axes else t.SEPARATION
    points = points @ whitener(scatter, t.LINE_SHRINKAGE[0] + t.LINE_SHRINKAGE[1] * points.shape[1] / len(points))
    members = {g: np.flatnonzero(group == g) for g in range(len(linked))}

    def tests(a: int, others: Iterable[int]) -> dict[tuple[int, int], float]:
        volume, first = linked.sum(1), len(members[a])
        close = linked[a] > t.LINKED * np.minimum(volume[a], volume)
        pairs = ((b, np.concatenate((members[a], members[b]))) for b in others if b != a and close[b])
        least = {b: (rows, separation + t.OVERFIT * axes / len(rows)) for b, rows in pairs}
        return {(a, b): _evidence(_line(points, rows, first), first, gap, t.DIP) for b, (rows, gap) in least.items()}

    proof = {pair: value for a in members for pair, value in tests(a, range(a)).items()}
    # In few dimensions a cluster can bend, so that its halves look apart though their pieces run into each other.
    touching = {pair: value for pair, value in proof.items() if value < 1 and few_axes}
    owner = np.arange(len(linked))
    while proof and proof[weakest := min(proof, key=proof.__getitem__)] < 1:
        a, b = weakest
        members[a] = np.sort(np.concatenate((members[a], members.pop(b))))
        linked[a] += linked[b]
        linked[:, a] += linked[:, b]
        linked[b] = linked[:, b] = 0
        owner[owner == b] = a
        proof = {pair: value for pair, value in proof.items() if a not in pair and b not in pair}
        proof |= tests(a, members)
        proof |= {(owner[p], owner[q]): value for (p, q), value in touching.items() if owner[p] != owner[q]}
    return renumber(owner[group])


def evidence(points: np.ndarray, side: np.ndarray, separation: float) -> float:
    """1 or more if the two sides are distinct."""
    points = points @ whitener(within(points, side), t.DISCRIMINANT_SHRINKAGE + points.shape[1] / len(points))
    first = int(np.sum(side == 0))
    return _evidence(_line(points, np.argsort(side, kind="stable"), first), first, separation, t.DIP)


def corroborated(rows: np.ndarray, group: np.ndarray, source: np.ndarray, before: np.ndarray) -> np.ndarray:
    """A slight difference that only one source shows is a quirk, and not a mode.

    So a group that is one source's own joins the nearest that it neither lies far from nor stands clear of.
    `before` has each row's cluster in the catalogue, or is negative.
    """
    variance, table = np.nansum(moments(rows)[2] ** 2), overlap(group, source)
    expected = table.sum(0) / len(rows)
    is_own = ((table / table.sum(1, keepdims=True) - expected) / (1 - expected)).max(1) > t.OWN
    shapes = {g: Shape.of(rows[group == g]) for g in range(len(table))}

    def margin(a: int, b: int) -> float:
        ours, theirs = (np.bincount(before[group == g].clip(min=-1) + 1).argmax() for g in (a, b))
        return 1 if not ours * theirs else t.HABIT if ours == theirs else 1 / t.HABIT

    def quirks(a: int, others: Iterable[int]) -> dict[tuple[int, int], float]:
        gaps = {b: np.nansum(np.square(shapes[a].centre - shapes[b].centre)) for b in others if b != a}
        near = [b for b, gap in gaps.items() if gap < t.FAR * variance * margin(a, b) and is_own[[a, b]].any()]
        return {(a, b): gaps[b] for b in near if not shapes[a].stands_clear_of(shapes[b], margin(a, b))}

    gaps = {pair: gap for a in shapes for pair, gap in quirks(a, [b for b in shapes if b < a]).items()}
    while gaps:
        a, b = min(gaps, key=gaps.__getitem__)
        group = np.where(group == b, a, group)
        shapes[a] = Shape.of(rows[group == a])
        is_own[a] &= is_own[b]
        del shapes[b]
        gaps = {pair: gap for pair, gap in gaps.items() if a not in pair and b not in pair} | quirks(a, shapes)
    return renumber(group)


@dataclass(frozen=True)
class Shape(Record):
    """Of a set of scaled rows, in each column. The centre is NaN where most of a few rows lack the cell."""

    centre: np.ndarray
    spread: np.ndarray
    reach: float  # the deviations in one column that its own rows seldom go beyond

    @staticmethod
    def of(rows: np.ndarray) -> Shape:
        (cells,), (centre,), (spread,) = moments(rows)
        spread = np.hypot(spread * np.sqrt((cells + 2) / np.maximum(cells - 1, 1)), t.LEAST_SPREAD)
        worst = np.sort(patched(np.abs(rows - centre) / spread).max(1))[-1 - int(t.WILD_ROWS * len(rows)) :][:1]
        centre = np.where(cells >= np.clip(len(rows), 1, 3), centre, np.nan)
        return Shape(centre, spread, max(t.CLEAR_COLUMN, t.NEW_ROWS * float(worst.sum())))

    def stands_clear_of(self, other: Shape, margin: float = 1.0) -> bool:
        gaps, spread = np.abs(self.centre - other.centre) / margin, np.maximum(self.spread, other.spread)
        if not (known := ~np.isnan(gaps)).any():
            return False
        gaps, deviations = gaps[known], (gaps / spread)[known]
        in_one = (deviations >= max(self.reach, other.reach)) & (gaps >= t.CLEAR_RANGE)
        return bool(in_one.any() or np.mean(np.minimum(deviations, t.CLEAR_COLUMN) ** 2) >= t.CLEAR_OVERALL**2)
