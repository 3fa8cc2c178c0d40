"""Offsets, which are taken out of columns whose spread is too small beside their level for float32.

Each source chooses its own, and so does the merge. What was learnt about one offset can be moved to another.
docs/precision.md explains the rules.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar, cast

import numpy as np

from .base import Learnt, Offsets, Record, Rows, Summary
from .columns import MOST_RARE, Columns, align, shared, union
from .numeric.jit import kernel
from .numeric.medians import medians
from .numeric.precision import (
    LARGEST,
    bounded,
    cell_gap,
    compact,
    gaps,
    held_columns,
    narrowed,
    narrowed_gaps,
    read_only,
)

_REACH = 2.0**13  # in spreads from the offset. Within it, a spread is 1,000 steps of float32 or more
_COARSE = 2.0**19  # beyond this, it is 32 steps or fewer
_MARGIN = 8  # an offset is given up only this far inside the reach, so that it does not come and go
_TRIM = 0.05  # of the cells at each end of a column, which may be wild
_FEW_CELLS = 8
_NONE = Offsets((), *np.empty((4, 0)))

Value = TypeVar("Value", bound=Learnt)


@dataclass(frozen=True)
class Centred(Record):
    """Something whose levels are measured from these offsets. Anything that is not wrapped so has none."""

    value: Learnt
    offsets: Offsets


def wrapped(value: Value, offsets: Offsets | None) -> Value | Centred:
    return value if offsets is None else Centred(value, offsets)


def unwrapped(held: Value | Centred) -> tuple[Value, Offsets | None]:
    return (cast(Value, held.value), held.offsets) if isinstance(held, Centred) else (held, None)


def centred(held: Value | Centred, rows: Rows) -> tuple[Value, Rows, Offsets | None]:
    """A source's state and its next rows, both in float32 about the offsets that suit those rows; and the offsets."""
    state, old = unwrapped(held)
    if old is None and (values := compact(rows.values)).dtype == np.float32:
        return state, replace(rows, values=values), None
    new = _source_offsets(old, rows.columns, rows.values)
    return moved(state, old, new, forget=True), taken_out(rows, new), new


def taken_out(rows: Rows, offsets: Offsets | None, *, wide: bool = False) -> Rows:
    """The rows less the offsets, in float32 unless `wide`."""
    if rows.values.dtype == np.float32 and not (offsets or wide):
        return rows
    cells, offset = read_only(rows.values), _on(offsets, rows.columns)
    return replace(rows, values=bounded(cells - offset) if wide else narrowed_gaps(cells, offset))


def fewest_digits(values: np.ndarray) -> np.ndarray:
    """float32, unless some column would need an offset."""
    return bounded(values) if values.dtype != np.float32 and own_offsets(values).any() else narrowed(values)


def own_offsets(values: np.ndarray) -> np.ndarray:
    """The offset of each column of a matrix that has no past."""
    return _source_offsets(None, tuple(map(str, range(values.shape[1]))), values).offset


def stream_offsets(old: Offsets | None, summaries: Sequence[Summary]) -> Offsets:
    """The offsets that suit all sources together. Only a column in which some source has had one can get one."""
    owners = [offsets for offsets in (old, *(summary.offsets for summary in summaries)) if offsets]
    if not owners:
        return _NONE
    columns = union(offsets.columns for offsets in owners)
    if len(columns) > MOST_RARE:  # those of rare columns would pile up
        sent = set(map(str.casefold, shared((summary.columns, summary.size.sum()) for summary in summaries)))
        wanted = tuple(column for column in columns if column.casefold() in sent)
        columns = wanted if len(columns) - len(wanted) > MOST_RARE else columns
    places = np.flatnonzero(np.any([offsets.on(columns) for offsets in owners], axis=0))
    ends = np.vstack([_ends(summary, columns).take(places, axis=1) for summary in summaries])
    bulk = np.full((3, len(columns)), np.nan)
    bulk[:, places] = _bulk(ends, np.repeat([summary.size.sum() / 2 for summary in summaries], 2))
    return _chosen(old, columns, bulk)


def coarse_columns(offsets: Offsets) -> Columns:
    """Those of which float32 would keep next to nothing without their offset."""
    coarse = np.abs(offsets.offset) > _COARSE * offsets.spread
    return tuple(offsets.columns[place] for place in np.flatnonzero(coarse))


def shift(columns: Columns, old: Offsets | None, new: Offsets | None) -> np.ndarray:
    """What to add to levels about the old offsets to have them about the new."""
    return gaps(_on(old, columns), _on(new, columns))


def is_far(own: Offsets | None, common: Offsets | None) -> bool:
    """Whether levels about their own offsets would lose digits in float32 about the common ones."""
    if not own or own.cells.max() < _FEW_CELLS:
        return False
    varies = (own.offset != 0) & (own.spread > 0) & (own.cells >= _FEW_CELLS)
    return bool((np.abs(shift(own.columns, own, common)) > _REACH * own.spread)[varies].any())


def moved(value: Value, old: Offsets | None, new: Offsets | None, *, forget: bool = False) -> Value:
    """A record about the old offsets, about the new.

    Where float32 cannot hold the result, it is float64; or with `forget`, those columns become unknown.
    """
    if value is None or not (old or new):
        return value
    known = union(offsets.columns for offsets in (old, new) if offsets)
    if not np.count_nonzero(common := shift(known, old, new)):
        return value
    wide = not forget and is_far(old, new)

    def move(record: Record, columns: Columns) -> Record:
        columns, levels = getattr(record, "columns", columns), {name: getattr(record, name) for name in record.LEVELS}
        changes = {name: move(member, columns) for name, member in levels.items() if isinstance(member, Record)}
        if arrays := {name: member for name, member in levels.items() if isinstance(member, np.ndarray)}:
            by = common if columns == known else shift(columns, old, new)
            if forget:
                by = np.where(_is_lost(np.vstack(list(arrays.values())), by), np.nan, by)
            changes |= {n: (bounded if wide or a.dtype == float else narrowed)(a + by) for n, a in arrays.items()}
        return replace(record, **changes)  # pyright: ignore[reportArgumentType]

    return cast(Value, move(value, ()))


def _on(offsets: Offsets | None, columns: Columns) -> np.ndarray:
    return offsets.on(columns) if offsets else np.zeros(len(columns))


def _is_lost(levels: np.ndarray, by: np.ndarray) -> np.ndarray:
    """The columns whose levels are so much larger on one side of the move that float32 has few of their digits."""
    before, after = medians(np.abs(levels)), medians(np.abs(levels + by))
    return (before > _COARSE * after) | ((after > _COARSE * before) & (before > 0))


def _source_offsets(old: Offsets | None, columns: Columns, values: np.ndarray) -> Offsets:
    bulk, doubtful = _survey(cells := read_only(values))
    if np.count_nonzero(doubtful):
        bulk[:, doubtful] = _bulk(values[:, doubtful], np.ones(len(values)))
    known = columns if old is None or old.columns == columns else union((old.columns, columns))
    if new := _chosen(old, known, align(bulk, columns, known)):
        first = (new.on(columns) != 0) & (_on(old, columns) == 0)
        new.offset[align(held_columns(cells, first), columns, known, False)] = 0
    return new


@kernel
def _survey(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Like `_bulk` with no cell left out, and far quicker; and the columns in which leaving some out could matter."""
    width = values.shape[1]
    last, low, high = np.full(width, np.nan), np.full(width, np.inf), np.full(width, -np.inf)
    cells, steps = np.zeros(width), np.zeros(width)
    for row in range(len(values)):
        for column in range(width):
            cell, before = values[row, column], last[column]
            steps[column] += _REACH * abs(cell - before) > abs(cell)
            cells[column] += cell == cell
            last[column] = cell if cell == cell else before
            low[column] = cell if cell < low[column] else low[column]
            high[column] = cell if cell > high[column] else high[column]
    bulk, doubtful = np.full((3, width), np.nan), np.zeros(width, np.bool_)
    for column in range(width):
        count = cells[column]
        if count > 0:
            spread = cell_gap(high[column], low[column])
            bulk[0, column], bulk[1, column], bulk[2, column] = last[column], spread, count
            # The cells that are left out make two steps each at most, so any more lie within the bulk.
            is_tight = count > _FEW_CELLS and spread > 0 and steps[column] <= 4 * max(_TRIM * count, 1)
            doubtful[column] = is_tight or max(-low[column], high[column]) > LARGEST
    return bulk, doubtful


def _bulk(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[level, spread or cells, column]. The spread leaves out the ends of the range, unless that leaves nothing."""
    order = values.argsort(axis=0)
    ordered = np.take_along_axis(values, order, axis=0).astype(float).clip(-LARGEST, LARGEST)
    below = (weights[order] * ~np.isnan(ordered)).cumsum(axis=0)
    cells = below[-1]
    cut = np.maximum(_TRIM * cells, cells > _FEW_CELLS)
    ranks = [below > 0, below > cut, below >= cells / 2, below >= cells - cut, below >= cells]
    least, low, level, high, greatest = np.take_along_axis(ordered, np.argmax(ranks, axis=1), axis=0)
    spread = gaps(high, low)
    return np.array([level, np.where(spread > 0, spread, gaps(greatest, least)), cells])


def _chosen(old: Offsets | None, columns: Columns, bulk: np.ndarray) -> Offsets:
    old = _NONE if old is None else old
    chosen = _choose(align(np.array([old.offset, old.level, old.spread, old.cells]), old.columns, columns), bulk)
    return Offsets(columns, chosen[0], chosen[1], chosen[2], chosen[3])


@kernel
def _choose(past: np.ndarray, bulk: np.ndarray) -> np.ndarray:
    """[offset, level, spread or cells, column], from the same for the last window and from this one's bulk."""
    chosen = np.empty_like(past)
    for column in range(past.shape[1]):
        offset, last_level, last_spread = past[0, column], past[1, column], past[2, column]
        level, spread, cells = bulk[0, column], bulk[1, column], bulk[2, column]
        offset = offset if offset == offset else 0.0
        if level != level:
            level, spread = last_level, last_spread
        elif cells < _FEW_CELLS and last_level == last_level:
            # A few cells do not show the spread, so the step from the last window counts, though not all of a wild one.
            step = abs(cell_gap(level, last_level))
            step = min(step, 64 * last_spread) if last_spread else step
            spread = max(spread, max(step, last_spread) / 4 if step else last_spread)
        reach, rounded = _REACH * spread, np.float64(np.float32(level))
        if abs(level) <= reach / _MARGIN:
            offset = 0.0
        elif abs(cell_gap(level, offset)) > reach:
            offset = rounded if abs(level - rounded) <= reach / _MARGIN else level
        chosen[0, column], chosen[1, column], chosen[2, column] = offset, level, spread
        chosen[3, column] = np.fmax(cells, past[3, column])
    return chosen


def _ends(summary: Summary, columns: Columns) -> np.ndarray:
    """[low or high, column] of a summary's rows, in the user's units."""
    centre, spread = summary.centre.astype(float), np.fmax(summary.spread, 0) if len(summary.spread) else 0
    ends = np.fmin.reduce(centre - spread, initial=np.nan), np.fmax.reduce(centre + spread, initial=np.nan)
    ends = align(np.array(ends), summary.columns, columns)
    if not (own := summary.offsets):
        return ends
    return np.where(np.isnan(ends), np.nan, align(own.level + own.spread * [[-0.5], [0.5]], own.columns, columns))
