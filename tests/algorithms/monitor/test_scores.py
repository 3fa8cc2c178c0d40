"""Scores against a source's past."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from watched_fleet import MINUTE, Watched, names, noise

from sihd.algorithms.base import Rows
from sihd.algorithms.monitor import Monitor
from sihd.algorithms.monitor.distances import measured
from sihd.algorithms.monitor.history import Judged, Policy, UsualHistory
from sihd.algorithms.sample import array_bytes


def related(rows, seed=0):
    """Twelve columns that follow three."""
    return noise(rows, 3, seed) @ noise(3, 12, 99) + 0.3 * noise(rows, 12, seed + 1)


def learnt(values):
    history, rest = UsualHistory.of(names(values.shape[1]), values[:64]), values[64:]
    return history.after(rest, Policy(1, 1000, 1e9, True), Judged.unscored(len(rest)))


def test_the_baseline_has_the_rows_means_and_deviations_despite_holes():
    whole = 1000 + related(3000) * np.arange(1, 13)
    profile = learnt(np.where(noise(3000, seed=5) > 1.3, np.nan, whole)).profile()
    assert np.allclose(profile.mean, whole.mean(0), atol=0.06 * whole.std(0))
    left = np.diag(np.linalg.inv(np.cov(whole.T) + 0.01 * np.diag(whole.var(0)))) ** -0.5
    assert np.allclose(profile.deviation, left, rtol=0.2)


def test_a_hole_is_put_at_its_conditional_mean():
    history, rows = learnt(related(2000)), related(50, seed=7)
    holed = np.where(np.arange(12) == 4, np.nan, rows)
    found, _ = measured(history.baseline, history.units(holed, 12), np.zeros((2, 12), np.float32))
    past, others = related(2000), np.arange(12) != 4
    expected = rows[:, others] @ np.linalg.lstsq(past[:, others], past[:, 4], rcond=None)[0]
    assert np.allclose(history.units.origin[4] + history.units.unit[4] * found.filled[:, 4], expected, atol=0.15)


def test_a_fault_stays_unusual_while_it_lasts_and_names_its_column():
    values = noise(1200)
    values[300:1100, 5] += 7
    run = Watched({"a": values})
    early, late, after = (np.median(run.scores["a"][rows]) for rows in np.s_[320:420, 1000:1100, 1160:])
    assert late > 0.5 > after and abs(late - early) < 0.05
    assert {run.named["a"][row][0] for row in range(1000, 1100)} == {"x005"}


def test_a_broken_relation_is_unusual_though_each_cell_is_ordinary():
    values = related(1000)
    values[800:900, 2] = np.random.default_rng(0).permutation(values[:100, 2])
    scores = Watched({"a": values}).scores["a"]
    assert roc_auc_score(np.arange(400, 900) >= 800, scores[400:900]) > 0.9  # by chance some cells still fit


@pytest.mark.parametrize("usual_after", [(300, True), (300 * MINUTE, False)])
def test_a_lasting_change_becomes_usual_after_the_stated_time(usual_after):
    values = noise(1500)
    values[600:, 0] += 50
    run = Watched({"a": values}, monitor=Monitor(usual_after=usual_after))
    assert run.scores["a"][610:890].min() > 0.5 > run.scores["a"][950:].max()
    (_, _, opened), (_, _, closed) = run.story()
    assert opened == 600 and 890 <= closed <= 910 and run.alerts[-1].ending == "lasted"


def test_a_glitch_does_not_blind_a_column():
    values = noise(1000)
    values[[3, 200, 201, 202], 1] = 1e30
    values[800:850, 1] += 7
    assert np.median(Watched({"a": values}).scores["a"][800:850]) > 0.5


@pytest.mark.parametrize(("level", "unit"), [(1e12, 1), (0, 1e-20), (-5e20, 1e15)])
def test_scores_do_not_depend_on_units(level, unit):
    values = related(400)
    values[300:330, 3] += 6
    plain, moved = (Watched({"a": each}).scores["a"] for each in (values, level + unit * values))
    assert np.allclose(plain, moved, atol=0.01, equal_nan=True)


def test_the_window_sets_neither_scores_nor_alerts():
    values = np.where(noise(700, seed=3) > 1.2, np.nan, related(700))
    values[400:450, 7] += 8
    whole, *cut = (Watched({"a": values}, window, stored=window == 90) for window in (700, 90, 7, 1))
    assert len(whole.story()) == 2
    for run in cut:
        assert np.allclose(run.scores["a"], whole.scores["a"], atol=1e-3, equal_nan=True)
        assert run.story() == whole.story()


def test_with_no_clock_a_first_window_is_only_learnt():
    by_kind = noise(600) + np.repeat([0, 20, -20], 200)[:, None]
    run = Watched({"a": np.vstack([by_kind, by_kind])}, 600, timed=False)
    assert np.isnan(run.scores["a"][:600]).all() and run.scores["a"][600:].max() < 0.5 and not run.alerts


def test_columns_may_come_and_go_and_the_state_stays_bounded():
    monitor, state, sizes, rng = Monitor(usual_after=(100, True)), None, [], np.random.default_rng(0)
    for window in range(40):
        columns = tuple(sorted({*names(70), *(f"own{window // 2}_{place}" for place in range(5))}))
        values = rng.normal(size=(60, len(columns))).astype(np.float32)
        values[:, -1] += 9 * (window == 39)
        state, scores, _ = monitor.watch(
            state, Rows("a", window, columns, values, (60 * window + np.arange(60)) * MINUTE)
        )
        sizes.append(array_bytes(state))
    assert max(sizes[20:]) <= max(sizes[:20])
    assert np.median(scores.score) > 0.5 and scores.columns[scores.named[30, 0]] == "x069"


@pytest.mark.parametrize("values", [np.zeros((300, 3)), noise(300, 1), np.c_[noise(300, 2), np.full(300, np.nan)]])
def test_degenerate_rows_are_ordinary(values):
    run = Watched({"a": values})
    assert run.scores["a"][64:].max() < 0.5 and not run.alerts
