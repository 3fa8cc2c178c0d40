"""The CombineFn that gathers a window's summaries."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import apache_beam as beam
from apache_beam.typehints.decorators import with_input_types, with_output_types

from ..algorithms.base import Record
from ..algorithms.sample import BUDGET_BYTES, Sample
from .coders import RecordCoder


@dataclass
class Gathering(Record):
    samples: list[Sample]
    cost: int = 0


@with_input_types(Record)
@with_output_types(Record)
class SampleSummaries(beam.CombineFn):
    """Its result does not depend on the order of merging, and its accumulator is bounded."""

    def create_accumulator(self) -> Gathering:
        return Gathering([])

    def add_input(self, gathering: Gathering, sample: Sample) -> Gathering:
        gathering.samples.append(sample)
        gathering.cost += sum(sample.costs)
        return self.compact(gathering) if gathering.cost > 2 * BUDGET_BYTES else gathering

    def merge_accumulators(self, gatherings: Iterable[Gathering]) -> Gathering:
        merged = self.create_accumulator()
        for gathering in gatherings:
            for sample in gathering.samples:
                merged = self.add_input(merged, sample)
        return merged

    def compact(self, gathering: Gathering) -> Gathering:
        if len(gathering.samples) < 2:
            return gathering
        sample = Sample.merge(gathering.samples)
        return Gathering([sample], sum(sample.costs))

    def extract_output(self, gathering: Gathering) -> Record:
        # The direct runner may fire a window again, with nothing in it.
        return Sample.merge(gathering.samples) if gathering.samples else gathering

    def get_accumulator_coder(self) -> beam.coders.Coder:
        return RecordCoder()
