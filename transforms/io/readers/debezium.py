"""The row inside a Debezium change event, or inside Kafka Connect's wrapper of schema and payload."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import orjson

from ...rows.column_names import fold, within
from ...settings.layout import Layout
from . import connect
from .batch import DELETE

_Fields = dict[Any, Any]

_MARKS = frozenset(("payload", "op", "__op", "__deleted", "__source_ts_ms"))  # one is in any record that has work here
_ENVELOPE = {"before", "after", "source", "op", "ts_ms", "ts_us", "ts_ns", "transaction"}
_WITH_ROW, _WITHOUT_ROW = ("c", "r", "u"), ("d", "t", "m")  # create, snapshot read, update; delete, truncate, message
_ENCODED = (str, dict)
_NOT_SENT = "__debezium_unavailable_value"
_PADDED_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,2}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=")  # up to 8 bytes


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
    elif "__op" in event or "__deleted" in event or "__source_ts_ms" in event:  # flattened by ExtractNewRecordState
        is_delete = event.get("__deleted") in ("true", True) or event.get("__op") in _WITHOUT_ROW
        row = DELETE if is_delete else {name: cell for name, cell in event.items() if not str(name).startswith("__")}
    elif event is record:
        return record
    else:
        row = event
    if isinstance(row, str):
        return row
    return _as_named(row, (event, record), layout, has_schema=event is not record and bool(record["schema"]))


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
        if is_doubtful and not any(within(str(name), other) for other in (*names, *layout.ignore_columns)):
            return (
                f"{name} looks like a decimal in base64, whose scale only its schema has: set the connector's "
                "decimal.handling.mode to double, or name the column in --ignore_columns or --feature_columns"
            )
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
