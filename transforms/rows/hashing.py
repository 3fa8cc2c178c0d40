"""A hash of each row's cells, and an order of rows. Neither depends on how the rows arrived, or in which blocks."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import pyarrow as pa

from . import sparse
from .arrow import pc
from .block import Block


def cell_hashes(block: Block) -> np.ndarray:
    """A sum over the cells that are present. A number counts with all of its digits, in a block of either precision."""

    def of_numbers(numbers: np.ndarray, names: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            narrow = numbers.astype(np.float32)
        bits = narrow.view(np.uint32)
        if numbers.dtype != np.float32:
            bits = np.where(narrow == numbers, bits, numbers.view(np.uint64))
        return splitmix(bits + names) * ~np.isnan(numbers)

    total, names = np.zeros(len(block), np.uint64), _hashes(block.columns)
    for start in range(0, len(block), 64):  # a few rows at a time stay in the cache
        total[start : start + 64] = of_numbers(block.values[start : start + 64], names).sum(axis=1)
    for name, cells in zip(block.texts.column_names, block.texts.columns, strict=True):
        total += text_hashes(cells, f"{name}\0")
    if cells := block.listed:
        rare, codes = sparse.coded_names(cells)
        hashes = of_numbers(cells["number"].to_numpy(), _hashes(rare)[codes])
        hashes += text_hashes(pc.binary_join_element_wise(cells["name"], cells["text"], "\0"))
        np.add.at(total, cells["row"].to_numpy(), hashes)
    return total


def text_hashes(texts: pa.ChunkedArray, prefix: str = "") -> np.ndarray:
    """0 for a null."""
    coded = texts.combine_chunks().dictionary_encode()
    hashes = np.append(_hashes(prefix + text for text in coded.dictionary.to_pylist()), np.uint64(0))
    return hashes[coded.indices.fill_null(-1).to_numpy()]


def splitmix(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def _hashes(texts: Iterable[str]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts), "<u8")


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
