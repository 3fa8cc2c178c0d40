from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from sihd.transforms.io.storage import bucket_options, using_flags


def test_beams_own_options_are_left_alone(monkeypatch):
    monkeypatch.setattr(FileSystems, "_pipeline_options", own := PipelineOptions([]))
    with using_flags(["--s3_region_name=elsewhere"]):
        assert FileSystems._pipeline_options is own
    assert (FileSystems._pipeline_options, bucket_options()) == (own, {})
