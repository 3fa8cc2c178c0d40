"""Rows that are waveforms, as log spectra."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from .base import Rows, SihdError
from .columns import parse


def log_spectrum(rows: Rows) -> Rows:
    numbers = [index for index, name in enumerate(rows.columns) if parse(name)[1] is None]
    numbers.sort(key=lambda i: [int(p) if n % 2 else p for n, p in enumerate(re.split(r"(\d+)", rows.columns[i]))])
    if len(numbers) < 4:
        raise SihdError(f"--features spectrum needs at least 4 number columns, and there are {len(numbers)}")
    waves = rows.values[:, numbers].astype(np.float64)
    at = np.arange(len(numbers))
    for wave in waves:
        seen = ~np.isnan(wave)
        if seen.any():
            wave[:] = np.interp(at, at[seen], wave[seen])
    power = np.abs(np.fft.rfft((waves - waves.mean(1, keepdims=True)) * np.hanning(len(at))))[:, 1:] ** 2
    edges = np.unique(np.geomspace(1, power.shape[1] + 1, 17).round().astype(int))
    bands = np.add.reduceat(power, edges[:-1] - 1, axis=1) / np.diff(edges)
    names = tuple(f"cycles_{edge:05d}" for edge in edges[:-1])
    return replace(rows, columns=names, values=np.log10(bands + 1e-30).astype(np.float32))
