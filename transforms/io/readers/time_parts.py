"""A time that is spread over several columns, as one column of text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from functools import partial

import pyarrow as pa

from ...rows.arrow import pc
from ...rows.column_names import fold
from ...settings.layout import Layout
from .cells import each, number, strings

# Of two columns called mm, the first is the month and the second the minute.
_NAMES = {
    "date": "date",
    "year": "y|yy|yyyy|yr|year",
    "month": "m|mm|mo|mon|month",
    "day": "d|dd|dy|day|doy|jday|day.?of.?(month|year)",
    "hour": "h|hh|hr|hour|time",
    "minute": "mm|mi|mn|min|minute",
    "second": "s|ss|sec|second",
}
_CLOCK = ("hour", "minute", "second")


def joined(columns: Sequence[pa.Array], layout: Layout) -> pa.Array:
    """`columns` are those of --time_column. The result is null if a part is missing, or unreadable if one is bad."""
    if len(columns) == 1:
        return columns[0]
    texts = [pc.utf8_trim_whitespace(strings(column)) for column in columns]
    # Spreadsheets keep a date as its midnight.
    texts[0] = pc.replace_substring_regex(texts[0], r"[ T]00:00:00(\.0*)?(Z|\+00:?00)?$", "")
    roles = _roles(layout.time_column)
    if "%" in (layout.time_format or "") or (len(texts) == 2 and "year" not in roles):
        return _spaced(texts)
    parts = dict(zip(roles or list(_NAMES)[1:], texts, strict=False))
    calendar = [role for role in ("year", "month", "day") if role in parts]
    as_date = partial(_date, calendar, is_named=bool(roles))
    date = parts["date"] if "date" in parts else each(_spaced([parts[role] for role in calendar]), as_date)
    clock = [parts[role] for role in _CLOCK if role in parts]
    moment = _spaced([date, each(_spaced(clock), _clock)]) if clock else date
    return pc.coalesce(moment, pc.binary_join_element_wise(*texts, " | "))


def _spaced(texts: Sequence[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*texts, " ")


def _roles(names: Sequence[str]) -> list[str]:
    """What each column holds, if all their names say so and one gives the year."""
    roles: list[str] = []
    for name in names:
        own = fold(name).rpartition(".")[2]
        roles += [role for role, pattern in _NAMES.items() if role not in roles and re.fullmatch(pattern, own)][:1]
    return roles if len(roles) == len(names) and ("date" in roles) != ("year" in roles) else []


def _date(roles: list[str], text: str, is_named: bool) -> str | None:
    """A day without a month counts from the start of the year. Two digits are a year only if their name says so."""
    try:
        parts = dict(zip(roles, re.sub(r"\.0+\b", "", text).split(), strict=True))
        month = parts.get("month", "")
        codes = {
            "year": "%y" if is_named and len(parts["year"]) == 2 else "%Y",
            "month": "%m" if month.isdecimal() else "%b" if len(month) == 3 else "%B",
            "day": "%d" if month else "%j",
        }
        return datetime.strptime(" ".join(parts.values()), " ".join(map(codes.__getitem__, roles))).date().isoformat()
    except ValueError:
        return None


def _clock(text: str) -> str:
    """Hours, minutes and seconds as a time of day. Any may have a fraction. What is not numbers stays as it is."""
    parts = [number(part, "comma" if "," in part else "point") for part in text.split()]
    amounts = [part for part in parts if part is not None and 0 <= part <= 60]
    if len(amounts) < len(parts) or len(parts) > len(_CLOCK):
        return text
    micros = round(1e6 * sum(amount * seconds for amount, seconds in zip(amounts, (3600, 60, 1), strict=False)))
    minutes, micros = divmod(micros, 60_000_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{micros / 1e6:09.6f}"
