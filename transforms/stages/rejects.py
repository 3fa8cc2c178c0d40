"""Refusing rows that were already decoded."""

from __future__ import annotations

import json
from typing import Any

import pyarrow as pa

from .block import REJECTED, Block, Rejects

LATE = "late: its window had closed"


def reject(block: Block, reason: str) -> Rejects:
    """Refuse rows that were already decoded. Their records are written again as JSON."""
    records = [
        json.dumps({name: cell for name, cell in row if cell is not None and cell == cell}, ensure_ascii=False)
        for row in _cells(block)
    ]
    return Rejects(pa.table([records, block.keys["origin"], [reason] * len(block), block.times], schema=REJECTED))


def reject_counts(rejects: Rejects) -> dict[str, int]:
    return {"rejected": len(rejects), "late": rejects.table["reason"].to_pylist().count(LATE)}


def _cells(block: Block) -> list[list[tuple[str, Any]]]:
    keys = block.keys.drop_columns("origin").to_pylist()
    texts = block.texts.to_pylist() or [{}] * len(block)
    numbers = block.values.astype(str).astype(float).tolist()  # through text, so that float32 0.1 stays 0.1
    return [
        [*key.items(), *zip(block.columns, number, strict=True), *text.items()]
        for key, number, text in zip(keys, numbers, texts, strict=True)
    ]
