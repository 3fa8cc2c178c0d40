"""An S3 server and a Cloud Storage emulator on loopback. No test can reach a real store or a metadata server."""

import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager

import boto3
import pytest
from support import TABLES


@contextmanager
def server(module, *flags):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", module, *flags, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not is_listening(port):
                assert process.poll() is None, f"{module} did not start: run `make test-stores`"
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def endpoints():
    """That of --s3_endpoint_url, and a second S3 server that stands in for AWS."""
    with (
        server("moto.server") as given,
        server("moto.server") as default,
        pytest.MonkeyPatch.context() as patch,
    ):
        variables = {"AWS_ENDPOINT_URL": default, "AWS_EC2_METADATA_DISABLED": "true"}
        variables |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_DEFAULT_REGION": "us-east-1"}
        for name, value in variables.items():
            patch.setenv(name, value)
        yield given, default


@pytest.fixture(scope="session")
def gcs():
    with server("gcp_storage_emulator", "start", "--in-memory") as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("STORAGE_EMULATOR_HOST", url)
        patch.setattr("apache_beam.internal.gcp.auth.get_service_credentials", lambda options: None)  # look for none
        yield pytest.importorskip("google.cloud.storage").Client.create_anonymous_client()


class Bucket:
    def __init__(self, scheme, flags):
        self.name = uuid.uuid4().hex
        self.url, self.flags = f"{scheme}://{self.name}", flags

    def tables(self, folder):
        """As `support.files` gives them."""
        names = (key.removeprefix(f"{folder}/") for key in self.names(f"{folder}/"))
        return {name: self.get(f"{folder}/{name}") for name in names if name.partition("/")[0] in TABLES}


class S3Bucket(Bucket):
    def __init__(self, endpoint):
        super().__init__("s3", ["--s3_endpoint_url", endpoint])
        self.bucket = boto3.resource("s3", endpoint_url=endpoint).create_bucket(Bucket=self.name)

    def names(self, prefix=""):
        return [item.key for item in self.bucket.objects.filter(Prefix=prefix)]

    def get(self, key):
        return self.bucket.Object(key).get()["Body"].read()

    def put(self, key, data):
        self.bucket.put_object(Key=key, Body=data)


class GcsBucket(Bucket):
    def __init__(self, client):
        super().__init__("gs", [])
        self.bucket = client.create_bucket(self.name, project="test")

    def names(self, prefix=""):
        return [blob.name for blob in self.bucket.list_blobs(prefix=prefix)]

    def get(self, key):
        return self.bucket.blob(key).download_as_bytes()

    def put(self, key, data):
        self.bucket.blob(key).upload_from_string(data)


@pytest.fixture
def s3(endpoints):
    bucket = S3Bucket(endpoints[0])
    twin = boto3.resource("s3", endpoint_url=endpoints[1]).create_bucket(Bucket=bucket.name)
    yield bucket
    assert not list(twin.objects.all()), "files went to the default endpoint"


@pytest.fixture(params=["s3", "gs"])
def bucket(request):
    return request.getfixturevalue("s3") if request.param == "s3" else GcsBucket(request.getfixturevalue("gcs"))
