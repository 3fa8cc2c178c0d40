"""When windows close. Times are in seconds here; windows are a minute long, and the lateness is half that."""

import numpy as np
import pyarrow as pa
import pytest

from sihd.transforms.rows.block import KEYS, Block
from sihd.transforms.rows.grid import Grid
from sihd.transforms.state.codec import pack, unpack
from sihd.transforms.streaming.time_summary import summarise_times
from sihd.transforms.streaming.watermark import Watermark

S, HOUR, YEAR, NOW = 1_000_000, 3600, 365 * 86400, 10 * 365 * 86400
FIRST = NOW // 60
LIVE_OR_REPLAYED = pytest.mark.parametrize("age", [0, 3 * YEAR], ids=["live", "replayed"])


class Stream:
    """It is saved and loaded at every step, as by a restart."""

    def __init__(self):
        self.watermark, self.late, self.now = Watermark(Grid(60 * S), 30 * S, 20 * S), [], NOW

    def send(self, *messages, source="a"):
        for times in messages:
            self.hear([(self.now, source, time) for time in np.atleast_1d(times).tolist()])
            self.silent(0)
        return self

    def hear(self, rows):
        """Each is its publication, its source and its time."""
        published, sources, times = zip(*rows, strict=True)
        self.late += [time for time in times if self.until is not None and time // 60 < self.until]
        keys = pa.table([list(map(str, published)) if n == "origin" else sources for n in KEYS.names], schema=KEYS)
        block = Block(keys, np.array(times, np.int64) * S, (), np.empty((len(times), 0)), pa.table({}))
        summary = summarise_times([block], {str(at): at * S for at in published}, Grid(60 * S), 30 * S)
        self.watermark.hear([summary])
        return summary

    def live(self, seconds, every=5, **offsets):
        """Each source sends its own clock's time."""
        for _ in range(seconds // every):
            for source, offset in offsets.items():
                self.send(self.now + offset, source=source)
            self.silent(every)
        return self

    def silent(self, seconds, unheard=None):
        self.now += seconds
        self.watermark = unpack(pack(self.watermark))
        self.watermark.wait(seconds * S, unheard)
        self.watermark.advance(self.now * S)
        return self

    @property
    def until(self):
        return self.watermark.until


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
    assert stream.watermark.finish() == () and stream.until == times[-1] // 60 + 1


@pytest.mark.parametrize("seed", range(5))
def test_no_clock_makes_another_source_late(seed):
    rng, stream = np.random.default_rng(seed), Stream()
    offsets, periods = rng.choice([0, 0, -900, 2 * HOUR, -2 * HOUR], 5), rng.choice([5, 10, 35], 5)
    for second in range(0, 900, 5):
        for source in np.flatnonzero(second % periods == 0):
            stream.send(stream.now + offsets[source], source=str(source))
        stream.silent(5)
    assert not stream.late and stream.until >= (stream.now + offsets.min() - 30 - 35) // 60


@LIVE_OR_REPLAYED
@pytest.mark.parametrize("flushed", [32, 200])
def test_a_source_that_flushes_rows_from_two_hours_ahead_makes_nobody_late(age, flushed):
    true = dict.fromkeys("abcd", -age)
    stream = Stream().live(120, **true, e=-age)
    stream.send(*range(stream.now - age + 2 * HOUR, stream.now - age + 2 * HOUR + 5 * flushed, 5), source="e")
    stream.silent(25).live(300, **true)
    assert not stream.late and stream.until == (stream.now - age - 35) // 60


def test_a_fast_source_that_is_heard_first_makes_nobody_late():
    stream = Stream().send(*range(NOW + 2 * HOUR, NOW + 3 * HOUR, 30), source="fast").silent(100)
    assert not stream.live(120, a=0).late and stream.until


def test_true_clocks_that_join_a_fast_fleet_are_not_late():
    stream = Stream().live(600, fast=2 * HOUR, faster=3 * HOUR)
    assert "ahead of this machine's clock" in stream.watermark.holdup()
    assert not stream.live(300, fast=2 * HOUR, a=0).late and stream.until == (stream.now - 35) // 60
    assert not stream.watermark.holdup()


def test_without_a_source_column_a_flush_from_ahead_makes_nobody_late():
    stream = Stream().live(200, a=0)
    stream.send(*range(stream.now + 100, stream.now + 132))
    assert not stream.live(120, a=0).late


@pytest.mark.parametrize("place", [0, 1, 100, 300])
@pytest.mark.parametrize("stray", [YEAR, -YEAR])
def test_one_stray_date_makes_nobody_late(place, stray):
    times = list(range(300))
    stream = Stream().send(*times[:place], stray, *times[place:])
    assert set(stream.late) <= {-YEAR} and stream.until == 4
    assert stream.watermark.finish() == ((YEAR // 60,) if stray > 0 else ()) and stream.until == 5


def test_a_replay_may_leap_by_a_year():
    stream = Stream().send(range(100), range(100, 200), range(YEAR, YEAR + 100))
    assert stream.watermark.finish() == () and stream.until == YEAR // 60 + 2


def test_a_slow_feed_behind_the_clock_loses_nothing_after_a_backlog():
    stream = Stream().send(*range(NOW - 900 - HOUR, NOW - 900, 35))
    assert not stream.live(700, every=35, a=-900).late and stream.until >= (stream.now - 900 - 65) // 60


@pytest.mark.parametrize("offset", [0, -2 * HOUR])
def test_silence_moves_the_time_by_as_much_as_passes(offset):
    stream = Stream().live(30, a=offset)
    assert stream.silent(20).until is None
    assert not stream.live(5, a=offset).late
    assert stream.silent(34).until is None
    assert stream.silent(20).until == FIRST + offset // 60 + 1


def test_a_fast_source_that_falls_silent_has_its_windows_closed_by_the_clock():
    stream = Stream().live(30, a=2 * HOUR)
    assert stream.silent(2 * HOUR + 59).until is None
    assert stream.silent(1).until == FIRST + 121


def test_a_source_that_stops_holds_nobody_back():
    stream = Stream().live(60, a=0, b=0).live(300, a=0)
    assert stream.until == (stream.now - 35) // 60


@pytest.mark.parametrize("unit", [300, HOUR])
def test_coarse_time_stamps_are_not_silence(unit):
    stream = Stream()
    for _ in range(3 * unit // 15):
        stream.send(stream.now // unit * unit, source="coarse").live(15, every=15, a=0)
    assert not stream.late and stream.until > FIRST + unit // 60


def test_a_clock_that_stands_still_is_waited_for_for_an_hour_and_is_never_forgotten():
    stream = Stream()
    for _ in range(2 * HOUR // 10):
        stream.send(NOW, source="stuck").live(10, every=10, a=0)
        assert stream.until is None if stream.now <= NOW + HOUR else "stuck" in stream.watermark.sources
    assert stream.until == (stream.now - 40) // 60


def test_a_row_of_the_same_time_after_a_long_stop_is_no_clock_that_stands_still():
    stream = Stream().send(*range(100))
    stream.now += 2 * HOUR  # in which neither the publisher nor the job ran
    assert not stream.send(99, *range(100, 200)).late


def test_a_source_that_sends_in_bursts_keeps_its_patience():
    stream = Stream()
    for burst in range(5):
        stream.late.clear()  # the first pause is not known to be usual
        stream.send(*range(stream.now - 300, stream.now, 10), source="bursts").live(300, a=0)
        assert burst < 2 or not stream.late
    assert stream.until >= (stream.now - 340) // 60


def test_patience_wears_off_and_is_never_over_an_hour():
    stream = Stream().live(10, a=0).silent(5 * HOUR).live(10, a=0)
    assert stream.silent(HOUR).until == (NOW + 5 * HOUR) // 60 + 1
    stream = Stream().live(10, a=0).silent(100).live(1100, a=0)
    assert stream.silent(90).until == FIRST + 21


def test_a_source_that_pauses_in_a_fast_replay_is_waited_for():
    stream, paused = Stream(), range(10, 50)
    for second in range(60):
        stream.send(120 * second, source="a").send(120 * second, source="b")
        if second not in paused:
            stream.send(*(120 * at for at in (range(10, 51) if second == 50 else [second])), source="c")
        stream.silent(1)
    assert not stream.late and stream.until == 117


@pytest.mark.parametrize("ended", [600, 2 * HOUR])
def test_a_source_that_ended_within_a_backlog_holds_nobody_back(ended):
    stream, times = Stream(), range(NOW - 3 * HOUR, NOW, 10)
    stream.hear([(at, source, at) for at in times for source in "ab" if source == "a" or at < NOW - ended])
    assert stream.silent(0).until >= FIRST - 2


def test_a_source_is_not_silent_beyond_the_messages_that_have_been_read():
    stream = Stream()
    stream.hear([(at, "read", at) for at in range(NOW - 3 * HOUR, NOW, 10)])
    stream.hear([(at, "unread", at) for at in range(NOW - 3 * HOUR, NOW - 2 * HOUR, 10)])
    assert stream.silent(100, unheard=(NOW - 2 * HOUR - 10) * S).until == FIRST - 121


def test_the_last_source_to_come_back_from_an_outage_is_waited_for():
    stream = Stream().live(60, a=0, b=0, c=0)
    stream.now += 2 * HOUR  # in which the job could not listen
    for source in "abc":
        stream.send(*np.arange(NOW + 60, NOW + 2 * HOUR, 60).reshape(-1, 7), source=source).silent(5)
    assert not stream.late and stream.until > FIRST + 100


def test_a_slow_source_that_joins_later_is_late_only_until_it_has_caught_up():
    stream = Stream().live(600, a=0).live(900, a=0, slow=-300)
    assert 0 < len(stream.late) <= 300 / 5 and max(stream.late) < NOW + 600
    assert "'slow'" in stream.watermark.holdup()


def test_a_clock_that_is_years_behind_or_one_old_row_holds_nobody_back():
    stream = Stream().live(300, a=0, b=0, unset=-NOW).send(NOW - 5 * HOUR, source="once").live(300, a=0, b=0)
    assert stream.until == (stream.now - 35) // 60 and not stream.watermark.holdup()


@pytest.mark.parametrize(("behind", "joins"), [(NOW - 1, 0), (NOW - 1, 300), (72 * HOUR, 300)])
def test_one_of_two_sources_that_is_far_behind_and_keeps_sending_holds_nobody_back(behind, joins):
    stream = Stream().live(joins, a=0).live(600, a=0, slow=-behind)
    assert stream.until == (stream.now - 35) // 60 and all(time < NOW for time in stream.late)
    both = stream.hear([(stream.now, "a", stream.now), (stream.now, "slow", stream.now - behind)])
    assert stream.watermark.progress(both) == stream.now * S


def test_a_source_is_forgotten_after_an_hour_of_others_messages():
    assert Stream().live(60, a=0, b=0).live(HOUR + 60, every=10, a=0).watermark.sources == ["a"]
