"""Which columns say nothing about a row's mode, and how finely the others are worth reading."""

from __future__ import annotations

import numpy as np

from ..columns import Columns, parse
from . import thresholds as t
from .scaling import moments, patched, some

_PARTNERS = 512
_ROWS = 512


def screened(scaled: np.ndarray, columns: Columns, source: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The columns that would cut every cluster up. The rows are sorted by source, and then by time."""
    name = np.unique([parse(column)[0] for column in columns], return_inverse=True)[1]
    varies = np.fmin.reduce(scaled) < np.fmax.reduce(scaled)
    odd = _one_way(scaled[:_ROWS], source[:_ROWS]) & varies
    odd |= _unrelated(scaled, name, varies & ~odd, rng)
    # If such columns are half of all, they are the data.
    return odd & (2 * len(set(name[odd])) < len(set(name[varies])))


def _one_way(scaled: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Meters, which only run up or down within each source, and tags, which never change there."""
    cells = np.where(np.isnan(scaled), 0, np.arange(len(scaled), dtype=np.int32)[:, None])
    before = np.maximum.accumulate(cells)[:-1]
    steps = np.where(source[before] == source[1:, None], scaled[1:] - np.take_along_axis(scaled, before, 0), np.nan)
    pairs, rises, falls = (np.count_nonzero(moves, axis=0) for moves in (~np.isnan(steps), steps > 0, steps < 0))
    tags = (pairs >= t.LEAST_STEPS) & (rises + falls == 0)
    return tags | ((np.abs(rises - falls) > t.ONE_WAY * (rises + falls)) & (rises + falls >= t.LEAST_STEPS))


def _unrelated(scaled: np.ndarray, name: np.ndarray, usable: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The discrete columns that go with no other column. A text column is judged by its best category."""
    discrete = usable & (_steps(scaled)[0] < t.FEW_VALUES)
    if not discrete.any():
        return discrete
    _, mean, deviation = moments(scaled)
    standard = patched((scaled - mean) / (deviation + np.float32(1e-9)))
    partners = np.flatnonzero(usable)[some(int(usable.sum()), _PARTNERS, rng)]
    related = np.abs(standard[:, discrete].T @ standard[:, partners]) / len(scaled)
    best = np.zeros(name.max() + 1)
    np.maximum.at(best, name[discrete], (related * (name[discrete, None] != name[partners])).max(1))
    return discrete & (best[name] < t.RELATED)


def blur(scaled: np.ndarray) -> np.ndarray:
    """The deviation under which each column's differences mean nothing: rounded readings are blurred by their step."""
    count, step = _steps(scaled)
    return np.maximum(
        np.where(count + 1 >= t.GRADED, step / 2, t.FLAG_BLUR / np.maximum(count, 1)) * (count > 0), t.RESOLUTION
    ).astype(np.float32)


def _steps(scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many gaps lie between each column's distinct values, and the median one."""
    gaps = np.diff(np.sort(np.ascontiguousarray(scaled[:: -(-len(scaled) // _ROWS)].T)))
    gaps = np.sort(np.where(gaps > 0, gaps, np.inf))
    count = np.count_nonzero(gaps < np.inf, axis=1)
    return count, gaps[np.arange(len(gaps)), count // 2] if gaps.size else count
