"""Submitting a stream, with the emulator for Pub/Sub and a stand-in for Dataflow."""

import pytest
from messaging import OFFLINE, as_json
from pubsub_emulator import wait_for
from support import FLEET_FLAGS, sihd, small_fleet

from sihd.runners.beam import dataflow


@pytest.fixture
def service(monkeypatch):
    """With a local folder for the bucket. Each job goes through the states in this list."""
    states = ["RUNNING"]

    class Result:
        has_job, job_id = True, lambda _: "job-1"
        state = property(lambda _: states.pop(0) if len(states) > 1 else states[0])

    monkeypatch.setattr(dataflow, "is_dry_run", lambda options: False)
    monkeypatch.setattr(dataflow, "check_options", lambda options, paths: None)
    monkeypatch.setattr(dataflow, "_POLL_SECONDS", 0)
    monkeypatch.setattr(dataflow, "_PEEK_SECONDS", 2)
    monkeypatch.setattr("apache_beam.Pipeline.run", lambda pipeline: Result())
    return states


def test_an_update_keeps_the_lateness_and_fails_with_its_job(service, channel, tmp_path):
    argv = ["run", "--input", channel.subscription, "--output", tmp_path, *FLEET_FLAGS, *OFFLINE, "--job_name=sihd"]
    assert sihd(*argv).code == 0
    shifted = sihd(*argv, "--update", "--allowed_lateness=5m")
    assert shifted.code == 2 and "cannot change --allowed_lateness from 1m" in shifted.err
    service[:] = ["PENDING", "PENDING", "FAILED"]
    failed = sihd(*argv, "--update", "--allowed_lateness=60s")
    assert failed.code == 1 and "ended as FAILED" in failed.err
    service[:] = ["PENDING", "RUNNING"]
    assert sihd(*argv, "--update").code == 0


def test_a_backlog_that_would_all_be_rejected_stops_the_submission_once(service, emulator, tmp_path):
    for flags, why in ((["--source_column=dev"], "no source in dev"), ([], "`sihd backfill` for old data")):
        (channel := emulator.channel()).publish([as_json(small_fleet(windows=1))])
        argv = ["run", "--input", channel.subscription, "--output", tmp_path, *FLEET_FLAGS, *OFFLINE, *flags]
        outcome = sihd(*argv)
        assert outcome.code == 1 and why in outcome.err
    assert sihd(*argv).out == "submitted job-1\n" and len(wait_for(channel.drain)) == 1
