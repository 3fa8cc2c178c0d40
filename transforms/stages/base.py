"""What the two stages with state share, on every engine: they take their windows in order, each once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import ClassVar, Protocol, TypeVar, cast

from ...algorithms.base import Record
from ...algorithms.numeric.threads import one_blas_thread
from ..io.chunking import grouped
from ..state.checkpoint import StateRef, Windowed
from ..streaming.lateness import is_late

Item = TypeVar("Item", bound=Windowed)
State = TypeVar("State", bound=Windowed)  # its window is the last one closed
Taken = TypeVar("Taken", bound=Windowed, contravariant=True)


class Stage(Protocol[State, Taken]):
    outputs: ClassVar[tuple[type[Record], ...]]  # the kinds that `advance` and `late` give

    @property
    def expiry(self) -> int | None:
        """The windows of silence after which a key's state is dropped."""

    def advance(self, state: State | None, items: Sequence[Taken], /) -> tuple[State, Sequence[Record]]:
        """Given all the items of a key's next window: its new state, and the stage's outputs."""
        ...

    def late(self, item: Taken, /) -> Sequence[Record]: ...


def by_window(items: Iterable[Item]) -> dict[int, list[Item]]:
    return dict(sorted(grouped(items, attrgetter("window")).items()))


def by_source(items: Iterable[Item]) -> dict[str, list[Item]]:
    return dict(sorted(grouped(items, attrgetter("source")).items()))


def close(
    stage: Stage[State, Item], saved: State | StateRef | None, items: Iterable[Item]
) -> Iterator[tuple[int, State, Sequence[Record]]]:
    """Close the windows of `items` in order. Yields each window, the state after it, and its outputs."""
    state = cast("State | None", saved.load() if isinstance(saved, StateRef) else saved)
    for window, group in by_window(items).items():
        if state is not None and is_late(window, state.window + 1):
            yield window, state, [output for item in group for output in stage.late(item)]
            continue
        with one_blas_thread():
            state, outputs = stage.advance(state, group)
        yield window, state, outputs
