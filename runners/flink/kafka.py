# pyright: reportOptionalOperand=false, reportArgumentType=false
# The client's types allow a message with no offset, and no setting that is a function.
"""A Kafka topic: where its partitions end, reading exact ranges of them, and publishing."""

from __future__ import annotations

import re
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar

from ...common.errors import SihdError, UsageError
from ...transforms.io.outbox import OutgoingMessage
from ...transforms.io.readers.batch import DELETE
from ...transforms.io.readers.messages import Message
from ...transforms.settings.job import Settings
from ...transforms.streaming.arrivals import ENOUGH_RECORDS, receive, unusable

if TYPE_CHECKING:  # they need the extra
    from confluent_kafka import Consumer, KafkaError, Producer
    from confluent_kafka import Message as KafkaMessage
    from confluent_kafka.admin import AdminClient

    from .schema_registry import SchemaRegistry

Client = TypeVar("Client", "AdminClient", "Consumer", "Producer")

_URL = re.compile(r"kafka://([\w.:,\[\]-]+)/([\w.-]+)")
# Confluent's own client.properties has the registry's login without the prefix.
_OF_REGISTRY = re.compile(r"schema\.registry\.|(?=basic\.auth\.|bearer\.auth\.)")
_ANSWER_SECONDS = 5
_PATIENCE_SECONDS = 60  # then the job restarts, since a task that waits for ever cannot be cancelled


@dataclass(frozen=True)
class KafkaTopic:
    """Holds only the path of the client settings, so that no secret gets into a job graph or a log."""

    servers: str
    name: str
    config_file: str | None = None

    @staticmethod
    def parse(url: str, config_file: str | None = None) -> KafkaTopic:
        if not (match := _URL.fullmatch(url)):  # not quoted, as it may hold a password
            raise UsageError("a topic is written kafka://host:port/topic; credentials go in --kafka_config FILE")
        if not find_spec("confluent_kafka"):
            raise SihdError("Kafka needs confluent-kafka: pip install '.[flink]'")
        return KafkaTopic(match[1], match[2], config_file)

    def __str__(self) -> str:
        return f"kafka://{self.servers}/{self.name}"

    @property
    def registry(self) -> SchemaRegistry | None:
        return _registry(self)

    def check(self) -> None:
        """So that a wrong address, password or name fails here, and not on a cluster."""
        from confluent_kafka.admin import AdminClient

        errors: list[KafkaError] = []
        admin = self.client(AdminClient, {"error_cb": errors.append})
        try:
            self._partitions(admin)
        except ConnectionError as error:
            cause = f"{self}: {errors[0].str()}" if errors else error
            raise SihdError(f"cannot use {cause}\nCheck the address, the topic and --kafka_config.") from None

    def check_flags(self, settings: Settings) -> None:
        """Try them on the first and the last messages of each partition."""
        now, messages = time.time_ns() // 1000, []
        if self.registry:
            self.registry.check()
        for partition, held in self.extents().items():
            reader = PartitionReader(self, partition)
            for offsets in (held[:ENOUGH_RECORDS], held[ENOUGH_RECORDS:][-ENOUGH_RECORDS:]):
                for item in reader.read(offsets) if offsets else ():
                    if not isinstance(item, range):
                        messages.append(as_message(item, f"{self.name}/{partition}@", now, self.registry))
                        if receive(messages[-1:], settings).blocks:
                            return
        if why := unusable(messages, settings, str(self)):
            raise SihdError(f"{why}. Mend the flags, or publish a record that they fit")

    def extents(self) -> dict[int, range]:
        """The offsets that each partition holds, without those of open transactions."""
        from confluent_kafka import IsolationLevel, KafkaException, TopicPartition
        from confluent_kafka.admin import AdminClient, OffsetSpec

        admin = _shared(self, AdminClient)
        partitions = [TopicPartition(self.name, number) for number in self._partitions(admin)]
        options = {"isolation_level": IsolationLevel.READ_COMMITTED, "request_timeout": _ANSWER_SECONDS}
        try:
            first, end = (
                {key.partition: future.result().offset for key, future in answer.items()}
                for answer in [
                    admin.list_offsets(dict.fromkeys(partitions, spec), **options)
                    for spec in (OffsetSpec.earliest(), OffsetSpec.latest())
                ]
            )
        except KafkaException as error:
            raise self.fault(error.args[0]) from None
        if min(*first.values(), *end.values()) < 0:
            raise ConnectionError("a partition has no leader")
        return {number: range(first[number], end[number]) for number in sorted(first)}

    def publish(self, messages: Iterable[OutgoingMessage]) -> None:
        """Returns once the broker has them all."""
        from confluent_kafka import Producer

        producer, answers, sent = _shared(self, Producer), [], 0
        for message in messages:
            while len(producer) > 200:
                producer.poll(0.01)
            producer.produce(self.name, message.data, message.key, on_delivery=lambda error, _: answers.append(error))
            sent += 1
            if answers and answers[-1]:
                break
        while len(answers) < sent:  # another thread's poll may be the one that hears of ours
            producer.poll(0.01)
        for error in filter(None, answers):
            raise self.fault(error)

    def fault(self, error: KafkaError) -> Exception:
        """A refusal would only come again after a restart, where an outage passes."""
        if re.search("AUTHORIZATION|AUTHENTICATION", error.name()):
            return SihdError(f"{self} refused access: {error.str()}. Check --kafka_config and the broker's ACLs")
        return ConnectionError(f"{self}: {error.str()}")

    def client(self, kind: type[Client], required: dict[str, object]) -> Client:
        from confluent_kafka import Consumer, KafkaException

        usual = {"log_level": 0, "reconnect.backoff.max.ms": 2000, "error_cb": self._raise_refusal}
        given = {name: value for name, value in self.settings().items() if not _OF_REGISTRY.match(name)}
        if kind is Consumer:  # a group's offsets are only for those who watch its lag, and are never read back
            usual["enable.auto.commit"] = "group.id" in given
        try:
            return kind(usual | _USUAL[kind.__name__] | given | {"bootstrap.servers": self.servers} | required)
        except KafkaException as error:
            raise SihdError(f"--kafka_config {self.config_file}: {error.args[0].str()}") from None

    def _raise_refusal(self, error: KafkaError) -> None:
        """What this raises comes out of the client's `poll`."""
        if isinstance(fault := self.fault(error), SihdError):
            raise fault

    def _partitions(self, admin: AdminClient) -> list[int]:
        from confluent_kafka import KafkaException

        try:
            topic = admin.list_topics(self.name, timeout=_ANSWER_SECONDS).topics[self.name]
        except KafkaException as error:
            admin.poll(0)  # a failed login shows only as a time-out, and in `error_cb`
            raise self.fault(error.args[0]) from None
        if topic.error or not topic.partitions:
            raise self.fault(topic.error) if topic.error else ConnectionError(f"{self} has no partitions")
        return list(topic.partitions)

    def settings(self) -> dict[str, str]:
        if self.config_file is None:
            return {}
        try:
            with open(self.config_file, encoding="utf-8-sig") as file:
                lines = [line.strip() for line in file]
        except (OSError, UnicodeError):
            raise SihdError(
                f"cannot read --kafka_config {self.config_file}, which each TaskManager needs too"
            ) from None
        settings = {}
        for number, line in enumerate(lines, 1):
            if match := re.fullmatch(r"([a-z]\w*[\w.]*)\s*=\s*(.*)", line):
                settings[match[1]] = match[2]
            elif line and line[0] not in "#!":
                raise SihdError(f"--kafka_config {self.config_file}: line {number} is not of the form key=value")
        return settings


_USUAL: dict[str, dict[str, object]] = {
    "AdminClient": {"allow.auto.create.topics": False},
    "Producer": {"enable.idempotence": True, "message.timeout.ms": 1000 * _PATIENCE_SECONDS, "linger.ms": 1},
    "Consumer": {
        "group.id": "sihd",
        "queued.max.messages.kbytes": 8192,
        "fetch.queue.backoff.ms": 10,
        "fetch.wait.max.ms": 100,
    },
}


def as_message(item: KafkaMessage, prefix: str, now: int, registry: SchemaRegistry | None) -> Message:
    """A producer sets the timestamp, so it may be missing, or as wrong as the rows' own."""
    stamp, data, origin = 1000 * item.timestamp()[1], item.value(), f"{prefix}{item.offset()}"
    published = stamp if 0 <= stamp < now else now
    if data is None:  # a tombstone
        return Message(b"", origin, published, DELETE)
    message = Message(data, origin, published)
    return registry.as_json(message, item.headers()) if registry else message


@cache
def _registry(topic: KafkaTopic) -> SchemaRegistry | None:
    own = {name[m.end() :]: value for name, value in topic.settings().items() if (m := _OF_REGISTRY.match(name))}
    own.pop("basic.auth.credentials.source", None)  # only Java's client needs telling
    if not own:
        return None
    try:
        from .schema_registry import SchemaRegistry
    except ImportError as error:
        raise SihdError(f"a Schema Registry needs {error.name}: in sihd's folder, pip install '.[flink]'") from None
    return SchemaRegistry(own)


@cache
def _shared(topic: KafkaTopic, kind: type[Client]) -> Client:
    return topic.client(kind, {})


class PartitionReader:
    """Has a client of its own, which fetches ahead while the range before is decoded."""

    def __init__(self, topic: KafkaTopic, partition: int) -> None:
        from confluent_kafka import Consumer

        self.topic, self.partition = topic, partition
        required = {"auto.offset.reset": "error", "enable.partition.eof": True, "isolation.level": "read_committed"}
        self.consumer = topic.client(Consumer, required)
        self.fetched: deque[KafkaMessage] = deque()
        self.next = self.reached = -1  # the first offset that was not handed out, and that was not fetched

    def read(self, offsets: range) -> Iterator[KafkaMessage | range]:
        """The messages, and the ranges that the broker has deleted. Transactions and compaction leave other gaps."""
        from confluent_kafka import KafkaError, TopicPartition

        if self.next != offsets.start:
            self._seek(offsets.start)
        self.next, heard = offsets.stop, time.monotonic()
        while True:
            while self.fetched and self.fetched[0].offset() < offsets.stop:
                yield self.fetched.popleft()
                heard = time.monotonic()
            if self.reached >= offsets.stop:
                return
            if time.monotonic() > heard + _PATIENCE_SECONDS:
                raise ConnectionError(f"{self.topic} has not delivered partition {self.partition} for a minute")
            for message in self.consumer.consume(min(offsets.stop - self.reached, 1000), 0.2):
                if not (error := message.error()):
                    self.fetched.append(message)
                    self.reached = message.offset() + 1
                elif error.code() == KafkaError._PARTITION_EOF:
                    self.reached = max(self.reached, message.offset())
                elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                    place = TopicPartition(self.topic.name, self.partition)
                    kept = min(self.consumer.get_watermark_offsets(place, _ANSWER_SECONDS)[0], offsets.stop)
                    yield from [self.fetched.popleft() for _ in range(len(self.fetched))]
                    if kept > self.reached:
                        yield range(self.reached, kept)
                    self._seek(max(kept, self.reached))
                elif isinstance(fault := self.topic.fault(error), SihdError):
                    raise fault

    def _seek(self, offset: int) -> None:
        from confluent_kafka import TopicPartition

        self.consumer.assign([TopicPartition(self.topic.name, self.partition, offset)])
        self.fetched.clear()
        self.reached = offset
