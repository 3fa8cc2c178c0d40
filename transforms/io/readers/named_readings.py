"""Arrays such as [{"name": "temp", "value": 20.1}, ...], whose items are told apart by name and not by place."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

# Keys in lower case, without underscores. A label names a reading only beside a value.
_NAME = re.compile("name|(sensor|metric|tag|channel|signal|parameter|variable|measurement|measure)(name|id|key)?")
_LABEL = re.compile(
    "n|k|key|id|label|code|type|alias|measurand|description|path|topic|.+name"
    "|(property|attribute|field|item|node|entity|register|(data)?point)(id|key|alias|path)?"
)
_VALUE = re.compile("v|val|value|reading")
_LIKE_VALUE = re.compile(".+value|result|data|state")  # which stays in its column's name
_CONDITION = re.compile("status|state|mode|level|severity|error|message")  # text that changes, and so names nothing
_TIME = re.compile("t|ts|at|date|(date)?time|.*timestamp|.+edat")
_ABOUT = re.compile(rf"{_TIME.pattern}|u|units?|uom|q|quality|(data|value)?type|alias|id|is(null|historical|transient)")


class Members(NamedTuple):
    """The keys of an item, by what they are for."""

    name: str
    kept: dict[str, str]  # each with what it adds to the item's name: nothing for the value, and `.min` for min
    time: str | None  # which only the first item keeps, under its place, so that --time_column can name it


@lru_cache(maxsize=256)
def members(keys: tuple[object, ...], types: tuple[type, ...]) -> Members | None:
    """None unless an item with these keys, and cells of these types, is a named reading."""
    plain = {key: key.lower().replace("_", "") for key in keys if isinstance(key, str)}
    kinds = dict(zip(keys, types, strict=True))

    def like(pattern: re.Pattern[str], *wanted: type) -> list[str]:
        found = (key for key in plain if pattern.fullmatch(plain[key]) and (not wanted or kinds[key] in wanted))
        return sorted(found, key=lambda key: (kinds[key] is not str, plain[key] != "name", key))

    values, about = like(_VALUE)[:1], like(_ABOUT)
    others, names = [key for key in plain if key not in values + about], like(_NAME, str, int)
    beside = values or like(_LIKE_VALUE)
    rest = [key for key in others if key not in beside]
    if len(rest) == (1 if beside else 2) and len(texts := [key for key in rest if kinds[key] is str]) == 1:
        names += set(texts) - set(like(_CONDITION))
    names += like(_LABEL, str, int) if beside else []
    if not names:
        return None
    kept = dict.fromkeys(values, "") | {key: f".{key}" for key in others if key != names[0]}
    return Members(names[0], kept, next(iter(like(_TIME)), None))
