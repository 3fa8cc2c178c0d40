from dataclasses import dataclass

import numpy as np
import pytest
from support import KEYS, read, run, saved, small_fleet

from sihd.algorithms.base import Algorithm, Clustering, Summary
from sihd.algorithms.model import Model
from sihd.algorithms.sample import Sample
from sihd.common.errors import SihdError
from sihd.transforms.rows.grid import SECOND
from sihd.transforms.rows.windows import Windows, duration

ONE = np.ones((1, 1), np.float32)


@dataclass(frozen=True)
class Weigher(Algorithm):
    """Remembers how much each window's summary weighed in the last merge."""

    step = label = predict = None

    def merge(self, memory, summaries, rng):
        weights = {summary.window: summary.size[0] for summary in summaries}
        return weights, Clustering(("x",), np.ones(1), ONE, ONE, ONE)


def weights(windows, **horizon):
    model, state = Model(Weigher(), **horizon), None
    for window in windows:
        state = model.conclude(state, Sample.of(Summary("a", window, ("x",), np.array([64.0]), ONE, ONE)))
    return state.memory


def test_a_fixed_window_sees_only_itself():
    assert weights(range(5)) == {4: 64}


def test_a_sliding_window_sees_its_steps_in_full():
    assert weights(range(9), span=3) == {6: 64, 7: 64, 8: 64}
    assert weights([0, 1, 2, 4], span=3) == {2: 64, 4: 64}


def test_a_damped_window_halves_each_half_life_and_then_forgets():
    assert weights(range(0, 21, 2), half_life=2) == {20: 64, 18: 32, 16: 16, 14: 8, 12: 4}


@pytest.mark.parametrize(
    ("flags", "first"), [(["30m", "--slide", "10m"], "23:40"), (["10m", "--half_life", "20m"], "00:00")]
)
def test_each_row_is_still_assigned_once(tmp_path, flags, first):
    run(saved(small_fleet(), tmp_path / "in.parquet"), tmp_path / "out", *KEYS, "--window", *flags)
    rows = read(tmp_path / "out", "assignments")
    assert rows["id"].is_unique
    assert rows.groupby("window_start").size().tolist() == [180] * 6
    assert f"{rows['window_start'].min():%H:%M}" == first


def test_lengths_of_time():
    seconds = {"90s": 90, "10m": 600, "10min": 600, "1h30m": 5400, "1.5h": 5400, "2d": 172800, "250ms": 0.25, "0": 0}
    assert {text: duration(text, "window") / SECOND for text in seconds} == seconds
    for text in ("", "10", "-1h", "1 month"):
        with pytest.raises(SihdError):
            duration(text, "window")


@pytest.mark.parametrize("step", [250_000, 600 * SECOND])
def test_file_names_sort_in_window_order(step):
    names = [Windows(step).name(window) for window in (-5, -1, 0, 1, 3, 4, 10**6)]
    assert names == sorted(set(names))
