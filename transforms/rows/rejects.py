"""Refusing rows that were already decoded."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import compress

import numpy as np
import pyarrow as pa

from .block import REJECTED, Block, Rejects, as_written

LATE = "late: its window had closed"


def reject(block: Block, reason: str) -> Rejects:
    """Refuse rows that were already decoded. Their records are written again as JSON."""
    keys = block.keys.drop_columns("origin").to_pylist()
    records = [_record(key, cells) for key, cells in zip(keys, _cells(block), strict=True)]
    return Rejects(pa.table([records, block.keys["origin"], [reason] * len(block), block.times], schema=REJECTED))


def reject_counts(rejects: Rejects) -> dict[str, int]:
    return {"rejected": len(rejects), "late": rejects.table["reason"].to_pylist().count(LATE)}


def _record(keys: dict[str, str | None], cells: dict[str, float | str]) -> str:
    """Flat JSON, unless a cell has the name of a key. Then all the cells are nested under `cells`."""
    given = {name: key for name, key in keys.items() if key is not None}
    return json.dumps(given | (cells if keys.keys().isdisjoint(cells) else {"cells": cells}), ensure_ascii=False)


def _cells(block: Block) -> Iterator[dict[str, float | str]]:
    """Each row's numbers and then its texts, in order of name."""
    rare: dict[int, list[tuple[str, float | str]]] = defaultdict(list)
    if block.listed:
        rows, names, texts = (block.listed[name].to_pylist() for name in ("row", "name", "text"))
        numbers = as_written(block.listed["number"].to_numpy()).tolist()
        for row, name, number, text in zip(rows, names, numbers, texts, strict=True):
            rare[row].append((name, number if text is None else text))
    words = block.texts.to_pylist() or [{}] * len(block)
    for row, values in enumerate(as_written(block.values)):
        cells = [*compress(zip(block.columns, values.tolist(), strict=True), ~np.isnan(values)), *words[row].items()]
        if row in rare:
            cells = sorted(cells + rare[row], key=lambda cell: (isinstance(cell[1], str), cell[0]))
        yield {name: cell for name, cell in cells if cell is not None}
