"""The live stream on one machine, with this file as its broker and its clock."""

import math
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from messaging import BAD, FLEET_OPTIONS, WINDOW_TABLES, as_arrow, as_json, from_files, pieces, unruly
from support import KEYS, files, read, sihd, small_fleet

from sihd.pipelines.ledger import Ledger
from sihd.pipelines.stream import Committer, open_stream
from sihd.runners.live import LiveOptions
from sihd.runners.pubsub import journal
from sihd.runners.pubsub.follower import Follower
from sihd.runners.pubsub.listening import Listening
from sihd.transforms.reading.messages import Message
from sihd.transforms.stages.folder import Folder
from sihd.transforms.stages.settings import Settings

NOW, MINUTE = 1_800_000_000_000_000, 60_000_000


def published(datas):
    return [Message(data, f"m{index}", NOW + index) for index, data in enumerate(datas)]


def start(out, budget=1 << 26, **options):
    settings = Settings.of(**FLEET_OPTIONS | {"window": "10m", "allowed_lateness": "5m"} | options)
    ledger = Ledger(str(out))
    task = open_stream(ledger, "subscription", settings, LiveOptions())
    return Follower(task, ledger.spans[0].journal, Committer(ledger), budget)


def settle(follower, silence=0):
    while follower.advance(math.inf, silence, NOW + 10 * MINUTE + silence):
        pass


class Crash(BaseException):
    pass


@pytest.mark.parametrize(("window", "lives"), [("10m", (3, 5, 7, 11, 13, 17, 40)), ("200rows", (9, 12, 30))])
def test_a_crash_at_any_write_loses_and_repeats_nothing(tmp_path, monkeypatch, window, lives):
    table, out, write = small_fleet(), tmp_path / "out", Folder.write
    expected = from_files(table, tmp_path, *KEYS, "--window", window)
    messages = unruly(table, 300) if window == "10m" else [*BAD, *map(as_json, pieces(table))]
    unacknowledged, crashes = published(messages), 0

    def mortal(*args, **options):
        write(*args, **options)
        if next(writes) == lives[crashes % len(lives)]:
            raise Crash

    monkeypatch.setattr(Folder, "write", mortal)
    for crashes in count():  # noqa: B007
        writes, seen = count(1), files(out, ["assignments"])
        try:
            follower = start(out, window=window)
            while unacknowledged:
                follower.store(unacknowledged[:9])
                settle(follower)
                del unacknowledged[:9]
            settle(follower, MINUTE)
            break
        except (Crash, RuntimeError) as error:  # Beam wraps it
            assert "Crash" in repr(error)
        assert seen.items() <= files(out, ["assignments"]).items()
    assert crashes >= 5
    assert files(out, WINDOW_TABLES) == expected
    assert len(read(out, "rejected")) == Ledger(str(out)).spans[0].counts["rejected"] == len(BAD)


def test_a_stream_that_a_release_left_with_open_windows_goes_on(tmp_path):
    """It had stored the first six messages."""
    stored, out = Path(__file__).parents[1] / "fixtures/format-1", tmp_path / "stream"
    shutil.unpack_archive(stored / "stream.tar.xz", tmp_path, filter="data")
    table, before, follower = pq.read_table(stored / "readings.parquet"), files(out, WINDOW_TABLES), start(out)
    assert follower.waiting >= 100
    messages = published(as_arrow(table[row : row + 40]) for row in range(0, len(table), 40))
    assert follower.store(messages[5:]) == messages[6:]
    settle(follower, MINUTE)
    assert before.items() < files(out, WINDOW_TABLES).items()
    rows = read(out, "assignments")
    assert (len(rows), rows["id"].nunique(), len(read(out, "rejected"))) == (359, 359, 1)


def test_a_backlog_in_any_order_is_whole_and_goes_through_in_slices(tmp_path):
    table, out = small_fleet(), tmp_path / "out"
    messages, follower = published(map(as_arrow, pieces(table))), start(out, budget=100_000)
    listening = Listening(10)
    for batch in np.array_split(np.random.default_rng(0).permutation(messages), 12):
        listening.delivered(min(message.time for message in follower.store(batch)), 600, is_backlog=True)
        listening.passed(0.4)
        assert not follower.advance(listening.settled, 0, NOW)
    settle(follower, MINUTE)
    assert files(out, WINDOW_TABLES) == from_files(table, tmp_path)
    assert follower.position.commits >= 3


def test_after_a_crash_nothing_settles_until_the_messages_in_flight_can_have_come():
    listening = Listening(10)
    listening.doubt()
    for _ in range(100):
        listening.delivered(5, 0, is_backlog=True)
        listening.passed(0.3)
    assert listening.settled == -math.inf and listening.silence == 0
    listening.delivered(1, 0, is_backlog=False)
    assert listening.settled == 1
    listening.passed(0.6)
    assert listening.settled == math.inf


def test_a_redelivery_counts_once_even_after_its_window_and_a_restart(tmp_path):
    table, out = small_fleet(windows=2), tmp_path / "out"
    messages = published([as_json(table[:180]), BAD[0], as_json(table[180:])])
    for _ in range(2):
        follower = start(out, id_column=None, ignore_columns="id,mode")
        follower.store(messages + messages)
        settle(follower, MINUTE)
    assert len(read(out, "assignments")) == len(table) and len(read(out, "rejected")) == 1


def test_late_and_early_rows_are_refused_with_their_reasons(tmp_path):
    table, out = small_fleet(windows=2), tmp_path / "out"
    follower = start(out)
    future = b'{"id": 1, "device": "a", "at": "2099-01-01T00:00:00Z", "x": 1}'
    for message in published([future, as_json(table), as_json(table[:1])]):
        follower.store([message])
        settle(follower)
    follower.finish()
    assert sorted(reason.partition(":")[0] for reason in read(out, "rejected").reason) == ["early", "late"]
    assert len(read(out, "assignments")) == follower.waiting == 180


def test_without_a_time_column_windows_are_counted_as_rows_come(tmp_path):
    table, out = small_fleet(windows=2), tmp_path / "out"
    follower = start(out, time_column=(), ignore_columns="at,mode", window="100rows")
    follower.store(published(map(as_json, pieces(table))))
    settle(follower)
    assert len(read(out, "assignments")) == 300
    settle(follower, MINUTE)
    assigned = read(out, "assignments")
    assert len(assigned) == 360 and (assigned.window == assigned.id.astype(int) // 100).all()


def test_a_long_window_of_small_messages_leaves_few_files(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_MOST_SMALL", 10)
    table, out = small_fleet(windows=1), tmp_path / "out"
    follower = start(out)
    for message in published(as_arrow(table[row : row + 3]) for row in range(0, len(table), 3)):
        follower.store([message])
        settle(follower)
        assert len(list(out.glob("_sihd/journal/*"))) <= 13
    settle(follower, MINUTE)
    assert files(out, WINDOW_TABLES) == from_files(table, tmp_path)


def test_a_reader_of_a_live_folder_can_load_the_state_that_it_found(tmp_path):
    table, out = small_fleet(windows=3), tmp_path / "out"
    follower, (first, rest) = start(out), published([as_arrow(table[:360]), as_arrow(table[360:])])
    follower.store([first])
    settle(follower)
    found = Ledger.existing(str(out)).latest().stored(str(out))
    follower.store([rest])
    settle(follower, MINUTE)
    assert {stored.load().window for stored in found} == {follower.position.window - 3}
    assert sihd("report", out).code == 0
