"""Waveforms as log spectra: those that are a row, and those that run down a column."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..common.errors import SihdError
from .base import Rows
from .columns import Columns, is_indicator
from .numeric.jit import kernel
from .numeric.precision import bounded, narrowed
from .offsets import own_offsets

LEAST_SAMPLES = 12
_TAPERS = 5
_BANDS_AN_OCTAVE = 2
_LOWEST_CYCLES = 3  # in a row
_BATCH_CELLS = 1 << 18


def log_spectrum(rows: Rows) -> Rows:
    """Each row's `level`, and each band's power relative to it, in decibels. A gain changes only the level.

    A band is named for its middle frequency, in cycles a sample. A row with too few samples has no spectrum.
    """
    samples = _samples(rows.columns)
    # Counted down from the highest frequency, so that any length has the same bands on top.
    below = np.arange(0.5, np.log2(len(samples) / 2 / _LOWEST_CYCLES) * _BANDS_AN_OCTAVE)[::-1] / _BANDS_AN_OCTAVE
    names = (*(f"band_{0.5 ** (1 + octave):.6f}" for octave in below), "level")
    octaves = np.log2(len(samples) / 2) - below
    features = np.full((len(rows.values), len(names)), np.nan, np.float32)
    usable = np.flatnonzero((~np.isnan(rows.values))[:, samples].sum(axis=1) >= LEAST_SAMPLES // 2)
    size = max(1, _BATCH_CELLS // len(samples))
    for start in range(0, len(usable), size):
        batch = usable[start : start + size]
        waves = rows.values[batch].take(samples, axis=1)
        if waves.dtype != np.float32:  # a waveform's offset is its own, and no part of its spectrum
            waves = narrowed(bounded(waves) - own_offsets(waves.T)[:, None])
        features[batch] = _bands_and_level(waves.astype(float), octaves)
    return replace(rows, columns=names, values=features)


def interval_spectra(
    samples: np.ndarray, phases: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, dict[float, np.ndarray]]:
    """As `log_spectrum`, of runs of samples that each lie in one interval, at `phases` from 0 to 1.

    Gives the runs' levels, and their bands by cycles an interval, which are the same at any rate of sampling.
    A run that is constant, short or over half holes has none.
    """
    lengths, places = _on_even_steps(samples, phases, np.append(starts, len(samples)))
    counts, levels = np.diff(starts, append=len(samples)), np.full(len(starts), np.nan)
    bands: dict[float, np.ndarray] = defaultdict(lambda: np.full(len(starts), np.nan))
    for length in np.unique(lengths[lengths > 0]).tolist():
        runs = np.flatnonzero(lengths == length)
        wave = np.arange(len(runs)).repeat(counts[runs])
        own = np.arange(len(wave)) + (starts[runs] - counts[runs].cumsum() + counts[runs])[wave]
        waves = np.full((len(runs), length), np.nan)
        waves[wave, places[own]] = samples[own]
        octaves = np.arange(0.5, np.log2(length / 2) * _BANDS_AN_OCTAVE) / _BANDS_AN_OCTAVE
        octaves = octaves[2**octaves > _LOWEST_CYCLES]
        *decibels, levels[runs] = _bands_and_level(waves, octaves).astype(np.float32).T
        for octave, band in zip(octaves.tolist(), decibels, strict=True):
            bands[2**octave][runs] = band
    return levels, bands


@kernel
def _on_even_steps(samples: np.ndarray, phases: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steps that each run's interval has at its rate, or 0 if it has no spectrum; and each sample's step."""
    lengths, places = np.zeros(len(edges) - 1, np.int64), np.zeros(len(samples), np.int64)
    for run in range(len(lengths)):
        first, stop = edges[run], edges[run + 1]
        count = stop - first
        if count < LEAST_SAMPLES or samples[first:stop].min() == samples[first:stop].max():
            continue
        gaps = phases[first + 1 : stop] - phases[first : stop - 1]
        usual, span = np.median(gaps), phases[stop - 1] - phases[first]
        if 2 * count * usual >= 1:
            for place in range(first + 1, stop):
                places[place] = places[place - 1] + max(1, round(gaps[place - first - 1] / usual))
            steps = places[stop - 1]
            lengths[run] = max(round(float(steps / span)), steps + 1)
            lead = min(round(phases[first] * lengths[run]), lengths[run] - steps - 1)
            for place in range(first, stop):
                places[place] += lead
        elif usual == 0 or (span >= 0.5 and gaps.max() <= 0.25):  # stamped coarsely, or as they came in bursts
            lengths[run] = count
            for place in range(first, stop):
                places[place] = place - first
    return lengths, places


def _bands_and_level(waves: np.ndarray, octaves: np.ndarray) -> np.ndarray:
    """In decibels, for bands whose middles are these octaves above one cycle a wave. It overwrites `waves`."""
    waves = _interpolated(waves)
    waves -= waves.mean(axis=1, keepdims=True)
    spectra = (np.fft.rfft(waves * taper) for taper in _sine_tapers(waves.shape[1]))
    by_frequency = np.asarray(sum(spectrum.real**2 + spectrum.imag**2 for spectrum in spectra))
    power = np.column_stack([_band_power(by_frequency, octave) for octave in octaves])
    decibels = 10 * np.log10(power + 1e-10 * power.max(axis=1, keepdims=True) + 1e-30)
    level = decibels.mean(axis=1, keepdims=True)
    return np.hstack((decibels - level, level))


@lru_cache(maxsize=16)
def _samples(columns: Columns) -> np.ndarray:
    """The number columns in natural order: x2 before x10, and 0.25 before 0.5."""
    numbers = np.flatnonzero(~is_indicator(columns))
    if len(numbers) < LEAST_SAMPLES:
        raise SihdError(
            f"--features spectrum needs a waveform of at least {LEAST_SAMPLES} number columns, and got {len(numbers)}"
        )

    def natural(column: int) -> list[str | float]:
        parts = re.split(r"(^-?\d+(?:\.\d+)?|\d+(?:\.\d+)?)", columns[column])
        return [float(part) if place % 2 else part for place, part in enumerate(parts)]

    return np.array(sorted(numbers.tolist(), key=natural))


def _sine_tapers(length: int) -> Iterator[np.ndarray]:
    """With a power of 1 in all."""
    count = min(_TAPERS, length // LEAST_SAMPLES)
    angles = np.pi * np.arange(1, length + 1) / (length + 1)
    return (np.sin(order * angles) / np.sqrt(count * (length + 1) / 2) for order in range(1, count + 1))


def _band_power(power: np.ndarray, octave: float) -> np.ndarray:
    """The mean under a triangle that reaches the middles of the neighbouring bands."""
    reach = 1 / _BANDS_AN_OCTAVE
    first, stop = int(2 ** (octave - reach)), min(int(2 ** (octave + reach)) + 1, power.shape[1])
    weights = (reach - np.abs(np.log2(np.arange(first, stop)) - octave)).clip(min=0)
    return power[:, first:stop] @ (weights / weights.sum())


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
