"""What the watermark needs to know about some messages. Times are in microseconds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record
from ..rows.block import Block
from ..rows.grid import Grid

MESSAGE = 1000  # a run's share is in thousandths of its source's rows in the message


@dataclass(frozen=True)
class TimeSummary(Record):
    """A run is the rows of one source in one message, cut where their times leap."""

    published: int  # the latest message
    rows: np.ndarray  # int64 [window, 2]: a time in the window, and its rows
    sources: list[str]
    runs: np.ndarray  # int64 [run, 5]: when it was published, its earliest and latest time, its share, its source


def leap(step: int, lateness: int) -> int:
    """A longer gap between a source's rows may be a wrong date."""
    return 2 * step + lateness


def summarise_times(
    blocks: Sequence[Block], published: Mapping[str, int], grid: Grid, lateness: int
) -> TimeSummary | None:
    """`published` is by the rows' origin. None if there is no row."""
    times = np.concatenate([np.empty(0, np.int64), *(block.times for block in blocks)])
    if not len(times):
        return None
    keys = pa.concat_tables(block.keys for block in blocks)
    origins, sources = (keys[name].combine_chunks().dictionary_encode() for name in ("origin", "source"))
    message, source = origins.indices.to_numpy(), sources.indices.to_numpy()
    order = np.lexsort((times, source, message))
    times, message, source = times[order], message[order], source[order]
    is_first = (np.diff(message, prepend=-1) != 0) | (np.diff(source, prepend=-1) != 0)
    starts = np.flatnonzero(is_first | (np.diff(times, prepend=0) > leap(grid.step, lateness)))
    rows, group = np.diff(starts, append=len(times)), is_first.cumsum()
    shares = -(-MESSAGE * rows // np.bincount(group)[group[starts]])
    when = np.array([published[origin] for origin in origins.dictionary.to_pylist()])[message[starts]]
    windows, counts = np.unique(grid.floor(times), return_counts=True)
    return TimeSummary(
        max(published.values()),
        np.column_stack([windows, counts]),
        sources.dictionary.to_pylist(),
        np.column_stack([when, times[starts], times[starts + rows - 1], shares, source[starts]]),
    )
