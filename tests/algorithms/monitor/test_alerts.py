"""Each incident opens one alert and closes it, and nothing else does."""

import numpy as np
import pytest
from watched_fleet import MINUTE, Watched, names, noise, switching

from sihd.algorithms.base import Rows
from sihd.algorithms.monitor import Monitor, reports
from sihd.transforms.state.codec import pack


def near(story, expected, rows=8):
    return len(story) == len(expected) and all(
        ours[:2] == theirs[:2] and abs(ours[2] - theirs[2]) <= rows
        for ours, theirs in zip(story, expected, strict=True)
    )


def test_an_alert_names_the_source_the_time_and_the_columns():
    fleet = {name: 100 + 3 * noise(900, seed=seed) for seed, name in enumerate("abc")}
    for rows in np.s_[320:440, 700:760]:
        fleet["b"][rows, 2] += 3 * 12
        fleet["b"][rows, 9] -= 3 * 8
    run = Watched(fleet)
    assert near(run.story(), [("b", "opened", 320), ("b", "closed", 439), ("b", "opened", 700), ("b", "closed", 759)])
    assert run.story()[0][2] == 320
    for alert in run.alerts:
        assert alert.columns == ("x002", "x009") and np.allclose(alert.deviations, (12, -8), atol=1.5)


@pytest.mark.parametrize(("columns", "dwell"), [(8, 1), (20, 20), (20, 200), (70, 60)])
def test_a_fleet_that_switches_modes_is_quiet_until_one_source_fails(columns, dwell):
    fleet = switching(20, 900, columns, dwell, seed=columns + dwell)
    fleet["m3"][700:800, 1] += 10
    run = Watched(fleet)
    assert near(run.story(), [("m3", "opened", 700), ("m3", "closed", 799)], rows=15)
    assert run.alerts[0].columns[0] == "x001"


def test_a_mode_of_other_sources_is_no_alert_but_one_of_none_is():
    fleet = {str(source): noise(400, seed=source) + 10 * (source % 2) for source in range(8)}
    fleet["0"][200:] += 10
    fleet["2"][200:] -= 10
    assert Watched(fleet).story() == [("2", "opened", 200)]


def test_lone_outliers_and_slow_wandering_raise_nothing():
    spiky, rng = noise(4000, 40), np.random.default_rng(1)
    wild = rng.random(4000) < 0.01
    spiky[wild] = rng.uniform(-8, 8, (wild.sum(), 40))
    meters = np.c_[noise(4000, 38), np.arange(4000.0) ** 1.1, np.sin(np.arange(4000) / 230)]
    assert not Watched({"spiky": spiky}, 500).alerts and not Watched({"meters": meters}, 500).alerts


def test_sensitivity_decides_on_a_slight_change():
    values = noise(900)
    values[600:700, 0] += 3
    opened = [len(Watched({"a": values}, monitor=Monitor(each)).alerts) for each in (0.4, 1)]
    assert opened == [0, 2]


@pytest.mark.parametrize("window", [10, 100, 1000])
def test_a_silent_source(window):
    fleet = {name: noise(600, seed=seed) for seed, name in enumerate("abc")}
    fleet["a"][150:230] = fleet["a"][400:430] = fleet["b"][500:] = fleet["c"][300:302] = np.nan
    assert Watched(fleet, window).story() == [
        ("a", "opened", 149), ("a", "closed", 230), ("a", "opened", 399), ("a", "closed", 430), ("b", "opened", 499),
    ]  # fmt: skip


def test_a_source_that_sends_at_random_or_in_shifts_is_not_silent():
    rng, fleet = np.random.default_rng(0), {name: noise(6000, 3, seed) for seed, name in enumerate(["a", "b", "c"])}
    fleet["b"][rng.random(6000) < 0.9] = np.nan
    fleet["c"][np.arange(6000) % 300 >= 100] = np.nan
    opened = [(source, row) for source, state, row in Watched(fleet, 200).story("silent") if state == "opened"]
    assert opened == [("c", 99), ("c", 399), ("c", 699)]  # until the pause is a habit


def test_a_source_that_is_forgotten_closes_its_alert():
    fleet = {"a": noise(100), "b": noise(600, seed=1)}
    run = Watched(fleet, 50, Monitor(expiry=4))
    assert [(a.state, a.ending) for a in run.alerts] == [("opened", None), ("closed", "lasted")]
    assert run.fleet.roster.sources == ("b",) and not run.fleet.open


@pytest.mark.parametrize("window", [1, 45, 1000])
def test_a_lost_column_among_ordinary_holes(window):
    values = np.where(noise(700, seed=2) > 1, np.nan, noise(700))
    values[:, 0], values[np.arange(700) % 40 > 0, 1] = noise(700, 1, 3)[:, 0], np.nan  # one is sent now and then
    values[299, 4:6] = values[380, 4:6] = values[549, 4] = 0
    values[300:380, 4:6] = values[550:, 4] = np.nan
    run = Watched({"a": values}, window)
    assert run.story() == [("a", "opened", 300), ("a", "closed", 379), ("a", "opened", 550)]
    assert {alert.kind for alert in run.alerts} == {"column_lost"}
    assert run.alerts[1].columns == ("x004", "x005") and run.alerts[2].columns == ("x004",)


def test_a_column_that_stays_lost_is_given_up_once():
    values = noise(900)
    values[200:, 3] = np.nan
    run = Watched({"a": values}, monitor=Monitor(usual_after=(300, True)))
    assert run.story() == [("a", "opened", 200), ("a", "closed", 500)] and run.alerts[1].ending == "lasted"


def test_reports_are_bounded_and_the_same_in_any_grouping(monkeypatch):
    monkeypatch.setattr(reports, "_OFFERED_BYTES", 6000)
    monkeypatch.setattr(reports, "_WITNESS_BYTES", 6000)
    values = noise(200) + 30 * (np.arange(200) > 150)[:, None]
    every = [Monitor().watch(None, Rows(str(n), 0, names(12), values, np.arange(200) * MINUTE))[2] for n in range(12)]
    whole = reports.gathered(every)
    assert 0 < sum(bool(each.profile) for each in whole) < 12 and 0 < sum(bool(each.offered) for each in whole) < 12
    assert all(each.incidents for each in whole)
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(12)
        parts = [reports.gathered(every[place] for place in group) for group in np.array_split(order, 3)]
        assert pack(reports.gathered(each for part in parts for each in part)) == pack(whole)
