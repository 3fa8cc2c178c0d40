"""The order of a source's rows, which does not depend on how they arrived."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from .block import Block
from .hashing import cell_hashes


def sort_rows(block: Block) -> tuple[Block, np.ndarray]:
    """Sorted by time, then id, then a hash of the cells; and which rows repeat the one before."""
    order, repeated = np.argsort(block.times, kind="stable"), np.zeros(len(block), bool)
    if not np.diff(block.times[order]).all():
        ids = [
            (time, len(id_), id_) for time, id_ in zip(block.times.tolist(), block.keys["id"].to_pylist(), strict=True)
        ]
        ranks: list[Any] = ids
        if len(set(ids)) < len(ids):
            ranks = list(zip(ids, cell_hashes(block, np.float64).tolist(), strict=True))
        origins = block.keys["origin"].to_pylist()
        order = np.array(sorted(range(len(block)), key=lambda row: (ranks[row], len(origins[row]), origins[row])))
        repeated[1:] = [ranks[a] == ranks[b] for a, b in pairwise(order)]
    return (block if (np.diff(order) == 1).all() else block.take(order)), repeated
