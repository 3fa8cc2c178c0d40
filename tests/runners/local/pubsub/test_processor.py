"""The live stream on one machine, with this file as its broker and its clock."""

import json
import math
import shutil
from itertools import count

import numpy as np
import pyarrow.parquet as pq
import pytest
from change_events import envelope
from messaging import (
    BAD,
    FLEET_OPTIONS,
    RESAMPLED_DAYS,
    WINDOW_TABLES,
    as_arrow,
    as_flags,
    as_json,
    from_files,
    over_a_clock_change,
    pieces,
    unruly,
)
from support import (
    FIXTURES,
    KEYS,
    as_released,
    check_incidents,
    files,
    read,
    share_with_old_numbers,
    sihd,
    small_fleet,
    troubled_fleet,
)

from sihd.common.errors import UsageError
from sihd.pipelines.ledger import Ledger
from sihd.pipelines.streams.folder import Committer, open_stream
from sihd.runners.live import LiveOptions
from sihd.runners.local.pubsub import journal
from sihd.runners.local.pubsub.delivery import DeliveryTracker
from sihd.runners.local.pubsub.processor import StreamProcessor
from sihd.transforms.io.folder import Folder
from sihd.transforms.io.readers.messages import Message, decode_messages
from sihd.transforms.rows.grid import SECOND
from sihd.transforms.settings.job import Settings
from sihd.transforms.streaming import arrivals

pytestmark = pytest.mark.long

NOW, MINUTE = 1_800_000_000_000_000, 60_000_000


def published(datas):
    return [Message(data, f"m{index}", NOW + index) for index, data in enumerate(datas)]


def start(out, budget=1 << 26, **options):
    settings = Settings.of(**FLEET_OPTIONS | {"window": "10m", "allowed_lateness": "5m"} | options)
    ledger = Ledger(str(out))
    task = open_stream(ledger, "subscription", settings, LiveOptions())
    return StreamProcessor(task, ledger.spans[0].journal, Committer(ledger), budget)


def settle(processor, silence=0):
    """After a silence it is stopped, as by --stop_when_quiet."""
    while processor.advance(math.inf, 0, NOW + 10 * MINUTE + silence, silence, finish=bool(silence)):
        pass


class Crash(BaseException):
    pass


@pytest.mark.parametrize(("window", "lives"), [("10m", (3, 5, 7, 11, 13, 17, 40)), ("200rows", (9, 12, 30))])
def test_a_crash_at_any_write_loses_and_repeats_nothing(tmp_path, monkeypatch, window, lives):
    table, out, write = troubled_fleet(), tmp_path / "out", Folder.write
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
            processor = start(out, window=window)
            while unacknowledged:
                processor.store(unacknowledged[:9])
                settle(processor)
                del unacknowledged[:9]
            settle(processor, MINUTE)
            break
        except (Crash, RuntimeError) as error:  # Beam wraps it
            assert "Crash" in repr(error)
        assert seen.items() <= files(out, ["assignments"]).items()
    assert crashes >= 5
    assert files(out, WINDOW_TABLES) == expected
    check_incidents(read(out, "alerts"))
    assert Ledger(str(out)).spans[0].counts["alerts_opened"] == (read(out, "alerts")["state"] == "opened").sum()
    assert len(read(out, "rejected")) == Ledger(str(out)).spans[0].counts["rejected"] == len(BAD)


def test_a_delete_is_counted_once_through_a_restart(tmp_path):
    messages = published([json.dumps(envelope("d", {"id": number})).encode() for number in range(3)])
    start(tmp_path).store(messages[:2])
    for _ in range(2):
        (processor := start(tmp_path)).store(messages)
        processor.finish()
    assert Ledger(str(tmp_path)).spans[0].counts == {"rows_in": 0, "deletes": 3}


def test_a_stream_that_a_release_left_with_open_windows_goes_on(tmp_path):
    """It had stored the first six messages."""
    stored, out = FIXTURES / "format-1", tmp_path / "stream"
    shutil.unpack_archive(stored / "stream.tar.xz", tmp_path, filter="data")
    table, before, processor = pq.read_table(stored / "readings.parquet"), files(out, WINDOW_TABLES), start(out)
    assert processor.waiting >= 100
    messages = published(as_arrow(table[row : row + 40]) for row in range(0, len(table), 40))
    assert processor.store(messages[5:]) == messages[6:]
    settle(processor, MINUTE)
    assert as_released(out, before) and "shifts" in read(out, "events") and "together" in read(out, "alerts")
    rows = read(out, "assignments")
    assert (len(rows), rows["id"].nunique(), len(read(out, "rejected"))) == (359, 359, 1)
    assert share_with_old_numbers(rows, stored, rows["window"].min() + 1) > 0.9


def test_local_days_are_resampled_across_messages_and_restarts(tmp_path):
    table, out = over_a_clock_change(small_fleet(windows=4)), tmp_path / "out"
    for messages in np.array_split(published(unruly(table, 300)), 4):
        processor = start(out, budget=30_000, **RESAMPLED_DAYS)
        processor.store(messages)
        settle(processor)
    assert len(files(out, ["assignments"])) > 3  # closed by the watermark
    settle(processor, MINUTE)
    assert files(out, WINDOW_TABLES) == from_files(table, tmp_path, *KEYS, *as_flags(RESAMPLED_DAYS))


def test_a_backlog_in_any_order_is_whole_and_goes_through_in_slices(tmp_path):
    table, out = small_fleet(), tmp_path / "out"
    messages, processor = published(map(as_arrow, pieces(table))), start(out, budget=100_000)
    tracker = DeliveryTracker(10)
    for batch in np.array_split(np.random.default_rng(0).permutation(messages), 12):
        new = processor.store(batch)
        tracker.delivered(new[0].time, new[-1].time, is_backlog=True)
        tracker.passed(0.4)
        assert not processor.advance(tracker.settled, 0, NOW)
    settle(processor, MINUTE)
    assert files(out, WINDOW_TABLES) == from_files(table, tmp_path)
    assert processor.position.commits >= 3


def test_after_a_crash_nothing_settles_until_the_messages_in_flight_can_have_come():
    tracker = DeliveryTracker(10)
    tracker.lost(10)
    assert tracker.passed(21) == 0 and tracker.settled == -math.inf and tracker.silence == 0
    tracker.delivered(1, 1, is_backlog=True)
    assert tracker.passed(11) == 0 and tracker.settled == -math.inf
    assert tracker.passed(2) == 2 and tracker.settled == math.inf


@pytest.mark.parametrize(("held", "longest_wait"), [(0, 12.5), (4, 17), (11, 34)])
@pytest.mark.parametrize("since", [0, 500], ids=["from the start", "in an orderly flow"])
def test_live_messages_settle_no_sooner_than_those_held_back_have_come(held, longest_wait, since):
    tracker, ticks = DeliveryTracker(10), np.arange(1000)
    due = ticks + 10 * held * ((ticks % 4 == 0) & (ticks >= since))
    for tick in ticks:
        if len(came := ticks[due == tick]):
            tracker.delivered(came.min(), came.max(), is_backlog=False)
        tracker.passed(0.1)
        believed = ticks[(due <= tick) & (ticks < tracker.settled)].max(initial=-1)
        assert (due[ticks <= believed] <= tick).all()
    assert (tick - tracker.settled) / 10 <= longest_wait


def test_a_silent_source_keeps_up_while_sparse_messages_wait_to_settle(tmp_path):
    processor, tracker = start(tmp_path, window="1m", allowed_lateness="10s"), DeliveryTracker(10)
    for second in range(240):
        now = NOW + second * SECOND
        if second % 20 == 0:
            rows = [{"id": f"{name}{second}", "device": name, "at": now // SECOND, "x": second} for name in "ab"]
            processor.store([Message(json.dumps(rows[: 1 if second else 2]).encode(), str(second), now)])
            tracker.delivered(now, now, is_backlog=False)
        processor.advance(tracker.settled, int(tracker.passed(1) * SECOND), now)
    assert len(read(tmp_path, "assignments")) == 10 and processor.position.window == NOW // MINUTE + 3


def test_a_fast_fleet_closes_nothing_while_a_backlog_may_hold_true_clocks(tmp_path):
    processor, ahead = start(tmp_path), {"id": 1, "device": "fast", "x": 1}
    rows = [ahead | {"id": minutes, "at": (NOW + minutes * MINUTE) // SECOND} for minutes in range(60, 120, 10)]
    processor.store(published([json.dumps(rows).encode()]))
    settle(processor)
    assert not processor.advance(-math.inf, 0, NOW + 100 * MINUTE)
    assert processor.advance(math.inf, 0, NOW + 100 * MINUTE)


def test_a_stream_may_go_on_without_a_column_but_not_with_another_window(tmp_path):
    start(tmp_path)
    start(tmp_path, ignore_columns="mode,wave")
    with pytest.raises(UsageError, match="--window was 10m, now 5m"):
        start(tmp_path, window="5m")


def test_a_message_that_exhausts_memory_is_rejected_and_the_rest_go_on(tmp_path, monkeypatch):
    def limited(messages, *args, **options):
        if any(b"huge" in message.data for message in messages):
            raise MemoryError
        return decode_messages(messages, *args, **options)

    monkeypatch.setattr(arrivals, "decode_messages", limited)
    processor = start(tmp_path)
    processor.store(published([b'{"huge": 1}', as_json(small_fleet(windows=1))]))
    settle(processor, MINUTE)
    assert len(read(tmp_path, "assignments")) == 180 and "memory" in read(tmp_path, "rejected").reason.item()


def test_a_redelivery_counts_once_even_after_its_window_and_a_restart(tmp_path):
    table, out = small_fleet(windows=2), tmp_path / "out"
    messages = published([as_json(table[:180]), BAD[0], as_json(table[180:])])
    for _ in range(2):
        processor = start(out, id_column=None, ignore_columns="id,mode")
        processor.store(messages + messages)
        settle(processor, MINUTE)
    assert len(read(out, "assignments")) == len(table) and len(read(out, "rejected")) == 1


def test_late_and_early_rows_are_refused_with_their_reasons(tmp_path):
    table, out = small_fleet(windows=2), tmp_path / "out"
    processor = start(out)
    future = b'{"id": 1, "device": "a", "at": "2099-01-01T00:00:00Z", "x": 1}'
    for message in published([future, as_json(table), as_json(table[:1])]):
        processor.store([message])
        settle(processor)
    processor.finish()
    assert sorted(reason.partition(":")[0] for reason in read(out, "rejected").reason) == ["early", "late"]
    assert len(read(out, "assignments")) == processor.waiting == 180


def test_without_a_time_column_windows_are_counted_as_rows_come(tmp_path):
    table, out = small_fleet(windows=2), tmp_path / "out"
    processor = start(out, time_column=(), ignore_columns="at,mode", window="100rows")
    processor.store(published(map(as_json, pieces(table))))
    settle(processor)
    assert len(read(out, "assignments")) == 300
    settle(processor, MINUTE)
    assigned = read(out, "assignments")
    assert len(assigned) == 360 and (assigned.window == assigned.id.astype(int) // 100).all()


def test_a_long_window_of_small_messages_leaves_few_files(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_MOST_SMALL", 10)
    table, out = small_fleet(windows=1), tmp_path / "out"
    processor = start(out)
    for message in published(as_arrow(table[row : row + 3]) for row in range(0, len(table), 3)):
        processor.store([message])
        settle(processor)
        assert len(list(out.glob("_sihd/journal/*"))) <= 13
    settle(processor, MINUTE)
    assert files(out, WINDOW_TABLES) == from_files(table, tmp_path)


def test_a_reader_of_a_live_folder_can_load_the_state_that_it_found(tmp_path):
    table, out = small_fleet(windows=3), tmp_path / "out"
    processor, (first, rest) = start(out), published([as_arrow(table[:360]), as_arrow(table[360:])])
    processor.store([first])
    settle(processor)
    found = Ledger.existing(str(out)).latest().stored(str(out))
    processor.store([rest])
    settle(processor, MINUTE)
    assert {stored.load().window for stored in found} == {processor.position.window - 3}
    assert sihd("report", out).code == 0
