"""A repair to the direct runner that users get with TestStream.

There a timer does not hold the watermark back, so what it emits is late and is dropped (apache/beam#28716).
"""

from __future__ import annotations

from unittest.mock import patch

import apache_beam as beam
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner, SwitchingDirectRunner
from apache_beam.runners.runner import PipelineResult, PipelineRunner
from apache_beam.utils.timestamp import TIME_GRANULARITY


def hold_for_timers(runner: PipelineRunner, kind: type[beam.DoFn]) -> None:
    """Affects only DoFns of this class, in the pipelines of this one runner. Other runners need nothing."""
    if not isinstance(runner, (BundleBasedDirectRunner, SwitchingDirectRunner)) or "run_pipeline" in vars(runner):
        return
    from apache_beam.runners.direct.transform_evaluator import TransformEvaluatorRegistry, _ParDoEvaluator
    from apache_beam.runners.direct.util import TransformResult

    class HoldingEvaluator(_ParDoEvaluator):
        def finish_bundle(self) -> TransformResult:
            result = super().finish_bundle()
            if isinstance(getattr(self._applied_ptransform.transform, "dofn", None), kind):
                for key, state in self._step_context.partial_keyed_state.items():
                    times = [time for timers in state.timers.values() for time in timers.values()]
                    result.keyed_watermark_holds[key] = min(times) - TIME_GRANULARITY if times else None
            return result

    def run_pipeline(*args: object, **options: object) -> PipelineResult:
        # The runner copies this table as it starts a pipeline.
        with patch.dict(TransformEvaluatorRegistry._test_evaluators_overrides, {beam.ParDo: HoldingEvaluator}):
            return type(runner).run_pipeline(runner, *args, **options)  # pyright: ignore[reportArgumentType]

    vars(runner)["run_pipeline"] = run_pipeline
