"""The graph on Beam's in-process runner. It is built once, and run for each slice of windows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import NamedTuple

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.environments import EmbeddedPythonEnvironment
from apache_beam.typehints.decorators import no_annotations

from ...transforms.coders import by_reference
from ...transforms.graph import ClusterParts, WriteFn
from ...transforms.io.folder import Folder
from ...transforms.io.receipt import Receipt
from ...transforms.rows.windows import Part
from ...transforms.settings.job import Settings
from ...transforms.stages.options import GraphOptions
from ...transforms.state.checkpoint import StateRef

Graph = beam_runner_api_pb2.Pipeline


class _Slice(NamedTuple):
    parts: Sequence[Part]
    states: Sequence[StateRef]
    on_receipt: Callable[[Receipt], object]


_SLICE: ContextVar[_Slice] = ContextVar("slice")  # the graph's way to the slice that it is running


@lru_cache(maxsize=4)
def build_graph(settings: Settings, options: GraphOptions, folder: Folder) -> Graph:
    pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions([]))  # by class: plain DirectRunner would download Prism
    start = pipeline | "Start" >> beam.Impulse()
    parts = start | "Parts" >> beam.FlatMap(_feed, "parts").with_output_types(Part)
    states = start | "States" >> beam.FlatMap(_feed, "states").with_output_types(StateRef)
    outputs = (parts, states) | "Cluster" >> ClusterParts(settings, options)
    # Not flattened, since receipts would then come only at the end, and the next slice waits for some of them.
    for name, records in outputs._asdict().items():
        written = records | f"Write {name}" >> beam.ParDo(WriteFn(folder, settings.windows))
        _ = written | f"Collect {name}" >> beam.Map(_collect)
    return pipeline.to_runner_api(default_environment=EmbeddedPythonEnvironment.default())  # pyright: ignore


def run_graph(
    graph: Graph, parts: Sequence[Part], states: Sequence[StateRef], on_receipt: Callable[[Receipt], object]
) -> None:
    """Cluster and write whole windows, and save the states after them."""
    token = _SLICE.set(_Slice(parts, states, on_receipt))
    try:
        with by_reference():
            FnApiRunner().run_via_runner_api(graph, PipelineOptions([]))
    finally:
        _SLICE.reset(token)


@no_annotations
def _feed(_: bytes, field: str) -> Sequence[Part | StateRef]:
    return getattr(_SLICE.get(), field)


def _collect(receipt: Receipt) -> None:
    _SLICE.get().on_receipt(receipt)
