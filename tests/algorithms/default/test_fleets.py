"""The default algorithm on fleets whose sources are of several kinds, and each lie a little off their kind."""

import numpy as np
import pytest
from streams_in_memory import agreement, rows_of, run_of

from sihd.algorithms import sample
from sihd.algorithms.columns import indicator
from sihd.algorithms.numeric.threads import one_blas_thread

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class Fleet:
    """A source keeps to its kind's cluster, except that every third spends half of its time in the next one."""

    def __init__(self, kinds, rows, columns=40, offset=0.3, cycle=0.0, seed=0):
        self.rng, self.kinds, self.rows = np.random.default_rng(seed), np.array(kinds), rows
        shape = (self.kinds.max() + 1, columns)
        self.centres = self.rng.normal(0, 4, shape) * (self.rng.random(shape) < 0.5)
        self.offsets = self.rng.normal(0, offset, (len(kinds), columns))
        self.cycle = np.outer(np.sin(np.arange(rows) / rows * 2 * np.pi), self.rng.uniform(0, cycle, columns))

    def window(self):
        for source, kind in enumerate(self.kinds):
            classes = np.full(self.rows, kind)
            classes[self.rows // 2 :] = (kind + (source % 3 == 0)) % len(self.centres)
            values = self.rng.normal(self.centres[classes] + self.offsets[source] + self.cycle)
            yield np.where(self.rng.random(values.shape) < 0.05, np.nan, values), classes


def assert_followed(fleet, clusters=None, windows=3, widen=lambda values, *_: (values, None)):
    """One number for each class through all windows, and no event after the first."""
    in_memory, found, classes = run_of("sihd", clusters), [], []
    for window in range(windows):
        parts = []
        for source, (values, own) in enumerate(fleet.window()):
            values, columns = widen(values, source, window)
            parts.append(rows_of(values, window, str(source), columns))
            classes.append(own)
        with one_blas_thread():
            found += in_memory.advance(parts)
        assert len(in_memory.stream.latest.numbers) == len(fleet.centres)
        assert window == 0 or {event.kind for event in in_memory.stream.latest.events} <= {"drifted"}
    assert agreement(np.concatenate(classes), np.concatenate(found)) > 0.98


@pytest.mark.parametrize("clusters", [None, 4])
@pytest.mark.parametrize(("rows", "offset"), [(10, 1.0), (60, 0.3), (60, 1.0), (300, 0.5)])
def test_kinds_of_source_are_the_clusters(rows, offset, clusters):
    assert_followed(Fleet(np.arange(24) // 2 % 4, rows, offset=offset), clusters)


def test_a_daily_cycle_that_all_share_does_not_hide_the_kinds():
    assert_followed(Fleet(np.arange(16) // 4, 240, cycle=2.5), 4)


def test_slight_offsets_alone_make_no_clusters():
    assert_followed(Fleet([0] * 30, 60, columns=200, offset=0.5))


def test_sources_that_are_all_far_apart_stay_apart():
    fleet = Fleet(np.arange(14), 60, offset=0)
    fleet.window = lambda: (
        (fleet.rng.normal(np.tile(c, (60, 1))), np.full(60, k)) for k, c in enumerate(fleet.centres)
    )
    assert_followed(fleet)


def test_a_meter_and_a_sources_tags_do_not_split_a_kind():
    names = (*(f"a{index:02}" for index in range(40)), "meter", *(indicator("region", name) for name in "xyz"))

    def widen(values, source, window):
        meter = 1e4 * (source * 7 % 24) ** 2 + np.arange(10) + 10 * window
        return np.column_stack((values, meter, np.tile(np.eye(3)[source % 3], (10, 1)))), names

    assert_followed(Fleet(np.arange(24) // 2 % 4, 10), widen=widen)


def test_a_column_of_names_does_not_split_a_cluster():
    fleet = Fleet(np.arange(24) % 3, 30, columns=8, offset=0)
    parts, classes = zip(*fleet.window(), strict=True)
    names = (*"abcdefgh", *(indicator("name", f"{index:02}") for index in range(24)))
    values = np.column_stack((np.vstack(parts), np.repeat(np.eye(24), 30, axis=0)))
    found = run_of("sihd").advance([rows_of(values, columns=names)])[0]
    assert agreement(np.concatenate(classes), found) > 0.98


@pytest.mark.parametrize("kinds", [[0] * 76 + [1] * 4, list(range(8)) * 10], ids=["rare", "many"])
def test_kinds_beyond_the_whole_summaries_are_found(kinds, monkeypatch):
    merge, sizes = sample.Sample.merge, []

    def merge_few(samples):
        merged = merge(samples, 1 << 20)
        sizes.append(sum(len(summary.size) > 8 for summary in merged.summaries))
        return merged

    monkeypatch.setattr(sample.Sample, "merge", merge_few)
    fleet = Fleet(kinds, 400, columns=60)
    window = fleet.window
    fleet.window = lambda: ((values[:200], classes[:200]) for values, classes in window())
    assert_followed(fleet, windows=4)
    assert max(sizes) < 16


@pytest.mark.parametrize("clusters", [None, 2])
def test_aligning_does_not_join_two_noisy_modes_that_most_sources_have_only_one_of(clusters):
    rng, classes = np.random.default_rng(0), np.repeat([0, 1, 0, 1], [150, 150, 300, 300])
    source = np.repeat([0, 1, 2], 300)
    values = rng.normal(size=(900, 20)) + rng.normal(0, 0.45, (3, 20))[source]
    values[:, 0] += 14 * classes
    order = np.lexsort((rng.random(900), source))
    parts = [rows_of(part, 0, str(index)) for index, part in enumerate(np.split(values[order], 3))]
    assert agreement(classes[order], np.concatenate(run_of("sihd", clusters).advance(parts))) > 0.95


def test_rows_that_are_wild_in_every_column_are_noise_however_many_pile_up():
    rng, run = np.random.default_rng(0), run_of("sihd")
    centres = rng.normal(0, 1.5, (4, 100))
    for window in range(3):
        classes = np.where(rng.random(1500) < 0.02, -1, rng.integers(4, size=1500))
        values = np.where(classes[:, None] < 0, rng.uniform(-6, 6, (1500, 100)), rng.normal(centres[classes]))
        (found,) = run.advance([rows_of(values, window)])
    assert len(run.stream.latest.numbers) == 4 and np.mean((found < 0) == (classes < 0)) > 0.998
