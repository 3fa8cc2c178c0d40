"""Rows in, events out: the default algorithm and the tracker on streams with planted changes."""

import numpy as np
import pytest
from streams_in_memory import rows_of, run_of

from sihd.algorithms.numeric.threads import one_blas_thread

COLUMNS = 24
CHANGE = 6
A, B, C, D = np.random.default_rng(0).normal(0, 4, (4, COLUMNS))
NUDGE = np.resize([3.0, 0, 0], COLUMNS)


def changes(scene, windows, clusters=None):
    """The (window, kind, cluster) of each event after the first window. `scene(window)` gives centres and shares."""
    in_memory, rng, events = run_of("sihd", clusters), np.random.default_rng(1), []
    with one_blas_thread():
        for window in range(windows):
            centres, shares = scene(window)
            values = np.array(centres)[rng.choice(len(shares), 300, p=np.divide(shares, sum(shares)))]
            values = np.where(rng.random(values.shape) < 0.15, np.nan, rng.normal(values))
            in_memory.advance(
                [rows_of(part, window, source) for source, part in zip("ab", np.split(values, 2), strict=True)]
            )
            events += [(window, event.kind, event.cluster) for event in in_memory.stream.latest.events if window]
    return events


@pytest.mark.parametrize("clusters", [None, 3])
def test_a_hundred_steady_windows_report_nothing(clusters):
    assert changes(lambda _: ([A, B, C], [3, 2, 1]), 100, clusters) == []


@pytest.mark.parametrize("clusters", [None, 3])
def test_sudden_drift(clusters):
    events = changes(lambda window: ([A, B, C + NUDGE * (window >= CHANGE)], [5, 3, 2]), 12, clusters)
    # Without a number of clusters, the old place stays in the catalogue as a mode that is not in use.
    assert events in ([(CHANGE + 1, "drifted", 2)], [(CHANGE, "born", 3)] if clusters is None else None)


def test_incremental_drift():
    events = changes(lambda window: ([A, B, C + NUDGE / 4 * np.clip(window - CHANGE + 1, 0, 4)], [5, 3, 2]), 14)
    assert CHANGE <= events[0][0] <= CHANGE + 3
    assert {event[1:] for event in events} == {("drifted", 2)}


def test_gradual_drift():
    def scene(window):
        new = np.clip(window - CHANGE + 1, 0, 4)
        return [A, B, C, D], [10, 6, 4 - new, new]

    assert changes(scene, 14) == [(CHANGE, "born", 3)]


@pytest.mark.parametrize("clusters", [None, 3])
def test_a_mode_that_is_not_in_use_has_not_ended(clusters):
    assert changes(lambda window: ([A, B, C], [5, 3, 2 * (not CHANGE <= window < 10)]), 13, clusters) == []
