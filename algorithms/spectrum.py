"""Rows that are waveforms, as log spectra."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..common.errors import SihdError
from .base import Rows
from .columns import Columns, is_indicator
from .numeric.precision import bounded, narrowed
from .offsets import own_offsets

_LEAST_SAMPLES = 12
_TAPERS = 5
_BANDS_AN_OCTAVE = 2
_LOWEST_CYCLES = 3  # in a row
_BATCH_CELLS = 1 << 18


def log_spectrum(rows: Rows) -> Rows:
    """Each row's `level`, and each band's power relative to it, in decibels. A gain changes only the level.

    A band is named for its middle frequency, in cycles a sample. A row with too few samples has no spectrum.
    """
    samples = _samples(rows.columns)
    names, bands, tapers = _analyser(len(samples))
    features = np.full((len(rows.values), len(names)), np.nan, np.float32)
    usable = np.flatnonzero((~np.isnan(rows.values))[:, samples].sum(axis=1) >= _LEAST_SAMPLES // 2)
    size = max(1, _BATCH_CELLS // len(samples))
    for start in range(0, len(usable), size):
        batch = usable[start : start + size]
        waves = rows.values[batch].take(samples, axis=1)
        if waves.dtype != np.float32:  # a waveform's offset is its own, and no part of its spectrum
            waves = narrowed(bounded(waves) - own_offsets(waves.T)[:, None])
        waves = _interpolated(waves.astype(float))
        waves -= waves.mean(axis=1, keepdims=True)
        spectra = (np.fft.rfft(waves * taper) for taper in tapers)
        power = sum(spectrum.real**2 + spectrum.imag**2 for spectrum in spectra) @ bands
        decibels = 10 * np.log10(power + 1e-10 * power.max(axis=1, keepdims=True) + 1e-30)
        level = decibels.mean(axis=1, keepdims=True)
        features[batch] = np.hstack((decibels - level, level))
    return replace(rows, columns=names, values=features)


@lru_cache(maxsize=16)
def _samples(columns: Columns) -> np.ndarray:
    """The number columns in natural order: x2 before x10, and 0.25 before 0.5."""
    numbers = np.flatnonzero(~is_indicator(columns))
    if len(numbers) < _LEAST_SAMPLES:
        raise SihdError(
            f"--features spectrum needs a waveform of at least {_LEAST_SAMPLES} number columns, and got {len(numbers)}"
        )

    def natural(column: int) -> list[str | float]:
        parts = re.split(r"(^-?\d+(?:\.\d+)?|\d+(?:\.\d+)?)", columns[column])
        return [float(part) if place % 2 else part for place, part in enumerate(parts)]

    return np.array(sorted(numbers.tolist(), key=natural))


@lru_cache(maxsize=16)
def _analyser(length: int) -> tuple[Columns, np.ndarray, np.ndarray]:
    """Names, overlapping triangular bands [frequency, band] and sine tapers. Any length has the same bands on top."""
    octaves = np.arange(0.5, np.log2(length / 2 / _LOWEST_CYCLES) * _BANDS_AN_OCTAVE)[::-1] / _BANDS_AN_OCTAVE
    below_nyquist = -np.log2(2 * np.fft.rfftfreq(length).clip(min=1e-12))
    bands = (1 - np.abs(below_nyquist[:, None] - octaves) * _BANDS_AN_OCTAVE).clip(min=0)
    orders = np.arange(1, min(_TAPERS, length // _LEAST_SAMPLES) + 1)
    tapers = np.sin(np.pi * orders[:, None] * np.arange(1, length + 1) / (length + 1))
    names = (*(f"band_{0.5 ** (1 + octave):.6f}" for octave in octaves), "level")
    return names, bands / bands.sum(axis=0), tapers / np.linalg.norm(tapers)


def _interpolated(waves: np.ndarray) -> np.ndarray:
    """Fill each hole from the cubic through two samples on either side. A straight line would add high frequencies."""
    missing, length = np.isnan(waves), waves.shape[1]
    row, at = np.nonzero(missing)
    if not len(row):
        return waves
    seen = np.flatnonzero(~missing)
    ends = np.append(0, (~missing).sum(axis=1).cumsum())
    after = np.searchsorted(seen, row * length + at)
    around = seen[(after + np.arange(-2, 2)[:, None]).clip(ends[row], ends[row + 1] - 1)]
    offset, value = around - (row * length + at), waves.take(around)
    gap = offset[2] - offset[1]
    filled = value[1] - (value[2] - value[1]) * offset[1] / np.maximum(gap, 1)
    # Over a long gap a cubic overshoots, and near an end there are not four samples.
    curved = (gap <= 4) & (np.diff(offset, axis=0) > 0).all(axis=0)
    offset, value = offset[:, curved], value[:, curved]
    others = (np.delete(offset, node, axis=0) for node in range(4))
    filled[curved] = sum(value[node] * (rest / (rest - offset[node])).prod(axis=0) for node, rest in enumerate(others))
    waves[row, at] = filled
    return waves
