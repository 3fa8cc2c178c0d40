"""The graphs that Dataflow and Beam's FlinkRunner get, over the portable protocol."""

import json
import uuid
from datetime import UTC, datetime

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.io.gcp.pubsub import PubsubMessage
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing import test_stream
from messaging import (
    BAD,
    FLEET_OPTIONS,
    RESAMPLED_DAYS,
    WINDOW_TABLES,
    BigQueryMock,
    as_arrow,
    as_flags,
    as_json,
    check_published_alerts,
    from_files,
    micros,
    over_a_clock_change,
    pieces,
    shuffled,
)
from support import FLEET_FLAGS, KEYS, files, read, run, sihd, small_fleet, troubled_fleet

from sihd.pipelines.ledger import Ledger
from sihd.pipelines.streams.folder import open_stream
from sihd.runners.beam import dataflow
from sihd.runners.live import LiveOptions
from sihd.transforms import pieces as pieces_module
from sihd.transforms.settings.job import Settings


def events(table, extra=()):
    """Out of order, with repeats and bad messages. The watermark follows the latest row, and then `extra` comes."""
    stream, latest = test_stream.TestStream(), 0
    for index, piece in enumerate(pieces(shuffled(table, 300))):
        data = (as_json, as_arrow)[index % 2](piece)
        elements = [data] * (2 if index % 9 == 0 else 1) + BAD[index : index + 1]
        stream.add_elements([beam.window.TimestampedValue(data, micros(piece).min() / 1e6) for data in elements])
        if index % 3 == 0 and micros(piece).max() / 1e6 > latest:
            stream.advance_watermark_to(latest := micros(piece).max() / 1e6)
    stream.add_elements([beam.window.TimestampedValue(data, latest) for data in extra])
    return stream.advance_watermark_to_infinity()


def run_stream(prism, monkeypatch, stream, out, options=None, **live):
    """Only the two ends that are native to Dataflow are replaced."""

    def message(data):
        return PubsubMessage(data, {}, uuid.uuid4().hex, datetime(2026, 1, 2, tzinfo=UTC))

    def keep(message):
        (out.parent / message.attributes["key"].replace("/", "-")).write_bytes(message.data)

    monkeypatch.setattr(dataflow, "ReadFromPubSub", lambda **_: stream | beam.Map(message))
    monkeypatch.setattr(dataflow, "WriteToPubSub", lambda *_, **__: beam.Map(keep))
    settings = Settings.of(**FLEET_OPTIONS, **options or {"window": "10m"}, allowed_lateness="5m")
    task = open_stream(Ledger(str(out)), "projects/p/subscriptions/s", settings, LiveOptions(**live))
    dataflow.build_stream(pipeline := beam.Pipeline(options=PipelineOptions([*prism, "--streaming"])), task)
    (result := pipeline.run()).wait_until_finish()
    found = result.metrics().query(MetricsFilter().with_namespace("sihd"))
    return {metric.key.metric.name: metric.committed for kind in found.values() for metric in kind}


def test_the_streaming_graph_gives_what_a_file_gives(prism, tmp_path, monkeypatch, caplog):
    pytest.importorskip("google.cloud.bigquery", reason="needs sihd[gcp]")
    table, out, bigquery = troubled_fleet(), tmp_path / "out", BigQueryMock()
    monkeypatch.setenv(*bigquery.env.popitem())
    row = {"id": -1, "device": "pump-1", "x": 1}
    odd = [row | {"at": at} for at in ("2026-01-01T00:01Z", "1750-01-01T00:00Z", "2027-01-01T00:00Z")]
    odd.append(row | {"device": "new", "at": "2026-01-01T00:01Z"})
    stream = events(table, [json.dumps(row).encode() for row in odd])
    topics = {"events_topic": "projects/p/topics/e", "alerts_topic": "projects/p/topics/a"}
    metrics = run_stream(prism, monkeypatch, stream, out, **topics, bigquery_dataset="p.d")

    assert files(out, WINDOW_TABLES) == from_files(table, tmp_path)
    reasons, assigned = read(out, "rejected").reason, read(out, "assignments")
    assert (len(reasons), reasons.str.startswith("late").sum()) == (len(BAD) + len(odd), 3)
    assert (metrics["assigned"], metrics["rejected"], metrics["late"]) == (len(table), len(reasons), 3)
    assert metrics["rows_in"] == len(table) + len(reasons) + metrics["redelivered"]
    assert (metrics["filled_cells"], metrics["window_ms"].count) == (assigned.missing_cells.sum(), 17)
    assert len(list(tmp_path.glob("events-*"))) == len(read(out, "events")) == len(bigquery.rows["events"])
    check_published_alerts([path.read_bytes() for path in tmp_path.glob("alerts-*")], out)
    assert (
        metrics["alerts_opened"] + metrics["alerts_closed"] == len(bigquery.rows["alerts"]) == len(read(out, "alerts"))
    )
    assert "pump-1 fell silent" in caplog.text
    assert len(bigquery.rows["assignments"]) == len(table)


def test_the_streaming_graph_goes_on_from_a_backfill_and_past_a_silent_source(prism, tmp_path, monkeypatch):
    monkeypatch.setattr(pieces_module, "PIECE_BYTES", 3000)  # so that each source's window is cut up too
    table, past, out = small_fleet(), tmp_path / "past", tmp_path / "out"
    table = table.filter((np.arange(len(table)) < 720) | (np.arange(len(table)) % 3 > 0))
    expected = from_files(table, tmp_path)
    span = ["--start", "2026-01-01", "--end", "2026-01-01T00:30"]
    assert sihd("backfill", *span, "--input", tmp_path / "in.parquet", "--output", past, *FLEET_FLAGS).code == 0
    metrics = run_stream(prism, monkeypatch, events(table[539:]), out, state=str(past))
    assert files(past, WINDOW_TABLES) | files(out, WINDOW_TABLES) == expected
    assert metrics["late"] >= 1


def test_local_days_are_resampled_as_from_a_file(prism, tmp_path, monkeypatch):
    table, out, flags = over_a_clock_change(small_fleet()), tmp_path / "out", [*KEYS, *as_flags(RESAMPLED_DAYS)]
    expected = from_files(table, tmp_path, *flags)
    late = json.dumps({"id": -1, "device": "pump-1", "x": 1, "at": "2025-04-01T21:59Z"}).encode()
    metrics = run_stream(prism, monkeypatch, events(table, [late]), out, RESAMPLED_DAYS)
    assert (files(out, WINDOW_TABLES), metrics["late"]) == (expected, 1)
    assert metrics["assigned"] + metrics["joined"] == len(table)
    run(tmp_path / "in.parquet", tmp_path / "batch", *flags, *prism)
    assert files(tmp_path / "batch", WINDOW_TABLES) == expected


@pytest.mark.parametrize("window", ["10m", "250rows"])
def test_the_batch_graph_gives_what_one_machine_gives(prism, tmp_path, window):
    flags = [*KEYS, "--window", window, "--emit", "imputed"]
    from_files(small_fleet(), tmp_path, *flags)
    assert run(tmp_path / "in.parquet", tmp_path / "out", *flags, *prism)["assigned"] == 1080
    assert files(tmp_path / "out") == files(tmp_path / "from-files")


def test_backfills_on_prism_continue_each_other(prism, tmp_path):
    expected = from_files(small_fleet(), tmp_path)
    for start, end in (("00:00", "00:30"), ("00:30", "01:00")):
        span = ["--start", f"2026-01-01T{start}", "--end", f"2026-01-01T{end}"]
        paths = ["--input", tmp_path / "in.parquet", "--output", tmp_path / "out"]
        assert sihd("backfill", *span, *paths, *FLEET_FLAGS, *prism).summary["assigned"] == 540
    assert files(tmp_path / "out", WINDOW_TABLES) == expected
