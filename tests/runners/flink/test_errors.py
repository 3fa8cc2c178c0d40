"""A wrong call or a missing part is a short error that names the remedy, and nothing is written."""

import pytest
from flink.harness import refused
from support import FLEET_FLAGS, sihd

from sihd.runners.flink import session

TOPIC = "kafka://127.0.0.1:9/readings"


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        (TOPIC, [], "add --runner PyFlink"),
        ("projects/p/subscriptions/s", ["--runner=PyFlink"], "use --runner DataflowRunner"),
        (None, ["--flink_master=localhost:8081"], "needs --runner PyFlink"),
        (None, ["--runner=PyFlink", "--flink_master=localhost:http"], "takes host:port"),
        (None, ["--runner=PyFlink", "--parallelism=0"], "from 1 to"),
        (None, ["--runner=PyFlink", "--detach"], "for a Kafka stream"),
        (TOPIC, ["--runner=PyFlink", "--detach"], "needs --flink_master"),
        (TOPIC, ["--runner=PyFlink", "--window=10rows"], "--window 10m"),
    ],
)
def test_a_wrong_call(tmp_path, source, flags, message):
    assert message in refused(tmp_path, *flags, source=source)


def test_a_password_in_the_address_is_not_repeated(tmp_path):
    error = refused(tmp_path, "--runner=PyFlink", source="kafka://me:hidden@127.0.0.1:9/readings")
    assert "--kafka_config" in error and "hidden" not in error


def test_a_broker_with_no_topic_is_a_wrong_call(tmp_path):
    outcome = sihd("run", "--runner=PyFlink", "--input=kafka://127.0.0.1:9", "--output", tmp_path, *FLEET_FLAGS)
    assert outcome.code == 2 and "kafka://host:port/topic" in outcome.err


def test_no_package(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "find_spec", lambda name: None)
    assert "pip install '.[flink]'" in refused(tmp_path, "--runner=PyFlink")
