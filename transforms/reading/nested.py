"""Arrow's structs, lists and maps as flat columns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..stages.arrow import pc
from ..stages.names import tidy
from ..stages.sparse import RARE, runs
from .batch import Entries, at_rows
from .cells import each, is_number, strings


class _Items(NamedTuple):
    """What the lists or maps of a column hold."""

    rows: np.ndarray
    codes: np.ndarray  # the place in a list, or a number for the key
    cells: pa.Array
    keys: list[str] | None  # by code

    def label(self, code: int) -> str:
        return str(code) if self.keys is None else self.keys[code]

    def labels(self, chosen: np.ndarray | slice) -> pa.Array:
        codes = pa.array(self.codes[chosen])
        return codes.cast(pa.string()) if self.keys is None else pa.array(self.keys, pa.string()).take(codes)


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _items(array: pa.Array) -> _Items | None:
    if _is_list(array.type):
        return _Items(*runs(pc.list_value_length(array).fill_null(0).to_numpy()), unwrapped(array.flatten()), None)
    if not pa.types.is_map(array.type):
        return None
    offsets = array.offsets.to_numpy()
    rows, places = runs(np.diff(offsets) * array.is_valid().to_numpy(zero_copy_only=False))
    own = offsets[rows] + places
    keys = array.keys.take(own).dictionary_encode()
    return _Items(rows, keys.indices.to_numpy(), unwrapped(array.items.take(own)), list(map(str, keys.dictionary)))


def _members(array: pa.StructArray) -> Iterator[tuple[str, pa.Array]]:
    return zip((member.name for member in array.type), map(unwrapped, array.flatten()), strict=True)


def unwrapped(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.ExtensionArray) and pa.types.is_nested(array.type.storage_type):
        return unwrapped(array.storage)
    return unwrapped(array.dictionary_decode()) if pa.types.is_dictionary(array.type) else array


def _flat(array: pa.Array) -> pa.Array:
    kind = array.type
    return array if is_number(kind) or pa.types.is_string(kind) or pa.types.is_temporal(kind) else strings(array)


def widths(array: pa.Array) -> np.ndarray | int:
    """How many flat columns each row has."""
    if pa.types.is_struct(array.type):
        return sum(widths(member) for _, member in _members(array))
    if _is_list(array.type) and not pa.types.is_nested(array.type.value_type):
        return pc.list_value_length(array).fill_null(0).to_numpy()
    if items := _items(array):
        return np.bincount(items.rows, np.broadcast_to(widths(items.cells), len(items.rows)), len(array))
    return 1


def leaves(name: str, array: pa.Array, rare: list[Entries]) -> Iterator[tuple[str, pa.Array]]:
    """A column's flat columns. The cells at a place or key that few rows have are added to `rare`."""
    if pa.types.is_struct(array.type):
        for member, cells in _members(array):
            yield from leaves(f"{name}.{member}", cells, rare)
    elif items := _items(array):
        counts = np.bincount(items.codes)
        common = counts * RARE >= len(array)
        order, ends = np.argsort(items.codes.astype(np.min_scalar_type(len(counts))), kind="stable"), counts.cumsum()
        for code in np.flatnonzero(common).tolist():
            own = order[ends[code] - counts[code] : ends[code]]
            cells = at_rows(items.cells, own, items.rows[own], len(array))
            yield from leaves(f"{name}.{items.label(code)}", cells, rare)
        if not common.any():  # so that a flag can still name it
            yield name, pa.nulls(len(array), pa.string())
        if not common.all():
            own = np.flatnonzero(~common[items.codes])
            rare.extend(_entries(items.rows[own], _dotted(name, items.labels(own)), items.cells.take(own)))
    else:
        yield name, _flat(array)


def _entries(rows: np.ndarray, names: pa.Array, array: pa.Array) -> Iterator[Entries]:
    if pa.types.is_struct(array.type):
        for member, cells in _members(array):
            yield from _entries(rows, _dotted(names, member), cells)
    elif items := _items(array):
        yield from _entries(rows[items.rows], _dotted(names.take(items.rows), items.labels(slice(None))), items.cells)
    elif len(array):
        yield Entries(rows, each(names, tidy), _flat(array))


def _dotted(outer: pa.Array | str, inner: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(outer, inner, ".")
