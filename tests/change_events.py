"""Rows as Debezium publishes them, and a Schema Registry on loopback."""

import json
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

LOGIN = "reader:made-up-for-the-registry"
CONTEXT = SerializationContext("readings", MessageField.VALUE)


def envelope(op, row, offset=0):
    source = {"connector": "postgresql", "table": "readings", "ts_ms": 1_773_000_000_000 + offset, "lsn": 977 * offset}
    images = {"before": row if op in "ud" else None, "after": row if op in "cru" else None}
    return images | {"source": source, "op": op, "ts_ms": 1_773_000_000_500 + offset}


def avro_envelope(columns):
    """The schema that Confluent's converter registers. `after` only names the type that `before` defines."""

    def record(name, fields):
        return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}

    source = record("Source", {"connector": "string", "table": "string", "ts_ms": "long", "lsn": "long"})
    fields = {"before": ["null", record("Value", columns)], "after": ["null", "Value"], "source": source}
    return json.dumps(record("Envelope", fields | {"op": "string", "ts_ms": "long"}) | {"namespace": "plant.readings"})


class Registry(HTTPServer):
    """The calls of Confluent's REST API that its clients make. `status` makes it fail."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.status, self.schemas = f"http://127.0.0.1:{self.server_port}", None, []
        self.client = SchemaRegistryClient({"url": self.url, "basic.auth.user.info": LOGIN})
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def config(self, path, login=LOGIN):
        lines = [f"schema.registry.url={self.url}", "basic.auth.credentials.source=USER_INFO"]
        path.write_text("\n".join([*lines, f"basic.auth.user.info={login}", "schema.registry.retries.wait.ms=1"]))
        return str(path)

    def avro(self, schema):
        serialiser = AvroSerializer(self.client, schema)
        return lambda record: serialiser(record, CONTEXT)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        subject, schemas = unquote(urlsplit(self.path).path.split("/")[2]), self.server.schemas
        known = [schema for schema in schemas if (schema["subject"], schema["schema"]) == (subject, body["schema"])]
        if not known:
            number = len(schemas) + 1
            guid = f"00000000-0000-0000-0000-{number:012}"
            schemas.append(body | {"subject": subject, "id": number, "version": 1, "guid": guid})
        self.answer(200, (known or schemas)[-1])

    def do_GET(self):
        if self.headers["Authorization"] != f"Basic {b64encode(LOGIN.encode()).decode()}":
            return self.answer(401, {"error_code": 401, "message": "Unauthorized"})
        if status := self.server.status:
            return self.answer(status, {"error_code": status, "message": "failing"})
        url = urlsplit(self.path)
        for schema in self.server.schemas:
            paths = ("/schemas/ids/{id}", "/schemas/guids/{guid}", "/subjects/{subject}/versions/{version}")
            if unquote(url.path) in [path.format(**schema) for path in paths]:
                as_source = schema.get("schemaType") == "PROTOBUF" and "format=serialized" not in url.query
                return self.answer(200, schema | ({"schema": 'syntax = "proto3";'} if as_source else {}))
        return self.answer(404, {"error_code": 40403, "message": "Schema not found"})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
