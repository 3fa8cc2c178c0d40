"""The third stage: give each source's rows their window's clusters, and gather the window's tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from ...algorithms.base import NOISE, Record
from ...algorithms.columns import parse, shared, union
from ...algorithms.model import WindowClusters
from ...algorithms.monitor.scores import RowScores
from ...algorithms.numeric.threads import one_blas_thread
from ...algorithms.scores import shape_scores
from ...common.errors import SihdError
from ..features.units import unit_conflict
from ..io.diagnostics import SampledSource, diagnostics
from ..io.receipt import Receipt
from ..io.tables import SCHEMAS, WindowOutput, conformed, widest
from ..rows.block import TIME
from ..settings.job import Settings
from .alerts_table import alerts_table
from .cluster_tables import cluster_tables
from .filled_tables import filled_tables
from .options import GraphOptions
from .source import SourceWindow

_UNSHARED = "a source with few rows has many columns that the others lack, so those are not features"


@dataclass(frozen=True)
class RelabelStage:
    """An engine groups a window's records by `shards`, calls `label` on each group, and `gather` on all that gives."""

    settings: Settings
    options: GraphOptions

    def shards(self, record: SourceWindow | WindowClusters) -> Sequence[int]:
        """Clusters may be larger than a source's rows, so they go only where there are rows."""
        sources = (record.source,) if isinstance(record, SourceWindow) else record.sources
        return sorted(set(map(self.options.shard, sources))) if sources else range(self.options.shards)

    def label(self, shard: int, records: Iterable[Record]) -> Iterator[SourceWindow | WindowClusters]:
        merged, sources = _separated(records)
        yield from (labelled(self.settings, source, merged) for source in sources)
        if merged is not None and shard == self.shards(merged)[0]:
            yield replace(merged, panel=None, sources=None)

    def gather(self, records: Iterable[Record]) -> list[WindowOutput]:
        merged, sources = _separated(records)
        if conflict := unit_conflict(source.units for source in sources):
            if not self.options.streaming:  # a stream would only stop again at every restart
                raise SihdError(conflict)
            sources = [replace(source, notes=(*source.notes, conflict)) for source in sources]
        return [window_output(self.settings, sources, merged, self.options.timed)] if sources else []


def _separated(records: Iterable[Record]) -> tuple[WindowClusters | None, list[SourceWindow]]:
    records = list(records)
    merged = next((record for record in records if isinstance(record, WindowClusters)), None)
    return merged, [record for record in records if isinstance(record, SourceWindow)]


def labelled(settings: Settings, source: SourceWindow, merged: WindowClusters | None) -> SourceWindow:
    """The rows with their final clusters. A window in which no source had a feature has none."""
    if merged is None or source.local is None:
        cluster, score = np.full(len(source.times), NOISE), np.ones(len(source.times), np.float32)
        return replace(source, local=None, cluster=cluster, score=score, scores=None)
    with one_blas_thread():
        cluster, score = settings.model.label(merged, source.local)
        extras = filled_tables(source.filling, merged.panel, settings.emit) if source.filling else source.extras
    moments = settings.model.moments(merged, source.local, cluster)
    scores = source.scores and settings.model.scored(merged, source.local, score, source.source, source.scores)
    score = scores.score if scores else score
    source = replace(source, local=None, filling=None, extras=extras)
    return replace(source, cluster=cluster, score=score, scores=scores, moments=moments)


def window_output(
    settings: Settings, sources: Iterable[SourceWindow], merged: WindowClusters | None, timed: bool
) -> WindowOutput:
    """Gather a window's labelled rows. Without `timed`, their times are only places in the input."""
    sources = sorted(sources, key=lambda source: source.source)
    window, windows = sources[0].window, settings.windows
    times, cluster, score, missing = (
        np.concatenate([getattr(source, name) for source in sources])
        for name in ("times", "cluster", "score", "missing")
    )
    start = int(times.min()) if timed and windows.by_count else windows.start(window)
    keys, rows = pa.concat_tables(source.keys for source in sources).combine_chunks(), len(times)
    columns = [keys["id"], keys["source"], times if timed else pa.nulls(rows, TIME)]
    columns += [np.full(rows, start), np.full(rows, window), cluster, score, missing, keys["label"]]
    columns.append(_outlier_columns(sources))
    tables = {"assignments": pa.table(columns, schema=SCHEMAS["assignments"])}
    if merged is not None:
        tables |= cluster_tables(merged, sources, start)
        tables |= {"alerts": alerts_table(merged, start)} if merged.alerts else {}
    sampled = [
        SampledSource(own.source, own.diagnostic_sample, own.cluster)
        for own in sources
        if own.diagnostic_sample and own.cluster is not None
    ]
    if sampled:
        age, choices = (merged.age, getattr(merged.clustering.detail, "choices", {})) if merged else (0, {})
        tables["diagnostics"] = diagnostics(sampled, window, start, rows, age, choices)
    unshared = _unshared_columns(sources)
    for name in settings.emit:
        if parts := [source.extras[name] for source in sources if name in source.extras]:
            if unshared and name == "imputed":
                parts = [
                    part.select([c for c in part.column_names if c == "id" or c not in unshared]) for part in parts
                ]
            schema = widest([part.schema for part in parts])
            tables[name] = pa.concat_tables(conformed(part, schema) for part in parts)
    counts = {
        "assigned": rows,
        "noise": int((cluster == NOISE).sum()),
        "missing_cells": int(missing.sum()),
        "windows": 1,
    }
    counts |= Counter(f"alerts_{alert.state}" for alert in merged.alerts) if merged else {}
    probed = [(c.probe, c.cluster) for c in sources if c.probe is not None and c.cluster is not None]
    if probed and (shape := shape_scores(*zip(*probed, strict=True))):
        counts |= {"silhouette_rows": rows, "silhouette_millionths": round(1e6 * rows * shape["silhouette"])}
    own = Receipt(counts, (_UNSHARED,) if unshared else ())
    receipt = Receipt.total([own, *(Receipt(source.counts, source.notes) for source in sources)])
    return WindowOutput(window, tables, receipt)


def _outlier_columns(sources: Sequence[SourceWindow]) -> pa.Array:
    counts, names = zip(*((own.scores or RowScores(own.times)).listed() for own in sources), strict=True)
    ends = np.concatenate(([0], *counts)).cumsum().astype(np.int32)
    return pa.ListArray.from_arrays(ends, pa.array(chain.from_iterable(names), pa.string()))


def _unshared_columns(sources: Sequence[SourceWindow]) -> set[str]:
    """The columns that sources took for features, and that are too rare among them all."""
    layouts = [(source.diagnostic_sample.columns, len(source.times)) for source in sources if source.diagnostic_sample]
    kept, every = shared(layouts), union(columns for columns, _ in layouts)
    return set() if kept == every else {parse(f)[0] for f in every} - {parse(f)[0] for f in kept}
