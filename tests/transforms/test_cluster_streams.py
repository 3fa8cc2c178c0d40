import json
import re

import apache_beam as beam
import pyarrow.parquet as pq
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.utils.timestamp import Timestamp
from messaging import micros
from support import KEYS, ROOT, read, run, saved, small_fleet, troubled_fleet

from sihd.transforms import Clustered, ClusterStreams
from sihd.transforms import cluster_streams as streams
from sihd.transforms.io.readers import objects
from sihd.transforms.io.readers.elements import decode_records
from sihd.transforms.settings.layout import Layout
from sihd.transforms.streaming.counters import Reasons

PAGE = ROOT / "docs/transform.md"
FORMS = {
    "dicts": lambda table: table.to_pylist()[::-1],
    "rows": lambda table: [
        beam.Row(**row | {"at": Timestamp.from_rfc3339(row["at"].isoformat())}) for row in table.to_pylist()
    ],
    "batches": lambda table: table.to_batches(100),
}


@pytest.mark.parametrize(
    ("form", "window"), [("dicts", "10m"), ("rows", "10m"), ("batches", "10m"), ("batches", "200rows")]
)
def test_the_transform_gives_what_the_command_gives(tmp_path, form, window):
    table = troubled_fleet() if form == "batches" else small_fleet(windows=3)
    run(saved(table, tmp_path / "in.parquet"), tmp_path / "out", *KEYS, "--window", window)
    options = {"source_column": "device", "time_column": "at", "id_column": "id", "ignore_columns": ["mode"]}
    with beam.Pipeline(FnApiRunner()) as pipeline:
        rows = pipeline | beam.Create([None]) | beam.FlatMap(lambda _: FORMS[form](table))
        found = rows | ClusterStreams(**options, window=window)
        for name, columns in (
            ("assignments", ["id", "window", "cluster"]),
            ("clusters", ["window", "cluster", "size"]),
            ("alerts", ["time", "source", "kind", "state", "together"]),
        ):
            picked = getattr(found, name) | name >> beam.Map(lambda row, columns: [row[c] for c in columns], columns)
            assert_that(
                picked, equal_to(read(tmp_path / "out", name)[columns].to_numpy().tolist()), label=f"Check {name}"
            )


def test_alerts_have_no_time_if_the_elements_have_none():
    def check(alerts):
        assert [(row["kind"], row["time"]) for row in alerts if row["columns"] == ["y"]] == [("column_lost", None)]

    rows = [{"id": row, "x": row % 7 / 3, "y": row % 5 / 3 if row < 100 else None} for row in range(150)]
    with beam.Pipeline(FnApiRunner()) as pipeline:
        assert_that((pipeline | beam.Create(rows) | ClusterStreams(id_column="id")).alerts, check)


def test_element_timestamps_serve_as_times_and_bad_elements_are_rejected(caplog, monkeypatch):
    monkeypatch.setattr(streams, "_REASONS", Reasons())
    elements = [({"x": float(second % 2)}, second) for second in range(90)] + [("not a row", 5)]
    with beam.Pipeline(FnApiRunner()) as pipeline:
        found = (
            pipeline
            | beam.Create(elements)
            | beam.MapTuple(beam.window.TimestampedValue)
            | ClusterStreams(window="1m", as_tables=True)
        )
        assert_that(found.assignments | "Rows" >> beam.Map(len), equal_to([60, 30]), label="Assigned")
        assert_that(found.rejected | "Rejects" >> beam.Map(len), equal_to([1]), label="Rejected")
    assert caplog.text.count("rejected an element: a str is not a dict") == 1


def test_dates_leave_dicts_on_the_fast_path_and_unchanged(monkeypatch):
    monkeypatch.setattr(objects, "_flattened", lambda *_: pytest.fail("each cell was looked at in Python"))
    table = small_fleet(windows=1)
    rows = [{"at": None}, *table.to_pylist()]
    refused, block = decode_records(rows, [0] * len(rows), Layout(time_column=("at",)))
    assert len(refused) == 1 and (block.times == micros(table)).all()
    assert rows[1:] == table.to_pylist()


def test_the_documented_pipeline_writes_what_the_command_writes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(saved(small_fleet(windows=2), "in.parquet"), "out", *KEYS, "--window", "10m")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), names)
    names["main"]("in.parquet", "own")
    written = pq.read_table(next(tmp_path.glob("own/assignments*")))
    assert written.sort_by("id") == pq.read_table("out/assignments").sort_by("id")
    events = [json.loads(line) for line in next(tmp_path.glob("own/events*")).read_text().splitlines()]
    assert sorted(event["cluster"] for event in events) == sorted(read("out", "events").cluster)


def test_the_outputs_are_told_from_one_collection():
    found = beam.Pipeline(FnApiRunner()) | beam.Create([{"x": 1}]) | ClusterStreams()
    for transform in (beam.Map(print), "Show" >> beam.Map(print)):
        with pytest.raises(ValueError, match=r"take one, as in `found\.assignments"):
            found | transform
    assert isinstance(found | beam.Flatten(), beam.PCollection)
    with pytest.raises(ValueError, match="'imputed' has no fixed schema"):
        Clustered.schema("imputed")


def test_a_misspelt_option_is_named():
    with pytest.raises(ValueError, match="did you mean time_column"):
        ClusterStreams(time_colum="at")
