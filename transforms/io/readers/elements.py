"""The elements of a user's own pipeline: dicts, Beam Rows, named tuples and Arrow batches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from decimal import Decimal
from itertools import compress, repeat
from types import NoneType

import numpy as np
import pyarrow as pa
from apache_beam.utils.timestamp import Timestamp

from ...rows.block import Block, Rejects
from ...rows.hashing import cell_hashes, splitmix, text_hashes
from ...settings.layout import Layout
from .batch import RowOrigins, decode
from .cells import as_text
from .items import Item, gathered

_ORIGIN = "element"
_IS_ODD = dict.fromkeys((float, int, str, bool, NoneType), False)


def decode_records(
    records: Sequence[object],
    times: Sequence[int],
    layout: Layout,
    *,
    exact: bool = False,
    counts: Counter[str] | None = None,
) -> Iterator[Block | Rejects]:
    """Each row of the elements, once. `times` are the elements' timestamps, in microseconds since 1970.

    A row with no id gets a hash of its source, time and cells, so rows that are alike in all of those share one.
    The deletes among change events go to `counts`.
    """
    stamps = np.array(times, np.int64)
    for batch, owners, _ in gathered(map(_items, records), layout):
        if counts is not None:
            counts.update(deletes=len(batch.deletes))
        origins = pa.repeat(_ORIGIN, batch.size)
        for decoded in decode(batch, RowOrigins(origins, origins, stamps[owners]), layout, exact):
            yield _with_ids(decoded) if isinstance(decoded, Block) and not layout.long_form else decoded


def _spelt(cell: object) -> object:
    """Dates and decimals as text. One such cell would send all of its record's down the slow path."""
    if isinstance(cell, Timestamp):
        with suppress(OverflowError):  # at the ends of Beam's time
            return cell.to_rfc3339()
    return as_text(cell) if isinstance(cell, (date, Decimal, Timestamp)) else cell


def _items(element: object) -> list[Item]:
    if isinstance(element, (pa.RecordBatch, pa.Table)):
        return pa.Table.to_batches(element) if isinstance(element, pa.Table) else [element]
    if as_dict := getattr(element, "_asdict", None):  # a named tuple or a Beam Row
        element = as_dict()
    if isinstance(element, Mapping):
        record = dict(element)
        for name in compress(record, map(_IS_ODD.get, map(type, record.values()), repeat(True))):
            record[name] = _spelt(record[name])
        return [(record, record)]
    return [(f"a {type(element).__name__} is not a dict, Row, named tuple or Arrow batch", repr(element))]


def _with_ids(block: Block) -> Block:
    ids = block.keys["id"].to_pylist()
    if _ORIGIN not in ids:
        return block
    total = splitmix(block.times.view(np.uint64)) + text_hashes(block.keys["source"], "\0") + cell_hashes(block)
    made = [f"{bits:016x}" if given == _ORIGIN else given for given, bits in zip(ids, total.tolist(), strict=True)]
    return replace(block, keys=block.keys.set_column(0, "id", pa.array(made, pa.string())))
