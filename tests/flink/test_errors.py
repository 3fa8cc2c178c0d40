"""A wrong call or a missing part is a short error that names the remedy, and nothing is written."""

import pytest
from cluster import free_port
from flink.conftest import needs
from flink.harness import on
from support import FLEET_FLAGS, saved, sihd, small_fleet

from sihd.runners.flink import session

TOPIC = "kafka://127.0.0.1:9/readings"


@pytest.fixture
def refused(tmp_path):
    def run(*flags, source=None):
        source = source or saved(small_fleet(windows=1), tmp_path / "in.parquet")
        outcome = sihd("run", "--input", source, "--output", tmp_path / "out", *FLEET_FLAGS, *flags)
        assert outcome.code in (1, 2) and outcome.err.count("\n") <= 2
        assert not list(tmp_path.glob("out/assignments/2*"))
        return outcome.err

    return run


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
def test_a_wrong_call(refused, source, flags, message):
    assert message in refused(*flags, source=source)


def test_a_password_in_the_address_is_not_repeated(refused):
    error = refused("--runner=PyFlink", source="kafka://me:hidden@127.0.0.1:9/readings")
    assert "--kafka_config" in error and "hidden" not in error


def test_a_broker_with_no_topic_is_a_wrong_call(tmp_path):
    outcome = sihd("run", "--runner=PyFlink", "--input=kafka://127.0.0.1:9", "--output", tmp_path, *FLEET_FLAGS)
    assert outcome.code == 2 and "kafka://host:port/topic" in outcome.err


def test_no_package(refused, monkeypatch):
    monkeypatch.setattr(session, "find_spec", lambda name: None)
    assert "pip install '.[flink]'" in refused("--runner=PyFlink")


def test_no_java(refused, monkeypatch, tmp_path):
    needs("pyflink")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert "needs Java 17" in refused("--runner=PyFlink")


def test_no_cluster_and_no_broker(refused):
    needs("pyflink")
    address = f"127.0.0.1:{free_port()}"
    assert "start the cluster" in refused("--runner=PyFlink", "--flink_master", address)
    assert "Connection refused" in refused("--runner=PyFlink", source=f"kafka://{address}/readings")


def test_a_setting_that_the_job_depends_on(refused, flink):
    assert "cannot change python.execution-mode" in refused(*on(flink), "--flink_conf=python.execution-mode=process")


def test_too_few_slots(refused, flink, kafka):
    url = kafka.create_topic("too-few-slots", 1)
    assert "lower --parallelism" in refused(*on(flink, 3), source=url)
