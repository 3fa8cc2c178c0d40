"""Text columns of numbers with a unit or a currency, read as numbers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..io.chunking import grouped
from ..io.readers.cells import notation, number, to_matrix
from ..io.readers.quantities import NO_UNIT, is_unit, quantity, scale
from ..rows.block import Block
from ..rows.column_names import fold
from ..settings.layout import Layout
from .categories import are_measured

_GLANCE = 32  # different texts, of which one must have a unit
_AGREEING = 0.9  # of the cells that have a unit
_LABEL = re.compile(r"\d+[A-Za-z]")  # such as 12A, which is as often a seat or a rack


def with_units_read(
    known: dict[str, str], block: Block, layout: Layout, notes: list[str]
) -> tuple[dict[str, str], Block]:
    """Each column's unit, which it keeps from its first window on, and the block with those cells as numbers.

    A cell whose unit does not convert to its column's stays text. The block has no listed cells.
    """
    units, read, texts = dict(known), {}, {}
    given = {fold(name): unit.strip() for name, _, unit in (pair.rpartition("=") for pair in layout.units)}
    sentinels = notation(None, layout.missing_values).sentinels
    for name in block.texts.column_names:
        plain, words = block.cells(name)
        coded = words.dictionary_encode()
        unit = given.get(fold(name), known.get(name))
        if unit is None and not any(map(quantity, coded.dictionary[:_GLANCE].to_pylist())):
            continue
        codes = coded.indices.fill_null(-1).to_numpy()
        figures, written = _parsed(spelt := coded.dictionary.to_pylist())
        plain = np.full(len(block), np.nan) if plain is None else plain.astype(np.float64)
        if unit is None and (unit := _unit(spelt, figures, written, codes, plain)) is None:
            continue
        units[name], (base, size) = unit, scale(unit)
        factors = {own: scale(own)[1] / size if scale(own)[0] == base else np.nan for own in set(written)}
        if any(own != 1 and not np.isnan(own) for own in factors.values()):
            notes.append(f"{name} has several units, and all are converted to {unit}")
        factor = np.array([*map(factors.__getitem__, written), np.nan])[codes]
        cells = to_matrix([np.append(figures, np.nan)[codes]], len(block), sentinels, exact=False)[:, 0] * factor
        read[name] = np.fmax(cells, plain / size if base == NO_UNIT else plain)
        texts[name] = coded.dictionary.take(pa.array(codes, mask=(codes < 0) | ~np.isnan(factor)))
    if not read:
        return units, block
    numbers = dict(zip(block.columns, block.values.T, strict=True)) | read
    columns = tuple(sorted(numbers))
    table = pa.table({name: texts.get(name, block.texts[name]) for name in block.texts.column_names})
    return units, replace(block, columns=columns, values=np.stack([numbers[n] for n in columns], axis=1), texts=table)


def unit_conflict(sources: Iterable[dict[str, str]]) -> str | None:
    """What to tell the user if sources, each of which finds its units by itself, disagree about a column."""
    found = grouped(sorted({pair for units in sources for pair in units.items()}), lambda pair: fold(pair[0]))
    for (name, first), *others in found.values():
        if second := next((unit for _, unit in others if unit != first), None):
            return (
                f"{name} is in {first} for one source and in {second} for another: pass --units '{name}={first}' to "
                "convert the cells that can be, and take the others as missing"
            )
    return None


def _parsed(texts: list[str]) -> tuple[np.ndarray, list[str]]:
    """The number and the unit of each text. One that has none gets NaN, and a space as its unit."""
    figures, units = np.full(len(texts), np.nan), [" "] * len(texts)
    for place, amount in enumerate(map(quantity, texts)):
        if amount and (value := number(amount.figures, "point")) is not None:
            figures[place], units[place] = value, amount.unit
    return figures, units


def _unit(
    texts: list[str], figures: np.ndarray, written: list[str], codes: np.ndarray, plain: np.ndarray
) -> str | None:
    """The one unit that a column has, which is without a prefix if its prefixes differ."""
    cells: Counter[str] = Counter()
    for unit, count in zip(written, np.bincount(codes[codes >= 0], minlength=len(written)).tolist(), strict=True):
        cells[unit] += count * (unit != " ")
    if not (cells := +cells):
        return None
    base, bare = scale(max(sorted(cells), key=cells.__getitem__))[0], np.count_nonzero(~np.isnan(plain))
    alike = [unit for unit in cells if scale(unit)[0] == base]
    if sum(map(cells.__getitem__, alike)) < _AGREEING * cells.total() or (base != NO_UNIT and bare > cells.total()):
        return None
    is_plain = is_unit(alike[0]) and 2 * cells.total() >= (codes >= 0).sum() and not all(map(_LABEL.fullmatch, texts))
    if not (is_plain or are_measured(figures, written.count(" "))):
        return None
    return base if len(alike) > 1 or (bare and base == NO_UNIT) else alike[0]
