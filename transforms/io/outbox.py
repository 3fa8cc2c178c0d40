"""Tables as messages."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from ..rows.arrow import pc
from .chunking import chunks
from .notices import NOTICES, Notice, notices
from .tables import WindowOutput

PUBLISHED = ("events", "alerts", "assignments")
MESSAGE_BYTES = 900_000  # Kafka takes a megabyte by default, and Pub/Sub more
_NAMED = 1000  # sources of an event, or columns of an alert, so that it fits in a message
Json = str | float | bool | list["Json"] | None


@dataclass(frozen=True)
class OutgoingMessage:
    data: bytes
    key: str  # the same if it is sent again, as it may be after a failure, so that a consumer can tell
    time: int | None = None  # of its earliest row, in microseconds since 1970

    @property
    def attributes(self) -> dict[str, str]:
        """For Pub/Sub. Dataflow can read event time only from an attribute."""
        return {"key": self.key} | ({} if self.time is None else {"time": str(self.time // 1000)})


def messages(name: str, table: pa.Table) -> Iterator[OutgoingMessage]:
    """One window's table, as JSON Lines. Assignments share messages, and any other line has one of its own."""
    if (place := table.schema.get_field_index("sources")) >= 0:
        table = table.set_column(place, "sources", pc.list_slice(table["sources"], 0, _NAMED))
    lines, window = _notice_lines(table) if name == "alerts" else json_lines(table), table["window"][0].as_py()
    groups = chunks(lines, lambda line: len(line) + 1, MESSAGE_BYTES, most=None if name == "assignments" else 1)
    for index, group in enumerate(groups):
        yield OutgoingMessage(b"\n".join(group), f"{name}/{window}/{index}")


def _notice_lines(alerts: pa.Table) -> Iterator[bytes]:
    """A notice whose sources do not fit in one message is repeated, with some of them each time."""

    def line(notice: Notice, sources: list[str]) -> bytes:
        row = vars(notice) | {"columns": notice.columns[:_NAMED], "sources": sources}
        return json_lines(pa.Table.from_pylist([row], NOTICES))[0]

    for notice in notices(alerts):
        room = MESSAGE_BYTES - len(line(notice, []))
        yield from (line(notice, some) for some in chunks(notice.sources, lambda name: len(json.dumps(name)) + 1, room))


def window_messages(output: WindowOutput, name: str) -> list[OutgoingMessage]:
    return list(messages(name, output.tables[name])) if name in output.tables else []


def json_rows(table: pa.Table) -> list[dict[str, Json]]:
    """Rows of JSON values: times are RFC 3339 in UTC, and what is not a finite number is null."""
    columns = [_json_cells(column) for column in table.columns]
    return [dict(zip(table.column_names, cells, strict=True)) for cells in zip(*columns, strict=True)]


def json_lines(table: pa.Table) -> list[bytes]:
    encode = json.JSONEncoder(separators=(",", ":"), default=str).encode
    return [encode(row).encode() for row in json_rows(table)]


def _json_cells(column: pa.ChunkedArray) -> list[Json]:
    if pa.types.is_timestamp(column.type):
        utc = column.cast(pa.timestamp(column.type.unit))
        return pc.strftime(utc, "%Y-%m-%dT%H:%M:%S" + ("Z" if column.type.tz else "")).to_pylist()
    if pa.types.is_floating(column.type):
        return _finite(column.to_pylist())
    if pa.types.is_list(column.type) and pa.types.is_floating(column.type.value_type):
        return [cells and _finite(cells) for cells in column.to_pylist()]
    return column.to_pylist()


def _finite(cells: list[float | None]) -> list[Json]:
    return [cell if cell is not None and math.isfinite(cell) else None for cell in cells]
