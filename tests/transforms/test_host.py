"""What ClusterStreams does to the program that uses it: nothing."""

import doctest
import subprocess
import sys

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.pipeline import PipelineVisitor
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from messaging import FLEET_OPTIONS

from sihd.transforms import ClusterStreams, cluster_streams
from sihd.transforms.settings.job import Settings

HOST = """
import apache_beam as beam, scipy.linalg, threadpoolctl
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.direct import transform_evaluator as direct
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, worker_handlers
from apache_beam.testing.test_stream import TestStream
from apache_beam.testing.util import assert_that, equal_to

def host():
    threads = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    patched = direct._ParDoEvaluator.finish_bundle, dict(direct.TransformEvaluatorRegistry._test_evaluators_overrides)
    signatures = beam.transforms.core.get_function_args_defaults
    return {*threads.items()}, (worker_handlers.STATE_CACHE_SIZE_MB, signatures, patched)

threadpoolctl.threadpool_limits(2)
threads, beams = host()
from sihd.pipelines.fleet import fleet
from sihd.transforms import ClusterStreams

rows = fleet(sources=2, windows=1, rows=30, columns=6).to_pylist()
stream = TestStream().add_elements(rows).advance_watermark_to_infinity()
for pipeline, source in (
    (beam.Pipeline(FnApiRunner()), beam.Create(rows)),
    (beam.Pipeline(options=PipelineOptions(["--streaming"])), stream),
):
    with pipeline:
        found = pipeline | source | ClusterStreams(time_column="at", id_column="id", window="10m")
        assert_that(found.assignments | beam.Map(lambda row: int(row["id"])), equal_to(range(60)))
    assert threads <= host()[0] and beams == host()[1]
"""


@pytest.mark.long
def test_beam_and_blas_are_left_as_they_were():
    done = subprocess.run([sys.executable, "-c", HOST], capture_output=True, text=True)
    assert done.returncode == 0 and "type hint" not in done.stderr, done.stderr


@pytest.mark.parametrize("streaming", [False, True])
def test_every_step_has_a_stable_label_and_no_row_is_pickled(streaming):
    steps = []

    class Visitor(PipelineVisitor):
        def visit_transform(self, step):
            steps.append(step)

    pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions([], streaming=streaming))
    _ = pipeline | beam.Impulse() | ClusterStreams(**FLEET_OPTIONS, window="10m")
    pipeline.visit(Visitor())
    assert len(steps) > 20 and not [step.full_label for step in steps if "lambda" in step.full_label]
    for step in steps:
        for records in step.inputs if step.full_label.startswith("ClusterStreams/Cluster/") else ():
            coder = str(beam.coders.registry.get_coder(records.element_type))
            assert "RecordCoder" in coder or "CombineSummaries/" in step.full_label, (step.full_label, coder)


def test_the_docstring_names_every_option_and_its_example_runs():
    assert all(f"\n        {name}: " in ClusterStreams.__doc__ for name in ("as_tables", *Settings().options()))
    assert doctest.testmod(cluster_streams) == (0, 4)
