"""Kafka on a real cluster, beside a local run of the same rows."""

import json
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from change_events import LOGIN, Registry, avro_envelope, envelope
from cluster import wait_for
from flink.harness import (
    PASSWORD,
    RESULTS,
    UNREADABLE,
    Stream,
    consume,
    deny,
    drain,
    drained,
    endure,
    new_topic,
    on,
    publish,
    untidy,
)
from messaging import RESAMPLED_DAYS, as_arrow, as_flags, check_published_alerts, over_a_clock_change
from pubsub_emulator import SIHD
from support import (
    FIXTURES,
    FLEET_FLAGS,
    KEYS,
    as_released,
    files,
    read,
    run,
    saved,
    share_with_old_numbers,
    sihd,
    small_fleet,
    troubled_fleet,
)

from sihd.pipelines.fleet import fleet
from sihd.transforms.io.outbox import json_lines

FLAGS = [*FLEET_FLAGS, "--allowed_lateness", "5m"]


def expected(table, tmp_path):
    run(saved(table, tmp_path / "in.parquet"), tmp_path / "local", *FLEET_FLAGS)
    return files(tmp_path / "local", RESULTS)


def dated(line, id_, at):
    return json.dumps(json.loads(line) | {"id": id_, "at": at}).encode()


@pytest.mark.parametrize("parallelism", [1, 2])
def test_an_untidy_backlog_gives_the_same_output_as_the_files(flink, kafka, tmp_path, parallelism):
    table, url, events, assignments = troubled_fleet(), new_topic(kafka), new_topic(kafka, 1), new_topic(kafka, 2)
    messages, repeats = untidy(table, "at", 300)
    publish(url, messages)
    alerts = new_topic(kafka, 1)
    topics = ["--alerts_topic", alerts, "--events_topic", events, "--assignments_topic", assignments]
    outcome = drained(flink, url, tmp_path / "out", *FLAGS, *topics, parallelism=parallelism)
    summary = outcome.summary
    assert outcome.err.count("alert: 2026-01-01 00:21:50  pump-1 fell silent") == 1
    assert files(tmp_path / "out", RESULTS) == expected(table, tmp_path)
    assert (summary["assigned"], summary["rejected"]) == (len(table), len(UNREADABLE))
    assert summary["rows_in"] == len(table) + repeats + len(UNREADABLE)
    assert (summary["redelivered"], summary["waiting"]) == (repeats, 0)
    assert any(note.startswith("among the rejects") for note in summary["notes"])
    check_published_alerts([message.value() for message in consume(alerts)], tmp_path / "out")
    assert summary["alerts_opened"] + summary["alerts_closed"] == len(read(tmp_path / "out", "alerts"))
    for name, topic, key in (("events", events, "kind"), ("assignments", assignments, "id")):
        published = [json.loads(line) for message in consume(topic) for line in message.value().splitlines()]
        written = read(tmp_path / "out", name)[["window", "cluster", key]].to_numpy().tolist()
        assert written and sorted([row["window"], row["cluster"], row[key]] for row in published) == sorted(written)


def test_debezium_in_avro_through_an_outage_of_the_registry(flink, kafka, tmp_path):
    table, url, out = small_fleet(windows=3), new_topic(kafka, 1), tmp_path / "out"
    kinds = {field.name: ["null", "float" if field.type == pa.float32() else "string"] for field in table.schema}
    kinds |= {"id": "long", "at": {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}}
    at = table["at"].cast(pa.timestamp("us")).cast(pa.int64())
    rows = table.set_column(table.column_names.index("at"), "at", at).sort_by("at").to_pylist()
    events = [envelope("c", row, place) for place, row in enumerate(rows)]
    with Registry() as registry:
        first, second = (registry.avro(avro_envelope(kinds | more)) for more in ({}, {"spare": ["null", "long"]}))
        flags = [*FLAGS, "--kafka_config", registry.config(tmp_path / "client.properties")]
        publish(url, [(0, first(event)) for event in events[:400]])
        job = Stream(flink, url, out, *flags)
        job.await_window(0)
        later = [*map(second, events[400:]), *(data for row in rows[:50] for data in (first(envelope("d", row)), None))]
        registry.status = 503  # just as the table gains a column
        publish(url, [(0, data) for data in later])
        failures = f"{job.path}/exceptions"
        wait_for(lambda: "Schema Registry" in json.dumps(flink.rest(failures)), "the outage to be met")
        registry.status = None
        job.await_window(1)
        job.stop()
        summary = drain(flink, url, out, *flags)
    assert [summary[name] for name in ("rows_in", "assigned", "rejected", "deletes")] == [540, 540, 0, 100]
    assert files(out, RESULTS) == expected(table, tmp_path)
    kept = [path for folder in (out, flink.folder) for path in folder.rglob("*") if path.is_file()]
    assert not [
        path for path in kept if path.suffix != ".jar" and LOGIN.partition(":")[2].encode() in path.read_bytes()
    ]


def test_large_records_leave_nothing_behind(flink, kafka, tmp_path):
    table, url = fleet(sources=2, windows=3, rows=800, columns=120), new_topic(kafka, 1)
    publish(url, [(0, as_arrow(table[at : at + 100])) for at in range(0, len(table), 100)])
    drain(flink, url, tmp_path / "out", *FLAGS, parallelism=2)
    assert files(tmp_path / "out", RESULTS) == expected(table, tmp_path)
    assert not list(tmp_path.glob("out/_sihd/scratch/*"))


def test_kills_a_broker_restart_and_a_rescale_change_nothing(flink, kafka, tmp_path):
    table = troubled_fleet(windows=21)
    messages, repeats = untidy(table, "at", 300)
    summary = endure(flink, kafka, messages, tmp_path / "out", *FLAGS)
    assert files(tmp_path / "out", RESULTS) == expected(table, tmp_path)
    assert len(read(tmp_path / "out", "rejected")) == len(UNREADABLE)
    assert (summary["rows_in"], summary["assigned"]) == (len(table) + repeats + len(UNREADABLE), len(table))


def test_odd_partitions_and_dates_hold_nothing_up_and_a_late_row_stays_late(flink, kafka, tmp_path):
    """Partition 2 has three rows and partition 3 has none. One row is dated in the future, and one months ahead."""
    table, url, output = small_fleet(), new_topic(kafka), tmp_path / "out"
    lines = json_lines(table)
    messages = [(2 if index in (5, 500, 1000) else index % 2, line) for index, line in enumerate(lines)]
    messages[100:100] = [
        (0, dated(lines[0], -1, "2199-01-01T00:00:00Z")),
        (1, dated(lines[0], -2, "2026-06-01T00:00Z")),
    ]
    publish(url, messages)
    job = Stream(flink, url, output, *FLAGS, parallelism=2, quiet_after="1s")
    job.await_window(4)
    publish(url, [(3, dated(lines[0], -3, "2026-01-01T00:45:00Z"))])
    wait_for(lambda: job.metric("rejected") == 2 and job.metric("windows") == 5, "the counters")
    counters = {name: job.metric(name) for name in ("rows_in", "assigned", "late")}
    assert counters == {"rows_in": len(table) + 3, "assigned": 900, "late": 1}

    busy = sihd("run", "--input", url, "--output", output, *FLAGS, *on(flink))
    assert busy.code == 4 and "is writing to" in busy.err

    # With no checkpoint, the job reads the whole topic again, and this time the late row is there from the start.
    before = files(output)
    job.kill_taskmanager()
    job.await_running()
    wait_for(lambda: job.metric("rejected") == 2 and job.metric("windows") == 5, "the replay")
    job.stop()
    assert files(output) == before
    drain(flink, url, output, *FLAGS)
    assert files(output, RESULTS) == expected(table, tmp_path)
    reasons = {json.loads(row.record)["id"]: row.reason for row in read(output, "rejected").itertuples()}
    assert {id_: reason.partition(":")[0] for id_, reason in reasons.items()} == {
        "-1": "early",
        "-2": "early",
        "-3": "late",
    }


def test_a_stream_goes_on_from_a_backfill(flink, kafka, tmp_path):
    table, url = small_fleet(), new_topic(kafka)
    whole = expected(table, tmp_path)
    span = ["--start", "2026-01-01", "--end", "2026-01-01T00:30", "--input", tmp_path / "in.parquet"]
    assert sihd("backfill", *span, "--output", tmp_path / "past", *FLEET_FLAGS).code == 0
    rest = saved(table[530:], tmp_path / "rest.parquet")  # the first ten rows are the backfill's
    assert sihd("replay", rest, "--topic", url, "--batch", 10).code == 0
    summary = drain(flink, url, tmp_path / "out", "--state", tmp_path / "past", parallelism=2)
    assert (summary["assigned"], summary["rejected"]) == (540, 10) and summary["late"] == 10
    assert files(tmp_path / "past", RESULTS) | files(tmp_path / "out", RESULTS) == whole


def test_a_savepoint_moves_a_stream_to_another_folder(flink, kafka, tmp_path):
    table, url = small_fleet(), new_topic(kafka, 1)
    messages = [(0, line) for line in json_lines(table)]
    publish(url, messages[:500])
    job = Stream(flink, url, tmp_path / "old", *FLAGS, "--usual_after", "1d")  # which may change
    job.await_window(1)
    savepoint = job.stop()
    publish(url, messages[500:])
    argv = ["--input", url, "--output", tmp_path / "other", *FLAGS, *on(flink), "--savepoint", savepoint]
    assert "was made with --window 10m, not 5m" in sihd("run", *argv, "--window", "5m").err
    drain(flink, url, tmp_path / "new", *FLAGS, "--savepoint", savepoint, parallelism=2)
    assert len(read(tmp_path / "new", "assignments")) == 720
    assert files(tmp_path / "old", RESULTS) | files(tmp_path / "new", RESULTS) == expected(table, tmp_path)


def test_a_savepoint_of_format_1_goes_on(flink, kafka, tmp_path):
    """It had read the first six messages, and written one window."""
    stored, output = FIXTURES / "format-1", tmp_path / "savepoint"
    shutil.unpack_archive(stored / "savepoint.tar.xz", tmp_path, filter="data")
    table, url, before = pq.read_table(stored / "readings.parquet"), kafka.create_topic("stored", 1), files(output)
    publish(url, [(0, as_arrow(table[row : row + 40])) for row in range(0, len(table), 40)])
    summary = drain(flink, url, output, *FLAGS, parallelism=2)
    assert as_released(output, before) and "shifts" in read(output, "events") and "together" in read(output, "alerts")
    rows = read(output, "assignments")
    assert share_with_old_numbers(rows, stored, rows["window"].min() + 1) > 0.9
    assert (summary["rows_in"], len(rows), rows["id"].nunique(), len(read(output, "rejected"))) == (360, 359, 359, 1)


def test_local_days_are_resampled_as_on_one_machine(flink, kafka, tmp_path):
    table, url, flags = over_a_clock_change(small_fleet()), new_topic(kafka, 1), [*KEYS, *as_flags(RESAMPLED_DAYS)]
    source = saved(table, tmp_path / "in.parquet")
    run(source, tmp_path / "local", *flags)
    publish(url, [(0, as_arrow(table[row : row + 7])) for row in range(0, len(table), 7)])
    summary = drain(flink, url, tmp_path / "stream", *flags, parallelism=2)
    assert summary["rows_in"] == summary["assigned"] + summary["joined"] == len(table)
    run(source, tmp_path / "batch", *flags, *on(flink, 2))
    assert (
        files(tmp_path / "stream", RESULTS) == files(tmp_path / "batch", RESULTS) == files(tmp_path / "local", RESULTS)
    )


def test_a_fast_clock_makes_nobody_late_through_a_restart(flink, kafka, tmp_path):
    table, url, output = small_fleet(), new_topic(kafka, 1), tmp_path / "out"
    lines = json_lines(table)
    ahead = [json.loads(line) | {"device": "fast", "at": "2026-01-01T02:30Z"} for line in lines[:32]]
    publish(url, [(0, line) for line in (*lines[:500], *(json.dumps(row).encode() for row in ahead))])
    job = Stream(flink, url, output, *FLAGS, quiet_after="1s")
    job.await_window(1)
    job.stop()
    publish(url, [(0, line) for line in lines[500:]])
    summary = drain(flink, url, output, *FLAGS)
    assert (summary["assigned"], summary["rejected"]) == (len(table) + 32, 0)


def test_a_wrong_flag_copies_nothing_into_rejected(flink, kafka, tmp_path):
    url, lines = new_topic(kafka, 2), json_lines(small_fleet())
    argv = ["run", "--input", url, *FLAGS, "--source_column=dev", *on(flink)]
    with ThreadPoolExecutor(1) as pool:  # this job starts before there is anything to check
        early = pool.submit(
            subprocess.run,
            [*SIHD, *map(str, argv), "--output", tmp_path / "early"],
            stderr=subprocess.PIPE,
            timeout=200,
        )
        wait_for(lambda: list(tmp_path.glob("early/_sihd/flink/rounds/*")), "the job to start")
        publish(url, [(0, b"\n".join(lines))])
        assert early.result().returncode == 1 and b"no source in dev" in early.result().stderr
    assert not len(read(tmp_path / "early", "rejected"))
    outcome = sihd(*argv, "--output", tmp_path / "out")
    assert outcome.code == 1 and "no source in dev" in outcome.err and not (tmp_path / "out").exists()


@pytest.mark.parametrize("operation", ["READ", "WRITE"])
def test_a_refusal_by_the_broker_ends_the_job_and_is_named(flink, kafka, tmp_path, operation):
    url, events = new_topic(kafka, 1), new_topic(kafka, 1)
    publish(url, [(0, line) for line in json_lines(small_fleet())])
    deny(url if operation == "READ" else events, operation)
    outcome = sihd("run", "--input", url, "--output", tmp_path / "out", *FLAGS, *on(flink), "--events_topic", events)
    assert outcome.code == 1 and "refused access" in outcome.err and "authorization failed" in outcome.err.lower()


def test_an_embedded_stream_resumes_after_sigterm(kafka, tmp_path):
    pytest.importorskip("pyflink")
    table, url, output = small_fleet(), new_topic(kafka, 1), tmp_path / "my out"
    messages = [(0, line) for line in json_lines(table)]
    command = [*SIHD, "run", "--runner=PyFlink", "--input", url, "--output", output]
    publish(url, messages[:500])
    with subprocess.Popen([*command, *FLAGS, "--quiet_after=1h"], stderr=subprocess.PIPE, text=True) as first:
        try:
            wait_for(lambda: list(output.glob("assignments/2*")), "a window")
        finally:
            first.send_signal(signal.SIGTERM)
        said = first.communicate(timeout=120)[1]
        assert "stopped at the savepoint" in said and "stored for windows that are still open" in said
    publish(url, messages[500:])
    second = subprocess.run(
        [*command, *FLAGS, "--quiet_after=1s", "--stop_when_quiet", "--json"],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert "savepoints/savepoint-" in second.stderr.splitlines()[0]
    assert (first.returncode, second.returncode, json.loads(second.stdout)["rows_in"]) == (0, 0, len(table))
    assert files(output, RESULTS) == expected(table, tmp_path)


def test_sasl_over_tls_leaks_no_password(flink, kafka, tmp_path):
    table, url = small_fleet(), new_topic(kafka).replace(kafka.address, kafka.secure_address)
    whole, config = expected(table, tmp_path), kafka.folder / "client.properties"
    settings = (
        "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.username=reader\nssl.ca.location={}\nsasl.password={}"
    )
    replay = ["replay", tmp_path / "in.parquet", "--topic", url, "--batch", 10, "--kafka_config", config]

    config.write_text(settings.format(kafka.folder / "ca.pem", PASSWORD + "?"))
    refused = sihd(*replay)
    assert refused.code == 1 and "Authentication failed" in refused.err and PASSWORD not in refused.err

    config.write_text(settings.format(kafka.folder / "ca.pem", PASSWORD))
    assert sihd(*replay).code == 0
    drain(flink, url, tmp_path / "out", *FLAGS, "--kafka_config", config)
    assert files(tmp_path / "out", RESULTS) == whole
    for path in (*tmp_path.rglob("*"), *flink.folder.glob("*.log"), *flink.folder.glob("*.out")):
        assert not Path(path).is_file() or PASSWORD.encode() not in path.read_bytes()
