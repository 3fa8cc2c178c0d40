"""The row inside a Debezium change event, or inside Kafka Connect's wrapper of schema and payload."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from ...rows.arrow import pc
from ...rows.column_names import find, fold, within
from ...settings.layout import Layout
from . import connect
from .batch import DELETE, Entries, ParsedBatch
from .cells import strings

_Fields = dict[Any, Any]

_FLATTENED = frozenset(("__op", "__deleted", "__source_ts_ms"))  # by ExtractNewRecordState
_MARKS = _FLATTENED | {"payload", "op"}  # one is in any record that has work here
_ENVELOPE = {"before", "after", "source", "op", "ts_ms", "ts_us", "ts_ns", "transaction"}
_WITH_ROW, _WITHOUT_ROW = ("c", "r", "u"), ("d", "t", "m")  # create, snapshot read, update; delete, truncate, message
_ENCODED = (str, dict)
_NOT_SENT = "__debezium_unavailable_value"
_PADDED_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,2}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=")  # up to 8 bytes
_UNSCALED = (
    "{} looks like a decimal in base64, whose scale only its schema has: set the connector's decimal.handling.mode to "
    "double, or name the column in --ignore_columns or --feature_columns"
)


class _Named(NamedTuple):
    prefix: str  # under which the flags name the row's columns
    names: tuple[str, ...]


def unwrapped(record: _Fields | str, layout: Layout) -> _Fields | str:
    """The row, or why there is none. Any other record is returned as it is."""
    if isinstance(record, str) or record.keys().isdisjoint(_MARKS):
        return record
    event = record
    if record.keys() == {"schema", "payload"} and _is_schema(record["schema"]):
        if record["payload"] is None:
            return DELETE
        if not isinstance(record["payload"], dict):
            return record
        try:
            event = connect.spelt(record["payload"], record["schema"] or {})
        except (AttributeError, KeyError, TypeError, RecursionError):
            return "the schema beside the payload is not one of Kafka Connect's"
    if _is_envelope(event):
        row = DELETE if event["op"] in _WITHOUT_ROW else _after(event.get("after"))
    elif not event.keys().isdisjoint(_FLATTENED):
        is_delete = event.get("__deleted") in ("true", True) or event.get("__op") in _WITHOUT_ROW
        row = DELETE if is_delete else {name: cell for name, cell in event.items() if not str(name).startswith("__")}
    elif event is record:
        return record
    else:
        row = event
    if isinstance(row, str):
        return row
    return _as_named(row, (event, record), layout, has_schema=event is not record and bool(record["schema"]))


def unwrapped_columns(batch: ParsedBatch, layout: Layout) -> ParsedBatch:
    """Likewise for a table of events, whose members are columns such as `after.temp`."""
    if (inside := _row_prefix(batch)) is None:
        return batch
    prefix, names = _named(layout)
    own = {name: cells for name, cells in batch.columns.items() if name.startswith(inside) and name[:2] != "__"}
    columns = {prefix + name.removeprefix(inside): cells for name, cells in own.items()}
    around = (name for name in names if not find(name, columns))
    columns |= {name: batch.columns[found] for name in around if (found := find(name, batch.columns))}
    rare = []
    for rows, held, cells in batch.rare:
        kept = np.flatnonzero(pc.starts_with(held, inside))
        renamed = pc.replace_substring_regex(held.take(kept), f"^{re.escape(inside)}", prefix)
        rare.append(Entries(rows[kept], renamed, cells.take(kept)))

    def rows_with(cells: pa.Array, pattern: str) -> list[int]:
        return pc.indices_nonzero(pc.match_substring_regex(strings(cells), f"^(?:{pattern})$")).to_pylist()

    faults = {}
    for name, cells in columns.items():
        if not isinstance(cells, np.ndarray) and pa.types.is_string(cells.type) and not _is_flagged(name, layout):
            faults |= dict.fromkeys(rows_with(cells, _PADDED_BASE64.pattern), _UNSCALED.format(name))
            columns[name] = pc.if_else(pc.equal(cells, _NOT_SENT), None, cells)
    op = batch.column(inside.removesuffix("after.") + "op" if inside else "__op")
    deletes = rows_with(op, "|".join(_WITHOUT_ROW)) + rows_with(batch.column("__deleted"), "(?i)true")
    return replace(batch, columns=columns, rare=rare, faults=faults | batch.faults | dict.fromkeys(deletes, DELETE))


def _row_prefix(batch: ParsedBatch) -> str | None:
    """How the names of the row's columns start. None unless they are those of change events."""
    names = batch.columns.keys()
    for outer in "", "payload.":
        if f"{outer}op" in names and any(name.startswith(f"{outer}after.") for name in names):
            members = {name.removeprefix(outer).partition(".")[0] for name in names if name.startswith(outer)}
            if f"{outer}source.connector" in names or members <= _ENVELOPE:
                return f"{outer}after."
    return None if names.isdisjoint(_FLATTENED) else ""


def _is_flagged(name: str, layout: Layout) -> bool:
    return any(within(name, other) for other in (*_named(layout).names, *layout.ignore_columns))


def _is_schema(schema: object) -> bool:
    return schema is None or (isinstance(schema, dict) and schema.get("type") == "struct")


def _is_envelope(event: _Fields) -> bool:
    if not isinstance(op := event.get("op"), str) or op not in (*_WITH_ROW, *_WITHOUT_ROW):
        return False
    if isinstance(source := event.get("source"), dict) and "connector" in source:
        return True
    images = [event[name] for name in ("before", "after") if name in event]
    return event.keys() <= _ENVELOPE and bool(images) and all(isinstance(image, dict | None) for image in images)


def _after(image: object) -> _Fields | str:
    with suppress(ValueError):
        image = orjson.loads(image) if isinstance(image, str) else image  # MongoDB's documents come as text
    return image if isinstance(image, dict) else "a change event with no row in `after`"


def _as_named(row: _Fields, around: tuple[_Fields, ...], layout: Layout, has_schema: bool) -> _Fields | str:
    """The row's cells under the names that the flags use, and the cells around it that flags name."""
    prefix, names = _named(layout)
    cells = {f"{prefix}{name}": cell for name, cell in row.items()} if prefix else dict(row)
    for name in [name for name, cell in cells.items() if type(cell) in _ENCODED]:
        cell = cells[name] = None if cells[name] == _NOT_SENT else connect.scaled(cells[name])
        is_doubtful = not has_schema and isinstance(cell, str) and _PADDED_BASE64.fullmatch(cell)
        if is_doubtful and not _is_flagged(str(name), layout):
            return _UNSCALED.format(name)
    for name in names:
        found = () if name in cells else (reduce(_member, name.split("."), outer) for outer in around)
        cell = next((cell for cell in found if cell is not None and not isinstance(cell, (dict, list))), None)
        if cell is not None and not any(within(name, str(own)) for own in cells):
            cells[name] = cell
    return cells


def _member(outer: Any, name: str) -> Any:
    return outer.get(name) if isinstance(outer, dict) else None


@lru_cache(maxsize=8)
def _named(layout: Layout) -> _Named:
    names = (*layout.keys, *layout.feature_columns)
    given = [fold(name) for name in (*names, *layout.ignore_columns)]
    used = (p for p in ("payload.after.", "after.", "payload.") if any(name.startswith(p) for name in given))
    return _Named(next(used, ""), names)
