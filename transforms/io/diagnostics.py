"""The `diagnostics` table: for each window, its missing cells by column and a small sample of its rows.

Every row has a priority, from a hash of its source, window and place. A source offers its rows of lowest priority, and
the window keeps the lowest of those, which is a uniform sample whatever the order or the parallelism.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import isqrt
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record, Rows, stable_hash
from ...algorithms.columns import Columns, align, indicator, parse, shared
from ...algorithms.offsets import fewest_digits
from ..rows.block import TIME, count_holes

_TEXTS, _COUNTS = pa.list_(pa.string()), pa.list_(pa.int64())
DIAGNOSTICS = pa.schema([
    ("window_start", TIME), ("window", pa.int64()), ("rows", pa.int64()),
    ("columns", _TEXTS), ("categories", _TEXTS), ("observed", _COUNTS), ("missing", _COUNTS),
    ("lacking_sources", _TEXTS), ("lacking_cells", _COUNTS),
    ("sample_sources", _TEXTS), ("sample_clusters", _COUNTS),
    ("sample_uniform", pa.list_(pa.bool_())), ("sample_cells", pa.list_(pa.float32())), ("choices", _TEXTS),
])  # fmt: skip

MOST_ROWS, FEWEST_ROWS, MOST_CELLS = 1024, 24, 3 << 17
_FREE_CELLS = 1 << 13  # an offer this small costs less than its envelope
_FOLLOWED = 2  # sources of which more rows are kept, because imputation works source by source
_LACKING = 32
_ONE_IN_EIGHT = 1 << 60  # of stable hashes lie below this
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # its multiples spread evenly, and fall in step with no period in the data


@dataclass(frozen=True)
class DiagnosticSample(Record):
    """What one source gives to its window's diagnostics."""

    columns: Columns
    quota: int
    values: np.ndarray  # of the rows offered
    places: np.ndarray | None  # of those rows; None if they are all there, and the window can count the holes itself
    holes: np.ndarray | None  # [column], over all of the source's rows


class SampledSource(NamedTuple):
    name: str
    sample: DiagnosticSample
    cluster: np.ndarray  # of each of its rows


class WindowSample(NamedTuple):
    """One window's sample. Rows are in order of source, then time."""

    window: int
    rows: int  # in the whole window
    columns: Columns
    values: np.ndarray  # [row, column] as they were read, in float32 unless that is too coarse: NaN is missing
    sources: list[str]
    clusters: np.ndarray
    uniform: np.ndarray  # false for the further rows of the followed sources


def diagnostic_sample(rows: Rows, age: int, missing: np.ndarray, alone: bool) -> DiagnosticSample:
    """`age` counts the source's earlier windows, and `alone` says that there is no other source."""
    total, width = rows.values.shape
    quota = _quota(width, age)
    # A source cannot know its share of the window. One in eight offers plenty, and the followed are among those.
    count = min(quota, max(4 * isqrt(total), _FREE_CELLS // width))
    if count < total and (alone or stable_hash(rows.source) < _ONE_IN_EIGHT):
        count = quota
    if count >= total:
        return DiagnosticSample(rows.columns, quota, rows.values, None, None)
    priorities = _priorities(np.uint64(stable_hash(rows.source, rows.window)), np.arange(total))
    places = np.sort(priorities.argpartition(count)[:count])
    return DiagnosticSample(
        rows.columns, quota, rows.values[places], places, count_holes(rows.values) if missing.any() else None
    )


def diagnostics(
    sources: Sequence[SampledSource], window: int, start: int, total: int, age: int, choices: Mapping[str, str]
) -> pa.Table:
    """The window's one row, from its sources that have a feature, in order. `total` counts the rows of all sources."""
    columns = shared((source.sample.columns, len(source.cluster)) for source in sources)
    sizes = np.array([len(source.sample.values) for source in sources])
    owner = np.repeat(np.arange(len(sources)), sizes)
    firsts = sizes.cumsum() - sizes
    within = np.arange(len(owner)) - firsts[owner]
    places = within.copy()
    partial = {index: own.places for index, (_, own, _) in enumerate(sources) if own.places is not None}
    for index, offered in partial.items():
        places[firsts[index] : firsts[index] + len(offered)] = offered
    seeds = np.array([stable_hash(source.name, window) for source in sources], np.uint64)
    priorities = _priorities(seeds[owner], places)

    quota = min(_quota(len(columns), age), *(source.sample.quota for source in sources))
    uniform = _lowest(priorities, quota)
    if partial:  # past this priority, some source has held rows back
        uniform &= priorities <= np.maximum.reduceat(priorities, firsts)[list(partial)].min()
    kept = uniform.copy()
    for index in np.argsort([stable_hash(source.name) for source in sources])[:_FOLLOWED]:
        own = slice(firsts[index], firsts[index] + sizes[index])
        kept[own] |= _lowest(priorities[own], quota // _FOLLOWED)

    chosen = np.flatnonzero(kept)
    values, clusters = [], []
    for rows in np.split(chosen, np.flatnonzero(np.diff(owner[chosen])) + 1):
        _, sample, cluster = sources[int(owner[rows[0]])]
        values.append(align(sample.values[within[rows]], sample.columns, columns))
        clusters.append(cluster[places[rows]])
    names, categories = _spelt(columns)
    lists = [
        names,
        categories,
        *_cell_counts(sources, columns),
        [sources[index].name for index in owner[chosen].tolist()],
        np.concatenate(clusters),
        uniform[chosen],
        fewest_digits(np.concatenate(values)).ravel(),
        [f"{question}: {answer}" for question, answer in choices.items()],
    ]
    cells = [pa.ListArray.from_arrays([0, len(items)], items) for items in map(pa.array, lists)]
    schema = DIAGNOSTICS.set(len(DIAGNOSTICS) - 2, pa.field("sample_cells", cells[-2].type))
    return pa.table([[start], [window], [total], *cells], schema=schema)


def sampled(table: pa.Table) -> WindowSample:
    """The sample in one window's table."""

    def items(name: str) -> pa.Array:
        return table[name][0].values

    spelt = zip(items("columns").to_pylist(), items("categories").to_pylist(), strict=True)
    columns = tuple(name if category is None else indicator(name, category) for name, category in spelt)
    return WindowSample(
        table["window"][0].as_py(),
        table["rows"][0].as_py(),
        columns,
        items("sample_cells").to_numpy().reshape(-1, len(columns)),
        items("sample_sources").to_pylist(),
        items("sample_clusters").to_numpy(),
        items("sample_uniform").to_numpy(zero_copy_only=False),
    )


def _quota(width: int, age: int) -> int:
    """It falls with each window, so that a short run has enough rows and a long one stays small on disk."""
    return max(FEWEST_ROWS, min(MOST_ROWS, MOST_CELLS // width) // (age + 1))


def _priorities(seeds: np.ndarray | np.uint64, places: np.ndarray) -> np.ndarray:
    return (seeds << np.uint64(1)) + places.astype(np.uint64) * _GOLDEN


def _lowest(priorities: np.ndarray, count: int) -> np.ndarray:
    return priorities <= np.partition(priorities, last := min(count, len(priorities)) - 1)[last]


def _cell_counts(sources: Sequence[SampledSource], columns: Columns) -> list[np.ndarray | list[str] | list[int]]:
    """Observed and missing cells of each feature's column. Then the sources that lack most cells, and how many."""
    layouts = defaultdict(list)
    for source in sources:
        layouts[source.sample.columns].append(source)
    counts, lacking = np.zeros((2, len(columns)), np.int64), []
    for layout, group in layouts.items():
        holes = [own.holes for _, own, _ in group if own.holes is not None]
        whole = [own.values for _, own, _ in group if own.places is None]
        holes += [count_holes(np.concatenate(whole[first : first + 256])) for first in range(0, len(whole), 256)]
        missing = np.sum([np.zeros(len(layout), np.int64), *holes], axis=0, dtype=np.int64)
        place, lacks = _same_column(layout, columns)
        counts += np.stack([sum(len(source.cluster) for source in group) - missing, missing])[:, place] * (place >= 0)
        if lacks:
            lacking += [(-lacks * len(source.cluster), source.name) for source in group]
    lacking = sorted(lacking)[:_LACKING]
    return [*counts, [source for _, source in lacking], [-cells for cells, _ in lacking]]


@lru_cache(maxsize=64)
def _same_column(have: Columns, want: Columns) -> tuple[np.ndarray, int]:
    """For each wanted feature, a place in `have` of its column or -1; and how many columns have none."""
    place = {parse(feature)[0]: index for index, feature in enumerate(have)}
    names = [parse(feature)[0] for feature in want]
    return np.array([place.get(name, -1) for name in names]), len({*names} - place.keys())


@lru_cache(maxsize=16)
def _spelt(columns: Columns) -> tuple[pa.Array, pa.Array]:
    names, categories = zip(*map(parse, columns), strict=True)
    return pa.array(names, pa.string()), pa.array(categories, pa.string())
