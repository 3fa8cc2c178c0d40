# pyright: reportCallIssue=false
# The deserialisers' constructors are assigned, not defined, so their types do not show their parameters.
"""Messages written with a Schema Registry, turned into JSON by `confluent-kafka`'s deserialisers."""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from io import BytesIO
from typing import Any

import orjson
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from ...common.errors import SihdError
from ...transforms.io.readers import connect
from ...transforms.io.readers.cells import as_text
from ...transforms.io.readers.messages import FRAMES, Message

_Reader = Callable[[bytes], Any]

_NO_SUCH_SCHEMA = 40403
_USUAL = {"timeout": 5, "max.retries": 1}  # after that the job restarts, and tries again
_HEADER = "__value_schema_id"  # where a producer may put the frame, in place of the message's start


class SchemaRegistry:
    """Only a fault of the message itself makes a reject. One of the registry raises, so that it is read again."""

    def __init__(self, settings: dict[str, str]) -> None:
        if "@" in settings.get("url", ""):  # the HTTP client logs addresses
            raise SihdError("--kafka_config: the Schema Registry's login goes in basic.auth.user.info, not in its url")
        numbers = ("timeout", "max.retries", "retries.wait.ms", "retries.max.wait.ms", "cache.capacity")
        try:
            given = _USUAL | settings | {name: float(settings[name]) for name in numbers if name in settings}
            # A client keeps a schema in the form first asked for, and Protobuf's is needed in a second.
            self.client, self.compiled = SchemaRegistryClient(given), SchemaRegistryClient(given)
        except (ValueError, TypeError, OSError) as error:
            raise SihdError(f"--kafka_config, for the Schema Registry: {error}") from None
        self.url, self.readers = settings["url"], dict[bytes, _Reader]()

    def check(self) -> None:
        """Any answer but a failed login will do, since the right to list may be withheld."""
        with self._asking():
            try:
                self.client.get_schema_types()
            except SchemaRegistryError as error:
                if error.http_status_code not in (403, 404):
                    raise

    def as_json(self, message: Message, headers: Any = None) -> Message:
        """A message that names no schema stays as it is."""
        data = (dict(headers or ()).get(_HEADER) or b"") + message.data
        if not (size := FRAMES.get(data[:1])) or len(data) < size:
            return message
        frame = SchemaId("")
        frame.from_bytes(BytesIO(data[:size]))
        if not (reader := self.readers.get(data[:size]) or self._reader(frame)):
            return replace(message, fault="its schema is not in the Schema Registry")
        self.readers[data[:size]] = reader
        try:
            return replace(message, data=orjson.dumps(reader(data), default=as_text))
        except Exception:  # each format has errors of its own, and a reader asks the registry for nothing
            return replace(message, fault=f"it does not fit its schema, number {frame.guid or frame.id}")

    def _reader(self, frame: SchemaId) -> _Reader | None:
        with self._asking():
            try:
                schema = _fetched(self.client, frame)
            except SchemaRegistryError as error:
                if error.error_code == _NO_SUCH_SCHEMA:
                    return None
                raise
            if schema.schema_type == "PROTOBUF":
                pool = descriptor_pool.DescriptorPool()
                return _protobuf(self._added(pool, "", _fetched(self.compiled, frame, "serialized")))
            declared = json.loads(schema.schema_str or "")
            if schema.schema_type == "JSON":  # a row that breaks its schema's bounds may be just what is looked for
                lenient = {"validate": False, "subject.name.strategy": lambda *_: None}
                read, types = JSONDeserializer("{}", conf=lenient), connect.from_json_schema(declared)
            else:
                read, types = AvroDeserializer(self.client, schema), connect.from_avro(declared)
            return lambda data: connect.spelt(read(data), types)

    def _added(self, pool: Any, name: str, schema: Schema) -> Any:
        """A Protobuf file's descriptor. The registry holds its imports, but for those that come with the libraries."""
        file = FileDescriptorProto.FromString(b64decode(schema.schema_str or ""))
        file.name = name or "<message>"
        references = {reference.name: reference for reference in schema.references or ()}
        for imported in file.dependency:
            with suppress(KeyError):
                pool.FindFileByName(imported)
                continue
            if own := references.get(imported):
                version = self.compiled.get_version(own.subject, own.version, True, "serialized")  # type: ignore[arg-type]
                self._added(pool, imported, version.schema)
            else:
                _add_built_in(pool, descriptor_pool.Default().FindFileByName(imported))
        return pool.AddSerializedFile(file.SerializeToString())

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """As with the broker, a refusal would only come again after a restart, where an outage passes."""
        try:
            yield
        except Exception as error:
            if isinstance(error, SchemaRegistryError):
                passes = error.http_status_code >= 500 or error.http_status_code in (408, 429)
            else:
                passes = type(error).__module__.startswith(("httpx", "authlib")) or isinstance(error, OSError)
            why = f"the Schema Registry at {self.url}"
            if passes:
                raise ConnectionError(f"{why} does not answer: {error}") from None
            raise SihdError(f"{why} gave no usable schema: {error}. Check --kafka_config") from None


def _fetched(client: SchemaRegistryClient, frame: SchemaId, form: str | None = None) -> Schema:
    return (
        client.get_schema_by_guid(str(frame.guid), form) if frame.id is None else client.get_schema(frame.id, fmt=form)
    )


def _add_built_in(pool: Any, file: Any) -> None:
    for imported in file.dependencies:
        _add_built_in(pool, imported)
    pool.AddSerializedFile(file.serialized_pb)


def _protobuf(file: Any) -> _Reader:
    """A file may define several types, and a message gives the path to its own."""
    declared, deserialisers = FileDescriptorProto.FromString(file.serialized_pb), {}

    def read(data: bytes) -> dict[str, Any]:
        frame = SchemaId("PROTOBUF")
        frame.from_bytes(BytesIO(data))
        if (path := tuple(frame.message_indexes or ())) not in deserialisers:
            name, inner = file.package, declared.message_type
            for index in path:
                name, inner = f"{name}.{inner[index].name}", inner[index].nested_type
            kind: Any = message_factory.GetMessageClass(file.pool.FindMessageTypeByName(name.lstrip(".")))
            deserialisers[path] = ProtobufDeserializer(kind)
        return _plain(deserialisers[path](data))

    return read


def _plain(message: Any) -> Any:
    """As `json_format` gives it, which takes far longer over numbers."""
    if message.DESCRIPTOR.file.package == "google.protobuf":  # times, durations and nullable numbers
        return json_format.MessageToDict(message)
    unsent, coded = _fields(message.DESCRIPTOR)
    record = unsent | {field.name: cell for field, cell in message.ListFields()}
    record |= {field.name: _cell(record[field.name], field) for field in coded if field.name in record}
    return connect.scaled(record)


@cache
def _fields(kind: Any) -> tuple[dict[str, Any], list[Any]]:
    """A plain field that is 0 is not sent, and is no hole. And the fields that are not one number or text."""
    unsent = {field.name: field.default_value for field in kind.fields if not field.has_presence}
    return unsent, [f for f in kind.fields if f.enum_type or not isinstance(f.default_value, int | float | str)]


def _cell(cell: Any, field: Any) -> Any:
    if isinstance(cell, bytes):
        return b64encode(cell).decode()
    if hasattr(cell, "DESCRIPTOR"):
        return _plain(cell)
    if isinstance(cell, Mapping):
        return {str(key): _cell(item, field.message_type.fields_by_name["value"]) for key, item in cell.items()}
    if not isinstance(cell, int | float | str):
        return [_cell(item, field) for item in cell]
    known = field.enum_type and field.enum_type.values_by_number.get(cell)
    return known.name if known else cell
