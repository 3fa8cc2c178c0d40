"""Long form, with one reading a record, into rows. Of two readings of a cell, the greater stays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from .arrow import pc
from .block import KEYS, Block


def spread(readings: Block, sensors: np.ndarray, names: Sequence[str | None], most_cells: int) -> Iterator[Block]:
    """Partial rows from a block with one column. `sensors` index `names`, where None is a sensor to ignore."""
    order, starts = _apart(*_groups(readings), sensors, len(names))
    rows = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
    step = max(1, most_cells // len(names))
    for first in range(0, len(starts), step):
        span = slice(*np.searchsorted(rows, [first, first + step]))
        part, row, sensor = readings.take(order[span]), rows[span] - first, sensors[order[span]]
        heads = starts[first : first + step] - starts[first]

        columns = tuple(sorted({name for index in np.unique(sensor).tolist() if (name := names[index])}))
        places = {name: place for place, name in enumerate(columns)}
        column = np.array([places.get(name or "", -1) for name in names])[sensor]
        values = np.full((len(heads), len(columns)), np.nan, part.values.dtype)
        if part.columns:
            kept = column >= 0
            np.fmax.at(values.reshape(-1), (row * len(columns) + column)[kept], part.values[kept, 0])
        texts = {}
        for words in part.texts.columns:
            for place in np.unique(column[words.is_valid().to_numpy() & (column >= 0)]):
                texts[columns[place]] = _chosen(pc.if_else(column == place, words, None), heads, "descending")
        yield Block(_keys(part, heads), part.times[heads], columns, values, pa.table(texts))


def _apart(order: np.ndarray, starts: np.ndarray, sensors: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Give each further reading of a cell a partial row of its own, so that `pivot` sees it."""
    rows = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
    first = np.zeros(len(order), bool)
    first[np.unique(rows * width + sensors[order], return_index=True)[1]] = True
    kept_starts = np.searchsorted(rows[first], np.arange(len(starts)))
    return np.append(order[first], order[~first]), np.append(kept_starts, np.arange(first.sum(), len(order)))


def pivot(block: Block) -> tuple[Block, int]:
    """Join the partial rows that share a source and a time, and count the readings that a greater one displaced."""
    order, starts = _groups(block)
    block = block.take(order)
    if len(starts) == len(block):
        return block, 0
    texts = {name: _chosen(block.texts[name], starts, "descending") for name in block.texts.column_names}
    values = np.fmax.reduceat(block.values, starts)
    displaced = block.values < np.repeat(values, np.diff(starts, append=len(block)), axis=0)
    joined = Block(_keys(block, starts), block.times[starts], block.columns, values, pa.table(texts))
    return joined, int(displaced.sum())


def _ranks(texts: pa.ChunkedArray, order: str = "ascending") -> np.ndarray:
    """Equal texts get equal ranks, and nulls the last."""
    return pc.rank(texts.combine_chunks(), order, tiebreaker="dense").to_numpy()


def _groups(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """The order by time and source, and where each pair of those starts in it."""
    coded = block.keys["source"].combine_chunks().dictionary_encode()
    sources = _ranks(pa.chunked_array([coded.dictionary]))[coded.indices.to_numpy()]
    order = np.lexsort((sources, block.times))
    new = np.ones(len(order), bool)
    new[1:] = (np.diff(block.times[order]) != 0) | (np.diff(sources[order]) != 0)
    return order, np.flatnonzero(new)


def _chosen(texts: pa.ChunkedArray, starts: np.ndarray, order: str) -> pa.ChunkedArray:
    """Of each run of rows, the text that sorts first."""
    if texts.null_count == len(texts):
        return texts[: len(starts)]
    ranked = _ranks(texts, order).astype(np.int64) * len(texts) + np.arange(len(texts))
    return texts.take(np.minimum.reduceat(ranked, starts) % len(texts))


def _keys(block: Block, starts: np.ndarray) -> pa.Table:
    sources = block.keys["source"].take(starts)
    stamps = pa.array(block.times[starts], pa.timestamp("us")).cast(pa.string())
    ids = pc.binary_join_element_wise(sources, pc.replace_substring(stamps, " ", "T"), "@")
    labels, origins = (_chosen(block.keys[name], starts, "ascending") for name in ("label", "origin"))
    return pa.Table.from_arrays([ids, sources, labels, origins], schema=KEYS)
