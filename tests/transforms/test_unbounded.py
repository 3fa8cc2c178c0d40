"""`ClusterStreams` on unbounded input, under the direct runner that users get."""

import re
from operator import itemgetter

import apache_beam as beam
import pandas as pd
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing import test_stream
from apache_beam.testing.util import assert_that, equal_to
from messaging import FLEET_OPTIONS, RESAMPLED_DAYS, as_flags, from_files, micros, over_a_clock_change
from support import KEYS, ROOT, read, small_fleet

from sihd.transforms import ClusterStreams
from sihd.transforms.rows.rejects import LATE

pytestmark = pytest.mark.long


def test_the_documented_test_passes():
    page, names = (ROOT / "docs/transform.md").read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    names["test_a_row_after_its_window_is_rejected"]()


def test_local_days_close_at_local_midnight_and_are_resampled(tmp_path):
    table = over_a_clock_change(small_fleet(windows=4))
    from_files(table, tmp_path, *KEYS, *as_flags(RESAMPLED_DAYS))
    expected = read(tmp_path / "from-files", "assignments")[["id", "window_start", "cluster"]]
    midnight = pd.Timestamp("2025-03-31T00:00+02:00")
    before = micros(table) < midnight.value // 1000
    late = table[:1].to_pylist()[0] | {"at": midnight - pd.Timedelta("1s")}
    stream = test_stream.TestStream().add_elements([table.filter(before)])
    stream.advance_watermark_to(midnight.timestamp() + 61).add_elements([late, table.filter(~before)])
    with beam.Pipeline(options=PipelineOptions(["--streaming"])) as pipeline:
        found = pipeline | stream.advance_watermark_to_infinity() | ClusterStreams(**FLEET_OPTIONS, **RESAMPLED_DAYS)
        rows = found.assignments | beam.Map(itemgetter(*expected))
        assert_that(rows, equal_to(list(expected.itertuples(index=False, name=None))))
        assert_that(found.rejected | beam.Map(itemgetter("reason")), equal_to([LATE]), "Late")


def test_a_watermark_that_leaps_gives_the_clusters_of_a_file_to_a_later_window(tmp_path):
    table = small_fleet(windows=3)
    from_files(table, tmp_path)
    expected = read(tmp_path / "from-files", "assignments").groupby("window").cluster.apply(sorted)
    stream = test_stream.TestStream().add_elements(table.to_pylist()[::-1]).advance_watermark_to_infinity()
    with beam.Pipeline(options=PipelineOptions(["--streaming"])) as pipeline:
        grouped = (
            (pipeline | stream | ClusterStreams(**FLEET_OPTIONS, window="10m")).assignments
            | beam.Map(lambda row: (row["window"], row["cluster"]))
            | beam.WindowInto(beam.window.FixedWindows(600))
            | beam.GroupByKey()
            | beam.FlatMapTuple(lambda window, clusters: [(window, sorted(clusters))] if clusters else [])
        )
        assert_that(grouped, equal_to(list(expected.items())))
