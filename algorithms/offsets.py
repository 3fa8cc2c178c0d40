"""Offsets, which are taken out of columns whose spread is too small beside their level for float32.

Each source chooses its own, and so does the merge. What was learnt about one offset can be moved to another.
docs/precision.md explains the rules.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .base import Offsets, Record, Rows, Summary
from .columns import Columns, align, union
from .medians import medians
from .precision import LARGEST, bounded, compact, is_rounded, narrowed

_REACH = 2.0**13  # in spreads from the offset. Within it, a spread is 1,000 steps of float32 or more
_COARSE = 2.0**19  # beyond this, it is 32 steps or fewer
_MARGIN = 8  # an offset is given up only this far inside the reach, so that it does not come and go
_JITTER = 2.0**-45  # relative error of a short computation in float64, such as 0.1 + 0.2
_FEW_CELLS = 8
_GLANCED_ROWS = 16

Value = TypeVar("Value")


@dataclass(frozen=True)
class Centred(Record):
    """Something whose levels are measured from these offsets. Anything that is not wrapped so has none."""

    value: Any
    offsets: Offsets


def wrapped(value: Value, offsets: Offsets | None) -> Value | Centred:
    return value if offsets is None else Centred(value, offsets)


def unwrapped(held: Any) -> tuple[Any, Offsets | None]:
    return (held.value, held.offsets) if isinstance(held, Centred) else (held, None)


def centred(state: Any, rows: Rows) -> tuple[Any, Rows, Offsets | None]:
    """A source's state and its next rows, both in float32 about the offsets that suit those rows; and the offsets."""
    state, old = unwrapped(state)
    rows = replace(rows, values=compact(rows.values))
    if old is None and rows.values.dtype == np.float32:
        return state, rows, None
    new = _source_offsets(old, rows.columns, rows.values)
    return moved(state, old, new, forget=True), taken_out(rows, new), new


def taken_out(rows: Rows, offsets: Offsets | None, *, wide: bool = False) -> Rows:
    """The rows less the offsets, in float32 unless `wide`."""
    if wide:
        return replace(rows, values=bounded(rows.values + shift(rows.columns, None, offsets)))
    values = rows.values if rows.values.dtype == np.float32 else narrowed(rows.values)
    if offsets:
        offset = offsets.on(rows.columns)
        places = np.flatnonzero(offset)
        values = values.copy() if values is rows.values else values
        values[:, places] = narrowed(_gap(rows.values[:, places].clip(-LARGEST, LARGEST), offset[places]))
    return replace(rows, values=values)


def fewest_digits(values: np.ndarray) -> np.ndarray:
    """float32, unless some column would need an offset."""
    if values.dtype == np.float32:
        return values
    return values.clip(-LARGEST, LARGEST) if own_offsets(values).any() else narrowed(values)


def own_offsets(values: np.ndarray) -> np.ndarray:
    """The offset of each column of a matrix that has no past."""
    return _source_offsets(None, tuple(map(str, range(values.shape[1]))), values).offset


def stream_offsets(old: Offsets | None, summaries: Sequence[Summary]) -> Offsets:
    """The offsets that suit all sources together. Only a column in which some source has had one can get one."""
    owners = [offsets for offsets in (old, *(summary.offsets for summary in summaries)) if offsets]
    if not owners:
        return Offsets((), *np.empty((3, 0)))
    columns = union(offsets.columns for offsets in owners)
    places = np.flatnonzero(np.any([offsets.on(columns) for offsets in owners], axis=0))
    ends = np.vstack([_ends(summary, columns)[:, places] for summary in summaries])
    bulk = _Bulk(*np.full((3, len(columns)), np.nan))
    for whole, part in zip(bulk, _bulk(ends, np.repeat([s.size.sum() / 2 for s in summaries], 2)), strict=True):
        whole[places] = part
    return _chosen(old, columns, bulk)


def coarse_columns(offsets: Offsets) -> Columns:
    """Those of which float32 would keep next to nothing without their offset."""
    coarse = np.abs(offsets.offset) > _COARSE * offsets.spread
    return tuple(offsets.columns[place] for place in np.flatnonzero(coarse))


def shift(columns: Columns, old: Offsets | None, new: Offsets | None) -> np.ndarray:
    """What to add to levels about the old offsets to have them about the new."""
    before, after = (offsets.on(columns) if offsets else np.zeros(len(columns)) for offsets in (old, new))
    return _gap(before, after)


def is_far(own: Offsets | None, common: Offsets | None) -> bool:
    """Whether levels about their own offsets would lose digits in float32 about the common ones."""
    if not own:
        return False
    distance = np.abs(shift(own.columns, own, common))
    return bool(((own.offset != 0) & (own.spread > 0) & (distance > _REACH * own.spread)).any())


def moved(value: Value, old: Offsets | None, new: Offsets | None, *, forget: bool = False) -> Value:
    """A record about the old offsets, about the new.

    Where float32 cannot hold the result, it is float64; or with `forget`, those columns become unknown.
    """

    def move(record: Any, columns: Columns) -> Any:
        if not isinstance(record, Record):
            return record
        columns = getattr(record, "columns", columns)
        members = {name: getattr(record, name) for name in record.LEVELS}
        arrays = {name: member for name, member in members.items() if isinstance(member, np.ndarray)}
        members = {name: move(member, columns) for name, member in members.items()}
        if arrays and (by := shift(columns, old, new)).any():
            if forget:
                by[_is_lost(np.vstack(list(arrays.values())), by)] = np.nan
            for name, array in arrays.items():
                members[name] = bounded(array + by) if wide else narrowed(array + by).astype(array.dtype)
        return replace(record, **members)  # pyright: ignore[reportArgumentType]

    if not (old or new):
        return value
    columns, wide = union(offsets.columns for offsets in (old, new) if offsets), not forget and is_far(old, new)
    return move(value, ()) if shift(columns, old, new).any() else value


def _is_lost(levels: np.ndarray, by: np.ndarray) -> np.ndarray:
    """The columns whose levels are so much larger on one side of the move that float32 has few of their digits."""
    before, after = medians(np.abs(levels)), medians(np.abs(levels + by))
    return (before > _COARSE * after) | ((after > _COARSE * before) & (before > 0))


class _Bulk(NamedTuple):
    """Where most of each column's cells lie. NaN for a column that has none."""

    level: np.ndarray
    spread: np.ndarray
    cells: np.ndarray


def _bulk(values: np.ndarray, weights: np.ndarray, trim: float = 0.05) -> _Bulk:
    """The median, and the range without its ends, so that wild values do not count. If that is 0, the whole range."""
    order = values.argsort(axis=0)
    ordered = np.take_along_axis(values, order, axis=0).astype(float).clip(-LARGEST, LARGEST)
    below = (weights[order] * ~np.isnan(ordered)).cumsum(axis=0)
    cells = below[-1]
    cut = np.maximum(trim * cells, cells > _FEW_CELLS)
    ranks = [below > 0, below > cut, below >= cells / 2, below >= cells - cut, below >= cells]
    least, low, level, high, greatest = np.take_along_axis(ordered, np.argmax(ranks, axis=1), axis=0)
    spread = _gap(high, low)
    return _Bulk(level, np.where(spread > 0, spread, _gap(greatest, least)), cells)


def _source_offsets(old: Offsets | None, columns: Columns, values: np.ndarray) -> Offsets:
    glanced = values[:: -(-len(values) // _GLANCED_ROWS)]
    bulk = _bulk(glanced, np.ones(len(glanced)))
    if len(glanced) < len(values):  # a few rows clear most columns
        far = np.abs(glanced.clip(-LARGEST, LARGEST) - bulk.level) * _REACH > _MARGIN * np.abs(bulk.level)
        places = np.flatnonzero(far.sum(axis=0) < _GLANCED_ROWS // 3)
        for whole, part in zip(bulk, _bulk(values[:, places], np.ones(len(values))), strict=True):
            whole[places] = part
    known = columns if old is None else union((old.columns, columns))
    new = _chosen(old, known, _Bulk(*align(np.array(bulk), columns, known)))
    offset, first = new.offset, new.on(columns) != 0
    if old:
        first &= old.on(columns) == 0
    if first.any():
        first[first] = _is_held(values[:, first])
        offset = np.where(align(first, columns, known, False), 0, offset)
    return replace(new, offset=offset)


def _chosen(old: Offsets | None, columns: Columns, bulk: _Bulk) -> Offsets:
    """The first of these that is within reach of the level: 0, the old offset, the nearest float32, the level."""
    level, spread, before = bulk.level, bulk.spread, np.zeros(len(columns))
    if old is not None:
        before = old.on(columns)
        last_level, last_spread = align(np.array([old.level, old.spread]), old.columns, columns)
        # A few cells do not show the spread, so the step from the last window counts, though not all of a wild one.
        step = np.abs(_gap(level, last_level))
        step = np.where(last_spread > 0, np.minimum(step, 64 * last_spread), step)
        recent = np.where(step > 0, np.maximum(step, last_spread) / 4, last_spread)
        spread = np.where(bulk.cells >= _FEW_CELLS, spread, np.fmax(spread, recent))
        level = np.where(np.isnan(level), last_level, level)
    reach, rounded = _REACH * spread, level.astype(np.float32).astype(float)
    offset = np.where(np.abs(level - rounded) <= reach / _MARGIN, rounded, level)
    offset = np.where(np.abs(_gap(level, before)) > reach, offset, before)
    return Offsets(columns, np.where(np.abs(level) <= reach / _MARGIN, 0, offset), level, spread)


def _is_held(values: np.ndarray) -> np.ndarray:
    """The columns whose cells are all float32 numbers, or fractions that float32 spells as they were written."""

    def is_kept(cells: np.ndarray) -> np.ndarray:
        kept = ~is_rounded(cells)
        fractions = ~kept & (np.abs(cells) < 2**23)
        distinct, place = np.unique(cells[fractions], return_inverse=True)
        kept[fractions] = (_gap(distinct.astype(np.float32).astype(str).astype(float), distinct) == 0)[place]
        return np.asarray(kept.all(axis=0))

    held = is_kept(values[:_GLANCED_ROWS])
    held[held] = is_kept(values[_GLANCED_ROWS:, held])
    return held


def _ends(summary: Summary, columns: Columns) -> np.ndarray:
    """[low or high, column] of a summary's rows, in the user's units."""
    centre, spread = summary.centre.astype(float), np.nan_to_num(summary.spread)
    ends = np.fmin.reduce(centre - spread, initial=np.nan), np.fmax.reduce(centre + spread, initial=np.nan)
    ends = align(np.array(ends), summary.columns, columns)
    if not (own := summary.offsets):
        return ends
    bulk = align(own.level + own.spread * np.array([[-0.5], [0.5]]), own.columns, columns)
    return np.where(np.isnan(ends), np.nan, bulk)


def _gap(values: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The difference, or 0 where it is only float64's own rounding, which must not become a feature."""
    gap = values - origin
    return np.where(np.abs(gap) <= np.minimum(_JITTER * np.abs(origin), 0.25), 0, gap)
