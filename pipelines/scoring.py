"""Scores of a job's clusters against `--label_column`."""

from __future__ import annotations

import pyarrow as pa

from .ledger import Ledger, Span


def scores(ledger: Ledger, span: Span) -> dict[str, float]:
    from sklearn.metrics import adjusted_rand_score

    tables = [
        ledger.folder.read_table(name).select(["label", "cluster"]) for name in ledger.files_of("assignments", span)
    ]
    table = pa.concat_tables(tables).drop_null()
    return {"adjusted_rand": adjusted_rand_score(table["label"].to_numpy(), table["cluster"].to_numpy())}
