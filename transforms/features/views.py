"""Sources that describe the same objects, joined on the id into one row for each object."""

from __future__ import annotations

from collections import Counter

import numpy as np
import pyarrow as pa

from ...common.errors import SihdError
from ..rows import sparse
from ..rows.arrow import pc
from ..rows.block import KEYS, Block
from ..rows.windows import JOINED

MOST_VIEWS = 32


def join_views(block: Block) -> tuple[Block, tuple[str, ...]]:
    """Join a window's records, which are in order, and give notes. A source's columns become `source.column`.

    If a source repeats an id, its second record joins the others' second. A row has its first record's time.
    """
    ids, sources, labels = (block.keys[name].to_pylist() for name in ("id", "source", "label"))
    names, view = np.unique(sources, return_inverse=True)
    if len(names) > MOST_VIEWS:
        raise SihdError(
            f"--join_sources takes up to {MOST_VIEWS} sources, each a view of the same ids, not {len(names)}"
        )
    seen: Counter[tuple[str, str]] = Counter()
    objects: dict[tuple[str, int], int] = {}
    records = np.full((len(names), len(block)), -1)
    for record, key in enumerate(zip(ids, sources, strict=True)):
        seen[key] += 1
        records[view[record], objects.setdefault((key[0], seen[key]), len(objects))] = record
    records = records[:, : len(objects)]

    numbers, texts, lists = {}, {}, []
    for name, own in zip(names, records, strict=True):
        values = np.where(own[:, None] < 0, np.nan, block.values[own])
        numbers |= {f"{name}.{block.columns[i]}": values[:, i] for i in np.flatnonzero(np.isfinite(values).any(axis=0))}
        for column in block.texts.column_names:
            words = block.texts[column].take(pa.array(own, mask=own < 0))
            texts |= {f"{name}.{column}": words} if words.null_count < len(words) else {}
        if block.listed and (cells := sparse.taken(block.listed, own)):  # no cell is in row -1
            lists.append(cells.set_column(1, "name", pc.binary_join_element_wise(str(name), cells["name"], ".")))
    columns, first = tuple(sorted(numbers)), np.where(records < 0, len(block), records).min(axis=0)
    values = np.stack([numbers[name] for name in columns], axis=1) if columns else block.values[first, :0]
    known = [next((labels[r] for r in row if r >= 0 and labels[r] is not None), None) for row in records.T.tolist()]
    keys = [block.keys["id"].take(first), [JOINED] * len(first), known, block.keys["origin"].take(first)]
    texts = pa.table(dict(sorted(texts.items())))
    joined = Block(pa.table(keys, schema=KEYS), block.times[first], columns, values, texts, sparse.joined(lists))
    partial = len(names) < 2 or (records < 0).any()
    return joined, ("some ids lack a source in their window, so those cells count as missing",) * bool(partial)
