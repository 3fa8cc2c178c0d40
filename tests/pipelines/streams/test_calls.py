"""Wrong calls, and tables as messages."""

import json

import pyarrow as pa
import pytest
from support import FLEET_FLAGS, run, saved, sihd, small_fleet

from sihd.pipelines.commands.replay import to_messages
from sihd.transforms.io import outbox
from sihd.transforms.io.readers.files import find_files, read_batches, read_file
from sihd.transforms.io.readers.messages import Message, decode_messages
from sihd.transforms.rows.block import Block
from sihd.transforms.settings.layout import Layout

SUBSCRIPTION = "projects/p/subscriptions/s"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input", "kafka://127.0.0.1:1/t"], "add --runner PyFlink"),
        (["--input", SUBSCRIPTION, "--runner", "PyFlink"], "use --runner DataflowRunner"),
        (["--input", "projects/p/topics/t"], "give a subscription"),
        (["--input", "in.csv", "--events_topic", "projects/p/topics/t"], "is for a live stream"),
        (["--input", SUBSCRIPTION, "--events_topic", "events"], "as in projects/P/topics/T"),
        (["--input", SUBSCRIPTION, "--bigquery_dataset", "d"], "PROJECT.DATASET"),
        (["--input", SUBSCRIPTION, "--quiet_after", "soon"], "not a length of time"),
        (["--input", SUBSCRIPTION, "--timestamp_attribute", "time"], "is for Dataflow"),
    ],
)
def test_a_wrong_call_says_what_to_do(tmp_path, flags, message):
    outcome = sihd("run", "--output", tmp_path / "out", *flags)
    assert outcome.code == 2 and message in outcome.err and outcome.err.count("\n") == 1


def test_saved_state_is_refused_for_another_window(tmp_path):
    run(saved(small_fleet(windows=1), tmp_path / "in.parquet"), tmp_path / "past", *FLEET_FLAGS)
    outcome = sihd(
        "run", "--input", SUBSCRIPTION, "--output", tmp_path / "o", "--state", tmp_path / "past", "--window", "1h"
    )
    assert outcome.code == 2 and "--window was 10m, now 1h" in outcome.err


def test_assignments_fit_a_broker_and_are_strict_json(monkeypatch):
    monkeypatch.setattr(outbox, "MESSAGE_BYTES", 300)
    times = pa.array([1500] * 20, pa.timestamp("ms", "UTC"))
    table = pa.table({"id": list(map(str, range(20))), "window": [7] * 20, "time": times, "x": [float("nan")] * 20})
    messages = list(outbox.messages("assignments", table))
    assert max(len(message.data) for message in messages) <= 300
    assert [message.key for message in messages] == [f"assignments/7/{index}" for index in range(5)]
    assert [json.loads(line) for message in messages for line in message.data.splitlines()] == [
        {"id": str(row), "window": 7, "time": "1970-01-01T00:00:01.500Z", "x": None} for row in range(20)
    ]


@pytest.mark.parametrize("form", ["json", "arrow"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("in.csv", "id;x;y\n9007199254740993;1,234;0,5\n9007199254740995;ERR;2,25\n1;2;3;4\n7;1.234;1\n"),
        ("in.jsonl", '{"id": 9007199254740993, "x": 1.5, "y": {"z": 2}}\n{oops\n{"id": 9007199254740995, "x": 3}\n'),
    ],
)
def test_a_replayed_file_decodes_as_the_file_does(tmp_path, name, text, form):
    (tmp_path / name).write_text(text)
    layout = Layout(id_column="id")
    (file,) = find_files(str(tmp_path / name), layout)
    datas = [data for batch in read_batches(file, layout) for _, data, _ in to_messages(batch, layout, 2, form)]

    def seen(decoded):
        decoded = list(decoded)
        block = Block.concat([item for item in decoded if isinstance(item, Block)])
        return block.keys["id"].to_pylist(), block.columns, repr(block.values.tolist()), sum(map(len, decoded))

    replayed = seen(decode_messages([Message(data, "m", 0) for data in datas], layout))
    assert replayed == seen(read_file(file, layout)) and replayed[0][0] == "9007199254740993"
