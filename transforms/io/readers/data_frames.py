"""Data frames and arrays in memory, read as a file of the same cells is."""

from __future__ import annotations

import warnings
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array

from ....algorithms.base import Rows
from ....algorithms.columns import MAX_COLUMNS, Columns, align, display, parse, union
from ....algorithms.numeric.precision import bounded
from ....common.errors import SihdError
from ...features.encoding import ColumnTypes, encode
from ...rows.block import KEYS, Block
from ...rows.column_names import distinct, fold, selected
from ...settings.layout import Layout
from . import columnar
from .batch import RowOrigins, decode, placed
from .cells import as_text, escaped
from .times import NO_TIME, read_times

Group = tuple[Rows, np.ndarray]  # a source's rows, and their places in X
_Cells = np.ndarray | list[pa.Array]  # an array of numbers, or else columns


class Frame(NamedTuple):
    groups: list[Group]
    columns: Columns  # the features of all the sources, and the columns that hold nothing
    notes: set[str]
    reader: FrameReader  # for the next window


@dataclass(frozen=True)
class FrameReader:
    """What earlier windows showed of the columns."""

    owner: str  # for messages, which are scikit-learn's usual ones
    names: Columns = ()  # of the last window's columns, in their order
    is_named: bool = False  # whether the user gave those, as text
    features: Columns = ()
    types: dict[str, ColumnTypes] = field(default_factory=dict)  # by source

    def read(self, X: Any, sources: Sequence[object] | None, window: int, *, learning: bool = True) -> Frame:
        given, cells = _as_table(X)
        rows, width = cells.shape if isinstance(cells, np.ndarray) else (len(cells[0]), len(cells))
        reader, places = self._naming(given, width), _by_source(rows, sources)
        names = distinct(reader.names)
        if not learning and self.features and _outermost(self.features).isdisjoint(_outermost(names)):
            some = ", ".join(map(display, self.features[:5]))
            raise SihdError(f"X has none of the columns that were fitted, such as {some}")
        if isinstance(cells, np.ndarray) and (names == _numbered(width) or width > MAX_COLUMNS):
            floats = cells if cells.dtype == np.float32 else cells.astype(np.float64, copy=False)
            values = bounded(selected(floats, names, columns := tuple(sorted(names))))
            groups = [(Rows(s, window, columns, values if len(at) == rows else values[at]), at) for s, at in places]
            return Frame(groups, columns, set(), replace(reader, features=columns))
        table = pa.record_batch(list(map(_column, cells.T)) if isinstance(cells, np.ndarray) else cells, names=names)
        # The few rows of a prediction may not show which columns are text, so a new source goes by another's.
        return reader._encoded(table, places, window, None if learning else next(iter(self.types.values()), None))

    def keeping(self, sources: Container[str]) -> FrameReader:
        return replace(self, types={source: own for source, own in self.types.items() if source in sources})

    def _naming(self, given: list[object] | None, width: int) -> FrameReader:
        """Named columns may come and go. Where X or the fit has no names, columns are matched by place."""
        own = _numbered(width) if given is None else tuple(map(str, given))
        is_named = given is not None and all(isinstance(name, str) for name in given)
        if not self.names or (is_named and self.is_named):
            return replace(self, names=own, is_named=is_named)
        if given is not None and set(own) == set(self.names):
            return replace(self, names=own)
        if is_named or self.is_named:
            has, was = ("has", "without") if is_named else ("does not have valid", "with")
            warnings.warn(f"X {has} feature names, but {self.owner} was fitted {was} feature names", stacklevel=5)
        if width != len(self.names):
            raise SihdError(
                f"X has {width} features, but {self.owner} is expecting {len(self.names)} features as input"
            )
        return self

    def _encoded(
        self, table: pa.RecordBatch, places: list[tuple[str, np.ndarray]], window: int, usual: ColumnTypes | None
    ) -> Frame:
        block, groups, notes, types = _decoded(table), [], set[str](), dict(self.types)
        plain = set(block.columns) - set(block.texts.column_names)  # in an array, these are features whatever they hold
        layout = Layout(feature_columns=tuple(plain) if self.names == _numbered(len(self.names)) else ())
        index = np.full(len(table), -1)  # of each row in the block, which lacks those that have no cell
        index[block.times] = np.arange(len(block))
        for source, rows in places:
            columns, values = (), np.empty((len(rows), 0), np.float32)
            if len(sent := index[rows][has_cells := index[rows] >= 0]):
                own = block if len(sent) == len(block) else block.take(sent)
                types[source], columns, cells, said = encode(types.get(source, usual), own, layout)
                values = np.full((len(rows), len(columns)), np.nan, cells.dtype)
                values[has_cells] = cells
                notes.update(said)
            groups.append((Rows(source, window, columns, values), rows))
        if not (features := union(rows.columns for rows, _ in groups) or self.features):
            raise SihdError(f"no column of X is a usable feature: {'; '.join(sorted(notes)[:3]) or 'all are empty'}")
        for place, (rows, at) in enumerate(groups):
            if not rows.columns:  # its rows are then all holes
                groups[place] = replace(rows, columns=features, values=align(rows.values, (), features)), at
        held = {name for name, count in zip(*block.counts(), strict=True) if count}
        empty = set(table.schema.names) - held - {name.partition(".")[0] for name in held}
        reader = replace(self, features=union((self.features, features)), types=types)
        return Frame(groups, tuple(sorted({*features, *empty})), notes, reader)


def in_time_order(groups: list[Group], times: ArrayLike | None) -> list[Group]:
    """With these times of X's rows, which are read as a file's are. Rows of one time stay in their order."""
    if times is None:
        return groups
    column = _column(times)
    if len(column) != (count := sum(len(places) for _, places in groups)):
        raise SihdError(f"there are {len(column)} times for {count} rows")
    micros = read_times(column, Layout())
    if len(unread := np.flatnonzero(micros == NO_TIME)):
        raise SihdError(f"times[{unread[0]}] is {column[unread[0]]}, which is no time: give datetimes, or Unix times")

    def ordered(rows: Rows, places: np.ndarray) -> Group:
        order = np.argsort(micros[places], kind="stable")
        return replace(rows, values=rows.values[order], times=micros[places[order]]), places[order]

    return [ordered(*group) for group in groups]


def _as_table(X: Any) -> tuple[list[object] | None, _Cells]:
    """A frame's column names, and the cells. A masked cell is missing."""
    if not hasattr(X, "columns"):
        cells: Any = check_array(X, dtype=None, ensure_all_finite=False)  # type: ignore[arg-type]
        is_numeric = cells.dtype.kind in "biuf"
        if np.ma.is_masked(X):
            cells = np.where(X.mask, cast(Any, np.nan if is_numeric else None), cells)
        return None, cells if is_numeric else list(map(_column, cells.T))
    if hasattr(X, "items"):  # pandas, which alone allows mixed cells, and names that are not text
        names, columns = list(X.columns), [_column(cells) for _, cells in X.items()]
    else:
        table = X.to_arrow() if hasattr(X, "to_arrow") else pa.table(X)
        names, columns = table.column_names, list(map(_column, table.columns))
    if not names or not len(columns[0]):
        raise SihdError(f"X has {len(X)} rows and {len(names)} columns, and needs at least one of each")
    # The limit on a file's columns does not hold for numbers that are already in memory.
    return names, _as_table(np.column_stack(columns))[1] if len(names) > MAX_COLUMNS else columns


def _column(cells: Any) -> pa.Array:
    """Cells of mixed types are taken as a text file would hold them."""
    with suppress(pa.ArrowException, TypeError, ValueError, OverflowError):
        column = cells if isinstance(cells, pa.ChunkedArray) else pa.array(cells, from_pandas=True)
        return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return escaped(map(as_text, cells))


@lru_cache(maxsize=8)
def _numbered(width: int) -> Columns:
    """An array's columns are x0, x1 and so on, padded so that they sort."""
    digits = len(str(width - 1))
    return tuple(f"x{index:0{digits}}" for index in range(width))


@lru_cache(maxsize=8)
def _outermost(features: Columns) -> set[str]:
    return {fold(parse(feature)[0].partition(".")[0]) for feature in features}


def _by_source(rows: int, sources: Sequence[object] | None) -> list[tuple[str, np.ndarray]]:
    if sources is None:
        return [("", np.arange(rows))]
    if len(sources) != rows:
        raise SihdError(f"there are {len(sources)} sources for {rows} rows")
    names, codes, counts = np.unique(np.asarray(sources).astype(str), return_inverse=True, return_counts=True)
    return list(zip(names.tolist(), np.split(np.argsort(codes, kind="stable"), np.cumsum(counts)[:-1]), strict=True))


def _decoded(table: pa.RecordBatch) -> Block:
    """Its times are the rows' places."""
    blocks = []
    for rows, batch in placed(columnar.to_batches(table)):
        if batch.faults:
            raise SihdError(f"a row of X has {min(batch.faults.values())}")
        nameless = pa.repeat("", batch.size)
        decoded = decode(batch, RowOrigins(nameless, nameless, rows), Layout(), exact=False)
        blocks += [block for block in decoded if isinstance(block, Block)]
    if blocks:
        return Block.concat(blocks)
    return Block(KEYS.empty_table(), np.empty(0, np.int64), (), np.empty((0, 0), np.float32), pa.table({}))
