"""JSON, and records that are Python dicts."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from ...rows.column_names import MAX_COLUMNS, distinct, fold, tidy
from ...rows.sparse import FEW_COLUMNS, RARE
from ...settings.layout import MAX_RECORD, Layout
from .batch import BLOCK_CELLS, TOO_WIDE, Entries, ParsedBatch
from .cells import as_text, escaped
from .debezium import unwrapped
from .named_readings import members

Fields = dict[Any, Any]  # a record as it came, whose keys need not be text
Parsed = Fields | str  # a record, or why there is none

_NUMBERS = {float, int, NoneType}
_SCALARS = {*_NUMBERS, str, bool}
_MAX_DEPTH = 32


def load(text: str | bytes) -> object:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return json.loads(text)  # takes the NaN and Infinity that Python writes


def parse(text: str | bytes) -> Parsed:
    try:
        return as_record(load(text))
    except (ValueError, RecursionError):
        return "not valid JSON"


def as_record(value: object) -> Parsed:
    return value if isinstance(value, dict) else "not a JSON object"


def dump(record: object) -> str:
    return json.dumps(record, ensure_ascii=False, default=_plain, skipkeys=True)


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, (np.ndarray, np.number, np.bool_)) else as_text(value)


def to_batches(
    parsed: Sequence[Parsed], record: Callable[[int], str], layout: Layout, flat: bool = False
) -> Iterator[ParsedBatch]:
    """Batches that hold the records in order. There are several only where one would be too large.

    Records are flattened only if they turn out to need it. `flat` says that they have been.
    """
    if not parsed:
        return
    parsed = parsed if flat else [unwrapped(item, layout) for item in parsed]
    records = [{} if isinstance(item, str) else item for item in parsed]
    keys, regular = _keys(records)
    rare, columns, entries = _rare_keys(records, keys, layout), None, []
    fits = (len(keys) - len(rare)) * len(records) <= BLOCK_CELLS
    if flat and not fits and (half := len(parsed) // 2):
        yield from to_batches(parsed[:half], record, layout, flat)
        yield from to_batches(parsed[half:], lambda row: record(row + half), layout, flat)
        return
    if flat and rare:
        records, entries = _without(rare, records)
        keys, regular = _keys(records)
    if flat or (fits and not rare and _are_ready(keys, layout)):
        columns = _columns(records, keys, regular, layout, flat)
    if columns is None:
        spelt = lru_cache(256)(partial(_as_in_flags, layout=layout))  # of its own, since a layout is slow to hash
        yield from to_batches([_flattened(item, spelt) for item in parsed], record, layout, flat=True)
    else:
        faults = {row: item for row, item in enumerate(parsed) if isinstance(item, str)}
        yield ParsedBatch(len(records), columns, record, faults, rare=entries)


def _keys(records: list[Fields]) -> tuple[tuple[Any, ...], list[bool]]:
    """All the keys, and which records have just those, in that order."""
    first = tuple(next(filter(None, records), ()))
    regular = [tuple(item) == first for item in records]
    keys = (*first, *set().union(*(item for item, same in zip(records, regular, strict=True) if not same)) - {*first})
    return keys, regular if keys == first else [False] * len(records)


def _rare_keys(records: list[Fields], keys: tuple[Any, ...], layout: Layout) -> set[Any]:
    """The keys that few records have, if they would leave a table of all the keys mostly empty."""
    if len(keys) <= FEW_COLUMNS or len(keys) * len(records) <= 4 * sum(map(len, records)):
        return set()
    counts = Counter(chain.from_iterable(records))
    return {key for key, count in counts.items() if count * RARE < len(records)} - set(map(tidy, layout.keys))


def _without(rare: set[str], records: list[dict[str, object]]) -> tuple[list[dict[str, object]], list[Entries]]:
    """Flat records without their rare keys, and the cells of those."""
    kept, numbers, others = list(records), [], []
    for row, item in enumerate(records):
        if not rare.isdisjoint(item):
            kept[row] = {name: cell for name, cell in item.items() if name not in rare}
            for name in rare.intersection(item):
                (numbers if type(item[name]) is float else others).append((row, name, item[name]))
    entries = []
    for found, to_array in (numbers, pa.array), (others, _strings):
        if found:
            rows, names, cells = map(list, zip(*found, strict=True))
            entries.append(Entries(np.array(rows), pa.array(names, pa.string()), to_array(cells)))
    return kept, entries


@lru_cache(maxsize=64)
def _are_ready(keys: tuple[Any, ...], layout: Layout) -> bool:
    """Whether the keys serve as column names as they are."""
    if len(keys) > MAX_COLUMNS or _names("", keys) != keys:
        return False
    named = _named(layout)
    return all(named.get(fold(key), key) == key for key in keys)


def _named(layout: Layout) -> dict[str, str]:
    return {fold(name): tidy(name) for name in (*layout.keys, *layout.ignore_columns)}


@lru_cache(maxsize=256)
def _names(prefix: str, keys: tuple[object, ...]) -> tuple[str, ...]:
    """Column names for the keys of one object."""
    return distinct(tuple(prefix + str(key).encode(errors="backslashreplace").decode() for key in keys))


@lru_cache(maxsize=256)
def _as_in_flags(names: tuple[str, ...], layout: Layout) -> tuple[str, ...]:
    """One record's names. Those that flags name get the flags' spelling, so that records which differ still match."""
    wanted = {key: name for key, name in _named(layout).items() if name not in names}
    return tuple(wanted.pop(fold(name), name) for name in distinct(names))


def _flattened(record: Parsed, spelt: Callable[[tuple[str, ...]], tuple[str, ...]]) -> Parsed:
    """Nested objects under dotted names, and arrays under numbered ones."""
    if isinstance(record, str):
        return record
    names, cells = [], []
    try:
        _add("", record, record.values(), 0, names, cells)
    except ValueError as fault:
        return str(fault)
    return TOO_WIDE if len(names) > MAX_COLUMNS else dict(zip(spelt(tuple(names)), cells, strict=True))


def _add(prefix: str, keys: Collection, values: Collection, depth: int, names: list[str], cells: list[object]) -> None:
    if len(names) + len(keys) > MAX_COLUMNS:
        raise ValueError(TOO_WIDE)
    if depth > _MAX_DEPTH:
        raise ValueError(f"nested more than {_MAX_DEPTH} deep, which is the limit")
    if len(prefix) * (len(names) + len(keys)) > MAX_RECORD:  # each item of an array repeats the array's name
        raise ValueError(f"column names of more than {MAX_RECORD:,} characters in all, which is the limit")
    inner = _names(prefix, tuple(keys))
    if _SCALARS.issuperset(map(type, values)):
        names.extend(inner)
        cells.extend(values)
        return
    for name, value in zip(inner, values, strict=True):
        if type(value) in _SCALARS:
            names.append(name)
            cells.append(value)
            continue
        if hasattr(value, "_asdict"):
            value = value._asdict()
        elif isinstance(value, (np.ndarray, np.number)) and value.dtype.kind in "iuf":
            value = value.tolist()
        if isinstance(value, dict):
            _add(name + ".", value, value.values(), depth + 1, names, cells)
        elif isinstance(value, (list, tuple, np.ndarray)) and getattr(value, "ndim", 1):
            _add(name + ".", *(_by_name(value) or (range(len(value)), value)), depth + 1, names, cells)
        else:
            names.append(name)
            cells.append(value)


def _by_name(items: Sequence[Any] | np.ndarray) -> tuple[list[str], list[object]] | None:
    """The names and cells of an array of named readings, or of pairs such as ["temp", 20.1]. None for other arrays."""
    if not len(items) or type(items[0]) in (float, int):
        return None
    names, cells, is_named = [], [], False
    for place, item in enumerate(items):
        if type(item) is list and len(item) == 2 and type(item[0]) is str and type(item[1]) in _NUMBERS:
            item = {"name": item[0], "value": item[1]}
        elif as_dict := getattr(item, "_asdict", None):
            item = as_dict()
        if isinstance(item, dict) and (found := members(tuple(item), tuple(map(type, item.values())))):
            for key, ending in found.kept.items():
                names.append(str(item[found.name]).strip() + ending)
                cells.append(item[key])
                is_named = True
            if found.time and not place:
                names.append(f"0.{found.time}")
                cells.append(item[found.time])
        else:
            names.append(str(place))
            cells.append(item)
    return (names, cells) if is_named else None


def _columns(
    records: list[Fields], keys: tuple[str, ...], regular: list[bool], layout: Layout, flat: bool
) -> dict[str, pa.Array | np.ndarray] | None:
    """None if the records must be flattened first. All the plain numbers are converted in one call."""
    width, cells = len(keys), []
    for item, same in zip(records, regular, strict=True):
        cells.extend(item.values() if same else map(item.get, keys))
    texts: dict[str, pa.Array] = {}

    def set_aside(places: list[int]) -> bool:
        for place in places:
            column = cells[place::width]
            if not flat and not _SCALARS.issuperset(map(type, column)):
                return False
            texts[keys[place]] = _strings(column)
            cells[place::width] = [None] * len(records)
        return True

    # Keys go as text, since a float cannot hold a long id.
    named = set(map(tidy, layout.keys)) - {tidy(layout.value_column or "")}
    if not set_aside([place for place, key in enumerate(keys) if key in named or type(cells[place]) not in _NUMBERS]):
        return None
    # Arrow refuses most cells that are not numbers, but takes true for 1, so whole numbers have their type checked.
    numbers = _matrix(cells, width, len(records))
    doubtful = range(width) if numbers is None else np.flatnonzero((numbers == np.rint(numbers)).any(axis=0)).tolist()
    if len(doubtful) < width / 4 or not _NUMBERS.issuperset(map(type, cells)):
        others = [place for place in doubtful if not _NUMBERS.issuperset(map(type, cells[place::width]))]
        if not set_aside(others):
            return None
        numbers = _matrix(cells, width, len(records)) if others else numbers
    if numbers is None:  # an integer past 2**53
        large = [np.nan if cell is None or abs(cell) > 1e308 else cell for cell in cells]
        numbers = np.array(large, np.float64).reshape(len(records), width)
    return dict(zip(keys, numbers.T.copy(), strict=True)) | texts


def _matrix(cells: list[object], width: int, rows: int) -> np.ndarray | None:
    try:
        return pa.array(cells, pa.float64()).to_numpy(zero_copy_only=False).reshape(rows, width)
    except (pa.ArrowException, OverflowError):
        return None


def _strings(cells: list[Any]) -> pa.Array:
    if not {str, NoneType}.issuperset(map(type, cells)):
        cells = list(map(as_text, cells))
    try:
        return pa.array(cells, pa.string())
    except UnicodeEncodeError:
        return escaped(cells)
