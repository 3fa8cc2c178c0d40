# pyright: reportMissingImports=false
"""Flink's wrappers for the stages. They hold state and timers, and no rules."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass

from pyflink.common import Row, Types
from pyflink.datastream import KeyedProcessFunction, RuntimeContext, TimerService
from pyflink.datastream.state import ListStateDescriptor, MapStateDescriptor, ValueStateDescriptor

from ...algorithms.base import Record
from ...transforms.rows.rejects import reject
from ...transforms.rows.windows import Windows
from ...transforms.stages.base import Stage, close
from ...transforms.state.checkpoint import StateRef, StateToSave, Windowed, kept_until
from ...transforms.state.codec import pack, unpack
from ...transforms.streaming.arrivals import FAR_AHEAD
from ...transforms.streaming.counters import NAMESPACE, WINDOW_MS
from .flow import BYTES, Aside, Context, key_of, raw
from .rounds import RejectRequest

BEGINNING, END = -(2**62), 2**62  # on Flink's clock


def last_instant(windows: Windows, window: int) -> int:
    """On Flink's clock, which counts milliseconds."""
    return windows.end(window) // 1000 - 1


@dataclass
class InWindowOrder(KeyedProcessFunction):
    """Runs a stage for each key, starting from its StateRef if one comes.

    `opened` gives a window's items as the stage takes them, and `route` addresses each output.
    On bounded input, which Flink sorts by key and time, each key's final state comes out too, as `StateToSave`.
    """

    stage: Stage
    windows: Windows
    opened: Callable[[list], list[Windowed]]
    route: Callable[[Record], Iterable[Row | Aside]]
    bounded: bool

    def open(self, context: RuntimeContext) -> None:
        self.state = raw(context.get_state(ValueStateDescriptor("state", BYTES)))
        self.items = raw(context.get_map_state(MapStateDescriptor("items", Types.STRING(), BYTES)))
        self.counts = context.get_map_state(MapStateDescriptor("counts", Types.LONG(), Types.LONG()))
        self.took = context.get_metrics_group().add_group(NAMESPACE).distribution(WINDOW_MS)

    def process_element(self, data: bytes, context: Context) -> Iterator[Row | Aside]:
        item, timers = unpack(data), context.timer_service()
        if isinstance(item, StateRef):
            self._keep(item if self.bounded else item.load(), None, timers)
        elif isinstance(item, RejectRequest):
            for part in self._take(item.window):
                if item.covers(part):
                    yield from self.route(reject(part.block, FAR_AHEAD))
                else:
                    self._hold(part.window, pack(part))
        elif self._hold(item.window, data) == 1:
            if self.bounded:
                timers.register_event_time_timer(END)
                yield from self._close(last_instant(self.windows, item.window - 1), timers)
            else:
                timers.register_event_time_timer(last_instant(self.windows, item.window))

    def on_timer(self, now: int, context: Context) -> Iterator[Row | Aside]:
        closed = yield from self._close(now, context.timer_service())
        if self.bounded and (state := self._state()):
            yield from self.route(StateToSave(key_of(context), state))
        elif not closed and (last := self._kept_until(self._state())) and last_instant(self.windows, last) == now:
            self.state.clear()

    def _close(self, now: int, timers: TimerService) -> Generator[Row | Aside, None, bool]:
        """Closes the windows that have ended, and returns whether there were any."""
        due = sorted(window for window in self.counts.keys() if last_instant(self.windows, window) <= now)  # noqa: SIM118
        for window in due:
            started, before = time.perf_counter(), self._state()
            for _, after, outputs in close(self.stage, before, self.opened(self._take(window))):
                self._keep(after, before, timers)
                self.took.update(round(1000 * (time.perf_counter() - started)))
                for output in outputs:
                    yield from self.route(output)
        return bool(due)

    def _hold(self, window: int, data: bytes) -> int:
        count = self.counts.get(window) or 0
        self.items.put(f"{window}/{count}", data)
        self.counts.put(window, count + 1)
        return count + 1

    def _take(self, window: int) -> list:
        keys = [f"{window}/{index}" for index in range(self.counts.get(window) or 0)]
        items = [unpack(self.items.get(key)) for key in keys]
        for key in keys:
            self.items.remove(key)
        self.counts.remove(window)
        return items

    def _state(self) -> Windowed | None:
        return unpack(data) if (data := self.state.value()) else None

    def _keep(self, state: Windowed | StateRef, before: Windowed | None, timers: TimerService) -> None:
        self.state.update(pack(state))
        if (old := self._kept_until(before)) and not self.counts.contains(old):
            timers.delete_event_time_timer(last_instant(self.windows, old))
        if new := self._kept_until(state):
            timers.register_event_time_timer(last_instant(self.windows, new))

    def _kept_until(self, state: Windowed | StateRef | None) -> int | None:
        """After this window the stage would no longer use the state, which is then only taking up room."""
        if self.bounded or state is None or isinstance(state, StateRef) or self.stage.expiry is None:
            return None
        return kept_until(state.window, self.stage.expiry)


@dataclass
class PerWindow(KeyedProcessFunction):
    """Gives `finish` a shard and its records, once their window has ended. A key is a window and a shard."""

    windows: Windows
    finish: Callable[[int, list], Iterable]

    def open(self, context: RuntimeContext) -> None:
        self.records = raw(context.get_list_state(ListStateDescriptor("records", BYTES)))

    def process_element(self, data: bytes, context: Context) -> None:
        self.records.add(data)
        window, _ = key_of(context)
        context.timer_service().register_event_time_timer(last_instant(self.windows, window))

    def on_timer(self, now: int, context: Context) -> Iterable:
        records = list(map(unpack, self.records.get() or ()))
        self.records.clear()
        return self.finish(key_of(context)[1], records)
