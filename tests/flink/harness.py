"""Publishing a table untidily, and putting a job through failures."""

import re
import time
import uuid
from pathlib import Path

import numpy as np
from cluster import wait_for
from messaging import as_arrow, shuffled
from support import FLEET_FLAGS, files, saved, sihd, small_fleet

from sihd.transforms.io.outbox import json_lines

PASSWORD = "made-up-for-this-test"
RESULTS = ("assignments", "clusters", "events", "alerts")
UNREADABLE = (b"\xff\xfe not a record", b'{"id": 1, "dev', b"")


def new_topic(kafka, partitions=4):
    return kafka.create_topic(f"topic-{uuid.uuid4().hex[:8]}", partitions)


def publish(url, messages):
    """`messages` are pairs of a partition and its data."""
    from confluent_kafka import Producer

    server, topic = url.removeprefix("kafka://").split("/")
    settings = {"bootstrap.servers": server, "enable.idempotence": True, "message.max.bytes": 8 << 20, "log_level": 0}
    producer, errors = Producer(settings), []
    for partition, data in messages:
        producer.produce(topic, data, partition=partition, on_delivery=lambda error, _: errors.append(error))
    assert producer.flush(120) == 0 and not any(errors)


def deny(url, operation):
    """Everyone may do all else with the topic."""
    from confluent_kafka import admin

    server, topic = url.removeprefix("kafka://").split("/")
    resource = (admin.ResourceType.TOPIC, topic, admin.ResourcePatternType.LITERAL, "User:*", "*")
    client = admin.AdminClient({"bootstrap.servers": server})
    for rule in (("ALL", "ALLOW"), (operation, "DENY")):
        binding = admin.AclBinding(*resource, *rule)
        client.create_acls([binding])[binding].result()
    time.sleep(1)  # for the broker to hear of it


def consume(url):
    from sihd.runners.flink.kafka import KafkaTopic, PartitionReader

    topic = KafkaTopic.parse(url)
    return [m for number, held in topic.extents().items() for m in PartitionReader(topic, number).read(held)]


def untidy(table, time_column, lateness_seconds, partitions=4):
    """The rows shuffled within the lateness, in messages of all three forms, some sent twice and some unreadable.

    Returns the messages, and how many rows are repeats.
    """
    rng = np.random.default_rng(0)
    table = shuffled(table, lateness_seconds, column=time_column)
    messages, repeats, start = [], 0, 0
    while start < len(table):
        form = rng.choice(["record", "lines", "arrow"])
        rows = table[start : start + (1 if form == "record" else int(rng.integers(2, 12)))].combine_chunks()
        data, copies = as_arrow(rows) if form == "arrow" else b"\n".join(json_lines(rows)), 1 + (rng.random() < 0.1)
        messages += [(int(rng.integers(partitions)), data) for _ in range(copies)]
        start, repeats = start + len(rows), repeats + (copies - 1) * len(rows)
    for index, data in enumerate(UNREADABLE):
        messages.insert((index + 1) * len(messages) // 4, (index % partitions, data))
    return messages, repeats


def on(flink, parallelism=1):
    return ["--runner", "PyFlink", "--flink_master", flink.master, "--parallelism", parallelism]


def refused(tmp_path, *flags, source=None):
    """The message of a run that fails briefly, and writes nothing."""
    source = source or saved(small_fleet(windows=1), tmp_path / "in.parquet")
    outcome = sihd("run", "--input", source, "--output", tmp_path / "out", *FLEET_FLAGS, *flags)
    assert outcome.code in (1, 2) and outcome.err.count("\n") <= 2
    assert not list(tmp_path.glob("out/assignments/2*"))
    return outcome.err


def drained(flink, url, output, *flags, parallelism=1):
    """Runs the stream until it is quiet."""
    argv = ["--input", url, "--output", output, *on(flink, parallelism), "--quiet_after", "1s", "--stop_when_quiet"]
    return sihd("run", "--json", *argv, *flags)


def drain(*args, **options):
    return drained(*args, **options).summary


class Stream:
    """A job that is left running. It takes no pause for silence, and checkpoints only when told to."""

    def __init__(self, flink, url, output, *flags, parallelism=1, quiet_after="1h"):
        argv = ["--input", url, "--output", output, *on(flink, parallelism), "--quiet_after", quiet_after, "--detach"]
        outcome = sihd("run", *argv, "--flink_conf", "execution.checkpointing.interval=1h", *flags)
        assert outcome.code == 0, outcome.err
        self.flink, self.output, self.path = flink, Path(output), "jobs/" + re.search(r"job (\w+)", outcome.err)[1]

    def windows(self):
        return len(list(self.output.glob("assignments/2*")))

    def await_window(self, after):
        wait_for(lambda: self.windows() > after, "another window")

    def await_running(self):
        def is_running():
            return {vertex["status"] for vertex in self.flink.rest(self.path)["vertices"]} == {"RUNNING"}

        wait_for(is_running, "the job to run")

    def checkpoint(self):
        """Returns its size."""
        self._complete("checkpoints", "checkpoints")
        return self.flink.rest(f"{self.path}/checkpoints")["latest"]["completed"]["state_size"]

    def stop(self):
        """As `flink stop` does. Returns the savepoint's path."""
        location = self._complete("stop", "savepoints", targetDirectory=str(self.output / "_sihd/flink/savepoints"))[
            "location"
        ]
        wait_for(lambda: self.flink.rest(self.path)["state"] == "FINISHED", "the job to stop")
        return location

    def kill_taskmanager(self):
        self.flink.kill("taskmanager")
        self.flink.start_taskmanager()

    def metric(self, name):
        """Summed over the operators and their tasks."""
        total = 0
        for vertex in self.flink.rest(self.path)["vertices"]:
            path = f"{self.path}/vertices/{vertex['id']}/subtasks/metrics"
            for metric in self.flink.rest(path):
                if metric["id"].endswith(f".sihd.{name}"):
                    total += self.flink.rest(f"{path}?get={metric['id']}")[0]["sum"]
        return total

    def _complete(self, action, status, **body):
        self.await_running()
        request = f"{self.path}/{status}/{self.flink.rest(f'{self.path}/{action}', body)['request-id']}"
        operation = wait_for(lambda: self.flink.rest(request).get("operation"), action)
        assert "failure-cause" not in operation, operation
        return operation


def endure(flink, kafka, messages, output, *flags):
    """Streams the messages through three kills, a broker restart and a rescale. Gives the summary."""
    url, pieces = new_topic(kafka), iter(np.array_split(np.arange(len(messages)), 7))
    job, seen = Stream(flink, url, output, *flags, parallelism=2), {}

    def feed(*, wait=True):
        before = job.windows()
        publish(url, [messages[index] for index in next(pieces)])
        if wait:
            job.await_window(before)
        seen.update(files(output, RESULTS) | seen)

    feed()
    job.kill_taskmanager()  # with windows written, and no checkpoint yet
    feed()
    job.checkpoint()
    job.kill_taskmanager()  # just after a checkpoint
    feed()
    job.checkpoint()
    feed()
    job.kill_taskmanager()  # with windows written since the checkpoint, and more under way
    feed(wait=False)
    before = job.windows()
    kafka.kill("broker")
    time.sleep(3)
    kafka.start_broker()
    feed(wait=False)
    job.await_window(before)
    job.stop()
    feed(wait=False)
    summary = drain(flink, url, output, *flags, parallelism=1)
    assert seen.items() <= files(output, RESULTS).items(), "a file changed after it was first written"
    return summary
