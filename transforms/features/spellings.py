"""A block's columns in the spellings that their source is known to have."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
import pyarrow as pa

from ...algorithms.columns import Columns
from ..io.chunking import grouped
from ..rows.arrow import pc
from ..rows.block import Block
from ..rows.column_names import fold


@lru_cache(maxsize=64)
def clashing(names: Columns, known: Columns) -> list[list[str]]:
    """Groups of names that differ only in letter case. Each starts with the spelling to keep."""
    groups = grouped(dict.fromkeys((*known, *sorted(names))), fold)
    return [group for group in groups.values() if len(group) > 1]


def respelt(block: Block, known: Columns) -> Block:
    """Spellings of one name as one column, unless a row has both: t and T side by side are two columns.

    The block has no listed cells.
    """
    clashes = clashing((*block.columns, *block.texts.column_names), known)
    if not clashes:
        return block
    numbers = dict(zip(block.columns, block.values.T, strict=True))
    texts = dict(zip(block.texts.column_names, block.texts.columns, strict=True))

    def present(name: str) -> np.ndarray:
        cells = ~np.isnan(numbers[name]) if name in numbers else np.zeros(len(block), bool)
        return cells | texts[name].is_valid().to_numpy() if name in texts else cells

    for group in clashes:
        group = [name for name in group if name in known or present(name).any()]
        if len(group) < 2 or group[1] in known or np.sum(list(map(present, group)), axis=0).max() > 1:
            continue
        if cells := [numbers.pop(name) for name in group if name in numbers]:
            numbers[group[0]] = np.fmax.reduce(cells)
        if words := [texts.pop(name) for name in group if name in texts]:
            texts[group[0]] = pc.coalesce(*words)
    columns = tuple(sorted(numbers))
    values = np.stack([numbers[name] for name in columns], axis=1) if columns else block.values
    return Block(block.keys, block.times, columns, values, pa.table(dict(sorted(texts.items()))))
