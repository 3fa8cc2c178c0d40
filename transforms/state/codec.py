"""Records as bytes: a JSON header, then raw arrays. Reading them runs no code and copies no array."""

from __future__ import annotations

import json
import struct
from dataclasses import fields
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record
from ...common.errors import SihdError
from .migrations import migrated
from .stored_names import stored_name

FORMAT = 2
_PREFIX = struct.Struct("<4sIQ")
_MAGIC = b"SIHD"
_ALIGNMENT = 16


# Hundreds of column names travel with every block, and are nearly always the same ones.
@lru_cache(maxsize=256)
def _names_to_bytes(names: tuple[str, ...]) -> bytes:
    return json.dumps(names).encode()


@lru_cache(maxsize=256)
def _names_from_bytes(data: bytes) -> tuple[str, ...]:
    return tuple(json.loads(data))


def pack(value: object) -> bytes:
    chunks: list[bytes | memoryview] = []
    length = 0

    def store(data: bytes | memoryview) -> list[int]:
        nonlocal length
        start, size = length, len(data)
        chunks.extend((data, bytes(-size % _ALIGNMENT)))
        length += size + -size % _ALIGNMENT
        return [start, size]

    def describe(item: Any) -> object:
        if isinstance(item, np.generic):
            return item.item()
        if item is None or isinstance(item, (str, int, float)):
            return item
        if isinstance(item, np.ndarray):
            return ["array", *store(np.ravel(item).view(np.uint8).data), item.dtype.str, item.shape]
        if isinstance(item, Record):
            members = {field.name: describe(getattr(item, field.name)) for field in fields(item)}  # type: ignore[arg-type]
            return ["record", stored_name(type(item)), members]
        if isinstance(item, tuple) and len(item) > 8 and type(item[0]) is str and set(map(type, item)) == {str}:
            return ["names", *store(_names_to_bytes(item))]
        if isinstance(item, (tuple, list)):
            return ["tuple" if isinstance(item, tuple) else "list", [describe(member) for member in item]]
        if isinstance(item, dict):
            return ["dict", {key: describe(member) for key, member in item.items()}]
        if isinstance(item, bytes):
            return ["bytes", *store(item)]
        if isinstance(item, pa.Table):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, item.schema) as writer:
                writer.write_table(item)
            return ["table", *store(sink.getvalue())]
        raise TypeError(f"a {type(item).__name__} cannot be saved")

    header = json.dumps(describe(value), separators=(",", ":")).encode()
    header += b" " * (-len(header) % _ALIGNMENT)
    packed = b"".join((_PREFIX.pack(_MAGIC, FORMAT, len(header)), header, *chunks))
    chunks.clear()  # `describe` refers to itself, and would keep the arrays until the next collection of cycles
    return packed


def unpack(data: bytes | memoryview) -> Any:
    """The value that was packed. Its arrays are read-only views of `data`."""
    magic, version, header_size = _PREFIX.unpack_from(data)
    if magic != _MAGIC:
        raise SihdError("this is not saved sihd state")
    if version > FORMAT:
        raise SihdError(f"this state has format {version}, and this sihd reads up to {FORMAT}: upgrade sihd")
    view = memoryview(data)[_PREFIX.size :].toreadonly()
    body = view[header_size:]

    def build(item: Any) -> Any:
        if not isinstance(item, list):
            return item
        match item:
            case ["array", start, size, dtype, shape]:
                return np.frombuffer(body[start : start + size], dtype).reshape(shape)
            case ["record", name, members]:
                return migrated(version, name, {key: build(member) for key, member in members.items()})
            case ["names", start, size]:
                return _names_from_bytes(bytes(body[start : start + size]))
            case ["tuple", members]:
                return tuple(map(build, members))
            case ["list", members]:
                return list(map(build, members))
            case ["dict", members]:
                return {key: build(member) for key, member in members.items()}
            case ["bytes", start, size]:
                return bytes(body[start : start + size])
            case ["table", start, size]:
                return pa.ipc.open_stream(pa.py_buffer(body[start : start + size])).read_all()
        raise SihdError("the saved state is damaged")

    return build(json.loads(bytes(view[:header_size])))
