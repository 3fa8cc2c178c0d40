"""Long form, with one reading a record, into rows. Of two readings of a cell, the greater displaces the other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..rows import sparse
from ..rows.arrow import pc
from ..rows.block import KEYS, Block
from .id_columns import ENOUGH


def spread(readings: Block, sensors: np.ndarray, names: Sequence[str | None]) -> Block:
    """Partial rows from a block with one column. `sensors` index `names`, where None is a sensor to ignore."""
    order, starts = _apart(readings, sensors, len(names))
    readings = readings.take(order)
    cells = sparse.cell_list(
        _run_of(starts, len(order)),
        pa.array(names, pa.string()).take(sensors[order]),
        readings.values[:, 0] if readings.columns else None,
        readings.texts.column(0) if readings.texts.num_columns else None,
    )
    listed = sparse.joined([sparse.where(cells, cells["name"].is_valid())])
    keys, none = _keys(readings, starts), np.empty((len(starts), 0), readings.values.dtype)
    return Block(keys, readings.times[starts], (), none, pa.table({}), listed).compacted()


def _apart(readings: Block, sensors: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Like `_groups`, but all of a cell's readings except the greatest stand alone, so that they keep their origin."""
    order, starts = _groups(readings)
    rows = _run_of(starts, len(order))
    cells = rows * width + sensors[order]
    if len(np.unique(cells)) == len(cells):
        return order, starts
    words = [_ranks(texts, "descending")[order] for texts in readings.texts.columns]
    greatest_first = np.lexsort((*words, *-readings.values[order].T, cells))
    first = np.zeros(len(order), bool)
    first[greatest_first[np.diff(cells[greatest_first], prepend=-1) != 0]] = True
    kept_starts = np.searchsorted(rows[first], np.arange(len(starts)))
    return np.append(order[first], order[~first]), np.append(kept_starts, np.arange(first.sum(), len(order)))


def pivot(block: Block) -> tuple[Block, Block | None]:
    """Join the partial rows that share a source and a time. Also gives any displaced readings, in long form."""
    order, starts = _groups(block)
    if len(starts) == len(block):
        return block.take(order), None
    sizes = np.diff(starts, append=len(block))
    is_whole = np.repeat(sizes == 1, sizes)
    partial = block.take(order[~is_whole]).with_dense(())
    starts, bare = _groups(partial)[1], partial.without_cells()
    kept, lost = _greatest(partial.listed or sparse.CELLS.empty_table(), _run_of(starts, len(partial)))
    joined = replace(bare.take(starts), keys=_keys(partial, starts), listed=kept or None)
    readings, numbers = pa.table({"sensor": lost["name"], "value": lost["text"]}), lost["number"].to_numpy()[:, None]
    displaced = replace(bare.take(lost["row"].to_numpy()), columns=("value",), values=numbers, texts=readings)
    block = Block.concat([block.take(order[is_whole]), joined])
    return block.take(_groups(block)[0]), displaced or None


def _greatest(cells: pa.Table, joined_rows: np.ndarray) -> tuple[pa.Table, pa.Table]:
    """The greatest reading of each cell, in its joined row; and those that differ from it, in their partial rows."""
    rows, (names, codes) = joined_rows[cells["row"].to_numpy()], sparse.coded_names(cells)
    places, numbers, words = rows * len(names) + codes, cells["number"].to_numpy(), _ranks(cells["text"], "descending")
    order = np.lexsort((words, -numbers, places))
    firsts = np.flatnonzero(np.diff(places[order], prepend=-1))
    greatest = order[firsts][_run_of(firsts, len(order))]
    differs = (numbers[order] < numbers[greatest]) | (words[order] != words[greatest])
    return sparse.in_rows(cells, rows).take(order[firsts]), cells.take(order[differs])


def is_unjoined(block: Block) -> bool:
    """Whether pivoted rows hold about one reading each, as when a source stamps each of its sensors separately."""
    _, sent = block.counts()
    return bool(len(block) >= ENOUGH and np.count_nonzero(sent) > 1 and sent.sum() < 1.2 * len(block))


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


def _run_of(starts: np.ndarray, rows: int) -> np.ndarray:
    """Each row's run, given where the runs start."""
    return np.repeat(np.arange(len(starts)), np.diff(starts, append=rows))


def _least(texts: pa.ChunkedArray, starts: np.ndarray) -> pa.ChunkedArray:
    """Of each run of rows, the text that sorts first."""
    if texts.null_count == len(texts):
        return texts[: len(starts)]
    ranked = _ranks(texts).astype(np.int64) * len(texts) + np.arange(len(texts))
    return texts.take(np.minimum.reduceat(ranked, starts) % len(texts))


def row_ids(sources: pa.ChunkedArray, times: np.ndarray) -> pa.ChunkedArray:
    """For rows that are made from several records."""
    stamps = pa.array(times, pa.timestamp("us")).cast(pa.string())
    return pc.binary_join_element_wise(sources, pc.replace_substring(stamps, " ", "T"), "@")


def _keys(block: Block, starts: np.ndarray) -> pa.Table:
    sources = block.keys["source"].take(starts)
    ids = row_ids(sources, block.times[starts])
    labels, origins = (_least(block.keys[name], starts) for name in ("label", "origin"))
    return pa.Table.from_arrays([ids, sources, labels, origins], schema=KEYS)
