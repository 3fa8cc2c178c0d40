"""When windows close. Times are in seconds here; windows are a minute long, and the lateness is half that."""

import numpy as np
import pyarrow as pa
import pytest

from sihd.transforms.live.frontier import Frontier, sight
from sihd.transforms.stages.block import KEYS, Block
from sihd.transforms.stages.codec import pack, unpack

S, YEAR, NOW = 1_000_000, 365 * 86400, 10 * 365 * 86400


class Stream:
    def __init__(self, lanes=("a",)):
        self.frontier, self.lanes = Frontier(60 * S, 30 * S, 20 * S), lanes
        self.late, self.strays, self.now = [], [], NOW

    def send(self, *messages, lane="a", quiet=()):
        for times in messages:
            times = np.atleast_1d(times)
            self.late += [time for time in times.tolist() if self.until is not None and time // 60 < self.until]
            keys = pa.table([["m"] * len(times)] * 4, schema=KEYS)
            block = Block(keys, (times * S).astype(np.int64), (), np.empty((len(times), 0)), pa.table({}))
            self.frontier.hear(lane, sight([block], ["m"], [int(self.now * S)], 60 * S))
            self._advance({name: 99 * (name in quiet) for name in self.lanes})
        return self

    def live(self, times, offset=0):
        for time in times:
            self.now = NOW + time
            self.send(NOW + time + offset)
        return self

    def silent(self, seconds):
        self._advance(dict.fromkeys(self.lanes, seconds), seconds)
        return self

    def _advance(self, silences, waited=0):
        self.frontier = unpack(pack(self.frontier))
        due = self.frontier.advance({name: silence * S for name, silence in silences.items()}, (self.now + waited) * S)
        self.strays += due.strays

    @property
    def until(self):
        return self.frontier.until


def test_a_window_closes_once_the_stream_is_the_lateness_past_its_end():
    stream = Stream().send(*range(90))
    assert stream.until is None
    assert stream.send(90).until == 1
    assert stream.send(59, 60).late == [59]


@pytest.mark.parametrize("seed", range(10))
def test_no_row_within_the_lateness_is_late(seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.choice([1, 5, 400, 90_000], 400, p=[0.6, 0.37, 0.02, 0.01]))
    order = np.argsort(times + rng.uniform(0, 30, len(times)))
    stream = Stream().send(*np.split(times[order], np.unique(rng.integers(1, len(times), 150))))
    assert not stream.late and stream.until > times[200] // 60
    assert stream.silent(20).until == times[-1] // 60 + 1 and not stream.strays


@pytest.mark.parametrize("place", [0, 1, 100, 300])
@pytest.mark.parametrize("stray", [YEAR, -YEAR])
def test_one_stray_date_makes_nobody_late(place, stray):
    times = list(range(300))
    stream = Stream().send(*times[:place], stray, *times[place:]).silent(20)
    assert set(stream.late) <= {-YEAR} and stream.until == 5
    assert stream.strays == ([YEAR // 60] if stray > 0 else [])


def test_a_stray_is_not_kept_while_the_stream_goes_on():
    stream = Stream().send(*range(50), [YEAR] * 20, *range(50, 900, 5))
    assert stream.strays == [YEAR // 60] and not stream.late and len(stream.frontier.waiting) <= 2


def test_a_source_with_a_fast_clock_does_not_hurry_the_others():
    stream = Stream()
    for time in range(0, 600, 5):
        stream.live([time, time + 1, time + 2]).live([time + 3], offset=100)
    assert not stream.late and stream.until == NOW // 60 + 9


def test_a_replay_may_leap_by_a_year():
    stream = Stream().send(range(100), range(100, 200), range(YEAR, YEAR + 100)).silent(20)
    assert stream.until == YEAR // 60 + 2 and not stream.strays


@pytest.mark.parametrize("offset", [0, -7200, 7200])
def test_a_slow_live_stream_keeps_its_window_open_until_the_clock_passes_it(offset):
    stream = Stream().live(range(10), offset)
    assert stream.silent(40).until is None
    assert not stream.live([50], offset).late
    assert stream.silent(39).until is None
    assert stream.silent(40).until == (NOW + offset) // 60 + 1


def test_a_backlog_waits_for_its_slowest_partition_but_not_for_a_quiet_one():
    stream = Stream("abc").send(*range(0, 600, 3)).send(*range(1, 200, 3), lane="b")
    assert stream.until is None
    assert stream.send(200, lane="b", quiet="c").until == 2
    assert not stream.send(*range(201, 600, 3), lane="b", quiet="c").late and stream.until == 9


def test_a_partition_that_holds_only_a_wrong_clock_closes_nothing_of_next_year():
    stream = Stream("abc").send(range(100)).send(range(100), lane="b")
    stream.send(range(YEAR, YEAR + 200), lane="c", quiet="ab")
    assert stream.until == 2
