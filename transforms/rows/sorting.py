"""The order of a source's rows, which does not depend on how they arrived."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from .block import Block
from .hashing import cell_hashes


def sort_rows(block: Block) -> tuple[Block, np.ndarray]:
    """Sorted by time, then id, then a hash of the cells; and which rows repeat the one before."""
    order, repeated = np.argsort(block.times, kind="stable"), np.zeros(len(block), bool)
    if not np.diff(block.times[order]).all():
        ids = block.keys["id"].to_pylist()
        ranks = list(zip(block.times.tolist(), map(len, ids), ids, strict=True))
        if len(set(ranks)) < len(ranks):
            ranks = list(zip(ranks, cell_hashes(block).tolist(), strict=True))
        origins = block.keys["origin"].to_pylist()
        order = np.array(sorted(range(len(block)), key=lambda row: (ranks[row], len(origins[row]), origins[row])))
        repeated[1:] = [ranks[a] == ranks[b] for a, b in pairwise(order)]
    return (block if (np.diff(order) == 1).all() else block.take(order)), repeated
