"""What must be known of a source's columns before they are resampled, since their summaries would hide it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record
from ...algorithms.columns import Columns
from ..io.readers.quantities import quantity
from ..rows.arrow import pc
from ..rows.block import Block
from ..settings.layout import Layout
from .id_columns import IdColumnEvidence, examine, may_count
from .readings import NO_WORD, Readings, run_starts
from .spellings import clashing, respelt
from .units import with_units_read


@dataclass(frozen=True)
class RawColumns(Record):
    """A source's memory of its columns as they are before resampling."""

    numbers: Columns = ()  # those that have had one, sorted
    id_columns: dict[str, IdColumnEvidence] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    held: pa.Table | None = None  # sparse.CELLS: the readings that hold until their column's next
    time: int | None = None  # of the last record


def as_numbers(past: RawColumns, block: Block, layout: Layout, notes: list[str]) -> tuple[dict[str, str], Block]:
    """Each column in one spelling, and with its units read."""
    if block.listed:
        amounts = pa.array(filter(quantity, block.listed["text"].unique().drop_null().to_pylist()), pa.string())
        with_units = block.listed["name"].filter(pc.is_in(block.listed["text"], amounts)).unique().to_pylist()
        spellings = (name for group in clashing(block.names, past.numbers) for name in group)
        block = block.with_dense({*block.columns, *block.texts.column_names, *with_units, *spellings})
    block = replace(respelt(block, past.numbers), listed=block.listed)
    return with_units_read(past.units, block, layout, notes)


def number_columns(
    past: RawColumns, readings: Readings, times: np.ndarray
) -> tuple[Columns, dict[str, IdColumnEvidence]]:
    """All that have had numbers, and those that may be counters or clocks."""
    numbers, known, id_columns = readings.take(readings.word == NO_WORD), set(past.numbers), dict(past.id_columns)
    for first, stop in pairwise([*run_starts(numbers.column).tolist(), len(numbers.row)]):
        name, cells = numbers.names[numbers.column[first]], numbers.number[first:stop]
        if name in id_columns or (name not in known and may_count((name,), cells[:, None])):
            evidence = examine(name, cells, times[numbers.row[first:stop]], id_columns.pop(name, None))
            id_columns |= {name: evidence} if evidence else {}
        known.add(name)
    return tuple(sorted(known)), id_columns
