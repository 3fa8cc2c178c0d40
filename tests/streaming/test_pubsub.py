"""`sihd run` on a subscription, as a process, against Google's emulator."""

import json
import signal
import threading
import time

import pytest
from messaging import (
    BAD,
    WINDOW_TABLES,
    BigQueryMock,
    as_arrow,
    as_json,
    check_published_alerts,
    from_files,
    pieces,
    unruly,
)
from pubsub_emulator import Job, Link
from support import FLEET_FLAGS, KEYS, files, read, run, saved, sihd, small_fleet, troubled_fleet

from sihd.pipelines.fleet import fleet

LIVE = [*FLEET_FLAGS, "--allowed_lateness", "5m", "--quiet_after", "3s"]

pytestmark = pytest.mark.filterwarnings("ignore:The return_immediately flag")


def test_an_unruly_backlog_gives_what_its_file_gives_in_every_output(emulator, channel, tmp_path):
    table, out = troubled_fleet(), tmp_path / "out"
    events, alerts, assignments, bigquery = emulator.channel(), emulator.channel(), emulator.channel(), BigQueryMock()
    messages = unruly(table, 300)
    next_year = table[:1].to_pylist()[0] | {"id": -1, "at": "2026-12-30T00:00:00Z"}
    channel.publish([*messages[:20], json.dumps(next_year).encode(), *messages[20:]])
    copies = ["--events_topic", events.topic, "--assignments_topic", assignments.topic, "--bigquery_dataset", "p.d"]
    copies += ["--alerts_topic", alerts.topic]
    with Job(channel.subscription, out, *LIVE, "--stop_when_quiet", *copies, env=bigquery.env) as job:
        summary = job.finish()
        assert job.log.count("alert: 2026-01-01 00:21:50  pump-1 fell silent") == 1

    assert files(out, WINDOW_TABLES) == from_files(table, tmp_path)
    assert (summary["assigned"], summary["rejected"]) == (len(table), len(BAD) + 1)
    assert read(out, "rejected").reason.str.startswith("early").sum() == 1
    assert not channel.drain()
    for name, topic in (("events", events), ("assignments", assignments)):
        published = [json.loads(line) for message in topic.drain() for line in message.data.splitlines()]
        written = sorted(read(out, name)[["window", "cluster"]].to_numpy().tolist())
        assert sorted([row["window"], row["cluster"]] for row in published) == written
    check_published_alerts([message.data for message in alerts.drain()], out)
    assert {name: len(rows) for name, rows in bigquery.rows.items()} == {
        name: len(read(out, name)) for name in ("assignments", "clusters", "events", "alerts", "rejected")
    }
    labelled = sihd("assign", "--json", "--state", out, "--input", tmp_path / "in.parquet", "--output", tmp_path / "a")
    assert labelled.summary["assigned"] == len(table)


def test_five_kills_lose_and_repeat_nothing(channel, tmp_path):
    table, out = troubled_fleet(windows=30), tmp_path / "out"
    expected, messages = from_files(table, tmp_path), unruly(table, 300)
    share = len(messages) // 6
    for kill in range(5):
        with Job(channel.subscription, out, *LIVE[:-1], "1m") as job:
            if kill % 2:  # while messages are coming in
                job.until(lambda: "reading" in job.log)
                channel.publish(messages[kill * share : (kill + 1) * share])
                time.sleep(0.03 * kill)
            else:  # while windows are being written
                before = len(list(out.glob("clusters/2*")))
                channel.publish(messages[kill * share : (kill + 1) * share])
                job.until(lambda before=before: len(list(out.glob("clusters/2*"))) > before)
    channel.publish(messages[5 * share :])
    with Job(channel.subscription, out, *LIVE, "--stop_when_quiet") as job:
        summary = job.finish()
    assert files(out, WINDOW_TABLES) == expected
    assert len(read(out, "rejected")) == summary["rejected"] == len(BAD)
    assert summary["assigned"] == len(table)


def test_an_outage_is_not_silence_and_sigterm_keeps_open_windows(emulator, channel, tmp_path):
    table, out, link = small_fleet(), tmp_path / "out", Link(emulator.port)
    expected, flags = from_files(table, tmp_path), [*LIVE[:-1], "6s"]
    with Job(channel.subscription, out, *flags, env=link.env) as job:
        channel.publish(map(as_json, pieces(table[:500])))
        job.until(lambda: job.counts.get("windows") == 2)
        link.cut()
        channel.publish(map(as_json, pieces(table[500:850])))
        time.sleep(8)
        job.until(lambda: "2 windows, 360 assigned, 140 waiting, 0 rejected" in job.log)
        link.is_cut = False
        job.until(lambda: job.counts.get("windows") == 4)
        job.process.send_signal(signal.SIGTERM)
        summary = job.finish()
        assert (summary["assigned"], summary["waiting"]) == (720, 130)
        assert "will keep trying" in job.log and "130 rows are stored" in job.log
    channel.publish([as_json(table[850:]), as_json(table[:1])])
    with Job(channel.subscription, out, *LIVE, "--stop_when_quiet") as job:
        assert "among the rejects: late: its window had closed" in job.finish()["notes"]
        assert job.log.count("rejected: late: its window had closed") == 1
    assert files(out, WINDOW_TABLES) == expected
    assert read(out, "rejected").reason.tolist() == ["late: its window had closed"]


def test_a_wrong_column_does_not_use_up_a_backlog(emulator, channel, tmp_path):
    table, out, other = small_fleet(), tmp_path / "out", emulator.channel()
    for each in (channel, other):
        each.publish(as_json(table[row : row + 120]) for row in range(0, len(table), 120))

    def start(subscription, output, *flags):
        # The emulator may hold back a dead job's messages for a second ack deadline, so the quiet must outlast one.
        return Job(subscription, output, *LIVE[:-1], "13s", "--stop_when_quiet", *flags)

    wrong = ("--source_column", "dev")
    for subscription, output in ((channel.subscription, out), (other.subscription, tmp_path / "other")):
        with start(subscription, output, *wrong) as job:
            assert job.process.wait(120) == 1 and "no source in dev\nNone was acknowledged" in job.log
    with start(channel.subscription, out) as mended, start(other.subscription, tmp_path / "other", *wrong) as same:
        assert mended.finish()["rejected"] == 0 and same.finish()["rejected"] == len(table)
    assert files(out, WINDOW_TABLES) == from_files(table, tmp_path)
    with start(channel.subscription, out, *wrong) as job:
        assert job.process.wait(120) == 2 and "the settings differ" in job.log


@pytest.mark.parametrize("form", ["json", "arrow"])
def test_a_replay_goes_on_from_a_backfill(channel, tmp_path, form):
    table, past, out = small_fleet(), tmp_path / "past", tmp_path / "out"
    expected = from_files(table, tmp_path)
    span = ["--start", "2026-01-01", "--end", "2026-01-01T00:30"]
    assert sihd("backfill", *span, "--input", tmp_path / "in.parquet", "--output", past, *FLEET_FLAGS).code == 0
    replayed = sihd("replay", saved(table[530:], tmp_path / "rest.parquet"), "--topic", channel.topic, "--format", form)
    assert replayed.out.startswith("550 rows in 6 messages")
    with Job(channel.subscription, out, "--state", past, "--quiet_after", "2s", "--stop_when_quiet") as job:
        assert job.finish()["rejected"] == 10
    assert files(past, WINDOW_TABLES) | files(out, WINDOW_TABLES) == expected


def test_an_idle_stream_does_not_drop_its_saved_clusters_for_new_settings(channel, tmp_path):
    run(saved(small_fleet(windows=1), tmp_path / "in.parquet"), tmp_path / "past", *FLEET_FLAGS)
    idle = ["run", "--input", channel.subscription, "--output", tmp_path / "out", "--stop_when_quiet"]
    assert sihd(*idle, "--quiet_after=1s", "--state", tmp_path / "past").code == 0
    assert "the settings differ" in sihd(*idle).err


def test_a_csv_replayed_at_a_rate_fills_counted_windows(channel, tmp_path):
    source, out, flags = tmp_path / "in.csv", tmp_path / "out", [*KEYS, "--window", "250rows"]
    small_fleet().to_pandas().to_csv(source, index=False)
    assert sihd("run", "--input", source, "--output", tmp_path / "from-csv", *flags).code == 0
    with Job(channel.subscription, out, *flags, "--quiet_after", "3s", "--stop_when_quiet") as job:
        job.until(lambda: "reading" in job.log)
        replay = threading.Thread(target=sihd, args=("replay", source, "--topic", channel.topic, "--rate", 400))
        replay.start()
        job.finish()
        replay.join()
    assert files(out, WINDOW_TABLES) == files(tmp_path / "from-csv", WINDOW_TABLES)


def test_messages_near_the_size_limit_come_through(channel, tmp_path):
    table = fleet(sources=2, windows=2, rows=5000, columns=200)
    channel.publish(as_arrow(half) for half in (table[:10_000], table[10_000:]))
    time.sleep(6)  # so old a backlog takes longer to settle than the quiet lasts
    with Job(channel.subscription, tmp_path / "out", *LIVE[:-1], "1s", "--stop_when_quiet") as job:
        assert job.finish()["assigned"] == len(table)


def test_a_forgotten_emulator_is_suggested(monkeypatch, tmp_path):
    errors = pytest.importorskip("google.auth.exceptions", reason="needs sihd[gcp]")

    def no_credentials(kind):
        raise errors.DefaultCredentialsError("none were found")

    monkeypatch.setattr("sihd.runners.local.pubsub.client._client", no_credentials)
    outcome = sihd("run", "--input", "projects/test/subscriptions/any", "--output", tmp_path / "out")
    assert outcome.code == 1 and outcome.err.endswith("none were found\nFor an emulator, set PUBSUB_EMULATOR_HOST.\n")


def test_what_does_not_exist_is_named(channel, tmp_path):
    source, gone = saved(small_fleet(), tmp_path / "in.parquet"), "projects/test/topics/gone"
    start = ["run", "--output", tmp_path / "out", "--input"]
    for argv in (
        [*start, "projects/test/subscriptions/gone"],
        [*start, channel.subscription, "--events_topic", gone],
        ["replay", source, "--topic", gone],
    ):
        outcome = sihd(*argv)
        assert outcome.code == 1 and outcome.err.endswith("/gone does not exist\n")
    assert not (tmp_path / "out").exists()
