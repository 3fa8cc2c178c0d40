import numpy as np
import pytest
from sklearn.impute import KNNImputer

from sihd.algorithms.base import Rows
from sihd.algorithms.columns import indicator
from sihd.algorithms.impute import impute, neighbours, remember, similar_rows
from sihd.algorithms.impute.regression import _conditional_means
from sihd.transforms.state.codec import pack, unpack

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
nan = np.nan


def fill(donors, rows):
    earlier = donors.on(rows.columns) if donors else rows.values[:0]
    return similar_rows.fill(np.concatenate((rows.values, earlier)), len(rows.values))


both = pytest.mark.parametrize("method", [fill, lambda *given: impute(*given).values], ids=["fill", "impute"])


def rows_of(values, columns=None):
    values = np.array(values, np.float32)
    values.flags.writeable = False
    return Rows("a", 0, columns or tuple(f"x{column:04}" for column in range(values.shape[1])), values)


def factors(rows, width, rank=5, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, width)) / rank**0.5 + rng.normal(
        0, 0.1, (rows, width)
    )


def holed(values, rate=0.2):
    return np.where(np.random.default_rng(1).random(values.shape) < rate, nan, values)


def error(filled, truth):
    return np.sqrt(np.mean((filled - truth) ** 2))


def learn(donors, rows):
    return unpack(pack(remember(donors, rows, np.random.default_rng(0))))


def test_the_interval_is_that_of_the_nearest_rows_by_brute_force():
    truth = np.random.default_rng(0).random((60, 6))
    values = truth.astype(np.float32)
    values[0, 2] = nan
    standard = np.delete(values / np.nanstd(values, axis=0), 2, axis=1)
    nearest = values[((standard - standard[0]) ** 2).sum(axis=1).argsort()[1:9], 2]
    found = impute(None, rows_of(values))
    assert (found.low.tolist(), found.high.tolist()) == ([nearest.min()], [nearest.max()])


@pytest.mark.parametrize("shape", [(30, 5), (8, 20)])
def test_the_regression_is_gaussian_conditioning_without_the_row(shape):
    values, hole = factors(*shape).astype(np.float32), np.zeros(shape, np.float32)
    hole[0, [1, 3]] = 1
    ridge, missing = np.linspace(1, 2, shape[1]), hole[0] > 0
    scatter = values[1:].T @ values[1:] + np.diag(ridge)
    expected = scatter[missing][:, ~missing] @ np.linalg.solve(scatter[~missing][:, ~missing], values[0, ~missing])
    assert _conditional_means(values, hole, ridge)[0, missing] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("shape", [(5, 40), (200, 60), (2500, 8), (40, 1700)])
def test_observed_cells_stay_and_estimates_lie_in_their_intervals(shape):
    rows = rows_of(holed(factors(*shape), 0.1) * np.geomspace(1e-6, 1e6, shape[1]))
    found, missing = impute(None, rows), np.isnan(rows.values)
    assert found.values.dtype == found.low.dtype == found.high.dtype == np.float32
    assert np.array_equal(found.values[~missing], rows.values[~missing])
    assert np.array_equal(fill(None, rows)[~missing], rows.values[~missing])
    assert ((found.low <= found.values[missing]) & (found.values[missing] <= found.high)).all()


@pytest.mark.parametrize(
    ("truth", "ratio"),
    [
        (factors(300, 80), 0.6),
        (np.hstack([factors(200, 25, 2, seed) for seed in range(36)]), 0.6),
        (np.random.default_rng(0).random((300, 80)), 0.98),
        (np.sin(np.random.default_rng(0).random((400, 1)) * np.arange(5, 17) + np.arange(12)), 1),
    ],
    ids=["factors", "subspaces", "noise", "curve"],
)
def test_it_errs_less_than_scikit_learn(truth, ratio):
    values = holed(truth)
    theirs = error(KNNImputer(n_neighbors=6).fit_transform(values), truth)
    assert error(impute(None, rows_of(values)).values, truth) < ratio * theirs
    assert error(fill(None, rows_of(values)), truth) < 1.15 * theirs


@both
def test_spikes_and_constant_columns_do_no_harm(method):
    truth = factors(300, 30)
    truth[:, :2] = 7, 0
    values = holed(truth)
    missing, spiked = np.isnan(values), values.copy()
    wild = (np.random.default_rng(2).random(values.shape) < 0.005) & ~missing
    wild[np.flatnonzero(~missing[:, :2].any(axis=1))[:2], :2] = True
    spiked[wild] = np.resize([1e30, -1e30, 9999], wild.sum())
    found = method(None, rows_of(spiked))
    assert error(found[missing], truth[missing]) < 1.25 * error(method(None, rows_of(values))[missing], truth[missing])
    assert (found[:, :2] == truth[:, :2])[missing[:, :2]].all()


@both
def test_a_rare_state_is_filled_from_its_own_rows(method):
    truth = factors(400, 30)
    truth[:14, :15] += 500
    assert np.abs(method(None, rows_of(holed(truth, 0.1))) - truth).max() < 100


@both
def test_what_cannot_be_known_stays_missing(method):
    values = [[1, nan, nan, nan], [2, 5, nan, nan], [nan, nan, 9, nan], [nan, nan, nan, nan]]
    assert np.array_equal(method(None, rows_of(values)), [[1, 5, nan, nan], *values[1:]], equal_nan=True)
    assert np.isnan(method(None, rows_of([[nan, nan]]))).all()


def test_an_unfilled_cell_has_no_interval_and_complete_rows_have_none_at_all():
    found = impute(None, rows_of([[1, nan, nan], [2, 5, nan]]))
    assert np.array_equal([found.low, found.high], [[5, nan, nan]] * 2, equal_nan=True)
    complete = rows_of(factors(5, 3))
    assert np.array_equal(fill(None, complete), complete.values) and impute(None, complete).low.shape == (0,)


@both
def test_an_empty_column_changes_nothing(method):
    values = holed(factors(100, 40))
    found = method(None, rows_of(np.insert(values, 7, nan, axis=1)))
    assert np.isnan(found[:, 7]).all()
    assert np.allclose(np.delete(found, 7, axis=1), method(None, rows_of(values)), atol=1e-3)


@both
def test_one_shared_column_is_enough_however_wide_the_table(method):
    values = factors(30, 1200)
    values[0, np.arange(1200) != 601] = nan
    assert not np.isnan(method(None, rows_of(values))).any()


@both
def test_a_rare_column_reaches_every_row_of_a_large_window(method):
    values = factors(4500, 4)
    values[np.arange(4500) != 1234, 0] = nan
    assert (method(None, rows_of(values))[:, 0] == np.float32(values[1234, 0])).all()


@both
def test_indicators_are_filled(method):
    state = np.arange(200) % 2
    truth = np.c_[state, 1 - state, factors(200, 6) + 4 * state[:, None]]
    values = truth.copy()
    values[:20, :2] = nan
    found = method(None, rows_of(values, (indicator("a", "off"), indicator("a", "on"), *"bcdefg")))[:20, :2]
    assert np.array_equal(found.round(), truth[:20, :2]) and found.min() >= 0 and found.max() <= 1


@both
def test_earlier_windows_lend_by_column_name_through_a_long_outage(method):
    truth = factors(12 * 300, 6, rank=1).reshape(12, 300, 6)
    donors = learn(None, rows_of(truth[0], tuple("abcdef")))
    for window in truth[1:-1]:
        donors = learn(donors, rows_of(window[:, 2:], tuple("cdef")))
    values = truth[-1, :, 1:].copy()
    values[:, 0] = nan
    assert error(method(donors, rows_of(values, tuple("bcdef")))[:, 0], truth[-1, :, 1]) < 0.6 * truth[-1, :, 1].std()


@pytest.mark.parametrize("width", [3, 5000])
def test_donors_are_bounded_even_if_the_columns_keep_changing(width):
    donors, values = None, factors(300, width)
    for window in range(12):
        donors = learn(donors, rows_of(values, tuple(f"{window // 2}_{column:04}" for column in range(width))))
        assert len(pack(donors)) < 5e6


def test_lending_to_all_columns_at_once_gives_the_means_of_lending_hole_by_hole():
    values = holed(factors(200, 20), 0.3).astype(np.float32)
    values[::50, 3] = 1e9
    pool, at_once, singly = neighbours.donor_pool(values, subspaces=1), values[None].copy(), np.stack([values] * 4)
    neighbours.borrow(pool, at_once)
    neighbours.borrow(pool, singly)
    assert at_once[0] == pytest.approx(singly[0], abs=1e-5)
