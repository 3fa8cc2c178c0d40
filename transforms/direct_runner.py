"""A repair to the direct runner that users get with TestStream.

There a timer does not hold the watermark back, so what it emits is late and is dropped (apache/beam#28716).
"""

from __future__ import annotations

from functools import cache
from typing import Any

from apache_beam.runners.direct.transform_evaluator import _ParDoEvaluator
from apache_beam.utils.timestamp import TIME_GRANULARITY


@cache
def hold_for_timers(kind: type) -> None:
    """Only DoFns of this class are affected."""
    finish_bundle = _ParDoEvaluator.finish_bundle

    def finish_and_hold(self: Any) -> Any:
        result = finish_bundle(self)
        if isinstance(self._applied_ptransform.transform.dofn, kind):
            for key, state in self._step_context.partial_keyed_state.items():
                times = [time for timers in state.timers.values() for time in timers.values()]
                result.keyed_watermark_holds[key] = min(times) - TIME_GRANULARITY if times else None
        return result

    _ParDoEvaluator.finish_bundle = finish_and_hold
