"""A source's records as one row for each interval. docs/time.md states the rules.

No interval crosses the edge of a window, so this sees all of an interval's records however they were split.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ...algorithms.columns import MAX_COLUMNS, Columns
from ..rows import sparse
from ..rows.block import KEYS, Block
from ..rows.column_names import index_in
from ..rows.windows import JOINED
from ..settings.layout import Layout
from ..settings.resampling import Resampling
from .encoding import is_named
from .long_form import row_ids
from .raw_columns import RawColumns, as_numbers, number_columns
from .readings import NO_WORD, Readings, coded, run_starts
from .summaries import commonest, lacking, summarise

_PIECE_CELLS = 1 << 18


def pieces(blocks: Sequence[Block], resampling: Resampling) -> Iterator[Block]:
    """A window's records a few intervals at a time, so that they are never all copied. Only the cells decide where."""
    count = sum(int(block.counts()[1].sum()) for block in blocks) // _PIECE_CELLS + 1
    if count == 1:
        yield Block.concat(blocks)
        return
    starts = [np.unique(resampling.starts(block.times)) for block in blocks]
    intervals = np.unique(np.concatenate(starts))
    edges = [own[0] for own in np.array_split(intervals, min(count, len(intervals)))]
    for first, stop in pairwise([*edges, np.iinfo(np.int64).max]):
        yield Block.concat([
            block.take(np.flatnonzero((block.times >= first) & (block.times < stop)))
            for block, own in zip(blocks, starts, strict=True)
            if own[0] < stop and own[-1] >= first
        ])  # fmt: skip


def resampled_rows(blocks: Iterable[Block], resampling: Resampling) -> int:
    """How many these records make."""
    parts = (part for block in blocks for part in resampling.windows.split(block.without_cells()))
    return len({(part.source, start) for part in parts for start in np.unique(resampling.starts(part.block.times))})


def resample(
    past: RawColumns | None, block: Block, resampling: Resampling, layout: Layout, notes: list[str]
) -> tuple[RawColumns, Block]:
    """The source's new memory, and its rows. `block` is whole intervals of one source, sorted by time."""
    past = past or RawColumns()
    units, block = as_numbers(past, block, layout, notes)
    starts = resampling.starts(block.times)
    firsts = run_starts(starts)
    interval = sparse.runs(np.diff(firsts, append=len(block)))[0]
    readings = Readings.of(block)
    readings = readings.distinct(block.times) if layout.long_form else readings
    keys = _keys(block, interval, starts[firsts], readings.row if layout.long_form else np.arange(len(block)))
    is_joined = keys["source"][0].as_py() == JOINED

    numbers, id_columns = number_columns(past, readings, block.times)
    left_out = [n for n, own in id_columns.items() if own.reason and not is_named(layout.feature_columns, is_joined, n)]
    notes += [f"{name} is {id_columns[name].reason}, so it is not a feature" for name in left_out]
    if left_out:
        readings = readings.take(~np.isin(readings.column, index_in(readings.names, tuple(left_out))))
    if resampling.summaries != ("mean",):
        measured = readings.take(readings.word == NO_WORD)
        notes += lacking(measured.column, interval[measured.row], resampling.summaries)
    lists = [*_cells(readings, interval, block.times - starts, numbers, resampling)]

    held = None
    if layout.long_form or resampling.hold_columns:
        earlier = past.held if past.time is not None and past.time < block.times[0] else None
        latest = _latest(readings, interval).with_cells(earlier)
        named = np.array([is_named(resampling.hold_columns, is_joined, name) for name in latest.names], bool)
        held, gaps = _held(latest, named[latest.column] | (layout.long_form & (latest.word != NO_WORD)), len(keys))
        lists += _cells(gaps, np.arange(len(keys)), np.zeros(len(keys), np.int64), numbers, resampling)
    rows = Block(keys, starts[firsts], (), np.empty((len(keys), 0)), pa.table({}), sparse.joined(lists)).compacted()
    return RawColumns(numbers[:MAX_COLUMNS], id_columns, units, held, int(block.times[-1])), rows


def _keys(block: Block, interval: np.ndarray, starts: np.ndarray, voters: np.ndarray) -> pa.Table:
    """An interval's label is the commonest among the rows in `voters`."""
    firsts, (names, label) = block.keys.take(run_starts(interval)), coded(block.keys["label"])
    voters = voters[label[voters] != NO_WORD]
    winners = voters[commonest(interval[voters], label[voters], block.times[voters])]
    labels = np.full(len(starts), NO_WORD)
    labels[interval[winners]] = label[winners]
    labels = names.take(pa.array(labels, mask=labels == NO_WORD))
    return pa.table([row_ids(firsts["source"], starts), firsts["source"], labels, firsts["origin"]], schema=KEYS)


def _cells(
    readings: Readings, interval: np.ndarray, elapsed: np.ndarray, numeric: Columns, resampling: Resampling
) -> Iterator[pa.Table]:
    """The intervals' cells: a column's summaries or, where it has no number, its commonest text."""
    numbers, texts = readings.take(readings.word == NO_WORD), readings.take(readings.word != NO_WORD)
    starts = run_starts(numbers.column, interval[numbers.row])
    column, rows = numbers.column[starts], interval[numbers.row[starts]]
    with np.errstate(over="ignore", invalid="ignore"):
        summaries = dict(summarise(numbers.number, elapsed[numbers.row], starts, resampling))
    for summary, values in summaries.items():
        names = pa.array([resampling.feature(name, summary) for name in readings.names], pa.string())
        yield sparse.cell_list(rows, names.take(column), np.where(np.isfinite(values), values, np.nan), None)

    places = texts.column * len(interval) + interval[texts.row]
    winners = commonest(places, texts.word, elapsed[texts.row])
    texts = texts.take(winners[~np.isin(places[winners], column * len(interval) + rows)])
    # A status among numbers stays with their first summary, so that the column is judged as a whole.
    is_number, first = index_in(numeric, readings.names) >= 0, next(iter(summaries))
    names = tuple(resampling.feature(n, first) if own else n for n, own in zip(readings.names, is_number, strict=True))
    yield replace(texts, names=names).cells(interval[texts.row])


def _latest(readings: Readings, interval: np.ndarray) -> Readings:
    """Each column's last reading in each interval, which becomes its row."""
    starts = run_starts(readings.column, interval[readings.row])
    lasts = readings.take(starts + np.diff(starts, append=len(readings.row)) - 1)
    return replace(lasts, row=interval[lasts.row])


def _held(latest: Readings, holds: np.ndarray, intervals: int) -> tuple[pa.Table | None, Readings]:
    """The readings that hold at the end, in row -1; and a copy of each that `holds` in each row before its next."""
    is_last = np.diff(latest.column, append=-1) != 0
    stops = np.where(is_last, intervals, np.roll(latest.row, -1))
    copied, later = sparse.runs((stops - latest.row - 1) * holds)
    gaps, kept = latest.take(copied), latest.take(np.flatnonzero(is_last & holds)[:MAX_COLUMNS])
    return kept.cells(np.full(len(kept.row), -1)) or None, replace(gaps, row=gaps.row + later + 1)
