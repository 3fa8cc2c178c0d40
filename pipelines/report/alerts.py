"""Which sources went wrong, and when."""

from __future__ import annotations

from collections import Counter, deque
from dataclasses import replace
from zoneinfo import ZoneInfo

from markupsafe import Markup, escape

from ...algorithms.monitor.alerts import OPENED
from ...common.phrases import shortened
from ...transforms.io.notices import Notice, notices
from .snapshot import Snapshot

_LISTED = 100


def section(snapshot: Snapshot, zone: str) -> dict[str, object] | None:
    opened, latest, count = Counter[str](), deque[Notice](maxlen=_LISTED), 0
    for _, table in snapshot.tables("alerts"):
        for notice in notices(table):
            opened[notice.kind] += len(notice.sources) * (notice.state == OPENED)
            latest.append(replace(notice, time=notice.time and notice.time.astimezone(ZoneInfo(zone))))
            count += 1
    # A sentence's own words hold no markup, and `_name` escapes the user's.
    lines = [(notice.when, Markup(notice.sentence(_name))) for notice in reversed(latest)]
    return {"opened": opened.total(), "kinds": opened.most_common(), "lines": lines, "count": count} if count else None


def _name(text: str) -> str:
    return f"<code><bdi>{escape(shortened(text, 60))}</bdi></code>"
