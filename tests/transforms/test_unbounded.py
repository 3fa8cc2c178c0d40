"""`ClusterStreams` on unbounded input, under the direct runner that users get."""

import re

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing import test_stream
from apache_beam.testing.util import assert_that, equal_to
from messaging import FLEET_OPTIONS, from_files
from support import ROOT, read, small_fleet

from sihd.transforms import ClusterStreams


def test_the_documented_test_passes():
    page, names = (ROOT / "docs/transform.md").read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    names["test_a_row_after_its_window_is_rejected"]()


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
