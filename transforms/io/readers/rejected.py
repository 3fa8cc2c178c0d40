"""A `rejected` table as input, so that rows which came too late can still be labelled."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ...rows.block import KEYS, REJECTED, Block, Rejects
from ...rows.column_names import within
from ...settings.layout import Layout
from ..chunking import grouped
from . import objects
from .batch import ParsedBatch, RowOrigins, decode, placed
from .objects import Fields
from .times import NO_TIME, TimeRange

_LATE = "late:"
_COPIES = ("duplicate:", "displaced:")  # the output has a row in their place already


def holds_rejects(batch: ParsedBatch) -> bool:
    return list(batch.columns) == REJECTED.names


def decode_rejects(batch: ParsedBatch, layout: Layout, exact: bool, during: TimeRange) -> Iterator[Block | Rejects]:
    """Each record once: a late row as it was decoded, other JSON read afresh, and the rest with its old reason."""
    table = pa.table([batch.column(field.name).cast(field.type) for field in REJECTED], schema=REJECTED)
    table = table.filter(pa.array(during.holds(_times(table))))
    records = [objects.parse(text or "") for text in table["record"].to_pylist()]
    described = zip(records, table["reason"].to_pylist(), _times(table), strict=True)
    ways = [_way(record, reason or "", time != NO_TIME, layout) for record, reason, time in described]
    for way, rows in sorted(grouped(range(len(ways)), ways.__getitem__).items()):
        some, parsed = table.take(rows), [record for row in rows if isinstance(record := records[row], dict)]
        if way == "late":
            yield from _late_rows(some, parsed, layout, exact)
        elif way == "afresh":
            yield from _decoded(some, parsed, some["origin"].combine_chunks(), layout, exact, during)
        else:
            yield Rejects(some)


def _way(record: objects.Parsed, reason: str, is_dated: bool, layout: Layout) -> str:
    if isinstance(record, str) or reason.startswith(_COPIES) or not (is_dated or layout.time_column):
        return "refuse"
    if reason.startswith(_LATE):
        return "late"
    has_keys = all(any(within(name, key) for key in record) for name in layout.needed)
    return "afresh" if has_keys else "refuse"


def _times(table: pa.Table) -> np.ndarray:
    return table["time"].cast(pa.int64()).fill_null(NO_TIME).to_numpy()


def _decoded(
    table: pa.Table, records: list[Fields], ids: pa.Array, layout: Layout, exact: bool, during: TimeRange = TimeRange()
) -> Iterator[Block | Rejects]:
    origins, times = table["origin"].combine_chunks(), _times(table)
    for rows, batch in placed(objects.to_batches(records, lambda row: table["record"][row].as_py(), layout)):
        yield from decode(batch, RowOrigins(origins.take(rows), ids.take(rows), times[rows]), layout, exact, during)


def _late_rows(table: pa.Table, records: list[Fields], layout: Layout, exact: bool) -> Iterator[Block | Rejects]:
    """Their keys have fixed names, whatever the flags called them, and long form has been turned into columns."""
    origins = table["origin"].to_pylist()
    keys = [_take_keys(record, origin, layout) for record, origin in zip(records, origins, strict=True)]
    known = pa.Table.from_pylist(keys, KEYS)
    named = ("source_column", "time_column", "id_column", "label_column", "sensor_column", "value_column")
    places = pa.array(np.arange(len(table))).cast(pa.string())
    for decoded in _decoded(table, records, places, replace(layout, **dict.fromkeys(named)), exact):
        if isinstance(decoded, Block):
            decoded = replace(decoded, keys=known.take(decoded.keys["id"].cast(pa.int64())))
        yield decoded


def _take_keys(record: Fields, origin: str, layout: Layout) -> Fields:
    """Leave only the row's cells in the record. One that has a key's name is nested in `cells`.

    Release 0.2.0 wrote such a cell over the key. That shows where it is a number, or the run has no such key.
    """
    keys: Fields = {"id": origin, "source": "", "label": None, "origin": origin}
    is_named = {"id": True, "source": layout.has_sources, "label": bool(layout.label_column)}
    for name, named in is_named.items():
        if isinstance(cell := record.get(name), str) and (named or not cell):
            keys[name] = record.pop(name)
    if isinstance(nested := record.get("cells"), dict):
        del record["cells"]
        record |= nested
    return keys
