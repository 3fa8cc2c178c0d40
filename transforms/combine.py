"""The CombineFn that gathers a window's summaries."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import apache_beam as beam
from apache_beam.typehints.decorators import with_input_types, with_output_types

from ..algorithms.base import Record
from ..algorithms.sample import BUDGET_BYTES, Sample, array_bytes
from .coders import RecordCoder


@dataclass
class SampleAccumulator(Record):
    samples: list[Sample]
    cost: int = 0


@with_input_types(Sample)
@with_output_types(Sample)
class SampleSummaries(beam.CombineFn):
    """Its result does not depend on the order of merging, and its accumulator is bounded."""

    def create_accumulator(self) -> SampleAccumulator:
        return SampleAccumulator([])

    def add_input(self, accumulator: SampleAccumulator, sample: Sample) -> SampleAccumulator:
        accumulator.samples.append(sample)
        accumulator.cost += array_bytes(sample)
        return self.compact(accumulator) if accumulator.cost > 2 * BUDGET_BYTES else accumulator

    def merge_accumulators(self, accumulators: Iterable[SampleAccumulator]) -> SampleAccumulator:
        merged = self.create_accumulator()
        for accumulator in accumulators:
            for sample in accumulator.samples:
                merged = self.add_input(merged, sample)
        return merged

    def compact(self, accumulator: SampleAccumulator) -> SampleAccumulator:
        if len(accumulator.samples) < 2:
            return accumulator
        sample = Sample.merge(accumulator.samples)
        return SampleAccumulator([sample], array_bytes(sample))

    def extract_output(self, accumulator: SampleAccumulator) -> Sample:
        # The direct runner may fire a window again, with nothing in it.
        return Sample.merge(accumulator.samples) if accumulator.samples else Sample(0, (), (), ())

    def get_accumulator_coder(self) -> beam.coders.Coder:
        return RecordCoder()
