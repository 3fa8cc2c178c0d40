"""Number columns to a row-major matrix, in one pass that also marks what is missing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pyarrow as pa
from numba.extending import intrinsic

from ....algorithms.numeric.jit import kernel
from ....algorithms.numeric.precision import LARGEST

_TILE_ROWS, _TILE_COLUMNS = 256, 16
# Nulls fall at random, so a product beats a branch.
_ONE_OR_NAN = np.where(np.arange(256)[:, None] >> np.arange(8) & 1, 1.0, np.nan)


def to_matrix(
    columns: Sequence[pa.Array | np.ndarray], rows: int, sentinels: Sequence[float], exact: bool
) -> np.ndarray:
    """Within ±LARGEST, and float32 if that rounds no cell; or if `exact`, float64 with no bound.

    Nulls, infinities and sentinels are NaN. Which digits matter is known only when a source's window is whole.
    """
    held, addresses = [], []  # `held` keeps the memory behind the addresses alive
    for cells in columns:
        if len(cells) != rows:
            raise ValueError("the columns differ in length")
        if isinstance(cells, np.ndarray):
            cells = np.ascontiguousarray(cells, np.float64)
            addresses.append((cells.ctypes.data, 0, 0, 8))
        else:
            if cells.type not in (pa.float32(), pa.float64()):
                cells = cells.cast(pa.float64(), safe=False)
            valid, data = cells.buffers()
            addresses.append((data.address, valid.address if valid else 0, cells.offset, cells.type.byte_width))
        held.append(cells)
    places, missing = np.array(addresses, np.int64).reshape(-1, 4), np.array(sentinels, np.float64)
    largest = np.inf if exact else float(np.float32(LARGEST))
    if not exact and _gather(places, missing, largest, values := np.empty((rows, len(columns)), np.float32)):
        return values
    _gather(places, missing, largest, values := np.empty((rows, len(columns)), np.float64))
    return values


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.voidptr(address), emit


@kernel
def _gather(columns: np.ndarray, sentinels: np.ndarray, largest: float, values: np.ndarray) -> bool:
    """Fill `values`, or return False at the first cell that it would round.

    A row of `columns` is the address of its data, that of its validity bits or 0, its offset and its item size.
    Arrow's own to_tensor writes a column at a time, which misses the cache on every cell.
    """
    rows, width = values.shape
    tile = np.empty((_TILE_COLUMNS, _TILE_ROWS + 8))
    for top in range(0, rows, _TILE_ROWS):
        height = min(_TILE_ROWS, rows - top)
        for left in range(0, width, _TILE_COLUMNS):
            breadth = min(_TILE_COLUMNS, width - left)
            for at in range(breadth):
                _load(columns[left + at], top, height, sentinels, largest, tile[at])
                if values.itemsize < columns[left + at, 3] and _is_rounded(tile[at], height):
                    return False
            for row in range(height):
                target = values[top + row, left:]
                for at in range(breadth):
                    target[at] = tile[at, row]
    return True


@kernel
def _is_rounded(cells: np.ndarray, height: int) -> bool:
    rounded = False
    for row in range(height):
        rounded |= abs(np.float32(cells[row]) - cells[row]) > 0
    return rounded


@kernel
def _load(column: np.ndarray, top: int, height: int, sentinels: np.ndarray, largest: float, cells: np.ndarray) -> None:
    first = column[2] + top
    start = _pointer(column[0] + first * column[3])  # type: ignore[call-arg]
    if column[3] == 4:
        narrow = numba.carray(start, height, np.float32)
        for row in range(height):
            cells[row] = narrow[row]
    else:
        wide = numba.carray(start, height, np.float64)
        for row in range(height):
            cells[row] = wide[row]
    for sentinel in sentinels:
        # -999.9 must match though it was once stored in float32, and 999999999 must not match its neighbours.
        is_whole = column[3] == 8 and sentinel == np.rint(sentinel) and abs(sentinel) < 2.0**53
        for row in range(height):
            matches = cells[row] == sentinel if is_whole else np.float32(cells[row]) == np.float32(sentinel)
            cells[row] = np.nan if matches else cells[row]
    for row in range(height):
        cell = cells[row]
        clipped = largest if cell > largest else -largest if cell < -largest else cell
        cells[row] = clipped if abs(cell) < np.inf else np.nan
    if column[1]:
        skip = first & 7
        bits = numba.carray(_pointer(column[1] + (first >> 3)), (skip + height + 7) >> 3, np.uint8)  # type: ignore[call-arg]
        for byte in range((height + 7) >> 3):
            following = np.int64(bits[min(byte + 1, len(bits) - 1)])
            valid = (np.int64(bits[byte]) | following << 8) >> skip & 255
            for bit in range(8):
                cells[np.uint64(8 * byte + bit)] *= _ONE_OR_NAN[np.uint64(valid), bit]
