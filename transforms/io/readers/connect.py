"""The times and decimals that Kafka Connect and Debezium write as counts and bytes, read by a record's schema.

A schema is in Connect's JSON form. Those of Avro and JSON Schema are turned into that.
"""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

Schema = dict[str, Any]

_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
_DECIMAL, _SCALED = _CONNECT + "Decimal", "io.debezium.data.VariableScaleDecimal"
_TYPED = frozenset(("name", "fields", "items", "values"))  # one is in any schema that `spelt` has work in


def _moment(micros: int) -> datetime:
    return datetime(1970, 1, 1) + timedelta(microseconds=micros)


# Debezium's timestamps count a database's wall clock as if it were UTC, so they name no zone.
_COUNTS: dict[str, Callable[[int], object]] = {
    _CONNECT + "Date": lambda days: _moment(days * 86_400_000_000).date(),
    _CONNECT + "Time": lambda millis: _moment(millis * 1000).time(),
    _CONNECT + "Timestamp": lambda millis: f"{_moment(millis * 1000)}Z",
    _DEBEZIUM + "Date": lambda days: _moment(days * 86_400_000_000).date(),
    _DEBEZIUM + "Time": lambda millis: _moment(millis * 1000).time(),
    _DEBEZIUM + "MicroTime": lambda micros: _moment(micros).time(),
    _DEBEZIUM + "NanoTime": lambda nanos: _moment(nanos // 1000).time(),
    _DEBEZIUM + "Timestamp": lambda millis: _moment(millis * 1000),
    _DEBEZIUM + "MicroTimestamp": _moment,
    _DEBEZIUM + "NanoTimestamp": lambda nanos: _moment(nanos // 1000),
    "date": lambda days: _moment(days * 86_400_000_000).date(),  # from here on, Avro's own
    "timestamp-millis": lambda millis: f"{_moment(millis * 1000)}Z",
    "timestamp-micros": lambda micros: f"{_moment(micros)}Z",
    "local-timestamp-millis": lambda millis: _moment(millis * 1000),
    "local-timestamp-micros": _moment,
    "local-timestamp-nanos": lambda nanos: _moment(nanos // 1000),
}


def spelt(value: Any, schema: Schema) -> Any:
    """The value with its times and decimals as text. One that does not fit its type is missing."""
    name = schema.get("name", "")
    try:
        if name in _COUNTS and type(value) is int:
            return str(_COUNTS[name](value))
        if name == _DECIMAL and isinstance(value, (str, bytes)):
            return _decimal(value, int(schema["parameters"]["scale"]))
        if name == _SCALED and value is not None:
            return _decimal(value["value"], value["scale"])
    except (ArithmeticError, ValueError, TypeError, KeyError):
        return None
    if isinstance(value, dict) and "values" in schema:
        return {key: spelt(item, schema["values"]) for key, item in value.items()}
    if isinstance(value, dict):
        typed = (field for field in schema.get("fields", ()) if not _TYPED.isdisjoint(field))
        return value | {key: spelt(value[key], field) for field in typed if (key := field["field"]) in value}
    if isinstance(value, list) and "items" in schema:
        return [spelt(item, schema["items"]) for item in value]
    # A library has made objects of the types that it knows, and they would take a whole record down the slow path.
    return value if value is None or isinstance(value, (str, int, float, list, bytes)) else str(value)


def scaled(cell: Any) -> Any:
    """A decimal that brings its own scale needs no schema. Confluent's Protobuf type may bring a precision too."""
    is_decimal = isinstance(cell, dict) and cell.keys() - {"precision"} == {"scale", "value"}
    return spelt(cell, {"name": _SCALED}) if is_decimal and isinstance(cell["value"], str) else cell


def _decimal(digits: str | bytes, scale: int) -> str:
    whole = int.from_bytes(b64decode(digits, validate=True) if isinstance(digits, str) else digits, signed=True)
    return str(Decimal(f"{whole}E{-scale}"))


def with_counts(avro: Schema) -> Schema:
    """A node of an Avro schema, whose times are left to `spelt`. fastavro stops at the first that overflows."""
    unread = ("default", "logicalType") if avro.get("logicalType") in _COUNTS else ("default",)
    return {key: value for key, value in avro.items() if key not in unread}


def from_avro(avro: Any, named: dict[str, Schema] | None = None) -> Schema:
    """Only the fields that `spelt` has work in are kept."""
    named = {} if named is None else named
    if isinstance(avro, str):
        return named.get(avro.rpartition(".")[2], {})
    if isinstance(avro, list):  # a union, which is how a field is made optional
        return next(filter(None, [from_avro(branch, named) for branch in avro]), {})
    schema: Schema = {}
    if name := avro.get("connect.name") or avro.get("logicalType"):
        schema |= {"name": name, "parameters": avro.get("connect.parameters")}
    schema |= {key: inner for key in ("items", "values") if (inner := from_avro(avro.get(key, []), named))}
    members = {field["name"]: from_avro(field["type"], named) for field in avro.get("fields", ())}
    if "name" in avro:
        named[avro["name"].rpartition(".")[2]] = schema
    schema |= _struct(members)
    return schema


def from_json_schema(declared: Any) -> Schema:
    """Confluent's converter keeps a type's name as its title."""
    if not isinstance(declared, dict):
        return {}
    if "oneOf" in declared:
        return next(filter(None, map(from_json_schema, declared["oneOf"])), {})
    name = declared.get("title")
    members = {key: from_json_schema(member) for key, member in declared.get("properties", {}).items()}
    is_known = isinstance(name, str) and name.startswith((_CONNECT, "io.debezium."))
    return ({"name": name, "parameters": declared.get("connect.parameters")} if is_known else {}) | _struct(members)


def _struct(members: dict[str, Schema]) -> Schema:
    fields = [member | {"field": name} for name, member in members.items() if member]
    return {"fields": fields} if fields else {}
