"""The planning of rounds, on partitions held in lists. These need neither Flink nor Kafka."""

import json
from collections import Counter
from types import SimpleNamespace

import pytest

from sihd.common.errors import SihdError
from sihd.runners.flink import rounds
from sihd.runners.flink.rounds import DELETED, Planner, RangeResult, Round, RoundLog, TopicPosition, read_range
from sihd.transforms.io.folder import Folder
from sihd.transforms.rows.block import Rejects
from sihd.transforms.rows.grid import DAY, SECOND, Grid
from sihd.transforms.rows.windows import Part
from sihd.transforms.settings.job import Settings
from sihd.transforms.state.codec import pack, unpack
from sihd.transforms.streaming.watermark import Watermark

SETTINGS = Settings.of(source_column="device", time_column="at", id_column="id", window="10s", allowed_lateness="2s")
START, NOW, QUIET = 1_700_000_000, 1_800_000_000 * SECOND, 5
FIRST = START // 10


def rows(seconds, partition=0):
    return [
        json.dumps({"id": f"{partition}-{at}", "device": partition, "at": START + at, "x": 1.5}).encode()
        for at in seconds
    ]


def message(offset, data, stamp=NOW):
    return SimpleNamespace(offset=lambda: offset, value=lambda: data, timestamp=lambda: (1, stamp // 1000))


class Job:
    """Takes a second for each round."""

    def __init__(self, folder, partitions, position=None, finish=False):
        position = position or TopicPosition(Watermark(SETTINGS.windows.grid, SETTINGS.lateness, QUIET * SECOND))
        self.planner = Planner(position, RoundLog(Folder(str(folder))), self.look, 1, finish=finish)
        self.partitions, self.is_down, self.now = partitions, False, NOW
        self.open, self.refused, self.most_held = Counter(), [], 0

    def stamp(self, data):
        return NOW

    def look(self):
        if self.is_down:
            raise ConnectionError
        return {number: range(len(messages)) for number, messages in enumerate(self.partitions)}

    def run(self, seconds):
        for _ in range(seconds):
            self.now += SECOND
            if round_ := self.planner.plan(self.now):
                self.planner.absorb([self.read(round_, *extent) for extent in round_.ranges])
            held = sum(count for window, count in self.open.items() if self.until is None or window >= self.until)
            self.most_held = max(self.most_held, held)
        return self

    def read(self, round_, partition, first, stop):
        reading = RangeResult(partition)
        datas = self.partitions[partition][first:stop]
        fetched = [message(offset, data, self.stamp(data)) for offset, data in enumerate(datas, first)]
        for record in read_range(round_, reading, fetched, "topic", SETTINGS):
            if isinstance(record, Part):
                self.open[record.window] += len(record.block)
            elif isinstance(record, Rejects):
                self.refused += record.table.to_pylist()
        return reading

    @property
    def until(self):
        return self.planner.position.watermark.until


class Stamped(Job):
    """Each producer stamps a message by the clock that dates its row."""

    def stamp(self, data):
        return json.loads(data)["at"] * SECOND


@pytest.fixture
def small_rounds(monkeypatch):
    monkeypatch.setattr(rounds, "ROUND_BYTES", 8000)
    monkeypatch.setattr(rounds, "HELD_BYTES", 4000)


def test_an_uneven_backlog_is_read_whole_while_little_is_held(tmp_path, small_rounds):
    """Read at one rate, the sparse partitions would run far ahead. The empty one holds all back at first."""
    partitions = [rows(range(0, 4000, step), number) for number, step in enumerate((1, 3, 3, 10))]
    job = Job(tmp_path, [*partitions, []], finish=True).run(300)
    assert (job.open.total(), job.refused, job.until) == (sum(map(len, partitions)), [], FIRST + 400)
    assert job.most_held < 400


def test_a_source_that_ended_does_not_make_a_long_backlog_pile_up(tmp_path, small_rounds):
    job = Stamped(tmp_path, [rows(range(4000)), rows(range(0, 4000, 2), 1), rows(range(50), 2)]).run(150)
    assert (job.open.total(), job.refused) == (6050, []) and job.most_held < 1000


def test_a_producer_whose_clock_is_slow_is_not_taken_to_have_ended_in_a_backlog(tmp_path):
    partitions = [rows(range(0, 8000, 2)), rows(range(0, 800, 10), 1)]
    assert Stamped(tmp_path / "ended", partitions).run(8 * QUIET).until >= FIRST + 799
    job = Stamped(tmp_path / "slow", partitions).run(10)
    partitions[1] += rows([800], 1)
    assert (job.run(3).refused, job.until) == ([], FIRST + 79)


def test_an_outage_is_not_silence(tmp_path):
    job = Job(tmp_path, [rows(range(15))]).run(3)
    job.is_down = True
    job.run(100 * QUIET)
    job.is_down = False
    job.run(2).partitions[0] += rows(range(15, 20))
    assert job.run(2).until == FIRST + 1
    assert (job.run(QUIET + 2).until, job.refused) == (FIRST + 2, [])


def test_a_partition_that_sends_only_rubbish_holds_nobody_back(tmp_path):
    job = Job(tmp_path, [rows(range(50)), []])
    for _ in range(2 * QUIET):
        job.partitions[1].append(b"rubbish")
        job.run(1)
    assert job.until == FIRST + 5


def test_a_backlog_that_is_sorted_by_source_is_read_whole_before_anything_closes(tmp_path, monkeypatch):
    monkeypatch.setattr(rounds, "ROUND_BYTES", 8000)
    job = Job(tmp_path, [[data for source in range(4) for data in rows(range(300), source)]]).run(20)
    assert (job.open.total(), job.refused) == (1200, []) and job.until >= FIRST + 29


def test_a_pause_and_a_restart_close_no_more_than_the_time_that_passed(tmp_path):
    partitions = [rows(range(101))]
    saved = pack(Job(tmp_path, partitions).run(4).planner.position)
    job = Job(tmp_path, partitions, unpack(saved)).run(QUIET + 2)
    partitions[0] += rows(range(101, 120))
    assert (job.run(3).refused, job.until) == ([], FIRST + 11)


def test_a_new_partition_is_read_from_its_start(tmp_path):
    job = Job(tmp_path, [rows(range(15))]).run(2)
    job.partitions.append(rows(range(12, 30), 1))
    assert job.run(3).open.total() == 33


def test_a_restart_refuses_the_same_rows_though_they_are_no_longer_late(tmp_path):
    partitions = [rows(range(20))]
    first = Job(tmp_path, partitions).run(1)
    saved = pack(first.planner.position)
    first.run(2 * QUIET)
    partitions[0] += rows([19.5])
    assert len(first.run(1).refused) == 1
    assert Job(tmp_path, partitions, unpack(saved)).run(2 * QUIET).refused == first.refused
    assert Job(tmp_path / "no round log", partitions, unpack(saved)).run(2 * QUIET).refused == []


def test_the_round_log_does_not_grow_and_refuses_what_it_has_forgotten(tmp_path, small_rounds, monkeypatch):
    monkeypatch.setattr(rounds, "LOGGED_ROUNDS", 4)
    partitions = [rows(range(2000))]
    assert Job(tmp_path, partitions).run(10).planner.position.rounds == 10
    assert len(Folder(str(tmp_path)).list()) == 4
    with pytest.raises(SihdError, match="later --savepoint"):
        Job(tmp_path, partitions).run(1)


def test_deleted_offsets_are_a_reject_and_a_tombstone_is_a_delete():
    found = read_range(Round(0, NOW, None, (), ()), RangeResult(3), [range(5, 9), message(9, None)], "topic", SETTINGS)
    rejects, receipt = found
    assert rejects.table["origin"].to_pylist() == ["topic/3@5-8"]
    assert (rejects.table["reason"][0].as_py(), receipt.counts) == (DELETED, {"rows_in": 1, "deletes": 1})


def test_a_position_is_refused_by_a_job_whose_windows_lie_elsewhere():
    released, local = (TopicPosition(Watermark(Grid(DAY, zone), 0, 1)) for zone in (None, "Europe/Berlin"))
    assert released.under(released).watermark.grid == Grid(DAY)
    with pytest.raises(SihdError, match="--window_zone epoch"):
        released.under(local)
