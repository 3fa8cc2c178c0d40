"""A source's summary is a sample of its rows, in which those that are new to it have the best chance."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..base import Record, Summary
from .source_frame import SourceFrame


@dataclass(frozen=True)
class Examples(Record):
    """The detail of a summary. Its centres are filled rows, in time order, and its sizes the rows they stand for."""

    LEVELS = ("frame",)

    holes: np.ndarray  # packed bits of the cells that were missing
    frame: SourceFrame
    novelty: np.ndarray  # of each row, to which its chance is proportional
    priority: np.ndarray  # its novelty over a random number between 0 and 1


def thinned(summary: Summary, most: int) -> Summary:
    """With at most so many rows. This is priority sampling, after Duffield, Lund and Thorup."""
    if len(summary.size) <= most:
        return summary
    examples: Examples = summary.detail
    order = np.argpartition(-examples.priority, most)
    kept = np.sort(order[:most])
    size = np.maximum(1, examples.priority[order[most]] / examples.novelty[kept], dtype=float)
    detail = Examples(examples.holes[kept], examples.frame, examples.novelty[kept], examples.priority[kept])
    return replace(summary, size=size * (summary.size.sum() / size.sum()), centre=summary.centre[kept], detail=detail)
