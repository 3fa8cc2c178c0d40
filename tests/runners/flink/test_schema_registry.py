"""Confluent's serialisers write the messages, and a registry on loopback keeps their schemas. No broker is needed."""

import json
import logging
import pickle
from decimal import Decimal
from types import SimpleNamespace

import pytest
from change_events import CONTEXT, LOGIN, Registry, avro_envelope, envelope
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, message_factory, text_format, timestamp_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from plain_rows import from_messages

from sihd.common.errors import SihdError
from sihd.runners.flink.kafka import KafkaTopic, as_message

SCHEMA = json.dumps({"type": "record", "name": "R", "fields": [{"name": "x", "type": "double"}]})
MOTOR = """name: "motor.proto" syntax: "proto3" package: "parts"
message_type {name: "Motor" field {name: "shaft_rpm" number: 1 type: TYPE_FLOAT}
  field {name: "wave" number: 2 type: TYPE_SINT32 label: LABEL_REPEATED}
  field {name: "mode" number: 3 type_name: ".parts.Mode"}
  field {name: "modes" number: 4 type_name: ".parts.Motor.ModesEntry" label: LABEL_REPEATED}
  nested_type {name: "ModesEntry" options {map_entry: true}
    field {name: "key" number: 1 type: TYPE_INT32} field {name: "value" number: 2 type_name: ".parts.Mode"}}}
enum_type {name: "Mode" value {name: "IDLE" number: 0} value {name: "RUN" number: 1}}"""
READING = """name: "reading.proto" syntax: "proto3" dependency: ["motor.proto", "google/protobuf/timestamp.proto"]
dependency: "confluent/type/decimal.proto"
message_type {name: "Other"}
message_type {name: "Plant" nested_type {name: "Reading" oneof_decl {name: "_unsent"}
  field {name: "at" number: 1 type_name: ".google.protobuf.Timestamp"}
  field {name: "motor" number: 2 type_name: ".parts.Motor"}
  field {name: "price" number: 5 type_name: ".confluent.type.Decimal"}
  field {name: "zero" number: 3 type: TYPE_INT64}
  field {name: "unsent" number: 4 type: TYPE_DOUBLE proto3_optional: true oneof_index: 0}}}"""


@pytest.fixture
def registry():
    with Registry() as server:
        yield server


@pytest.fixture
def topic(registry, tmp_path):
    return KafkaTopic("127.0.0.1", "readings", registry.config(tmp_path / "client.properties"))


def read(topic, *values, headers=None, **flags):
    fixed = {"offset": lambda: 0, "timestamp": lambda: (1, 0), "headers": lambda: headers}
    items = [SimpleNamespace(value=lambda value=value: value, **fixed) for value in values]
    return from_messages([as_message(item, "t/0@", 1, topic.registry) for item in items], **flags)


def test_debezium_in_avro(registry, topic):
    scaled = [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]
    columns = {
        "at": {"type": "int", "connect.name": "io.debezium.time.Date"},
        "x": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}],
        "y": {"type": "record", "name": "V", "fields": scaled, "connect.name": "io.debezium.data.VariableScaleDecimal"},
    }
    write, row = (
        registry.avro(avro_envelope(columns)),
        {"at": 2, "x": Decimal("-1.25"), "y": {"scale": 1, "value": b"\xf1"}},
    )
    found = read(topic, write(envelope("c", row)), write(envelope("d", row)), None, time_column="at")
    assert (found.cells, found.reasons, found.deletes) == ([{"x": -1.25, "y": -1.5}], [], 2)
    assert found.column("time") == [2 * 86_400_000_000]


def test_protobuf_with_imports_and_a_nested_type(registry, topic):
    pool = descriptor_pool.DescriptorPool()
    for module in (timestamp_pb2, decimal_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    for text in (MOTOR, READING):
        pool.Add(text_format.Parse(text, FileDescriptorProto()))
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("Plant.Reading"))
    motor = {"shaft_rpm": 0.5, "wave": [-3], "modes": {4: 1}}
    reading = kind(at={"seconds": 7}, motor=motor, price={"value": b"\xf1", "scale": 1})
    found = read(topic, ProtobufSerializer(kind, registry.client)(reading, CONTEXT), time_column="at")
    flat = {"motor.shaft_rpm": 0.5, "motor.wave.0": -3, "motor.mode": "IDLE", "motor.modes.4": "RUN"}
    assert (found.cells, found.column("time")) == ([flat | {"zero": 0, "price": -1.5}], [7_000_000])


def test_json_schema_among_other_forms(registry, topic):
    day = {"oneOf": [{"type": "null"}, {"type": "integer", "title": "io.debezium.time.Date"}]}
    schema = json.dumps({"title": "R", "type": "object", "properties": {"day": day, "x": {"type": "number"}}})
    framed = JSONSerializer(schema, registry.client)({"x": 1, "day": 1}, CONTEXT)
    found = read(topic, framed, registry.avro(SCHEMA)({"x": 2}), b'{"x": 3}')
    assert found.cells == [{"x": 1, "day": "1970-01-02"}, {"x": 2}, {"x": 3}]


def test_the_schema_may_be_named_in_a_header(registry, topic):
    context = SerializationContext("readings", MessageField.VALUE, [])
    write = AvroSerializer(registry.client, SCHEMA, conf={"schema.id.serializer": header_schema_id_serializer})
    assert read(topic, write({"x": 2}, context), headers=context.headers).cells == [{"x": 2}]


def test_a_bad_message_is_a_reject(registry, topic):
    good = registry.avro(SCHEMA)({"x": 2})
    found = read(topic, good[:-3], b"\0\0\0\0\x63abc", b"\0", good)
    assert found.cells == [{"x": 2}] and len(found.reasons) == 3
    assert found.reasons[:2] == ["it does not fit its schema, number 1", "its schema is not in the Schema Registry"]
    assert "schema.registry.url" in read(KafkaTopic("127.0.0.1", "readings"), good).reasons[0]


def test_a_registry_that_is_down_rejects_nothing(registry, topic):
    first, second = (registry.avro(SCHEMA.replace("x", name))({name: 2}) for name in "xy")
    registry.status = 503
    with pytest.raises(ConnectionError, match="Schema Registry"):
        read(topic, first)
    registry.status = None
    assert read(topic, first).cells == [{"x": 2}]
    registry.server_close()
    assert read(topic, first).cells == [{"x": 2}]
    with pytest.raises(ConnectionError, match="does not answer"):
        read(topic, second)


def test_a_wrong_login_or_address_is_named_and_no_secret_is(registry, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    data, secret = registry.avro(SCHEMA)({"x": 2}), LOGIN.partition(":")[2]
    wrong = KafkaTopic("127.0.0.1", "readings", registry.config(tmp_path / "wrong", LOGIN + "!"))
    with pytest.raises(SihdError, match="Unauthorized") as refused:
        wrong.registry.check()
    registry.status = 404  # from something that is no registry
    with pytest.raises(SihdError, match="--kafka_config"):
        read(KafkaTopic("127.0.0.1", "readings", registry.config(tmp_path / "right")), data)
    (tmp_path / "url").write_text(f"schema.registry.url={registry.url.replace('//', f'//{LOGIN}@')}")
    with pytest.raises(SihdError, match="not in its url") as misplaced:
        read(KafkaTopic("127.0.0.1", "readings", str(tmp_path / "url")), data)
    assert secret not in f"{refused.value} {misplaced.value} {caplog.text} {pickle.dumps(wrong)}"
