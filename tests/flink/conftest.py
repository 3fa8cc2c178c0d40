"""One Flink cluster and one Kafka broker for all the tests that need them. `make test-flink` runs those."""

import subprocess
from importlib.util import find_spec

import pytest
from cluster import Flink, Kafka
from flink.harness import PASSWORD


def needs(module):
    if not find_spec(module):
        pytest.skip(f"{module} is not installed: run `make test-flink`")


@pytest.fixture(scope="session")
def flink_cluster(tmp_path_factory):
    needs("pyflink")
    with Flink(tmp_path_factory.mktemp("flink")) as cluster:
        yield cluster


@pytest.fixture
def flink(flink_cluster):
    yield flink_cluster
    for job in flink_cluster.rest("jobs")["jobs"]:  # what a failed test left would hold the slots
        if job["status"] in ("RUNNING", "RESTARTING"):
            flink_cluster.rest(f"jobs/{job['id']}", method="PATCH")


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """Its second listener takes SASL over TLS, with the certificate `ca.pem` in its folder."""
    needs("confluent_kafka")
    folder = tmp_path_factory.mktemp("kafka")
    store = ["-keystore", folder / "broker.p12", "-storepass", "keystore", "-alias", "broker"]
    for command in (
        ["-genkeypair", "-keyalg", "RSA", "-dname", "CN=127.0.0.1", "-ext", "SAN=IP:127.0.0.1"],
        ["-exportcert", "-rfc", "-file", folder / "ca.pem"],
    ):
        subprocess.run(["keytool", *command, *store], check=True, capture_output=True)
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_reader="{PASSWORD}";'
    secure = {
        "ssl.keystore.location": folder / "broker.p12",
        "ssl.keystore.password": "keystore",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
    }
    with Kafka(folder, secure) as broker:
        yield broker
