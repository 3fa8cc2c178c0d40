# pyright: reportArgumentType=false, reportAssignmentType=false, reportReturnType=false
"""Beam's wrapper for a stage with state: a buffer, the state, and one looping timer.

Beam's state is per window, so all of it lives in the global window. One timer a window would not do, because the
local runner fires timers in the order they were set.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import cast

import apache_beam as beam
from apache_beam.coders.coders import IntervalWindowCoder, VarIntCoder
from apache_beam.pvalue import AsSingleton, DoOutputsTuple, PCollection, TaggedOutput
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms import userstate
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.window import (
    FixedWindows,
    GlobalWindows,
    IntervalWindow,
    NonMergingWindowFn,
    TimestampedValue,
    WindowFn,
)
from apache_beam.typehints.decorators import no_annotations
from apache_beam.utils.timestamp import MIN_TIMESTAMP, Duration, Timestamp

from ..algorithms.base import Record
from .coders import RecordCoder, tagged, with_tags
from .direct_runner import hold_for_timers
from .metrics import WINDOW_MS
from .rows.grid import Grid
from .rows.windows import Part
from .stages.base import Stage, close
from .stages.options import GraphOptions
from .state.checkpoint import StateRef, StateToSave, Windowed, kept_until

_BUFFER = userstate.BagStateSpec("buffer", RecordCoder())
_STATE = userstate.ReadModifyWriteStateSpec("state", RecordCoder())
_NEXT = userstate.ReadModifyWriteStateSpec("next", VarIntCoder())
_TIMER = userstate.TimerSpec("close", TimeDomain.WATERMARK)

Keyed = tuple[str, Record]  # a stage's item, or the StateRef that its key starts from
# Yields the outputs, and returns the state to keep and the items that still wait.
Closing = Generator[TaggedOutput, None, tuple[Windowed | None, list[Windowed]]]


@dataclass(frozen=True)
class WindowClock:
    """Where windows lie on Beam's clock. They end `delay` after their event time, and so wait for rows."""

    grid: Grid
    delay: int = 0

    def last_instant(self, window: int) -> Timestamp:
        return Timestamp(micros=self.grid.start(window + 1) + self.delay - 1000)

    def window_fn(self) -> WindowFn:
        """Equal steps take Beam's own kind, which a runner evaluates without calling Python."""
        if self.grid.zone:
            return _LocalWindows(self)
        step = self.grid.step
        return FixedWindows(Duration(micros=step), Timestamp(micros=(self.grid.origin + self.delay) % step))


@dataclass(frozen=True)
class _LocalWindows(NonMergingWindowFn):
    clock: WindowClock

    def assign(self, assign_context: WindowFn.AssignContext) -> list[IntervalWindow]:
        grid, delay = self.clock.grid, self.clock.delay
        window = grid.number(assign_context.timestamp.micros - delay)
        return [IntervalWindow(*(Timestamp(micros=grid.start(edge) + delay) for edge in (window, window + 1)))]

    def get_window_coder(self) -> IntervalWindowCoder:
        return IntervalWindowCoder()


@beam.ptransform_fn
@no_annotations
def InWindowOrder(keyed: PCollection, stage: Stage, clock: WindowClock, options: GraphOptions) -> DoOutputsTuple:
    """Runs a stage on (key, item) pairs, starting from the StateRefs among them. It has an output for each kind.

    Outputs bear their window's last instant. On bounded input, each key's final state comes out too, as StateToSave.
    """
    barrier = None
    if options.streaming:
        hold_for_timers(keyed.pipeline.runner, _StageFn)
        fn = _StageFn(stage, clock)
    else:
        # Some runners move the watermark within a batch. Early stamps and a side input hold it until the end.
        keyed |= "Hold" >> beam.Map(lambda pair: TimestampedValue(pair, MIN_TIMESTAMP)).with_output_types(Keyed)
        if not isinstance(keyed.pipeline.runner, FnApiRunner):
            barrier = AsSingleton(keyed | "AwaitAll" >> beam.combiners.Count.Globally())
        fn = _BatchStageFn(stage, clock, options.threads)
    step = beam.ParDo(fn, barrier).with_input_types(Keyed, object)
    return keyed | "CloseWindows" >> with_tags(step, *stage.outputs, StateToSave)


# Beam finds a method's state and timers by its default arguments.
_BUFFER_PARAM = cast(userstate.BagRuntimeState, beam.DoFn.StateParam(_BUFFER))
_STATE_PARAM = cast(userstate.ReadModifyWriteRuntimeState, beam.DoFn.StateParam(_STATE))
_NEXT_PARAM = cast(userstate.ReadModifyWriteRuntimeState, beam.DoFn.StateParam(_NEXT))
_TIMER_PARAM = cast(userstate.BaseTimer, beam.DoFn.TimerParam(_TIMER))


@dataclass(eq=False)
class _StageFn(beam.DoFn):
    """Buffers a key's items, with the timer set for the end of the earliest window among them."""

    stage: Stage
    clock: WindowClock

    @no_annotations
    def process(
        self,
        pair: tuple[str, Windowed | StateRef],
        _barrier: int | None,
        buffer: userstate.BagRuntimeState = _BUFFER_PARAM,
        state: userstate.ReadModifyWriteRuntimeState = _STATE_PARAM,
        next_: userstate.ReadModifyWriteRuntimeState = _NEXT_PARAM,
        timer: userstate.BaseTimer = _TIMER_PARAM,
    ) -> tuple[()]:
        if isinstance(item := pair[1], StateRef):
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
        fired: Timestamp = cast(Timestamp, beam.DoFn.TimestampParam),
        buffer: userstate.BagRuntimeState = _BUFFER_PARAM,
        state: userstate.ReadModifyWriteRuntimeState = _STATE_PARAM,
        next_: userstate.ReadModifyWriteRuntimeState = _NEXT_PARAM,
        timer: userstate.BaseTimer = _TIMER_PARAM,
    ) -> Iterator[TaggedOutput]:
        items, current = list(buffer.read()), state.read()
        for cell in (buffer, state, next_):
            cell.clear()
        current, waiting = yield from self.close_due(current, items, fired)
        for item in waiting:
            buffer.add(item)
        if waiting:
            next_.write(earliest := min(item.window for item in waiting))
            timer.set(self.clock.last_instant(earliest))
        elif current is not None and self.stage.expiry is not None:
            if fired >= (expires := self.clock.last_instant(kept_until(current.window, self.stage.expiry))):
                return
            timer.set(expires)
        if current is not None:
            state.write(current)

    def close_due(self, state: Windowed | StateRef | None, items: list[Windowed], fired: Timestamp) -> Closing:
        due = [item for item in items if self.clock.last_instant(item.window) <= fired]
        started, after = time.perf_counter(), state.load() if isinstance(state, StateRef) else state
        for _, closed, outputs in close(self.stage, after, due):
            after = closed
            if isinstance(due[0], Part):
                WINDOW_MS.update(round(1000 * (time.perf_counter() - started)))
            yield from map(tagged, outputs)
        return after, [item for item in items if self.clock.last_instant(item.window) > fired]


@dataclass(eq=False)
class _BatchStageFn(_StageFn):
    """A batch has all its rows at the first timer. No state is written back, so other keys go ahead meanwhile."""

    threads: int

    def start_bundle(self) -> None:
        self.executor = ThreadPoolExecutor(self.threads)
        self.running: deque[Future[list[TaggedOutput]]] = deque()

    def close_due(self, state: Windowed | StateRef | None, items: list[Windowed], fired: Timestamp) -> Closing:
        self.running.append(self.executor.submit(self._close_all, state, items))
        while len(self.running) > 2 * self.threads:
            yield from self.running.popleft().result()
        return None, []

    def finish_bundle(self) -> Iterator[TaggedOutput]:
        with self.executor:
            while self.running:
                yield from self.running.popleft().result()

    def _close_all(self, state: Windowed | StateRef | None, items: list[Windowed]) -> list[TaggedOutput]:
        stamped, last = [], None
        for last in close(self.stage, state, items):  # only the last state is kept
            stamped += [(output, last[0]) for output in last[2]]
        if last:
            stamped.append((StateToSave(getattr(items[0], "source", None), last[1]), last[0]))
        return [
            tagged(output, GlobalWindows.windowed_value(output, self.clock.last_instant(window)))
            for output, window in stamped
        ]
