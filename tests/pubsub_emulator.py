"""Google's Pub/Sub emulator on loopback, and sihd as a process that reads from it."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

from sihd.transforms.io.outbox import OutgoingMessage

SIHD = [sys.executable, "-m", "sihd.pipelines"]
MISSING = "Google's Pub/Sub emulator is not installed: gcloud components install pubsub-emulator"


def find_emulator():
    """PUBSUB_EMULATOR names its script, if the Cloud SDK's `gcloud` is not on the PATH."""
    sdk = Path(shutil.which("gcloud") or "gcloud").resolve().parent.parent
    path = Path(os.environ.get("PUBSUB_EMULATOR") or sdk / "platform/pubsub-emulator/bin/cloud-pubsub-emulator")
    return path if path.exists() and shutil.which("java") else None


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


class Emulator:
    def __enter__(self):
        from google.cloud import pubsub_v1

        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.process = subprocess.Popen(
            [find_emulator(), "--host=127.0.0.1", f"--port={self.port}"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        wait_for(self._is_up)
        self.before = os.environ.get("PUBSUB_EMULATOR_HOST")
        os.environ["PUBSUB_EMULATOR_HOST"] = f"127.0.0.1:{self.port}"
        self.publisher, self.subscriber = pubsub_v1.PublisherClient(), pubsub_v1.SubscriberClient()
        return self

    def __exit__(self, *_):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        del os.environ["PUBSUB_EMULATOR_HOST"]
        if self.before:
            os.environ["PUBSUB_EMULATOR_HOST"] = self.before

    def _is_up(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def channel(self):
        return Channel(self)


class Channel:
    """A new topic, and a subscription to it."""

    def __init__(self, emulator):
        from sihd.runners.local.pubsub.client import PubSubTopic

        name, self.subscriber = f"t{uuid.uuid4().hex}", emulator.subscriber
        self.topic, self.subscription = f"projects/example/topics/{name}", f"projects/example/subscriptions/{name}"
        emulator.publisher.create_topic(name=self.topic)
        self.subscriber.create_subscription(name=self.subscription, topic=self.topic, ack_deadline_seconds=10)
        self.publisher = PubSubTopic(self.topic)

    def publish(self, messages):
        self.publisher.publish(OutgoingMessage(data, "test") for data in messages)

    def drain(self):
        messages, request = [], {"subscription": self.subscription, "max_messages": 1000, "return_immediately": True}
        while received := self.subscriber.pull(request).received_messages:
            self.subscriber.acknowledge(subscription=self.subscription, ack_ids=[item.ack_id for item in received])
            messages += [item.message for item in received]
        return messages


class Job:
    def __init__(self, subscription, output, *flags, env=None):
        self.output, self.errors = Path(output), tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*SIHD, "run", "--json", "--input", subscription, "--output", output, *map(str, flags)],
            stdout=subprocess.PIPE,
            stderr=self.errors,
            env=os.environ | (env or {}),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        self.errors.close()

    @property
    def log(self):
        return Path(self.errors.name).read_text()

    @property
    def counts(self):
        manifest = self.output / "_sihd/run.json"
        return json.loads(manifest.read_text())["spans"][0]["counts"] if manifest.exists() else {}

    def until(self, condition, seconds=120):
        wait_for(lambda: condition() or self.process.poll() is not None, seconds)
        assert condition(), self.log

    def finish(self, seconds=120):
        """The closing summary."""
        self.process.wait(seconds)
        assert self.process.returncode == 0, self.log
        return json.loads(self.process.stdout.read())


class Link:
    """A way to the emulator that can be cut, since a restart would make it forget its messages."""

    def __init__(self, port):
        self.target, self.sockets, self.is_cut = port, [], False
        self.server = socket.create_server(("127.0.0.1", 0))
        self.env = {"PUBSUB_EMULATOR_HOST": f"127.0.0.1:{self.server.getsockname()[1]}"}
        threading.Thread(target=self._serve, daemon=True).start()

    def cut(self):
        self.is_cut = True
        for end in self.sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _serve(self):
        while True:
            near = self.server.accept()[0]
            if self.is_cut:
                near.close()
                continue
            far = socket.create_connection(("127.0.0.1", self.target))
            self.sockets += [near, far]
            for ends in ((near, far), (far, near)):
                threading.Thread(target=self._copy, args=ends, daemon=True).start()

    @staticmethod
    def _copy(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
