"""Arrow's structs, lists and maps as flat columns."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...rows.arrow import pc
from ...rows.column_names import tidy
from ...rows.sparse import RARE, runs
from .batch import Entries, at_rows
from .cells import each, is_number, strings
from .named_readings import Members, members


class _Items(NamedTuple):
    """Some of what the lists or maps of a column hold."""

    rows: np.ndarray
    labels: pa.Array  # the place in a list or the key in a map, as text
    cells: pa.Array


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _items(array: pa.Array, first: int = 0) -> _Items | None:
    """None unless it is a column of lists or maps. Those of lists start at the place `first`."""
    if _is_list(array.type):
        lengths = _lengths(array)
        rows, places = runs(np.maximum(lengths - first, 0))
        cells = array.flatten().take((lengths.cumsum() - lengths)[rows] + places + first)
        return _Items(rows, pa.array(places + first).cast(pa.string()), unwrapped(cells))
    return _map_items(array) if pa.types.is_map(array.type) else None


def _map_items(maps: pa.MapArray) -> _Items:
    offsets = maps.offsets.to_numpy()
    rows, places = runs(np.diff(offsets) * maps.is_valid().to_numpy(zero_copy_only=False))
    own = offsets[rows] + places
    return _Items(rows, each(maps.keys.take(own), str), unwrapped(maps.items.take(own)))


def _named(kind: pa.DataType) -> Members | None:
    """None unless it is a list of named readings."""
    if not (_is_list(kind) and pa.types.is_struct(item := kind.value_type)):
        return None
    own = [member.type.value_type if pa.types.is_dictionary(member.type) else member.type for member in item]
    types = (int if pa.types.is_integer(t) else str if t in (pa.string(), pa.large_string()) else object for t in own)
    found = members(tuple(member.name for member in item), tuple(types))
    return found if found and found.kept else None


def _readings(lists: pa.Array, found: Members) -> Iterator[_Items]:
    """As JSON has them: an item without a name has its place, and a name that a row repeats is numbered."""
    (rows, places), cells = runs(_lengths(lists)), dict(_members(unwrapped(lists.flatten())))
    labels = pc.coalesce(pc.utf8_trim_whitespace(strings(cells[found.name])), strings(pa.array(places)))
    coded = labels.dictionary_encode()
    pairs = rows * len(coded.dictionary) + coded.indices.to_numpy()
    order, repeats = np.argsort(pairs, kind="stable"), np.empty(len(rows), int)
    repeats[order] = runs(np.unique(pairs, return_counts=True)[1])[1]
    for key, ending in found.kept.items():
        own = pc.binary_join_element_wise(labels, ending, "")
        if repeats.any():
            own = pc.if_else(repeats > 0, pc.binary_join_element_wise(own, strings(pa.array(repeats + 1)), "_"), own)
        yield _Items(rows, own, cells[key])
    if found.time:
        firsts = np.flatnonzero(places == 0)
        yield _Items(rows[firsts], pa.repeat(f"0.{found.time}", len(firsts)), cells[found.time].take(firsts))


def _members(array: pa.StructArray) -> Iterator[tuple[str, pa.Array]]:
    return zip((member.name for member in array.type), map(unwrapped, array.flatten()), strict=True)


def unwrapped(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.ExtensionArray) and pa.types.is_nested(array.type.storage_type):
        return unwrapped(array.storage)
    return unwrapped(array.dictionary_decode()) if pa.types.is_dictionary(array.type) else array


def is_plain(kind: pa.DataType) -> bool:
    """Whether such a column is flat as it is."""
    return is_number(kind) or pa.types.is_string(kind) or pa.types.is_temporal(kind)


def _flat(array: pa.Array) -> pa.Array:
    return array if is_plain(array.type) else strings(array)


def widths(array: pa.Array) -> np.ndarray | int:
    """How many flat columns each row has."""
    if pa.types.is_struct(array.type):
        return sum(widths(member) for _, member in _members(array))
    if _is_list(array.type) and not pa.types.is_nested(array.type.value_type):
        return _lengths(array)
    if items := _items(array):
        return np.bincount(items.rows, np.broadcast_to(widths(items.cells), len(items.rows)), len(array))
    return 1


def leaves(name: str, array: pa.Array, rare: list[Entries]) -> Iterator[tuple[str, pa.Array]]:
    """A column's flat columns. The cells at a place or key that few rows have are added to `rare`."""
    if pa.types.is_struct(array.type):
        for member, cells in _members(array):
            yield from leaves(f"{name}.{member}", cells, rare)
    elif _is_list(array.type) or pa.types.is_map(array.type):
        if found := _named(array.type):
            parts = [_by_key(items, len(array)) for items in _readings(array, found)]
        else:
            parts = [_by_place(array) if _is_list(array.type) else _by_key(_map_items(array), len(array))]
        for common, others in parts:
            for label, cells in common.items():
                yield from leaves(f"{name}.{label}", cells, rare)
            if others:
                rare.extend(_entries(others.rows, _dotted(name, others.labels), others.cells))
        if not parts[0][0]:  # so that a flag can still name it
            yield name, pa.nulls(len(array), pa.string())
    else:
        yield name, _flat(array)


def _by_place(lists: pa.Array) -> tuple[dict[str, pa.Array], _Items | None]:
    """A column for each place that is not rare, and the other items."""
    lengths, cells = _lengths(lists), unwrapped(lists.flatten())
    starts, width = lengths.cumsum() - lengths, np.sort(lengths)[-ceil(len(lists) / RARE)]
    common = {str(place): cells.take(pa.array(starts + place, mask=lengths <= place)) for place in range(width)}
    return common, _items(lists, width)


def _by_key(items: _Items, size: int) -> tuple[dict[str, pa.Array], _Items | None]:
    """Likewise for each key, in so many rows. Of a key that a row repeats, the last counts."""
    rows, labels, cells = items
    coded = labels.dictionary_encode()
    codes, keys = coded.indices.to_numpy(), coded.dictionary
    counts, order = np.bincount(codes), np.argsort(codes, kind="stable")
    is_common, ends, common = counts * RARE >= size, counts.cumsum(), {}
    for code in np.flatnonzero(is_common):
        own = order[ends[code] - counts[code] : ends[code]]
        common[keys[code].as_py()] = at_rows(cells, own, rows[own], size)
    own = np.flatnonzero(~is_common[codes])
    return common, _Items(rows[own], labels.take(own), cells.take(own))


def _entries(rows: np.ndarray, names: pa.Array, array: pa.Array) -> Iterator[Entries]:
    if pa.types.is_struct(array.type):
        for member, cells in _members(array):
            yield from _entries(rows, _dotted(names, member), cells)
    elif items := _items(array):
        for own in _readings(array, found) if (found := _named(array.type)) else [items]:
            yield from _entries(rows[own.rows], _dotted(names.take(own.rows), own.labels), own.cells)
    elif len(array):
        yield Entries(rows, each(names, tidy), _flat(array))


def _dotted(outer: pa.Array | str, inner: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(outer, inner, ".")
