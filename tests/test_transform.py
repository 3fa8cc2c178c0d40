import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from support import KEYS, read, run, saved, small_fleet

from sihd.transforms import ClusterStreams

FORMS = {
    "dicts": lambda table: table.to_pylist()[::-1],
    "rows": lambda table: [beam.Row(**row) for row in table.to_pylist()],
    "batches": lambda table: table.to_batches(100),
}


@pytest.mark.parametrize(
    ("form", "window"), [("dicts", "10m"), ("rows", "10m"), ("batches", "10m"), ("batches", "200rows")]
)
def test_the_transform_gives_what_the_command_gives(tmp_path, form, window):
    table = small_fleet(windows=3)
    run(saved(table, tmp_path / "in.parquet"), tmp_path / "out", *KEYS, "--window", window)
    options = {"source_column": "device", "time_column": "at", "id_column": "id", "ignore_columns": ["mode"]}
    with beam.Pipeline(FnApiRunner()) as pipeline:
        rows = pipeline | beam.Create([None]) | beam.FlatMap(lambda _: FORMS[form](table))
        found = rows | ClusterStreams(**options, window=window)
        for name, columns in (
            ("assignments", ["id", "window", "cluster"]),
            ("clusters", ["window", "cluster", "size"]),
        ):
            picked = getattr(found, name) | name >> beam.Map(lambda row, columns: [row[c] for c in columns], columns)
            assert_that(
                picked, equal_to(read(tmp_path / "out", name)[columns].to_numpy().tolist()), label=f"Check {name}"
            )


def test_element_timestamps_serve_as_times_and_bad_elements_are_rejected():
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


def test_a_misspelt_option_is_named():
    with pytest.raises(ValueError, match="did you mean time_column"):
        ClusterStreams(time_colum="at")
