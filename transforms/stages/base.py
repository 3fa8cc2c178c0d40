"""Stages with state take their windows in order. This is that rule, for every engine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from ..state.checkpoint import StateRef


class Stage(Protocol):
    """Its items and its state have a `window`. The state's is the last one closed."""

    @property
    def expiry(self) -> int | None: ...

    def advance(self, state: Any, items: Sequence[Any], /) -> tuple[Any, Sequence[Any]]: ...

    def late(self, item: Any, /) -> Sequence[Any]: ...


def by_window(items: Iterable[Any]) -> dict[int, list[Any]]:
    return _grouped(items, "window")


def by_source(items: Iterable[Any]) -> dict[str, list[Any]]:
    return _grouped(items, "source")


def _grouped(items: Iterable[Any], field: str) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[getattr(item, field)].append(item)
    return dict(sorted(groups.items()))


def close(stage: Stage, state: Any, items: Iterable[Any]) -> Iterator[tuple[int, Any, Sequence[Any]]]:
    """Close the windows of `items` in order. Yields each window, the state after it, and its outputs."""
    if isinstance(state, StateRef):
        state = state.load()
    for window, group in by_window(items).items():
        if state is not None and window <= state.window:
            yield window, state, [output for item in group for output in stage.late(item)]
        else:
            state, outputs = stage.advance(state, group)
            yield window, state, outputs
