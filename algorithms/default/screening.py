"""What the columns of pooled rows are like: which go together, which are switches, which are rounded."""

from __future__ import annotations

import numpy as np

from ..columns import Columns, parse
from .projection import principal_axes
from .scaling import moments, patched, some

_AXES = (8, 48)


def _standard(scaled: np.ndarray) -> np.ndarray:
    _, mean, deviation = moments(scaled)
    return patched((scaled - mean) / (deviation + np.float32(1e-9)))


def _noise_edge(rows: int, columns: int) -> float:
    """The largest principal variance of independent columns of variance 1, after Marchenko and Pastur."""
    return (1 + np.sqrt(columns / rows)) ** 2


def correlation(scaled: np.ndarray, rng: np.random.Generator) -> float:
    """The log likelihood that a row gains from the linear relations between columns. It is 0 for noise."""
    standard = _standard(scaled)
    points = standard @ principal_axes(standard, 24, rng, 2)
    variance = np.linalg.eigvalsh(points.T @ points / len(points))
    variance = variance[variance > 1.15 * _noise_edge(*scaled.shape)]
    return float(np.sum(variance - 1 - np.log(variance)) / 2)


def only_noise(scaled: np.ndarray, group: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether the groups hold nothing to cut along. A few columns cannot tell."""
    return scaled.shape[1] >= 8 and not correlation(scaled - moments(scaled, group)[1][group], rng)


def signal_axes(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The principal axes, less those of wide rows that hold no more than noise would."""
    least, most = _AXES
    # The scale's origin is the mean of a few rows. In thousands of columns its error would set those rows apart.
    values = patched(values - moments(values)[1])
    axes = principal_axes(values, most, rng, 2)
    if values.shape[1] <= most:
        return axes
    points = values @ axes
    variance, turn = np.linalg.eigh(points.T @ points)
    rest = max(float(np.square(values).sum() - variance[-least:].sum()), 0) / (values.shape[1] - least)
    return axes @ turn[:, -max(least, np.count_nonzero(variance > rest * _noise_edge(*values.shape))) :]


def lone_switches(scaled: np.ndarray, columns: Columns, rng: np.random.Generator) -> np.ndarray:
    """The two-valued columns that go with no other column. Each would cut every cluster in two."""
    low, high = np.fmin.reduce(scaled), np.fmax.reduce(scaled)
    lone = ~((scaled > low) & (scaled < high)).any(0) & (low < high) & (len(scaled) >= 64)
    if lone.any():
        standard, partners = _standard(scaled), some(len(columns), 512, rng)
        errors = np.abs(standard[:, lone].T @ standard[:, partners]) / np.sqrt(len(scaled))
        name = np.unique([parse(column)[0] for column in columns], return_inverse=True)[1]
        lone[lone] = (errors * (name[lone, None] != name[partners])).max(1) < 5
    return lone


def of_the_source(scaled: np.ndarray, columns: Columns, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The few columns that say whose row this is: meters that run up or down, and tags that never change."""
    steps = np.diff(scaled, axis=0)[np.diff(source) == 0]
    pairs, rises, falls = (np.count_nonzero(moves, axis=0) for moves in (steps == steps, steps > 0, steps < 0))
    varies = np.fmin.reduce(scaled) < np.fmax.reduce(scaled)
    judged = varies & (pairs >= 16) & (np.ptp(source) > 0)
    tags = judged & (rises + falls == 0)
    meters = judged & (np.abs(rises - falls) > 0.9 * (rises + falls)) & (rises + falls >= 16)
    if meters.any():  # a table that is sorted by a column has the same values of it in every source
        own, overall = moments(scaled[:, meters], source)[2], moments(scaled[:, meters])[2][0]
        meters[meters] = moments(own)[1][0] < 0.5 * overall
    if (tags | meters).any():
        name = np.array([parse(column)[0] for column in columns])
        if 2 * len(set(name[tags | meters])) >= len(set(name[varies])):
            return np.zeros_like(meters), np.zeros_like(tags)
    return meters, tags


def dithered(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Spread counts and rounded readings over their step, or each point of a narrow lattice would be a cluster."""
    if values.shape[1] > 8:
        return values
    steps = np.diff(np.sort(values, axis=0), axis=0)
    rising = steps > 1e-5
    step = [np.median(gaps[up]) if up.sum() >= 5 else 0 for gaps, up in zip(steps.T, rising.T, strict=True)]
    return values + (rng.random(values.shape, np.float32) - 0.5) * np.array(step, np.float32)


def well_observed(scaled: np.ndarray, source: np.ndarray) -> np.ndarray:
    """The rows to learn shapes from. A row with a hole and few cells would be filled to a place between clusters."""
    cells, most = np.count_nonzero(scaled == scaled, axis=1), np.zeros(source.max() + 1, int)
    np.maximum.at(most, source, cells)
    lacking = most[source] - cells
    return (cells >= 8) | (lacking <= np.sort(lacking)[min(len(cells) - 1, max(len(cells) // 4, 150))])
