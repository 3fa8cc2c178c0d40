"""Records of earlier formats. A migration turns stored fields into the next format's name and fields."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from ..rows.grid import Grid
from . import first_catalogue
from .first_catalogue import Fields
from .stored_names import record_class


def _renamed(fields: Fields, **new_names: str) -> Fields:
    return {new_names.get(name, name): value for name, value in fields.items()}


def _frontier(fields: Fields) -> tuple[str, Fields]:
    """It knew no sources, so its open windows wait until some have been heard."""
    waiting = {window: rows for window, (rows, _) in fields["waiting"].items()}
    kept = {name: fields[name] for name in ("lateness", "quiet", "until")}
    return "Watermark", kept | {"grid": Grid(fields["step"]), "waiting": waiting}


def _sighting(fields: Fields) -> tuple[str, Fields]:
    rows, runs = fields["spans"][:, ::2], np.empty((0, 5), np.int64)
    return "TimeSummary", {"published": fields["published"][1], "rows": rows, "sources": [], "runs": runs}


def _position(fields: Fields) -> tuple[str, Fields]:
    """Pub/Sub and Kafka each had a record of this name."""
    return "TopicPosition" if "offsets" in fields else "JournalPosition", _renamed(
        fields, frontier="watermark", strays="far_ahead"
    )


def _source_state(fields: Fields) -> tuple[str, Fields]:
    model = first_catalogue.source_history(fields["model"])
    return "SourceState", _renamed(fields, kinds="column_types") | {"model": model}


def _entropy_state(fields: Fields) -> tuple[str, Fields]:
    return "EntropyState", fields | {"inner": first_catalogue.source_history(fields["inner"])}


# By the format that they read, and by stored name.
_MIGRATIONS: dict[int, dict[str, Callable[[Fields], tuple[str, Fields]]]] = {
    1: {
        "Closed": lambda fields: ("Closed", _renamed(fields, offer="diagnostic_sample")),
        "Clustering": lambda fields: ("Clustering", first_catalogue.clustering(fields)),
        "EntropyState": _entropy_state,
        "Frontier": _frontier,
        "Kinds": lambda fields: ("Kinds", _renamed(fields, suspects="id_columns", worded="text_columns")),
        "Position": _position,
        "Round": lambda fields: ("Round", _renamed(fields, recalls="refusals")),
        "Scale": lambda fields: ("Scale", first_catalogue.scale(fields)),
        "Segment": lambda fields: ("Segment", _renamed(fields, sighting="times")),
        "Sighting": _sighting,
        "SourceState": _source_state,
        "StreamState": lambda fields: ("StreamState", first_catalogue.stream_state(_renamed(fields, verdict="latest"))),
        "Summary": lambda fields: ("Summary", first_catalogue.summary(fields)),
        "Suspect": lambda fields: ("Suspect", _renamed(fields, verdict="reason")),
        "Wording": lambda fields: ("Wording", _renamed(fields, verdict="reason")),
    },
}
# These have no class any more. The migration of the record that holds one reads its fields, or drops it.
_DISSOLVED = {"Labeller", "Lane", "Lessons", "Metric", "Nodes", "SourceSketch", "Units"}


def migrated(version: int, name: str, fields: Fields) -> object:
    """Today's record, from one that was stored in this format."""
    for since, migrations in _MIGRATIONS.items():
        if since >= version and name in migrations:
            name, fields = migrations[name](fields)
    return SimpleNamespace(**fields) if name in _DISSOLVED else record_class(name)(**fields)
