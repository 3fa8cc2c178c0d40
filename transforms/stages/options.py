"""How an engine runs the stages. None of this changes the clusters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ...algorithms.base import stable_hash

# What becomes of a row that equals another in id, source, time and every cell.
Repeats = Literal["keep", "reject", "drop"]


@dataclass(frozen=True)
class GraphOptions:
    streaming: bool = False
    timed: bool = True  # false when rows have only their place in a file
    repeats: Repeats = "keep"
    shards: int = 16  # of a window's rows, for relabelling
    threads: int = 1
    since: int | None = None  # of a stream that starts from saved state: the first window that is open

    def shard(self, source: str | None) -> int:
        return stable_hash(source) % self.shards
