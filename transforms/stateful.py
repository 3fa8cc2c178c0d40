"""Beam's wrapper for a stage with state: a buffer, the state, and one looping timer.

Beam's state is per window, so all of it lives in the global window. One timer a window would not do, because the
local runner fires timers in the order they were set.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.coders.coders import VarIntCoder
from apache_beam.pvalue import AsSingleton
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, worker_handlers
from apache_beam.transforms import userstate
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.window import FixedWindows, GlobalWindows, TimestampedValue
from apache_beam.typehints.decorators import no_annotations
from apache_beam.utils.timestamp import MIN_TIMESTAMP, Duration, Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from ..algorithms.base import Record
from ..algorithms.numeric.threads import one_blas_thread
from .coders import RecordCoder
from .direct_runner import hold_for_timers
from .metrics import WINDOW_MS
from .stages.base import Stage, close
from .state.checkpoint import StateRef, StateToSave

_BUFFER = userstate.BagStateSpec("buffer", RecordCoder())
_STATE = userstate.ReadModifyWriteStateSpec("state", RecordCoder())
_NEXT = userstate.ReadModifyWriteStateSpec("next", VarIntCoder())
_TIMER = userstate.TimerSpec("close", TimeDomain.WATERMARK)


@dataclass(frozen=True)
class WindowClock:
    """Where windows lie on Beam's clock. They end `delay` after their event time, and so wait for rows."""

    tick: int
    delay: int = 0

    def last_instant(self, window: int) -> Timestamp:
        return Timestamp(micros=(window + 1) * self.tick + self.delay - 1000)

    def fixed_windows(self) -> FixedWindows:
        return FixedWindows(Duration(micros=self.tick), Timestamp(micros=self.delay % self.tick))


class InWindowOrder(beam.PTransform):
    """Runs a stage on (key, item) pairs, starting from the `StateRef` states among them.

    Outputs bear their window's last instant. On bounded input, each key's final state comes out too, as `StateToSave`.
    """

    def __init__(self, stage: Stage, clock: WindowClock, *, streaming: bool, threads: int = 1) -> None:
        self.stage, self.clock, self.streaming, self.threads = stage, clock, streaming, threads

    def expand(self, keyed: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        # The in-process runner's state cache weighs each entry by walking every loaded module: milliseconds a source.
        worker_handlers.STATE_CACHE_SIZE_MB = 0
        pairs, barrier = tuple[str, Record], None
        if not self.streaming:
            # Some runners move the watermark within a batch. Early stamps and a side input hold it until the end.
            keyed = keyed | "Hold" >> beam.Map(lambda pair: TimestampedValue(pair, MIN_TIMESTAMP)).with_output_types(
                pairs
            )
            if not isinstance(keyed.pipeline.runner, FnApiRunner):
                barrier = AsSingleton(keyed | beam.combiners.Count.Globally())
        else:
            hold_for_timers(_StageDoFn)
        closer = _StageDoFn(self.stage, self.clock, self.streaming, self.threads)
        return keyed | "Close" >> beam.ParDo(closer, barrier).with_input_types(pairs, Any).with_output_types(Record)


class _StageDoFn(beam.DoFn):
    def __init__(self, stage: Stage, clock: WindowClock, streaming: bool, threads: int) -> None:
        self.stage, self.clock, self.streaming, self.threads = stage, clock, streaming, threads

    def setup(self) -> None:
        one_blas_thread()

    def start_bundle(self) -> None:
        self.pool = ThreadPoolExecutor(self.threads)
        self.running: deque[Future[list[WindowedValue]]] = deque()

    @no_annotations
    def process(
        self,
        pair: tuple[str, Any],
        _barrier: Any,
        buffer: Any = beam.DoFn.StateParam(_BUFFER),
        state: Any = beam.DoFn.StateParam(_STATE),
        next_: Any = beam.DoFn.StateParam(_NEXT),
        timer: Any = beam.DoFn.TimerParam(_TIMER),
    ) -> tuple[()]:
        item = pair[1]
        if isinstance(item, StateRef):
            state.write(item)
        else:
            buffer.add(item)
            if (earliest := next_.read()) is None or item.window < earliest:
                next_.write(item.window)
                timer.set(self.clock.last_instant(item.window))
        return ()  # or Beam 2.61 warns

    @userstate.on_timer(_TIMER)
    def on_timer(
        self,
        fired: Any = beam.DoFn.TimestampParam,
        buffer: Any = beam.DoFn.StateParam(_BUFFER),
        state: Any = beam.DoFn.StateParam(_STATE),
        next_: Any = beam.DoFn.StateParam(_NEXT),
        timer: Any = beam.DoFn.TimerParam(_TIMER),
    ) -> Iterator[Any]:
        items, current = list(buffer.read()), state.read()
        for cell in (buffer, state, next_):
            cell.clear()
        if not self.streaming:
            # A batch has all of its rows by now. No state is written back, so other keys can go ahead meanwhile.
            self.running.append(self.pool.submit(self._close_all, current, items))
            while len(self.running) > 2 * self.threads:
                yield from self.running.popleft().result()
            return
        due = [item for item in items if self.clock.last_instant(item.window) <= fired]
        started = time.perf_counter()
        for _, after, outputs in close(self.stage, current, due):
            current = after
            if hasattr(due[0], "source"):
                WINDOW_MS.update(round(1000 * (time.perf_counter() - started)))
            yield from outputs
        waiting = [item for item in items if self.clock.last_instant(item.window) > fired]
        for item in waiting:
            buffer.add(item)
        if waiting:
            next_.write(earliest := min(item.window for item in waiting))
            timer.set(self.clock.last_instant(earliest))
        elif current is not None and not isinstance(current, StateRef) and self.stage.expiry is not None:
            expires = self.clock.last_instant(current.window + self.stage.expiry + 1)
            if fired >= expires:
                return
            timer.set(expires)
        if current is not None:
            state.write(current)

    def finish_bundle(self) -> Iterator[WindowedValue]:  # pyright: ignore[reportIncompatibleMethodOverride]
        with self.pool:
            while self.running:
                yield from self.running.popleft().result()

    def _close_all(self, state: Any, items: list[Any]) -> list[WindowedValue]:
        stamped = []
        for window, after, outputs in close(self.stage, state, items):
            state = after
            stamped += [(output, window) for output in outputs]
        if items:
            stamped.append((StateToSave(getattr(items[0], "source", None), state), max(item.window for item in items)))
        return [GlobalWindows.windowed_value(output, self.clock.last_instant(window)) for output, window in stamped]
