"""Many sources that fail together: a row for each in the table, and one message or line wherever a person reads."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import read, saved, sihd

from sihd.runners.live import say_alerts
from sihd.transforms.io import outbox
from sihd.transforms.io.folder import Folder
from sihd.transforms.io.notices import notices
from sihd.transforms.io.tables import SCHEMAS

START = datetime(2026, 1, 1, tzinfo=UTC)


def table(*groups):
    """Each group is a count of alerts, and what sets them apart from an opened `unusual`."""
    rows = [
        {"time": START + timedelta(seconds=n), "window_start": START, "window": 7, "source": f"pump-{n}"}
        | {"kind": "unusual", "state": "opened", "score": 0.5 + n / 4096, "together": count}
        | {"columns": [f"own-{n}", "heat"], "deviations": [1, n]}
        | cells
        for count, cells in groups
        for n in range(count)
    ]
    return pa.Table.from_pylist(sorted(rows, key=lambda row: row["time"]), SCHEMAS["alerts"])


def published(alerts):
    return [json.loads(message.data) for message in outbox.messages("alerts", alerts)]


def test_over_ten_of_a_kind_and_state_are_one_message():
    digest, *apart = published(table((1001, {}), (10, {"state": "closed", "ending": "recovered"})))
    assert (digest["source"], digest["sources"]) == (None, [f"pump-{n}" for n in range(1001)])
    assert (digest["columns"], digest["deviations"], digest["score"]) == (["heat"], [500], 0.5 + 1000 / 4096)
    assert (digest["time"], digest["together"]) == ("2026-01-01T00:00:00.000000Z", 1001)
    assert [(one["source"], one["sources"]) for one in apart] == [(f"pump-{n}", [f"pump-{n}"]) for n in range(10)]
    assert all(list(one) == list(digest) for one in apart)
    assert len(published(table((11, {})))) == 1


def test_a_digest_is_split_only_to_fit(monkeypatch):
    monkeypatch.setattr(outbox, "MESSAGE_BYTES", 4000)
    messages = list(outbox.messages("alerts", table((1000, {}))))
    assert [message.key for message in messages] == [f"alerts/7/{index}" for index in range(3)]
    assert all(3980 < len(message.data) <= 4000 for message in messages[:-1])
    assert [name for m in messages for name in json.loads(m.data)["sources"]] == [f"pump-{n}" for n in range(1000)]


@pytest.mark.parametrize(
    ("count", "cells", "line"),
    [
        (1, {}, "pump-0 became unusual: own-0 +1.0, heat +0.0 deviations"),
        (
            1,
            {"kind": "column_lost", "columns": [*"abcde"], "deviations": []},
            "pump-0 stopped sending a, b, c and 2 more",
        ),
        (12, {"kind": "silent", "source": "", "columns": [], "deviations": []}, "the stream fell silent 12 times"),
        (
            1,
            {"state": "closed", "ending": "lasted", "source": "a\nb", "columns": ["c"], "deviations": [-9]},
            r"a\nb settled at a new normal, from c -9.0 deviations",
        ),
    ],
)
def test_a_notice_is_one_line(count, cells, line):
    assert list(map(str, notices(table((count, cells))))) == [f"2026-01-01 00:00:00  {line}"]


def test_an_outage_is_one_line_in_the_summary_the_log_and_the_report(tmp_path, capsys):
    names, out = [f"<b>{n:02}" for n in range(13)], tmp_path / "out"
    rows = pd.MultiIndex.from_product([pd.date_range(START, periods=60, freq="20s"), names], names=["at", "device"])
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(len(rows), 2)), rows, ["x", "y"]).reset_index()
    source = saved(rows[(rows["device"] == names[-1]) | (rows["at"].dt.minute < 10)], tmp_path / "in.parquet")
    flags = ["--source_column", "device", "--time_column", "at", "--window", "10m"]
    summary = sihd("run", "--input", source, "--output", out, *flags).out
    silent = read(out, "alerts").query("kind == 'silent'")
    assert (silent["source"].tolist(), set(silent["together"])) == (names[:-1], {12})

    say_alerts(Folder(str(out)), Folder(str(out)).list())
    for text in (summary, capsys.readouterr().err):
        (line,) = (line for line in text.splitlines() if "silent" in line)
        assert line.endswith("00:09:40  12 sources (<b>00, <b>01, <b>02 and 9 more) fell silent")
    assert sihd("report", out).code == 0
    page = (out / "report.html").read_text()
    assert page.count("fell silent") == 1 and "12 sources (<code><bdi>&lt;b&gt;00</bdi></code>, " in page
