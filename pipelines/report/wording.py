"""Numbers and names as the page spells them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from ...algorithms.base import NOISE


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"


def quantity(value: float, spread: float = 0) -> str:
    """To three digits, or as many more as it takes to show a change of the size of `spread`."""
    if not math.isfinite(value):
        return "unknown"
    size = max(abs(value), spread if spread > 0 else 0)
    if size == 0:
        return "0"
    step = min(size / 100, spread / 5) if spread > 1e-13 * size else size / 100
    decimals = -math.floor(math.log10(step))
    if 1e-3 <= size < 1e10:
        text = f"{value:z,.{max(decimals, 0)}f}"
        text = text.rstrip("0").rstrip(".") if "." in text else text
    else:
        text = f"{value:z.{decimals + math.floor(math.log10(size)) + 1}g}"
    return re.sub("^-", "−", text)


def listed(items: Iterable[object]) -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last


def cluster_name(number: int) -> str:
    return "noise" if number == NOISE else f"cluster {number}"


def source_name(name: str) -> str:
    return name or "all rows"


def natural(name: str) -> list[tuple[int, str] | str]:
    """A sort key that puts pump-2 before pump-10."""
    parts = re.split(r"0*([0-9]+)", name)
    return [(len(part), part) if place % 2 else part for place, part in enumerate(parts)]
