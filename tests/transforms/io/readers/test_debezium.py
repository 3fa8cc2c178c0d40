import copy
import json

import pandas as pd
import pyarrow as pa
import pytest
from change_events import envelope
from plain_rows import from_files, from_messages
from support import FIXTURES, files, sihd

from sihd.pipelines.commands.replay import to_messages
from sihd.transforms.io.readers.elements import decode_records
from sihd.transforms.io.readers.files import find_files, read_batches
from sihd.transforms.io.readers.messages import Message
from sihd.transforms.settings.layout import Layout

ROW = {"device": "p1", "at": 1_773_129_600_000_000, "x": 1.5}  # 2026-03-10 08:00
KEYS = {"source_column": "device", "time_column": "at"}


def read(*events, **flags):
    return from_messages([Message(json.dumps(event).encode(), f"m{n}", 0) for n, event in enumerate(events)], **flags)


def wrapped(event, **types):
    row = {"type": "struct", "fields": [{"field": name} | kind for name, kind in types.items()]}
    images = [row | {"field": name, "name": "plant.readings.Value"} for name in ("before", "after")]
    return {"schema": {"type": "struct", "fields": images} if "op" in event else row, "payload": event}


@pytest.mark.parametrize("wrap", [lambda event: event, wrapped])
def test_a_row_is_what_comes_after_and_a_delete_is_only_counted(wrap):
    events = [wrap(envelope(op, ROW | {"x": place}, place)) for place, op in enumerate("rcudt")]
    found = read(*events, {"schema": None, "payload": None}, **KEYS)
    assert (found.cells, found.reasons, found.deletes) == ([{"x": 0}, {"x": 1}, {"x": 2}], [], 3)
    assert found.column("time") == [ROW["at"]] * 3


def test_flags_may_name_the_envelope():
    event = envelope("c", ROW)
    (row,) = read(event, source_column="source.table", time_column="ts_ms", ignore_columns=("at", "device")).rows
    assert row == {"id": "m0:0", "source": "readings", "time": 1000 * event["ts_ms"], "x": 1.5}
    for prefix, message in (("after.", event), ("payload.after.", wrapped(event)), ("payload.", wrapped(ROW))):
        found = read(message, source_column=f"{prefix}device", time_column=f"{prefix}at", ignore_columns="before")
        assert found.cells == [{f"{prefix}x": 1.5}]


@pytest.mark.parametrize(
    ("name", "count", "hours"),
    [
        ("io.debezium.time.Timestamp", 3_600_000, 0),  # the wall clock, an hour ahead of UTC
        ("io.debezium.time.MicroTimestamp", 3_600_000_000, 0),
        ("io.debezium.time.NanoTimestamp", 3_600_000_000_000, 0),
        ("io.debezium.time.Date", 2, 47),
        ("io.debezium.time.ZonedTimestamp", "1970-01-01T03:00:00Z", 3),
        ("org.apache.kafka.connect.data.Timestamp", 3_600_000, 1),
    ],
)
def test_times_are_read_by_their_schema(name, count, hours):
    found = read(wrapped(envelope("c", ROW | {"at": count}), at={"name": name}), **KEYS, time_zone="Europe/Berlin")
    assert found.column("time") == [hours * 3_600_000_000]


def test_decimals_are_read_by_their_schema_and_not_guessed_without():
    row = ROW | {"x": "z8c=", "y": {"scale": 3, "value": "AeJA"}, "note": "__debezium_unavailable_value"}
    decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    event = wrapped(envelope("c", row), x=decimal)
    assert read(event, **KEYS).cells == [{"x": -123.45, "y": 123.456}]
    (reason,) = read(envelope("c", row), **KEYS).reasons
    assert reason.startswith("x looks like a decimal") and "decimal.handling.mode" in reason
    assert read(envelope("c", row), **KEYS, ignore_columns="x").cells == [{"y": 123.456}]
    given = copy.deepcopy(event)
    (block,) = decode_records([given], [0], Layout(**KEYS))
    assert {"x", "y"} <= set(block.columns) and given == event  # Beam forbids changing an element


def test_flattened_events_and_documents():
    kept, gone = (ROW | {"__op": op, "__lsn": 7, "__deleted": str(op == "d").lower()} for op in "cd")
    found = read(kept, gone, envelope("c", json.dumps(ROW)), envelope("u", None), **KEYS)
    assert (found.cells, found.deletes) == ([{"x": 1.5}] * 2, 1)
    assert found.reasons == ["a change event with no row in `after`"]


def test_other_records_are_left_alone():
    records = [{"op": "d", "before": 1, "after": 2}, {"op": ["c"], "x": 1}, {"schema": "v1", "payload": {"x": 1}}]
    flat = [records[0], {"op.0": "c", "x": 1}, {"schema": "v1", "payload.x": 1}]
    assert read(*records).cells == flat


def test_a_dump_of_a_topic_is_clustered_as_its_rows_are(tmp_path):
    rows = json.loads(pd.read_csv(FIXTURES / "exports/fleet.csv").to_json(orient="records"))
    events = [envelope("c", row, place) for place, row in enumerate(rows)]
    events += [event for row in rows[:100] for event in (envelope("d", row), None)]
    summaries = {}
    for name, records in (("rows", rows), ("events", events)):
        (source := tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
        flags = ["--source_column", "device", "--time_column", "at", "--window", "1d", "--max_rejected", "0"]
        summaries[name] = sihd("run", "--json", "--input", source, "--output", tmp_path / name, *flags).summary
    assert files(tmp_path / "rows") == files(tmp_path / "events")
    assert [summaries["events"][name] for name in ("rows_in", "rejected", "deletes")] == [len(rows), 0, 200]
    (tmp_path / "plain.jsonl").write_text('{"x": 1}\nnull\n')
    assert from_files(tmp_path / "plain.jsonl").reasons == ["not a JSON object"]


@pytest.mark.parametrize("form", ["envelope", "payload", "flattened"])
@pytest.mark.parametrize("prefixed", [False, True])
def test_a_table_of_events_is_read_as_their_json_is(save, form, prefixed):
    rows = [ROW | {"x": place, "note": "__debezium_unavailable_value", "w": [1] * (place == 2)} for place in range(40)]
    rows[0]["note"] = "z8c="
    events = [envelope(op, row, place) for place, (op, row) in enumerate(zip("rcud" * 10, rows, strict=True))]
    if form == "flattened":
        events = [row | {"__op": event["op"], "__lsn": 7} for row, event in zip(rows, events, strict=True)]
    events = [{"schema": None, "payload": event} for event in events] if form == "payload" else events
    prefix = {"envelope": "after.", "payload": "payload.after.", "flattened": ""}[form] * prefixed
    flags = {flag: prefix + name for flag, name in KEYS.items()}
    expected, table, sink = read(*events, **flags), pa.Table.from_pylist(events), pa.BufferOutputStream()
    assert (len(expected.cells), len(expected.reasons), expected.deletes) == (29, 1, 10)
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    text = pd.json_normalize(events).filter(regex=r"(?<!\bw)$").to_csv(index=False)
    parquet, csv = from_files(save(table, "a.parquet"), **flags), from_files(save(text), **flags)
    for found in parquet, from_messages([Message(sink.getvalue().to_pybytes(), "m", 0)], **flags):
        assert (found.cells, found.reasons, found.deletes) == (expected.cells, expected.reasons, 10)
    assert (csv.cells[2:], csv.deletes) == (expected.cells[2:], 10)


def test_a_replay_leaves_deletes_and_tombstones_out(save):
    events = [envelope("c", ROW), envelope("d", ROW), None, envelope("u", ROW)]
    layout, path = Layout(**KEYS), save("\n".join(map(json.dumps, events)), "a.jsonl")
    (batch,) = read_batches(find_files(str(path))[0], layout)
    found = from_messages([Message(data, "m", 0) for _, data, _ in to_messages(batch, layout, 9, "json")], **KEYS)
    assert (found.cells, found.reasons) == ([{"x": 1.5}] * 2, [])
