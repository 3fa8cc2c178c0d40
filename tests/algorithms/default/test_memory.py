"""The catalogue outlives the window: what it remembers, what it reports, and what must not mislead it."""

import numpy as np
import pandas as pd
import pytest
from streams_in_memory import agreement, around

from sihd.algorithms import SIHD
from sihd.algorithms.base import NOISE
from sihd.transforms.state.codec import pack

COLUMNS = [f"x{index}" for index in range(8)]
MODES = np.random.default_rng(0).normal(0, 6, (5, len(COLUMNS)))


def readings(modes, rows, seed):
    """A table of rows about these modes, with a deviation of 1, and each row's mode."""
    values, which = around(MODES[list(modes)], rows, seed)
    return pd.DataFrame(values, columns=COLUMNS), np.array(modes)[which]


def labels_by_window(model, table, rows):
    return np.concatenate([model.partial_fit(table[at : at + rows]).labels_ for at in range(0, len(table), rows)])


def assert_three_modes(table, modes, rows):
    labels = labels_by_window(model := SIHD(), table, rows)
    assert len(model.clusters_) == 3
    assert agreement(modes, labels) > 0.97


def test_predict_knows_a_mode_that_the_last_window_lacked():
    table, modes = readings((0, 1, 2), 600, 0)
    model = SIHD().fit(table)
    numbers = np.array([np.median(model.labels_[modes == mode]) for mode in range(3)])
    for window in range(1, 9):
        model.partial_fit(readings((0,), 600, window)[0])
    table, modes = readings((0, 1, 2), 600, 9)
    assert len(set(numbers)) == 3
    assert np.mean(model.predict(table) == numbers[modes]) > 0.99


def assert_uncut(shown, noise, seed):
    model, rng = SIHD(n_clusters=4), np.random.default_rng(seed)
    # Correlated noise has two common causes, which account for 80% of its variance.
    causes = rng.normal(size=(2, len(COLUMNS)))
    mixing = np.vstack((0.8**0.5 * causes / np.linalg.norm(causes, axis=0), 0.2**0.5 * np.eye(len(COLUMNS))))
    mixing = mixing if noise == "correlated" else np.eye(len(COLUMNS))
    for count in (shown, shown, shown, 4, 4):
        modes = rng.integers(count, size=400)
        model.partial_fit(MODES[modes] + rng.normal(size=(400, len(mixing))) @ mixing)
        assert len(model.clusters_) == count
        assert np.mean(model.labels_ == NOISE) < 0.01
        assert agreement(modes[model.labels_ != NOISE], model.labels_[model.labels_ != NOISE]) > 0.97


@pytest.mark.parametrize("noise", ["independent", "correlated"])
@pytest.mark.parametrize("shown", [1, 2])
def test_a_window_with_fewer_modes_than_asked_for_cuts_none_in_two(shown, noise):
    for seed in range(3):
        assert_uncut(shown, noise, seed)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_short_and_long_windows_give_nearly_the_same_clusters(seed):
    rng = np.random.default_rng(seed)
    modes = np.repeat(rng.integers(5, size=40), 90)
    values = rng.normal(MODES[modes])
    short, long = (labels_by_window(SIHD(), values, rows) for rows in (40, 1800))
    assert agreement(short, long) > 0.95
    assert agreement(modes, long) > 0.97


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("modes", [(0,), (0, 1, 2)], ids=["one mode", "three modes"])
@pytest.mark.parametrize("stepping", [1, 10])
def test_a_lasting_step_in_one_column_is_reported_with_its_name(stepping, modes, seed):
    model, sources, events = SIHD(), np.repeat(range(10), 60), []
    for window in range(10):
        table, _ = readings(modes, 600, 100 * seed + window)
        table["x3"] += 7 * (sources < stepping) * (window >= 8)
        events.append(model.partial_fit(table, sources=sources).events_)
    assert not any(events[1:8])
    named = [event for event in events[8] + events[9] if event.kind in ("drifted", "born")]
    assert {event.columns[0] for event in named} == {"x3"}
    assert [event.shifts[0] for event in named] == pytest.approx([7] * len(named), abs=1.5)


def test_under_a_half_life_an_unused_cluster_ends_and_returns_with_its_number():
    table, modes = readings((0, 1, 2), 300, 0)
    model, events = SIHD(half_life=2).fit(table), []
    number = np.median(model.labels_[modes == 2])
    for window in range(1, 16):
        table, modes = readings((0, 1, 2) if window >= 13 else (0, 1), 300, window)
        events += [(window, event.kind, event.cluster) for event in model.partial_fit(table).events_]
    assert events == [(9, "ended", number), (13, "returned", number)]  # it has faded below a sixteenth in window 9
    assert np.mean(model.labels_[modes == 2] == number) > 0.98


@pytest.mark.parametrize("rows", [300, 1200])
def test_held_values_make_no_clusters(rows):
    table, modes = readings((0, 1, 2), 120, 0)
    held = np.repeat(range(120), 10)
    assert_three_modes(table.iloc[held], modes[held], rows)


@pytest.mark.parametrize("rows", [200, 1200])
@pytest.mark.parametrize("kind", ["meter", "url", "wind"])
def test_a_column_that_says_nothing_of_the_mode_neither_makes_clusters_nor_cuts_them(kind, rows):
    (table, modes), rng = readings((0, 1, 2), 1200, 0), np.random.default_rng(1)
    table[kind] = {
        "meter": np.cumsum(rng.random(1200) * (1 + modes)),
        "url": [f"/items/{item:x}" for item in rng.zipf(1.2, 1200)],
        "wind": np.repeat(rng.choice(["N", "NE", "E", "SE", "S", "SW", "W", "NW"], 60), 20),
    }[kind]
    assert_three_modes(table, modes, rows)


@pytest.mark.parametrize("text_columns", [1, 3])
def test_one_misspelt_category_does_not_make_a_row_noise(text_columns):
    table, modes = readings((0, 1, 2), 1200, 0)
    for index in range(text_columns):
        table[f"state{index}"] = np.array(["idle", "running", "washing"])[modes]
    model = SIHD().fit(table[:600])
    later = table[600:].copy()
    expected = model.predict(later)
    later.loc[600:602, "state0"] = ["runing", "idel", "Washing"]
    assert NOISE not in expected[:3]
    np.testing.assert_array_equal(model.predict(later), expected)
    np.testing.assert_array_equal(model.partial_fit(later).labels_[:3], expected[:3])
    assert not model.events_


@pytest.mark.long
def test_the_catalogue_stays_bounded_as_sources_come_and_go():
    model, sizes = SIHD(), []
    for window in range(300):
        sources = np.repeat([f"a{window:03}", f"b{window:03}"], 100)
        model.partial_fit(readings((0, 1, 2), 200, window)[0], sources=sources)
        if window % 100 == 99:
            sizes.append(len(pack(model.stream_state_)))
    reservoir = model.stream_state_.memory.reservoir
    assert len(model.clusters_) == 3
    assert len(reservoir.sources) == len(set(reservoir.source)) < 600  # a source with no point left is forgotten
    assert sizes[-1] < 1.4 * sizes[0]
