"""Both graphs and the template, validated offline."""

import json
import re
import runpy
import subprocess
import sys
from types import SimpleNamespace

import pytest
from apache_beam.options.pipeline_options import GoogleCloudOptions
from apache_beam.portability import common_urns
from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner
from messaging import OFFLINE
from support import FLEET_FLAGS, ROOT, saved, sihd, small_fleet

from sihd.pipelines import cli
from sihd.runners.beam import dataflow

pytest.importorskip("google.cloud.pubsub_v1", reason="needs sihd[gcp]")

INFRA = ROOT / "infra/dataflow"
STREAM = ["--input", "projects/example/subscriptions/s", "--output", "gs://example/out"]
PARAMETERS = json.loads((INFRA / "metadata.json").read_text())["parameters"]
EXAMPLES = {
    "input": STREAM[1], "output": STREAM[3], "window": "10m", "source_column": "device", "time_column": "at",
    "id_column": "id", "ignore_columns": "mode,site", "feature_columns": "rpm,t*",
    "missing_values": "-200,ERR", "allowed_lateness": "1h30m",
    "timestamp_attribute": "time", "clusters": "5", "algorithm": "sihd", "features": "spectrum",
    "time_zone": "Europe/Rome", "resample": "10s", "summaries": "mean",
    "emit": "imputed,intervals", "sensitivity": "0.5", "usual_after": "12h", "seed": "7",
    "state": "gs://example/past",
    "events_topic": "projects/example/topics/e", "alerts_topic": "projects/example/topics/l",
    "assignments_topic": "projects/example/topics/a",
    "bigquery_dataset": "example.sihd", "sdk_container_image": "example/sihd:1",
}  # fmt: skip


@pytest.fixture
def jobs(monkeypatch):
    """What would have been submitted."""
    built, run_pipeline = [], DataflowRunner.run_pipeline

    def spy(*args, **options):
        built.append((result := run_pipeline(*args, **options)).job)
        return result

    monkeypatch.setattr(DataflowRunner, "run_pipeline", spy)
    return built


def urns(job):
    return [transform.spec.urn for transform in job.proto_pipeline.components.transforms.values()]


def staged(job):
    environments = job.proto_pipeline.components.environments.values()
    return b"".join(needed.role_payload for environment in environments for needed in environment.dependencies)


def test_the_streaming_graph_is_valid_and_ships_this_package(jobs):
    outcome = sihd("run", *STREAM, *FLEET_FLAGS, *OFFLINE)
    assert outcome.code == 0 and "the graph is valid" in outcome.err
    assert urns(jobs[0]).count(common_urns.composites.PUBSUB_READ.urn) == 1
    assert jobs[0].options.get_all_options()["streaming"]
    assert re.search(rb"sihd-[\d.]+-py3-none-any.whl", staged(jobs[0]))


def test_the_batch_graph_is_valid(jobs, tmp_path):
    source = saved(small_fleet(windows=1), tmp_path / "in.parquet")
    outcome = sihd("run", "--input", source, "--output", tmp_path / "out", *FLEET_FLAGS, *OFFLINE)
    assert outcome.code == 0 and "the graph is valid" in outcome.err and not (tmp_path / "out").exists()
    assert not jobs[0].options.get_all_options()["streaming"] and b".whl" in staged(jobs[0])


def test_the_template_has_only_real_options_and_launches_with_them(jobs, monkeypatch):
    flags = {*cli.command_parser("run")._option_string_actions, *cli._beam_flags()}
    assert [parameter["name"] for parameter in PARAMETERS] == list(EXAMPLES)
    for parameter in PARAMETERS:
        assert f"--{parameter['name']}" in flags and parameter["label"] and parameter["helpText"]
        assert all(re.match(regex, EXAMPLES[parameter["name"]]) for regex in parameter.get("regexes", ()))
    given = [f"--{name}={value}" for name, value in EXAMPLES.items() if name != "state"]  # which would be read
    monkeypatch.setattr(sys, "argv", ["launch.py", *given, *OFFLINE, "--job_name=sihd", "--labels=team=plant"])
    with pytest.raises(SystemExit) as exit_:
        runpy.run_path(str(INFRA / "launch.py"), run_name="__main__")
    assert exit_.value.code == 0
    assert urns(jobs[0]).count(common_urns.composites.PUBSUB_WRITE.urn) == 3 and b".whl" not in staged(jobs[0])


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--window", "100rows"], "by time, not by rows"), (["--window", "1m", "--stop_when_quiet"], "drain the job")],
)
def test_what_dataflow_cannot_do_is_a_wrong_call(flags, message):
    outcome = sihd("run", *STREAM, *flags, *OFFLINE)
    assert outcome.code == 2 and message in outcome.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--temp_location=gs://My_Bucket/temp", "--staging_location=gs://My_Bucket/staging"], "Invalid GCS bucket"),
        (["--temp_location=s3://example/temp", "--staging_location="], "option: temp_location"),
        (["--project=1234"], "not project number"),
        (["--job_name=My Job"], "Invalid job_name"),
        (["--num_workers=0"], "needs to be positive"),
    ],
)
def test_a_wrong_flag_of_beams_is_one_line_and_makes_no_bucket(flags, message, monkeypatch):
    monkeypatch.setattr(GoogleCloudOptions, "_create_default_gcs_bucket", lambda _: pytest.fail("it would call Google"))
    outcome = sihd("run", *STREAM, *FLEET_FLAGS, *OFFLINE, *flags)
    assert outcome.code == 2 and message in outcome.err and outcome.err.count("\n") == 1


def test_a_dry_run_needs_no_value_and_does_not_warn_of_our_wheel(caplog):
    outcome = sihd("run", *STREAM, *FLEET_FLAGS, *OFFLINE, "--dry_run")
    assert outcome.code == 0 and "the graph is valid" in outcome.err and ".whl" not in caplog.text


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "apache_beam.runners.dataflow.internal.apiclient", None)
    outcome = sihd("run", *STREAM, *FLEET_FLAGS, *OFFLINE)
    assert outcome.code == 1 and outcome.err.endswith("pip install '.[gcp]'\n")


def test_the_shipped_wheel_installs_and_holds_every_module(tmp_path):
    install = ["install", "--quiet", "--no-index", "--no-deps", "--no-compile", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, dataflow.write_wheel(tmp_path)], check=True)
    for layer in ("common", "algorithms", "transforms", "runners", "pipelines"):
        for path in (ROOT / layer).rglob("*.py"):
            assert (tmp_path / "site/sihd" / path.relative_to(ROOT)).read_bytes() == path.read_bytes()
    assert "Requires-Dist: numba" in next(tmp_path.glob("site/sihd-*/METADATA")).read_text()


def test_a_submitted_stream_claims_its_folder_and_a_second_job_may_not_reuse_it(tmp_path, monkeypatch):
    """With a local folder for the bucket, and a stand-in for the service."""
    submitted, out = [], tmp_path / "out"
    result = SimpleNamespace(has_job=True, job_id=lambda: "job-1")
    monkeypatch.setattr(dataflow, "is_dry_run", lambda options: False)
    monkeypatch.setattr(dataflow, "check_options", lambda options, paths: None)
    monkeypatch.setattr(dataflow, "submit_stream", lambda task, options: submitted.append(task) or result)
    argv = ["run", *STREAM[:2], "--output", out, *FLEET_FLAGS, *OFFLINE]
    assert sihd(*argv).out == "submitted job-1\n"
    saved(small_fleet(windows=1), out / "assignments/20260101T000000Z.parquet")
    assert "whose numbers a new job would use again" in sihd(*argv).err
    assert sihd(*argv, "--update", "--job_name=sihd").code == 0 and len(submitted) == 2
    assert "in Dataflow's state" in sihd("assign", "--state", out, "--input", "x", "--output", tmp_path / "a").err
