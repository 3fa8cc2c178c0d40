"""Texts such as 20.1 °C or $1,200, taken apart into figures and a unit."""

from __future__ import annotations

import re
from typing import NamedTuple

NO_UNIT = "1"  # of a count, which may be written as 950 or 1.2 K
_SIGNS = "$€£¥₹₩₽₺₪"
_CURRENCY = rf"(?:[A-Z]{{0,2}}[{_SIGNS}]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|kr\.?|Rs\.?)"
_FIGURES = r"[-+−]?(?:\d(?:[\d.,'’]|[ \u202f](?=\d{3}))*+|\.\d+)(?:[eE][-+]?\d+)?"
# Such as m3/h, 1/min, m s-1 or % RH.
_UNIT = rf"(?:[^\W\d_]|[°%‰℃℉/{_SIGNS}]|(?<= )1/)(?:[^\s\d]|(?:[23]|(?<=-)1)(?![\d.])| (?![\s\d])){{0,15}}"
_AFTER = re.compile(rf"({_FIGURES})\s?({_UNIT})")
_BEFORE = re.compile(rf"([-−(]?)({_CURRENCY})\s?({_FIGURES})\)?")

# Dashboards pick a prefix for each cell, so that one column has both 950 W and 1.2 kW.
_PREFIXES = {"p": 1e-12, "n": 1e-9, "µ": 1e-6, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "": 1.0, "h": 1e2, "k": 1e3}
_PREFIXES |= {"K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
_ELECTRIC = "W", "Wh", "VA", "VAr", "var", "V", "A", "Ah", "Hz", "Ω"
_BASES = *_ELECTRIC, "J", "N", "Nm", "Pa", "bar", "g", "m", "L", "l", "s", "B", "b", "bit", "bps"
_SECONDS = {"min": 60.0, "hour": 3600.0, "day": 86400.0, "week": 604800.0}
_SCALES = {prefix + base: (base, factor) for prefix, factor in _PREFIXES.items() for base in _BASES}
_SCALES |= {name + plural: ("s", factor) for name, factor in _SECONDS.items() for plural in ("", "s")}
_SCALES |= {name: (NO_UNIT, factor) for name, factor in {"K": 1e3, "k": 1e3, "M": 1e6, "Mil": 1e6, "Bil": 1e9}.items()}
_OTHERS = re.compile(
    rf"{_CURRENCY}|[°%‰℃℉].*|deg.?[a-z]?|C|F|h|hr|sec|rpm|ppm|ppb|psi[ag]?|dB[A-Za-z]?|lux|lx|mph|kph|ft|lbs?|gpm|m[23²³]"
    r"|[^\W\d]{1,4}[23²³]?/[^\W\d]{1,3}[23²³]?",
    re.IGNORECASE,
)


class Quantity(NamedTuple):
    figures: str
    unit: str


def quantity(text: str) -> Quantity | None:
    if match := _AFTER.fullmatch(text):
        return Quantity(match[1], match[2])
    if match := _BEFORE.fullmatch(text):
        return Quantity("-" * bool(match[1]) + match[3], match[2])
    return None


def scale(unit: str) -> tuple[str, float]:
    """The unit without its prefix, and how many of that it is. Of a rate such as kB/s, the numerator's counts."""
    top, slash, bottom = unit.partition("/")
    base, factor = _SCALES.get(top, (top, 1.0))
    return base + slash + bottom, factor


def is_unit(word: str) -> bool:
    """Whether it is a unit in common use."""
    return word in _SCALES or _OTHERS.fullmatch(word) is not None
