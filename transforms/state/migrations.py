"""Records of earlier formats. A migration turns stored fields into the next format's name and fields."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

Fields = dict[str, Any]


def _renamed(fields: Fields, **new_names: str) -> Fields:
    return {new_names.get(name, name): value for name, value in fields.items()}


def _frontier(fields: Fields) -> tuple[str, Fields]:
    """It knew no sources, so its open windows wait until some have been heard."""
    waiting = {window: rows for window, (rows, _) in fields["waiting"].items()}
    return "Watermark", {name: fields[name] for name in ("step", "lateness", "quiet", "until")} | {"waiting": waiting}


def _sighting(fields: Fields) -> tuple[str, Fields]:
    rows, runs = fields["spans"][:, ::2], np.empty((0, 5), np.int64)
    return "TimeSummary", {"published": fields["published"][1], "rows": rows, "sources": [], "runs": runs}


def _position(fields: Fields) -> tuple[str, Fields]:
    """Pub/Sub and Kafka each had a record of this name."""
    return "TopicPosition" if "offsets" in fields else "JournalPosition", _renamed(
        fields, frontier="watermark", strays="far_ahead"
    )


# By the format that they read, and by stored name. None drops a record.
_MIGRATIONS: dict[int, dict[str, Callable[[Fields], tuple[str, Fields] | None]]] = {
    1: {
        "Closed": lambda fields: ("Closed", _renamed(fields, offer="diagnostic_sample")),
        "Frontier": _frontier,
        "Kinds": lambda fields: ("Kinds", _renamed(fields, suspects="id_columns", worded="text_columns")),
        "Lane": lambda fields: None,
        "Position": _position,
        "Round": lambda fields: ("Round", _renamed(fields, recalls="refusals")),
        "Segment": lambda fields: ("Segment", _renamed(fields, sighting="times")),
        "Sighting": _sighting,
        "SourceState": lambda fields: ("SourceState", _renamed(fields, kinds="column_types")),
        "StreamState": lambda fields: ("StreamState", _renamed(fields, verdict="latest")),
        "Suspect": lambda fields: ("Suspect", _renamed(fields, verdict="reason")),
        "Wording": lambda fields: ("Wording", _renamed(fields, verdict="reason")),
    },
}


def migrated(version: int, name: str, fields: Fields) -> tuple[str, Fields] | None:
    record = name, fields
    for since, migrations in _MIGRATIONS.items():
        if record and since >= version and record[0] in migrations:
            record = migrations[record[0]](record[1])
    return record
