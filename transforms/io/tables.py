"""The output tables of one window."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from ...algorithms.base import Record
from ..rows.block import REJECTED, TIME
from .diagnostics import DIAGNOSTICS
from .receipt import Receipt

_WINDOW = [("window_start", TIME), ("window", pa.int64())]
_NAMES, _NUMBERS = pa.list_(pa.string()), pa.list_(pa.float32())
_MEMBERS = [("size", pa.int64()), ("sources", _NAMES)]

SCHEMAS = {
    "assignments": pa.schema([
        ("id", pa.string()), ("source", pa.string()), ("time", TIME), *_WINDOW, ("cluster", pa.int64()),
        ("outlier_score", pa.float32()), ("missing_cells", pa.int32()), ("label", pa.string()),
        ("outlier_columns", _NAMES),
    ]),
    "clusters": pa.schema([
        *_WINDOW, ("cluster", pa.int64()), *_MEMBERS, ("subspace", _NAMES),
        ("weights", _NUMBERS), ("centre", _NUMBERS), ("spread", _NUMBERS), ("stability", pa.float32()),
    ]),
    "events": pa.schema([
        *_WINDOW, ("cluster", pa.int64()), ("kind", pa.string()), ("involved", pa.list_(pa.int64())),
        *_MEMBERS, ("columns", _NAMES), ("shifts", _NUMBERS),
    ]),
    "alerts": pa.schema([
        ("time", TIME), *_WINDOW, ("source", pa.string()), ("kind", pa.string()), ("state", pa.string()),
        ("score", pa.float32()), ("columns", _NAMES), ("deviations", _NUMBERS), ("ending", pa.string()),
        ("together", pa.int64()),
    ]),
    "imputed": pa.schema([("id", pa.string())]),  # and the features
    "intervals": pa.schema([
        ("id", pa.string()), ("column", pa.string()), ("value", pa.float32()),
        ("low", pa.float32()), ("high", pa.float32()),
    ]),
    "rejected": REJECTED,
    "diagnostics": DIAGNOSTICS,
}  # fmt: skip


def _in_float64(schema: pa.Schema) -> pa.Schema:
    wide = dict.fromkeys(("value", "low", "high"), pa.float64()) | {"centre": pa.list_(pa.float64())}
    return pa.schema([(column.name, wide.get(column.name, column.type)) for column in schema])


# For a window in which some column has an offset, and so needs more digits than float32 has.
WIDE_SCHEMAS = {name: _in_float64(schema) for name, schema in SCHEMAS.items()}


@dataclass(frozen=True)
class WindowOutput(Record):
    window: int
    tables: dict[str, pa.Table]
    receipt: Receipt


def widest(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """One schema for tables whose sources sent different columns, or typed one differently."""
    if all(schema == schemas[0] for schema in schemas):
        return schemas[0]
    types = defaultdict(set)
    for schema in schemas:
        for column in schema:
            types[column.name].add(column.type)

    def common(kinds: set[pa.DataType]) -> pa.DataType:
        if len(kinds) == 1:
            return next(iter(kinds))
        if all(map(pa.types.is_list, kinds)):
            return pa.list_(common({kind.value_type for kind in kinds}))
        return pa.float64() if all(map(pa.types.is_floating, kinds)) else pa.string()

    names = schemas[0].names
    if any(schema.names != names for schema in schemas):
        names = sorted(types, key=lambda name: (name != "id", name))
    return pa.schema([(name, common(types[name])) for name in names])


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if table.schema == schema:
        return table
    present = set(table.column_names)
    nulls = {kind: pa.nulls(len(table), kind) for kind in set(schema.types)}  # shared, as thousands may be absent
    columns = [table[c.name].cast(c.type) if c.name in present else nulls[c.type] for c in schema]
    return pa.table(columns, schema=schema)
