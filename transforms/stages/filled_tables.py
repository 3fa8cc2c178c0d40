"""A source's `imputed` and `intervals`, which wait for the window's panel of other sources."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record
from ...algorithms.columns import display, is_indicator
from ...algorithms.impute import Imputed
from ...algorithms.impute.panel import Panel
from ..features.encoding import filled_table
from ..rows.block import Block


@dataclass(frozen=True)
class Filling(Record):
    """A source's window, filled as far as its own rows allow."""

    block: Block
    imputed: Imputed


def filled_tables(filling: Filling, panel: Panel | None, names: Collection[str]) -> dict[str, pa.Table]:
    imputed = filling.imputed.with_panel(panel)
    return {name: _TABLES[name](filling.block, imputed) for name in names}


def _imputed(block: Block, imputed: Imputed) -> pa.Table:
    table = filled_table(block, imputed.columns, imputed.values)
    names = ["id (feature)" if name.lower() == "id" else name for name in table.column_names]
    return table.rename_columns(names).add_column(0, "id", block.keys["id"])


def _intervals(block: Block, imputed: Imputed) -> pa.Table:
    row, column = np.divmod(imputed.holes, len(imputed.columns))
    filled = ~np.isnan(imputed.low) & ~is_indicator(imputed.columns)[column]
    row, column = row[filled], column[filled]
    return pa.table({
        "id": block.keys["id"].take(row),
        "column": pa.array(map(display, imputed.columns)).take(column),
        "value": imputed.values[row, column],
        "low": imputed.low[filled],
        "high": imputed.high[filled],
    })  # fmt: skip


_TABLES = {"imputed": _imputed, "intervals": _intervals}
