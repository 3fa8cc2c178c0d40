"""No good row is refused as late, on a broker that keeps no order."""

import json
import signal
import time
from datetime import timedelta

import pytest
from messaging import WINDOW_TABLES, as_json, from_files, pieces
from pubsub_emulator import Job
from support import FLEET_FLAGS, files, small_fleet

pytest.importorskip("google.cloud.pubsub_v1", reason="needs sihd[gcp]")

from streaming.disorderly_broker import SUBSCRIPTION, DisorderlyBroker

FLAGS = [*FLEET_FLAGS, "--quiet_after", "2s"]


def one_by_one(table, rows=9):
    return [as_json(table[row : row + rows]) for row in range(0, len(table), rows)]


@pytest.mark.parametrize("is_backlog", [True, False], ids=["backlog", "burst"])
def test_messages_that_are_held_back_are_not_late(tmp_path, is_backlog):
    table, out = small_fleet(), tmp_path / "out"
    expected, messages = from_files(table, tmp_path), list(map(as_json, pieces(table)))
    with DisorderlyBroker(held_seconds=6) as broker:
        broker.publish(messages if is_backlog else [])
        with Job(SUBSCRIPTION, out, *FLAGS, "--stop_when_quiet", env=broker.env) as job:
            job.until(lambda: "reading" in job.log)
            broker.publish([] if is_backlog else messages)
            assert job.finish()["rejected"] == 0
        assert not broker.due
    assert files(out, WINDOW_TABLES) == expected


def test_a_burst_that_is_held_back_in_a_flowing_stream_is_not_late(tmp_path):
    table, out = small_fleet(), tmp_path / "out"
    with (
        DisorderlyBroker(held_seconds=0) as broker,
        Job(SUBSCRIPTION, out, *FLEET_FLAGS, "--quiet_after=2s", "--stop_when_quiet", env=broker.env) as job,
    ):
        job.until(lambda: "reading" in job.log)
        for message in one_by_one(table[:150], 3):
            broker.publish([message])
            time.sleep(0.4)
        broker.held_seconds = 6
        broker.publish(one_by_one(table[150:]))
        summary = job.finish()
    assert (summary["assigned"], summary["rejected"]) == (len(table), 0)


def test_a_fast_clock_a_pause_and_a_restart_make_nobody_late(tmp_path):
    table, out = small_fleet(), tmp_path / "out"
    ahead = [row | {"device": "fast", "at": row["at"] + timedelta(hours=2)} for row in table[400:432].to_pylist()]
    with DisorderlyBroker(held_seconds=0) as broker:
        broker.publish([*one_by_one(table[:400]), *(json.dumps(row, default=str).encode() for row in ahead)])
        with Job(SUBSCRIPTION, out, *FLAGS, env=broker.env) as job:
            job.until(lambda: job.counts.get("windows", 0) >= 2)
            time.sleep(4)
            job.process.send_signal(signal.SIGTERM)
            assert job.finish()["waiting"] == 40 + len(ahead)
        with Job(SUBSCRIPTION, out, *FLAGS, "--stop_when_quiet", env=broker.env) as job:
            job.until(lambda: "reading" in job.log)
            time.sleep(18)
            broker.publish(one_by_one(table[400:]))
            summary = job.finish()
    assert (summary["assigned"], summary["rejected"]) == (len(table) + len(ahead), 0)
