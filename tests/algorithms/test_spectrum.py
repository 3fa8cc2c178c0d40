import numpy as np
import pytest

from sihd.algorithms.base import Rows
from sihd.algorithms.columns import indicator
from sihd.algorithms.spectrum import log_spectrum
from sihd.common.errors import SihdError

pytestmark = pytest.mark.filterwarnings("error")


def spectrum(waves, names=None):
    names = names or [f"x{sample}" for sample in range(waves.shape[1])]
    order = np.argsort(names)
    return log_spectrum(Rows("a", 3, tuple(sorted(names)), np.ascontiguousarray(waves[:, order], np.float32)))


def tones(frequency, rows=20, length=200):
    rng = np.random.default_rng(0)
    phase = rng.uniform(0, 7, (rows, 1))
    return np.sin(2 * np.pi * frequency * np.arange(length) + phase) + rng.normal(0, 0.02, (rows, length))


@pytest.mark.parametrize("frequency", [0.04, 0.11, 0.3, 0.45])
def test_a_tone_peaks_in_the_band_named_for_it(frequency):
    found = spectrum(tones(frequency))
    assert (found.source, found.window, found.values.dtype) == ("a", 3, np.float32)
    assert found.columns == tuple(sorted(found.columns)) and found.columns[-1] == "level"
    peaks = np.array([float(found.columns[band].removeprefix("band_")) for band in found.values[:, :-1].argmax(1)])
    assert np.abs(np.log2(peaks / frequency)).max() < 1 / 4


def test_the_level_of_white_noise_is_its_variance_in_decibels():
    found = spectrum(np.random.default_rng(0).normal(5, 10, (200, 256))).values.mean(axis=0)
    assert found == pytest.approx([0] * (len(found) - 1) + [20], abs=0.7)


def test_gain_changes_only_the_level():
    change = spectrum(tones(0.1) * 1e29).values - spectrum(tones(0.1)).values
    assert np.allclose(change, [0] * (change.shape[1] - 1) + [580], atol=0.01)


@pytest.mark.parametrize("name", [lambda at: f"t{at / 4:g}s", lambda at: str(at - 50), lambda at: f"s-{at:03}"])
def test_samples_are_in_natural_order_and_text_is_ignored(name):
    waves = tones(0.1)
    names = [*map(name, range(200)), indicator("site", "north")]
    assert np.array_equal(spectrum(np.c_[waves, np.arange(20) % 2], names).values, spectrum(waves).values)


def test_holes_barely_change_the_spectrum():
    waves = tones(0.08)
    holed = np.where(np.random.default_rng(1).random(waves.shape) < 0.1, np.nan, waves)
    holed[:, [0, -1]] = np.nan
    assert np.abs(spectrum(holed).values - spectrum(waves).values).mean() < 1


def test_flat_and_empty_rows():
    waves = np.vstack((np.zeros(50), np.full(50, 7.0), np.full(50, np.nan), tones(0.1, 1, 50)[0]))
    assert np.isfinite(spectrum(waves).values).all(axis=1).tolist() == [True, True, False, True]


def test_every_length_has_the_bands_of_the_shorter_ones():
    found = [spectrum(tones(0.2, 2, length)) for length in (*range(12, 70), 5000)]
    assert all(np.isfinite(rows.values).all() and set(rows.columns) <= set(found[-1].columns) for rows in found)


def test_too_few_samples():
    with pytest.raises(SihdError, match="at least 12 number columns, and got 5"):
        spectrum(np.ones((3, 5)))
