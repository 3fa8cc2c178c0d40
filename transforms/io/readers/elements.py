"""The elements of a user's own pipeline: dicts, Beam Rows, named tuples and Arrow batches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
from apache_beam.utils.timestamp import Timestamp

from ...rows.block import Block, Rejects
from ...rows.hashing import cell_hashes, mixed, text_hashes
from ...settings.layout import Layout
from .batch import RowOrigins, decode
from .cells import as_text
from .mixed import Item, gathered

_ORIGIN = "element"
_PLAIN = {float, int, str, bool, NoneType}
_SPELT = (date, Decimal, Timestamp)


def decode_records(
    records: Sequence[Any], times: Sequence[int], layout: Layout, *, exact: bool = False
) -> Iterator[Block | Rejects]:
    """Each row of the elements, once. `times` are the elements' timestamps, in microseconds since 1970.

    A row with no id gets a hash of its source, time and cells, so rows that are alike in all of those share one.
    """
    stamps, spell = np.array(times, np.int64), _Speller()
    for batch, owners, _ in gathered((_items(record, spell) for record in records), layout):
        origins = pa.repeat(_ORIGIN, batch.size)
        for decoded in decode(batch, RowOrigins(origins, lambda ids=origins: ids, stamps[owners]), layout, exact):
            yield _with_ids(decoded) if isinstance(decoded, Block) and not layout.long_form else decoded


class _Speller:
    """Writes a record's dates and decimals as text. One such cell would send all its cells down the slow path."""

    def __init__(self) -> None:
        self.names: list[Any] = []  # where earlier records had them

    def __call__(self, record: dict[Any, Any]) -> dict[Any, Any]:
        record = record | {name: _spelt(record[name]) for name in self.names if name in record}
        if not _PLAIN.issuperset(map(type, record.values())):
            found = {name: _spelt(cell) for name, cell in record.items() if isinstance(cell, _SPELT)}
            self.names += found
            record |= found
        return record


def _spelt(cell: Any) -> Any:
    if isinstance(cell, Timestamp):
        with suppress(OverflowError):  # at the ends of Beam's time
            return cell.to_rfc3339()
    return as_text(cell) if isinstance(cell, _SPELT) else cell


def _items(element: Any, spell: _Speller) -> list[Item]:
    if isinstance(element, pa.RecordBatch):
        return [element]
    if isinstance(element, pa.Table):
        return element.to_batches()
    if hasattr(element, "_asdict"):  # a named tuple or a Beam Row
        element = element._asdict()
    if isinstance(element, Mapping):
        record = spell(element if type(element) is dict else dict(element))
        return [(record, record)]
    return [(f"a {type(element).__name__} is not a dict, Row, named tuple or Arrow batch", repr(element))]


def _with_ids(block: Block) -> Block:
    ids = block.keys["id"].to_pylist()
    if _ORIGIN not in ids:
        return block
    total = mixed(block.times.view(np.uint64)) + text_hashes(block.keys["source"], "\0") + cell_hashes(block)
    made = [f"{bits:016x}" if given == _ORIGIN else given for given, bits in zip(ids, total.tolist(), strict=True)]
    return replace(block, keys=block.keys.set_column(0, "id", pa.array(made, pa.string())))
