"""The order of a source's rows, which does not depend on how they arrived."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from .block import Block


def sort_rows(block: Block) -> tuple[Block, np.ndarray]:
    """Sorted by time, then id, then content; and which rows repeat the one before."""
    order, repeated = np.argsort(block.times, kind="stable"), np.zeros(len(block), bool)
    if not np.diff(block.times[order]).all():
        ids = [
            (time, len(id_), id_) for time, id_ in zip(block.times.tolist(), block.keys["id"].to_pylist(), strict=True)
        ]
        ranks: list[Any] = ids
        if len(set(ids)) < len(ids):
            numbers = np.where(np.isnan(block.values), np.nan, block.values)  # one bit pattern for every NaN
            texts = block.texts.to_pylist() or [{}] * len(block)
            ranks = [(id_, row.tobytes(), str(text)) for id_, row, text in zip(ids, numbers, texts, strict=True)]
        origins = block.keys["origin"].to_pylist()
        order = np.array(sorted(range(len(block)), key=lambda row: (ranks[row], len(origins[row]), origins[row])))
        repeated[1:] = [ranks[a] == ranks[b] for a, b in pairwise(order)]
    return (block if (np.diff(order) == 1).all() else block.take(order)), repeated
