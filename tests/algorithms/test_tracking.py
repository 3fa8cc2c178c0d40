from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from sihd.algorithms.base import Clustering
from sihd.algorithms.columns import align
from sihd.algorithms.tracking import Event, track
from sihd.algorithms.tracking.pairing import cheapest_pairs
from sihd.transforms.state.codec import pack, unpack


def names(width, prefix="x"):
    return tuple(f"{prefix}{column:04}" for column in range(width))


def describe(groups, width, weight=None):
    centre, spread = (
        np.array([moment(rows, axis=0) for rows in groups], np.float32).reshape(-1, width)
        for moment in (np.mean, np.std)
    )
    weight = np.full(centre.shape, 1 / width, np.float32) if weight is None else weight
    return Clustering(names(width), np.array([len(rows) for rows in groups], float), centre, spread, weight)


class Stream:
    """Four Gaussian clusters, a to d, about ten standard deviations apart in each column."""

    def __init__(self, seed, width):
        self.rng, self.width, self.history, self.windows = np.random.default_rng(seed), width, None, 0
        corners = np.array([[0, 0], [16, 0], [0, 16], [16, 16], [34, 8]], float)
        places = corners if width == 2 else self.rng.normal(0, 7, (5, width))
        self.unit = 10 ** self.rng.uniform(-3, 3, width)
        self.centres, self.elsewhere = dict(zip("abcd", places, strict=False)), places[4]
        self.sizes, self.spreads = {}, {}
        self.direction = self.rng.choice([-1, 1], width)
        self.run(6)
        self.first = self.number

    def run(self, windows=1):
        """The events of so many windows, whose clusters come in any order."""
        events = []
        for _ in range(windows):
            order = self.rng.permutation(list(self.centres)).tolist()
            groups = [
                self.unit
                * self.rng.normal(
                    self.centres[name],
                    self.spreads.get(name, 1),
                    (self.rng.poisson(self.sizes.get(name, 200)), self.width),
                )
                for name in order
            ]
            self.history, numbers, found = track(self.history, describe(groups, self.width))
            self.history, self.windows = unpack(pack(self.history)), self.windows + 1
            self.number = dict(zip(order, numbers.tolist(), strict=True))
            events += found
        return events


@pytest.fixture(params=[(seed, width) for seed in range(2) for width in (2, 10, 150)], ids=str)
def stream(request):
    return Stream(*request.param)


def test_the_first_clusters_are_born_and_numbered_from_zero():
    _, numbers, events = track(None, describe([np.eye(3), np.eye(3) + 9], 3))
    assert numbers.tolist() == [0, 1] and numbers.dtype == np.int64
    assert events == (Event(0, "born"), Event(1, "born"))


def test_a_steady_stream_reports_nothing(stream):
    stream.sizes["d"] = 25
    assert stream.run(100) == []
    assert stream.number == stream.first


def test_sudden_drift(stream):
    stream.centres["a"] = stream.centres["a"] + 2 * stream.direction
    assert stream.run() == [Event(stream.first["a"], "drifted")]
    assert stream.run(10) == []
    assert stream.number == stream.first


def test_drift_in_one_column(stream):
    stream.centres["a"] = stream.centres["a"] + 2.5 * (np.arange(stream.width) == 1)
    assert stream.run(2) == [Event(stream.first["a"], "drifted")]


def test_a_change_of_spread_is_drift(stream):
    stream.spreads["b"] = 2.5
    assert stream.run(2) == [Event(stream.first["b"], "drifted")]


def test_incremental_drift(stream):
    events = []
    for _ in range(12):
        stream.centres["a"] = stream.centres["a"] - 0.6 * np.abs(stream.direction)
        events.append(stream.run())
    assert events[0] + events[1]
    assert {event for window in events for event in window} == {Event(stream.first["a"], "drifted")}


def test_a_very_slow_drift_adds_up(stream):
    events = []
    for _ in range(60):
        stream.centres["a"] = stream.centres["a"] + 0.02 * stream.direction
        events += stream.run()
    assert set(events) == {Event(stream.first["a"], "drifted")}


def test_every_cluster_drifts_at_once(stream):
    stream.centres = {name: centre + 1.5 * stream.direction for name, centre in stream.centres.items()}
    assert set(stream.run()) == {Event(number, "drifted") for number in range(4)}
    assert stream.number == stream.first


def test_gradual_drift(stream):
    stream.centres["e"], events = stream.elsewhere, []
    for rows in (40, 80, 120, 160):
        stream.sizes = {"a": 200 - rows, "e": rows}
        events.append(stream.run())
    del stream.centres["a"]
    assert [*events, stream.run()] == [[Event(4, "born")], [], [], [], [Event(stream.first["a"], "ended")]]


def test_recurring_drift_and_no_number_is_reused(stream):
    home = stream.centres.pop("a")
    stream.centres["e"] = stream.elsewhere
    assert stream.run(30) == [Event(4, "born"), Event(stream.first["a"], "ended")]
    del stream.centres["e"]
    stream.centres["a"] = home
    assert stream.run(3) == [Event(stream.first["a"], "returned"), Event(4, "ended")]
    assert stream.number == stream.first


@pytest.mark.parametrize("offsets", [(-2.5, 2.5), (0, 3)], ids=["apart", "peeling"])
def test_split_merge_and_split_again(stream, offsets):
    parent, home = stream.first["a"], stream.centres["a"]
    halves = {name: home - offset * np.abs(stream.direction) for name, offset in zip("ae", offsets, strict=True)}
    for arrival in ("born", "returned"):
        stream.centres, stream.sizes = stream.centres | halves, {"a": 120, "e": 80}
        assert set(stream.run(4)) == {Event(parent, "split", (4,)), Event(4, arrival, (parent,))}
        del stream.centres["e"]
        stream.centres["a"], stream.sizes = home, {}
        events = stream.run(4)
        survivor = stream.number["a"]
        (absorbed,) = {parent, 4} - {survivor}
        assert set(events) == {Event(survivor, "merged", (absorbed,)), Event(absorbed, "ended", (survivor,))}
        if survivor != parent:
            break


def test_a_twin_from_a_passing_split_does_not_take_over(stream):
    stream.run(20)
    for _ in range(8):
        stream.centres["twin"] = stream.centres["a"]
        stream.run()
        del stream.centres["twin"]
        stream.run()
        assert stream.number == stream.first


def test_a_cluster_that_took_in_strays_for_one_window_keeps_its_number():
    rng, history, seen = np.random.default_rng(0), None, []
    held = np.kron(np.eye(3), np.ones(10)).astype(bool)
    for window in range(14):
        groups = [np.where(own, rng.normal(1.5, 0.2, (60, 30)), rng.normal(size=(60, 30))) for own in held]
        if window == 10:
            groups[0] = np.vstack((groups[0], rng.uniform(-5, 5, (20, 30))))
        history, numbers, _ = track(history, describe(groups, 30, held / np.float32(10)))
        seen.append(numbers.tolist())
    assert seen == [[0, 1, 2]] * 14


def test_subspace_clusters_are_told_apart_by_their_spreads():
    rng, history, seen = np.random.default_rng(0), None, []
    for subspaces in [(0, 1, 2)] * 3 + [(2, 1, 3), (0, 3, 2)]:
        groups, weight = rng.random((3, 300, 100)), np.zeros((3, 100), np.float32)
        for cluster, subspace in enumerate(subspaces):
            groups[cluster, :, 5 * subspace : 5 * subspace + 5] = rng.normal(0.5, 0.02, (300, 5))
            weight[cluster, 5 * subspace : 5 * subspace + 5] = 0.2
        history, numbers, _ = track(history, describe(groups, 100, weight))
        seen.append(tuple(numbers))
    assert seen == [(0, 1, 2)] * 3 + [(2, 1, 3), (0, 3, 2)]


def test_numbers_hold_when_each_window_has_other_sources():
    rng, history, events = np.random.default_rng(0), None, []
    centres, vigour = rng.normal(0, 0.6, (5, 200)), rng.normal(0, 0.8, 200)
    for window in range(40):
        moved = (
            centres + rng.normal(0, 0.25, centres.shape) + rng.normal(size=(5, 1)) * vigour * min(0.15 * window, 0.9)
        )
        history, numbers, found = track(history, describe(rng.normal(moved[:, None], 1, (5, 100, 200)), 200))
        assert numbers.tolist() == [0, 1, 2, 3, 4], window
        events += found
    assert len(events) <= 5 + 4


def test_columns_come_and_go():
    rng, history, events = np.random.default_rng(0), None, []
    centres = rng.normal(0, 5, (3, 1, 12))
    for kept in [slice(0, 8), slice(4, 12), slice(0, 3), slice(9, 12), slice(0, 12)]:
        full = describe(rng.normal(centres, 1, (3, 200, 12)), 12)
        columns = full.columns[kept]
        parts = {name: align(getattr(full, name), full.columns, columns) for name in ("centre", "spread", "weight")}
        history, numbers, found = track(history, replace(full, columns=columns, **parts))
        assert numbers.tolist() == [0, 1, 2]
        events += found
    assert len(events) == 3
    assert track(history, replace(full, columns=names(12, "y")))[1].tolist() == [3, 4, 5]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["none", "no columns", "one row", "spike", "unknown"])
def test_a_degenerate_window_spoils_nothing(stream, kind):
    groups = [stream.unit * stream.rng.normal(centre, 1, (200, stream.width)) for centre in stream.centres.values()]
    if kind == "spike":
        groups[0][0, 0] = 1e30
    if kind == "unknown":
        groups[0][:, 0] = np.nan
    odd = describe({"none": [], "no columns": [], "one row": [groups[0][:1]]}.get(kind, groups), stream.width)
    if kind == "no columns":
        odd = Clustering((), np.empty(0), *np.empty((3, 0, 0), np.float32))
    stream.history, numbers, events = track(stream.history, odd)
    assert numbers.tolist() == [stream.first[name] for name in "abcd"][: len(numbers)]
    assert [*events, *stream.run(5)] == []
    assert stream.number == stream.first


@pytest.mark.filterwarnings("error")
def test_clusters_of_identical_rows():
    clustering, history = describe([np.zeros((50, 3)), np.ones((50, 3)) * [1, 0, 1e30]], 3), None
    for window in range(3):
        history, numbers, events = track(history, clustering)
        assert numbers.tolist() == [0, 1] and len(events) == (0 if window else 2)


def test_history_is_bounded_and_forgets_passers_by_first():
    rng, history, width = np.random.default_rng(0), None, 5000
    regulars = rng.normal(0, 9, (5, width))
    for window in range(14):
        centre = rng.normal(0, 9, (45, width)).astype(np.float32)
        if window < 6 or window == 13:
            centre[:5] = regulars
        ones = np.ones_like(centre)
        history, numbers, _ = track(history, Clustering(names(width), np.full(45, 99.0), centre, ones, ones / width))
        assert len(pack(history)) < 32e6
    assert numbers[:5].tolist() == [0, 1, 2, 3, 4] and numbers[5:].min() > 500


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (4, 4), (5, 2), (2, 5)])
def test_pairing_is_the_cheapest_of_all(shape):
    rng, (rows, columns) = np.random.default_rng(0), shape
    for _ in range(10):
        cost = np.where(rng.random(shape) < 0.2, np.inf, rng.random(shape).round(1))
        totals = {
            way: sum(0.45 if column < 0 else cost[row, column] for row, column in enumerate(way))
            for way in permutations([*range(columns), *[-1] * rows], rows)
        }
        assert totals[tuple(cheapest_pairs(cost, alone=0.45))] == pytest.approx(min(totals.values()))


def test_a_tie_in_pairing_goes_to_the_first():
    assert cheapest_pairs(np.zeros((1, 3)), alone=0).tolist() == [0]
    assert cheapest_pairs(np.zeros((3, 2)), alone=1).tolist() == [0, 1, -1]
