"""A window's `clusters` and `events`, from its labelled rows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from ...algorithms.columns import display
from ...algorithms.model import WindowClusters
from ...algorithms.moments import pooled
from ..io.tables import SCHEMAS, WIDE_SCHEMAS
from .source import SourceWindow


def cluster_tables(merged: WindowClusters, sources: Sequence[SourceWindow], start: int) -> dict[str, pa.Table]:
    """Those of the two that have rows."""
    sizes, members = Counter[int](), defaultdict(list)
    for source in sources:
        assert source.cluster is not None
        tally = Counter(source.cluster.tolist())
        sizes.update(tally)
        for number in tally:
            members[number].append(source.source)

    def row(number: int, cells: Mapping[str, object]) -> dict[str, object]:
        when = {"window_start": start, "window": merged.window}
        return {**when, "cluster": number, "size": sizes[number], "sources": members[number], **cells}

    rows = {
        "clusters": [row(number, cells) for number, cells in _shapes(merged, sources, sizes)],
        "events": [
            row(event.cluster, vars(event) | {"columns": list(map(display, event.columns))}) for event in merged.events
        ],
    }
    schemas = WIDE_SCHEMAS if merged.offsets else SCHEMAS
    return {name: pa.Table.from_pylist(records, schemas[name]) for name, records in rows.items() if records}


def _shapes(
    merged: WindowClusters, sources: Sequence[SourceWindow], sizes: Counter[int]
) -> Iterator[tuple[int, dict[str, object]]]:
    """Of each cluster that has rows, in order of number."""
    found, moments = merged.clustering, [source.moments for source in sources if source.moments]
    centre, spread = pooled(moments, found) if moments else (merged.centres, found.spread)
    names = list(map(display, found.columns))
    for number, index in sorted((number, i) for i, number in enumerate(merged.numbers.tolist()) if sizes[number]):
        subspace, stability = found.subspace(index), merged.stability[index]
        yield number, {
            "subspace": list(map(names.__getitem__, subspace.tolist())),
            "weights": found.weight[index, subspace],
            "centre": centre[index, subspace].tolist(),
            "spread": spread[index, subspace].tolist(),
            "stability": None if np.isnan(stability) else float(stability),
        }  # fmt: skip
