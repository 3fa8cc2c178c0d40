"""Each cell is a number, a text or missing, whatever the cells around it are."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from ....algorithms.numeric.precision import bounded, compact
from ...rows.arrow import pc
from .quantities import quantity

Cell = float | str | None

# "None" is absent, as it is also an ordinary category. In a number column it is a bad cell, and so missing too.
MISSING = ("", "-", "--", "?", ".", "NA", "N/A", "N.A.", "NaN", "-NaN", "NaT", "<NA>", "NULL", "(null)", "\\N", "#N/A")
SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")

_TILE = 64  # columns that are transposed at a time, so that they stay in the cache
_PLAIN = r"[+-]?(?:\d+{0}?\d*|{0}\d+)(?:[eE][+-]?\d+)?"
_POINT, _COMMA = (re.compile(_PLAIN.format(mark), re.ASCII) for mark in (r"\.", ","))
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,. '’])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d*)?", re.ASCII)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_NEGATED = re.compile(r"\(([\d.,' ]+)\)|([\d.,' ]+)-")
_NOT_FINITE = re.compile(r"[+-]?(?:inf|infinity|nan)", re.IGNORECASE)
_TYPOGRAPHIC = {0x2212: "-", 0x2013: "-", 0xA0: " ", 0x202F: " ", 0x2009: " "} | {
    wide: chr(wide - 0xFEE0) for wide in range(0xFF0B, 0xFF1A)
}


def clean(text: str) -> str:
    """Without the differences that nobody can see."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    return text.strip().strip("\0")


def number(text: str, decimal: str | None) -> float | None:
    """The number that a clean cell spells. `decimal` matters only for 1,234 and 1.234."""
    if decimal != "comma" and _POINT.fullmatch(text):
        return float(text)
    if not text.isascii():
        text = text.translate(_TYPOGRAPHIC)
    if negated := _NEGATED.fullmatch(text):
        text = "-" + (negated[1] or negated[2])
    if _EITHER.fullmatch(text):
        if decimal is None and "," in text:
            return None
        return float(text.replace(".", "").replace(",", ".") if decimal == "comma" else text.replace(",", ""))
    if _POINT.fullmatch(text) or _COMMA.fullmatch(text) or _NOT_FINITE.fullmatch(text):
        return float(text.replace(",", "."))
    # Several points alone are more often an address or a version than a number.
    if (grouped := _GROUPED.fullmatch(text)) and (grouped[1] != "." or grouped[2] or decimal == "comma"):
        return float(text.replace(grouped[1], "").replace(",", "."))
    return None


def decimal_shown(text: str) -> str | None:
    """The decimal mark that a cell shows: point, comma, `either` for 1,234, or nothing."""
    if "." not in text and "," not in text:
        return None
    if _POINT.fullmatch(text):
        return None if _EITHER.fullmatch(text) else "point"
    if amount := not text[-1].isdigit() and quantity(text):
        text = amount.figures
    if number(text, "point") is None:
        return None
    text = text.translate(_TYPOGRAPHIC).strip("()-")
    if _EITHER.fullmatch(text):
        return "either" if "," in text else None
    return "comma" if text.count(",") == 1 and text.rfind(",") > text.rfind(".") else "point"


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind)


def as_text(value: object) -> str | None:
    """A Python value as a text file would hold it, with 7.0 as 7."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, (float, np.floating)):
        return None if math.isnan(value) else str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, (bool, np.bool_)):
        return "true" if value else "false"
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def each(array: pa.Array, convert: Callable[..., str | None]) -> pa.Array:
    coded = array.dictionary_encode()
    return pa.array(map(convert, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def escaped(texts: Iterable[str | None]) -> pa.Array:
    """Arrow takes no half of a surrogate pair, so those are written out."""
    return pa.array([text and text.encode(errors="backslashreplace") for text in texts], pa.string())


def strings(array: pa.Array) -> pa.Array:
    if pa.types.is_floating(array.type):
        return each(array, lambda value: as_text(array.type.to_pandas_dtype()(value)))
    try:
        return array.cast(pa.string())
    except pa.ArrowException:
        return pa.array(map(as_text, array.to_pylist()), pa.string())


def key_strings(array: pa.Array) -> pa.Array:
    """Ids, sources and sensor names. Only an empty one is missing: NA may be a region."""
    text = strings(array)
    if pa.types.is_integer(array.type) or not pc.any(pc.match_substring_regex(text, r"^$|^ | $|[^ -~]")).as_py():
        return text
    return each(text, lambda cell: clean(cell) or None)


@dataclass(frozen=True)
class Notation:
    """How the input writes numbers and missing cells."""

    decimal: str | None
    extra: tuple[str, ...]

    @cached_property
    def missing(self) -> frozenset[str]:
        return frozenset(clean(cell).lower() for cell in (*MISSING, *SPREADSHEET_ERRORS, *self.extra))

    @cached_property
    def sentinels(self) -> tuple[float, ...]:
        """The numbers that stand for missing."""
        return tuple(value for cell in self.extra if (value := number(clean(cell), "point")) is not None)

    def read(self, cell: str) -> Cell:
        text = clean(cell)
        lower = text.lower()
        if lower in self.missing:
            return None
        if lower in ("true", "false"):
            return lower
        if (value := number(text, self.decimal)) is not None:
            return value
        # Units are read once a column is whole. By then the file is not known, so 1.200 € must become 1,200 € here.
        if self.decimal == "comma" and (amount := quantity(text)) and _EITHER.fullmatch(amount.figures):
            return text.translate(str.maketrans(".,", ",."))
        return text

    def split(self, array: pa.Array | np.ndarray) -> tuple[pa.Array | np.ndarray | None, pa.Array | None]:
        """A column's numbers and its texts. Either is None if there are none."""
        if isinstance(array, np.ndarray) or is_number(array.type):
            return array, None
        if array.null_count == len(array):
            return None, None
        text = strings(array)
        comma = self.decimal == "comma"
        if not comma:
            with suppress(pa.ArrowInvalid):
                text[:16].cast(pa.float64())  # a cast that fails is slow to say so
                return text.cast(pa.float64()), None
        plain = pc.match_substring_regex(text, f"^{(_COMMA if comma else _POINT).pattern}$")
        digits = pc.if_else(plain, pc.replace_substring(text, ",", ".") if comma else text, None)
        values = digits.cast(pa.float64()).to_numpy(zero_copy_only=False)
        others = pc.if_else(plain, None, text).dictionary_encode()
        cells = list(map(self.read, others.dictionary.to_pylist()))
        if any(type(cell) is float for cell in cells):
            spelt = pa.array([cell if type(cell) is float else None for cell in cells], pa.float64())
            values = np.fmax(values, spelt.take(others.indices).to_numpy(zero_copy_only=False))
        words = pa.array([cell if type(cell) is str else None for cell in cells], pa.string())
        return (
            None if np.isnan(values).all() else values,
            None if words.null_count == len(words) else words.take(others.indices),
        )


notation = lru_cache(maxsize=16)(Notation)


def to_matrix(
    columns: Sequence[pa.Array | np.ndarray], rows: int, sentinels: Sequence[float], exact: bool
) -> np.ndarray:
    """Within ±LARGEST, and float32 if that rounds no cell; or if `exact`, float64 with no bound.

    Nulls, infinities and sentinels are NaN. Which digits matter is known only when a source's window is whole.
    """
    numbers = [_numbers(cells, sentinels) for cells in columns]
    is_narrow = not exact and all(cells.dtype == np.float32 for cells in numbers)
    values = np.empty((rows, len(numbers)), np.float32 if is_narrow else np.float64)
    for left in range(0, len(numbers), _TILE):
        tile = np.array(numbers[left : left + _TILE])
        values[:, left : left + _TILE] = (np.where(np.isinf(tile), np.nan, tile) if exact else bounded(tile)).T
    return values if exact else compact(values)


def _numbers(cells: pa.Array | np.ndarray, sentinels: Sequence[float]) -> np.ndarray:
    numbers = cells if isinstance(cells, np.ndarray) else cells.to_numpy(zero_copy_only=False)
    numbers = numbers if numbers.dtype == np.float32 else numbers.astype(np.float64, copy=False)
    for sentinel in sentinels:
        # -999.9 must match though it was once stored in float32, and 999999999 must not match its neighbours.
        kind = numbers.dtype.type if sentinel % 1 == 0 and abs(sentinel) < 2**53 else np.float32
        with np.errstate(over="ignore"):
            numbers = np.where(numbers.astype(kind, copy=False) == kind(sentinel), np.nan, numbers)
    return numbers
