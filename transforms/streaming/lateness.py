"""What is late, on every engine. Only the way of finding the first open window differs."""

from __future__ import annotations

import numpy as np

from ..rows.block import Block, Rejects
from ..rows.rejects import LATE, reject


def is_late(window: int | np.ndarray, first_open: int | None) -> bool | np.ndarray:
    return first_open is not None and window < first_open


def refuse_late(block: Block, windows: int | np.ndarray, first_open: int | None) -> tuple[Block, list[Rejects]]:
    """`windows` is that of each row, or of them all."""
    return refuse(block, np.broadcast_to(is_late(windows, first_open), len(block)), LATE)


def refuse(block: Block, rows: np.ndarray, reason: str) -> tuple[Block, list[Rejects]]:
    """The block without the rows of a mask, and those rows as rejects."""
    if not rows.any():
        return block, []
    return block.take(np.flatnonzero(~rows)), [reject(block.take(np.flatnonzero(rows)), reason)]
