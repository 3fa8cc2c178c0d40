"""What an interval's readings of one column come to."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...algorithms.spectrum import LEAST_SAMPLES, interval_spectra
from ..rows.grid import SECOND
from ..settings.resampling import Resampling
from .readings import run_starts

_LACKING = "some columns have no {}, for which an interval needs {} readings: try a longer --resample"


def summarise(
    numbers: np.ndarray, elapsed: np.ndarray, starts: np.ndarray, resampling: Resampling
) -> Iterator[tuple[str, np.ndarray]]:
    """Each summary's name, and its value for each run of numbers. `elapsed` is their time within their interval."""
    wanted, counts = resampling.summaries, np.diff(starts, append=len(numbers))
    # Sums are taken about each run's first number, so that a constant stays one to the last digit.
    deviations = numbers - numbers[starts].repeat(counts)
    shifts = np.add.reduceat(deviations, starts) / counts
    if "mean" in wanted:
        yield "mean", numbers[starts] + shifts
    if "std" in wanted:
        squares = np.add.reduceat(np.square(deviations - shifts.repeat(counts)), starts)
        yield "std", np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan))
    if "min" in wanted:
        yield "min", np.minimum.reduceat(numbers, starts)
    if "max" in wanted:
        yield "max", np.maximum.reduceat(numbers, starts)
    if "bands" in wanted:
        levels, bands = interval_spectra(deviations, elapsed / resampling.interval, starts)
        yield "level", levels
        for cycles, decibels in bands.items():
            hertz = np.format_float_positional(cycles * SECOND / resampling.interval, 3, False, False, "-")
            yield f"band_{hertz}Hz", decibels


def lacking(columns: np.ndarray, intervals: np.ndarray, wanted: tuple[str, ...]) -> Iterator[str]:
    """Notes on the summaries for which a column never has enough numbers, given each one's column and interval."""
    starts = run_starts(columns, intervals)
    most = np.maximum.reduceat(np.diff(starts, append=len(columns)), run_starts(columns[starts]))
    for summary, least in (("std", 2), ("bands", LEAST_SAMPLES)):
        if summary in wanted and (most < least).any():
            yield _LACKING.format(summary, least)


def commonest(groups: np.ndarray, words: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each group in order, the place of a cell that has its commonest word. Of those as common, the latest wins."""
    order = np.lexsort((times, words, groups))
    starts = run_starts(groups[order], words[order])
    votes = np.diff(starts, append=len(order))
    latest = order[starts + votes - 1]
    ranked = latest[np.lexsort((-times[latest], -votes, groups[latest]))]
    return ranked[run_starts(groups[ranked])]
