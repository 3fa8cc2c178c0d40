"""The imputer's use of time and of the other sources."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from sihd.algorithms.base import Rows
from sihd.algorithms.impute import impute, kriging, panel, remember, similar_rows
from sihd.algorithms.impute.panel import Panel
from sihd.transforms.state.codec import pack, unpack

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SECOND = 1_000_000


def wandering(rows, width, seed=0, kept=0.98):
    steps = np.random.default_rng(seed).normal(size=(rows + 200, width))
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], steps, axis=0)[200:]


def rows_of(values, source="a", times=None, window=0):
    times = np.arange(len(values)) * SECOND if times is None else times
    return Rows(source, window, tuple(f"x{column}" for column in range(values.shape[1])), values, times)


def holed(values, rate=0.1):
    return np.where(np.random.default_rng(1).random(values.shape) < rate, np.nan, values)


def error(filled, truth, values):
    return np.abs(filled - truth)[np.isnan(values)].mean()


def line(values, times=None):
    return pd.DataFrame(values, times).interpolate("index", limit_direction="both").to_numpy()


def from_rows(values):
    return similar_rows.estimated(values.astype(np.float32), len(values))[0]


def fleet_of(sources, width=3, rows=400, kept=0.9):
    """Each source follows the fleet, in its own units, and the first has two outages."""
    common = wandering(rows, width, kept=kept)
    truth = [(1 + seed) * (common + 0.2 * wandering(rows, width, seed + 1)) + seed for seed in range(sources)]
    values = truth[0].copy()
    values[100:124, :2] = values[300:324, :2] = np.nan
    return truth, values


def test_the_two_filters_give_the_conditional_mean_of_a_gaussian_process():
    rng = np.random.default_rng(0)
    at, values = np.cumsum(rng.exponential(size=30)), holed(rng.normal(size=(30, 1)), 0.3).astype(np.float32)
    decay = np.exp(-np.diff(at, prepend=at[0], append=at[-1]) / 5)[:, None].astype(np.float32)
    found = kriging._two_filters(values, decay, np.float32([0.2]))[:, 0]
    covariance = 0.8 * np.exp(-np.abs(at - at[:, None]) / 5) + 0.2 * np.eye(30)
    for row in range(30):
        others = np.flatnonzero(~np.isnan(values[:, 0]) & (np.arange(30) != row))
        expected = covariance[row, others] @ np.linalg.solve(covariance[np.ix_(others, others)], values[others, 0])
        assert found[row] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("width", [1, 6])
@pytest.mark.parametrize(("noise", "ratio"), [(0, 1.05), (1, 0.95)])
def test_a_series_is_filled_as_well_as_by_a_line_and_better_if_it_is_noisy(width, noise, ratio):
    truth = wandering(1000, width) + np.random.default_rng(2).normal(0, noise, (1000, width))
    values = holed(truth)
    assert error(impute(None, rows_of(values)).values, truth, values) < ratio * error(line(values), truth, values)


def test_irregular_times_count_as_they_are():
    kept = np.sort(np.random.default_rng(3).choice(5000, 700, replace=False))
    truth = wandering(5000, 4, kept=0.995)[kept]
    values = holed(truth)
    timed, counted = (impute(None, replace(rows_of(values), times=times)).values for times in (kept * SECOND, None))
    assert error(timed, truth, values) < 1.05 * error(line(values, kept), truth, values)
    assert error(timed, truth, values) < 0.95 * error(counted, truth, values)


@pytest.mark.parametrize("times", [np.zeros(300, int), np.arange(300) // 10, np.r_[:299, 2**60]])
def test_equal_times_and_long_gaps_do_no_harm(times):
    truth = wandering(300, 4)
    values = holed(truth)
    assert error(impute(None, rows_of(values, times=times)).values, truth, values) < 1.1 * error(
        line(values), truth, values
    )


def test_shuffled_rows_and_unrelated_sources_lose_nothing():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(400, 2)) @ rng.normal(size=(2, 8)) + rng.normal(0, 0.5, (400, 8))
    values = holed(truth)
    others = Panel.merge(Panel.of(rows_of(wandering(400, 8, seed), str(seed))) for seed in range(20))
    found = impute(None, rows_of(values)).with_panel(others)
    assert error(found.values, truth, values) < 1.01 * error(from_rows(values), truth, values)


def test_an_empty_row_is_filled_only_if_time_predicts_it():
    values = wandering(200, 3)
    values[100] = np.nan
    assert np.abs(impute(None, rows_of(values)).values[100] - values[99]).max() < 1
    rng = np.random.default_rng(0)
    shuffled = holed(rng.normal(size=(300, 5)) @ rng.normal(size=(5, 30)) + rng.normal(0, 0.1, (300, 30)), 0.2)
    shuffled[100] = np.nan
    assert np.isnan(impute(None, rows_of(shuffled)).values[100]).all()


def test_a_spike_beside_a_hole_is_not_passed_on():
    values = holed(truth := wandering(300, 4))
    values[150:152, 0] = 1e30, np.nan
    assert abs(impute(None, rows_of(values)).values[151, 0] - truth[151, 0]) < 1


@pytest.mark.parametrize("lag", [0, SECOND // 3])
def test_an_outage_is_filled_from_the_other_sources_whatever_their_stamps(lag):
    truth, values = fleet_of(5)
    times = np.arange(400) * SECOND + lag
    others = [rows_of(holed(own), str(source), times) for source, own in enumerate(truth[1:])]
    alone = impute(None, rows_of(values))
    found = unpack(pack(alone)).with_panel(unpack(pack(Panel.merge(map(Panel.of, [rows_of(values), *others])))))
    assert error(found.values, truth[0], values) < 0.5 * error(alone.values, truth[0], values)


def test_windows_of_one_row_draw_on_earlier_windows():
    truth, values = fleet_of(3)
    first = [rows_of(own[:299], str(source)) for source, own in enumerate([values, *truth[1:]])]
    donors, past, filled = remember(None, first[0], np.random.default_rng(0)), Panel.merge(map(Panel.of, first)), []
    for row in range(299, 324):
        time = np.array([row * SECOND])
        window = [rows_of(own[[row]], str(source), time) for source, own in enumerate([values, *truth[1:]])]
        past = Panel.merge(map(Panel.of, window)).after(past)
        filled.append(impute(donors, window[0]).with_panel(past).values[0])
        donors = remember(donors, window[0], np.random.default_rng(row))
    span = slice(299, 324)
    assert error(filled, truth[0][span], values[span]) < 0.5 * error(values[299], truth[0][span], values[span])


def test_intervals_hold_the_estimates_and_about_four_in_five_true_values():
    truth = wandering(2000, 5) * np.geomspace(1e-3, 1e3, 5) + [0, 0, 0, 0, 1e12]
    found = impute(None, rows_of(holed(truth)))
    estimates, hidden = found.values.take(found.holes), truth.take(found.holes)
    assert ((found.low <= estimates) & (estimates <= found.high)).all()
    assert 0.74 < ((found.low <= hidden) & (hidden <= found.high)).mean() < 0.88


def test_the_panel_is_bounded_and_the_same_in_any_order_of_merging(monkeypatch):
    monkeypatch.setattr(panel, "_CELLS", 4000)
    rng = np.random.default_rng(0)
    panels = [Panel.of(rows_of(rng.random((rng.integers(1, 3000), 2)), str(source))) for source in range(100)]
    whole = Panel.merge(panels)
    assert len(whole.members) == panel.SOURCES and sum(rows.values.size for rows in whole.members) <= 4000
    while len(panels) > 1:
        rng.shuffle(panels)
        panels[:3] = [Panel.merge(panels[:3])]
    assert pack(panels[0]) == pack(whole)
