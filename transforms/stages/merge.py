"""The second stage, which all sources share: one window's sample of summaries becomes numbered clusters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from ...algorithms.base import Record
from ...algorithms.model import StreamState, WindowClusters
from ...algorithms.sample import Sample
from ..settings.job import Settings


@dataclass(frozen=True)
class MergeStage:
    settings: Settings
    outputs: ClassVar[tuple[type[Record], ...]] = (WindowClusters,)
    expiry = None  # cluster numbers outlast any silence

    def advance(self, state: StreamState | None, samples: Sequence[Sample]) -> tuple[StreamState, list[WindowClusters]]:
        sample = Sample.merge(samples)
        panel = sample.panel and sample.panel.after(state and state.panel)
        state = self.settings.model.conclude(state, sample)
        merged = replace(state.latest, panel=panel, sources=sample.sources)
        return replace(state, panel=panel and panel.latest()), [merged]

    def late(self, sample: Sample) -> list[Record]:
        return []  # a summary holds no rows: its source's rows are labelled without it
