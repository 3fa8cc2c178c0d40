"""Scores of a job's clusters against `--label_column`."""

from __future__ import annotations

import pyarrow as pa

from ..algorithms.scores import label_scores
from .ledger import Ledger, Span


def scores(ledger: Ledger, span: Span) -> dict[str, float]:
    """Over all labelled rows at once, so a class must keep its cluster's number. Silhouettes go by window."""
    files = ledger.files_of("assignments", span)
    tables = [ledger.folder.read_table(name, ["label", "cluster"]).drop_null() for name in files]
    if not sum(map(len, tables)):
        return {}
    table = pa.concat_tables(tables)
    labels = table["label"].combine_chunks().dictionary_encode().indices
    found = label_scores(labels.to_numpy(), table["cluster"].to_numpy())
    if rows := span.counts.get("silhouette_rows"):
        found["silhouette"] = span.counts.get("silhouette_millionths", 0) / rows / 1e6
    return found
