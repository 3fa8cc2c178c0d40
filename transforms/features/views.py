"""Sources that describe the same objects, joined on the id into one row for each object."""

from __future__ import annotations

from collections import Counter

import numpy as np
import pyarrow as pa

from ...algorithms.base import stable_hash
from ..rows import sparse
from ..rows.arrow import pc
from ..rows.block import KEYS, Block
from ..rows.windows import JOINED

_LONGEST_NAME = 200  # of a source in a column's name, since every column repeats it


def join_views(block: Block) -> tuple[Block, tuple[str, ...]]:
    """Join a window's records, which are in order, and give notes. A source's columns become `source.column`.

    If a source repeats an id, its second record joins the others' second. A row has its first record's time.
    """
    coded = block.keys["source"].combine_chunks().dictionary_encode()
    names, view = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    names = [name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}{stable_hash(name):x}" for name in names]
    seen: Counter[tuple[str, int]] = Counter()
    objects: dict[tuple[str, int], int] = {}
    rows = np.empty(len(block), np.intp)
    for record, key in enumerate(zip(block.keys["id"].to_pylist(), view.tolist(), strict=True)):
        seen[key] += 1
        rows[record] = objects.setdefault((key[0], seen[key]), len(objects))

    # A source that few objects have keeps its cells in a list, so that any number of sources cost only their cells.
    is_common, numbers, texts = np.bincount(view) * sparse.RARE >= len(objects), {}, {}
    for source in np.flatnonzero(is_common):
        name, own = names[source], np.full(len(objects), -1)
        own[rows[view == source]] = np.flatnonzero(view == source)
        values = np.where(own[:, None] < 0, np.nan, block.values[own])
        numbers |= {f"{name}.{block.columns[i]}": values[:, i] for i in np.flatnonzero(np.isfinite(values).any(axis=0))}
        for column in block.texts.column_names:
            words = block.texts[column].take(pa.array(own, mask=own < 0))
            texts |= {f"{name}.{column}": words} if words.null_count < len(words) else {}
    common, rare, lists = np.flatnonzero(is_common[view]), np.flatnonzero(~is_common[view]), []
    listed = block.listed and sparse.taken(block.listed, common), block.take(rare).with_dense(()).listed
    for records, cells in zip((common, rare), listed, strict=True):
        if cells:
            owners = records[cells["row"].to_numpy()]
            dotted = pc.binary_join_element_wise(pa.array(names).take(view[owners]), cells["name"], ".")
            lists.append(sparse.in_rows(cells, rows[owners]).set_column(1, "name", dotted))

    columns, first = tuple(sorted(numbers)), np.unique(rows, return_index=True)[1]
    values = np.stack([numbers[name] for name in columns], axis=1) if columns else block.values[first, :0]
    labels = block.keys["label"].to_pylist()
    order = sorted(range(len(block)), key=lambda record: names[view[record]], reverse=True)
    known = {rows[record]: labels[record] for record in order if labels[record] is not None}  # the first source's
    keys = block.keys.take(first)
    keys = pa.table(
        [keys["id"], [JOINED] * len(keys), [*map(known.get, range(len(keys)))], keys["origin"]], schema=KEYS
    )
    joined = Block(
        keys, block.times[first], columns, values, pa.table(dict(sorted(texts.items()))), sparse.joined(lists)
    )
    is_partial = len(names) < 2 or len(block) < len(names) * len(objects)
    return joined, ("some ids lack a source in their window, so those cells count as missing",) * is_partial
