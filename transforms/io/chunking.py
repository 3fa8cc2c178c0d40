"""Many small things, taken a bounded number at a time, or by what they share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
Key = TypeVar("Key")


def chunks(items: Iterable[T], size: Callable[[T], int], limit: int, most: int | None = None) -> Iterator[list[T]]:
    """Runs of up to `most` items whose sizes add up to no more than `limit`. A larger item stands alone."""
    chunk, total = [], 0
    for item in items:
        own = size(item)
        if chunk and (total + own > limit or len(chunk) == most):
            yield chunk
            chunk, total = [], 0
        chunk.append(item)
        total += own
    if chunk:
        yield chunk


def grouped(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    """The items of each key. Both keys and items are in the order in which they came."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
