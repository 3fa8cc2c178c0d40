"""The output tables of one window."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...algorithms.base import NOISE, Record
from ...algorithms.columns import display, parse, shared, union
from ...algorithms.model import Verdict
from ...algorithms.scores import shape_scores
from .block import REJECTED, TIME
from .diagnostics import DIAGNOSTICS, diagnostics
from .receipt import Receipt
from .settings import Settings
from .source import Closed

_STRAYS = "a source with few rows has many columns that the others lack, so those are not features"
_WINDOW = [("window_start", TIME), ("window", pa.int64())]
_NAMES, _NUMBERS = pa.list_(pa.string()), pa.list_(pa.float32())

SCHEMAS = {
    "assignments": pa.schema([
        ("id", pa.string()), ("source", pa.string()), ("time", TIME), *_WINDOW, ("cluster", pa.int64()),
        ("outlier_score", pa.float32()), ("missing_cells", pa.int32()), ("label", pa.string()),
    ]),
    "clusters": pa.schema([
        *_WINDOW, ("cluster", pa.int64()), ("size", pa.int64()), ("sources", _NAMES), ("subspace", _NAMES),
        ("weights", _NUMBERS), ("centre", _NUMBERS), ("spread", _NUMBERS),
    ]),
    "events": pa.schema([*_WINDOW, ("cluster", pa.int64()), ("kind", pa.string()), ("involved", pa.list_(pa.int64()))]),
    "imputed": pa.schema([("id", pa.string())]),  # and the features
    "intervals": pa.schema([
        ("id", pa.string()), ("column", pa.string()), ("value", pa.float32()),
        ("low", pa.float32()), ("high", pa.float32()),
    ]),
    "rejected": REJECTED,
    "diagnostics": DIAGNOSTICS,
}  # fmt: skip


def _in_float64(schema: pa.Schema) -> pa.Schema:
    wide = dict.fromkeys(("value", "low", "high"), pa.float64()) | {"centre": pa.list_(pa.float64())}
    return pa.schema([(column.name, wide.get(column.name, column.type)) for column in schema])


# For a window in which some column has an offset, and so needs more digits than float32 has.
WIDE_SCHEMAS = {name: _in_float64(schema) for name, schema in SCHEMAS.items()}


@dataclass(frozen=True)
class WindowOutput(Record):
    window: int
    tables: dict[str, pa.Table]
    receipt: Receipt


def window_output(settings: Settings, sources: Iterable[Closed], verdict: Verdict | None, timed: bool) -> WindowOutput:
    """Gather a window's labelled rows. Without `timed`, their times are only places in the input."""
    sources = sorted(sources, key=lambda closed: closed.source)
    window, windows = sources[0].window, settings.windows
    times, cluster, score, missing = (
        np.concatenate([getattr(closed, name) for closed in sources])
        for name in ("times", "cluster", "score", "missing")
    )
    start = int(times.min()) if timed and windows.by_count else windows.start(window)
    keys, rows = pa.concat_tables(closed.keys for closed in sources).combine_chunks(), len(times)
    when = {"window_start": start, "window": window}
    columns = [keys["id"], keys["source"], times if timed else pa.nulls(rows, TIME)]
    columns += [np.full(rows, start), np.full(rows, window), cluster, score, missing, keys["label"]]
    tables = {"assignments": pa.table(columns, schema=SCHEMAS["assignments"])}
    if verdict is not None:
        events = [{"cluster": e.cluster, "kind": e.kind, "involved": e.involved} for e in verdict.events]
        for name, records in (("clusters", _clusters(verdict, sources)), ("events", events)):
            if records:
                schema = (WIDE_SCHEMAS if verdict.offsets else SCHEMAS)[name]
                tables[name] = pa.Table.from_pylist([when | record for record in records], schema)
    if (table := diagnostics(sources, start, verdict.age if verdict else 0)) is not None:
        tables["diagnostics"] = table
    strays = _stray_columns(sources)
    for name in settings.emit:
        if parts := [closed.extras[name] for closed in sources if name in closed.extras]:
            if strays and name == "imputed":
                parts = [part.select([c for c in part.column_names if c == "id" or c not in strays]) for part in parts]
            schema = widest([part.schema for part in parts])
            tables[name] = pa.concat_tables(conformed(part, schema) for part in parts)
    counts = {
        "assigned": rows,
        "noise": int((cluster == NOISE).sum()),
        "missing_cells": int(missing.sum()),
        "windows": 1,
    }
    probed = [(c.probe, c.cluster) for c in sources if c.probe is not None and c.cluster is not None]
    if probed and (shape := shape_scores(*zip(*probed, strict=True))):
        counts |= {"silhouette_rows": rows, "silhouette_millionths": round(1e6 * rows * shape["silhouette"])}
    own = Receipt(counts, (_STRAYS,) if strays else ())
    receipt = Receipt.total([own, *(Receipt(closed.counts, closed.notes) for closed in sources)])
    return WindowOutput(window, tables, receipt)


def _stray_columns(sources: Sequence[Closed]) -> set[str]:
    """The columns that sources took for features, and that are too rare among them all."""
    layouts = [(closed.offer.columns, len(closed.times)) for closed in sources if closed.offer]
    kept, every = shared(layouts), union(columns for columns, _ in layouts)
    return set() if kept == every else {parse(f)[0] for f in every} - {parse(f)[0] for f in kept}


def _clusters(verdict: Verdict, sources: Sequence[Closed]) -> list[dict[str, object]]:
    sizes: Counter[int] = Counter()
    members = defaultdict(list)
    for closed in sources:
        assert closed.cluster is not None
        tally = Counter(closed.cluster.tolist())
        sizes.update(tally)
        for number in tally:
            members[number].append(closed.source)
    found, centres, records = verdict.clustering, verdict.centres, []
    names = list(map(display, found.columns))
    for index in np.argsort(verdict.numbers):
        number, subspace = int(verdict.numbers[index]), found.subspace(index)
        records.append({
            "cluster": number,
            "size": sizes[number],
            "sources": members[number],
            "subspace": list(map(names.__getitem__, subspace.tolist())),
            "weights": found.weight[index, subspace],
            "centre": centres[index, subspace],
            "spread": found.spread[index, subspace],
        })  # fmt: skip
    return records


def widest(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """One schema for tables whose sources sent different columns, or typed one differently."""
    if all(schema == schemas[0] for schema in schemas):
        return schemas[0]
    types = defaultdict(set)
    for schema in schemas:
        for column in schema:
            types[column.name].add(column.type)

    def common(kinds: set[pa.DataType]) -> pa.DataType:
        if len(kinds) == 1:
            return next(iter(kinds))
        if all(map(pa.types.is_list, kinds)):
            return pa.list_(common({kind.value_type for kind in kinds}))
        return pa.float64() if all(map(pa.types.is_floating, kinds)) else pa.string()

    names = schemas[0].names
    if any(schema.names != names for schema in schemas):
        names = sorted(types, key=lambda name: (name != "id", name))
    return pa.schema([(name, common(types[name])) for name in names])


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if table.schema == schema:
        return table
    present = set(table.column_names)
    nulls = {kind: pa.nulls(len(table), kind) for kind in set(schema.types)}  # shared, as thousands may be absent
    columns = [table[c.name].cast(c.type) if c.name in present else nulls[c.type] for c in schema]
    return pa.table(columns, schema=schema)
