"""Exact ranges of offsets, from a real broker."""

import pytest
from flink.harness import new_topic, publish

from sihd.common.errors import SihdError
from sihd.runners.flink.kafka import KafkaTopic, PartitionReader
from sihd.transforms.io.outbox import OutgoingMessage


def values(reader, offsets):
    return [item if isinstance(item, range) else item.value() for item in reader.read(offsets)]


def test_ranges_may_be_read_in_any_order(kafka):
    topic, data = KafkaTopic.parse(new_topic(kafka, 1)), [b"%d" % index for index in range(3000)]
    topic.publish(OutgoingMessage(item, "key") for item in data)
    reader = PartitionReader(topic, 0)
    assert topic.extents() == {0: range(3000)}
    for first, stop in ((0, 7), (7, 2500), (3, 5), (2999, 3000)):
        assert values(reader, range(first, stop)) == data[first:stop]


def test_only_committed_transactions_are_read(kafka):
    from confluent_kafka import Producer

    topic = KafkaTopic.parse(new_topic(kafka, 1))
    producer = Producer({"bootstrap.servers": kafka.address, "transactional.id": topic.name, "log_level": 0})
    producer.init_transactions(60)
    ends = {b"kept": producer.commit_transaction, b"also": producer.commit_transaction}
    for data in (b"kept", b"aborted", b"also", b"aborted", b"open"):
        producer.begin_transaction()
        producer.produce(topic.name, data)
        producer.flush(60)
        if data != b"open":
            ends.get(data, producer.abort_transaction)(60)
    reader = PartitionReader(topic, 0)
    assert topic.extents() == {0: range(8)}  # each transaction ends with a marker
    found = [values(reader, range(offset, offset + 1)) for offset in range(8)]
    assert found == [[b"kept"], [], [], [], [b"also"], [], [], []]


def test_offsets_that_the_broker_deleted_are_reported(kafka):
    from confluent_kafka import TopicPartition
    from confluent_kafka.admin import AdminClient

    topic = KafkaTopic.parse(new_topic(kafka, 1))
    publish(str(topic), [(0, b"%d" % index) for index in range(10)])
    admin = topic.client(AdminClient, {})
    for future in admin.delete_records([TopicPartition(topic.name, 0, 7)]).values():
        future.result()
    reader = PartitionReader(topic, 0)
    assert values(reader, range(2, 5)) == [range(2, 5)]
    assert values(reader, range(5, 9)) == [range(5, 7), b"7", b"8"]


def test_a_missing_topic_and_wrong_settings_are_named(kafka, tmp_path):
    with pytest.raises(SihdError, match="Unknown topic"):
        KafkaTopic.parse(f"kafka://{kafka.address}/absent").check()
    config = tmp_path / "client.properties"
    for text, message in (("# note\nsasl.pasword=hidden", "sasl.pasword"), ("acks=all\nhidden", "line 2")):
        config.write_text(text)
        with pytest.raises(SihdError, match=message) as error:
            KafkaTopic.parse(f"kafka://{kafka.address}/absent", str(config)).check()
        assert "hidden" not in str(error.value)
