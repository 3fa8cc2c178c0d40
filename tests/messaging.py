"""Tables as the messages of a live stream."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pyarrow as pa
from support import FLEET_FLAGS, check_incidents, files, read, run, saved

WINDOW_TABLES = ("assignments", "clusters", "events", "alerts", "diagnostics")
BAD = [b"{not json", b"\xff\xfe\x00", b"[1, 2]", b'{"device": "pump-1", "at": "never", "x": 1}']
# For a graph that is only validated. Without any one of these flags, Beam would call Google.
OFFLINE = [
    "--runner=DataflowRunner",
    "--project=example",
    "--region=europe-west1",
    "--temp_location=gs://example/temp",
    "--staging_location=gs://example/staging",
    "--no_auth",
    "--dry_run=True",
]
LOCAL_DAYS = {"window": "1d", "time_zone": "Europe/Berlin"}
RESAMPLED_DAYS = LOCAL_DAYS | {"resample": "2h", "summaries": "mean,max"}
FLEET_OPTIONS = {"source_column": "device", "time_column": "at", "id_column": "id", "ignore_columns": "mode"}


def as_flags(options):
    return [f"--{name}={value}" for name, value in options.items()]


def as_json(table):
    """Missing cells are left out."""
    rows = [{name: cell for name, cell in row.items() if cell is not None} for row in table.to_pylist()]
    return "\n".join(json.dumps(row, default=lambda time: time.isoformat()) for row in rows).encode()


def as_arrow(table):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def micros(table, column="at"):
    return table[column].cast(pa.timestamp("us", "UTC")).cast(pa.int64()).to_numpy()


def over_a_clock_change(table):
    """A fleet's hour stretched to six days from midnight in Berlin, of which the third has 23 hours."""
    times = (micros(table) - micros(table).min()) * 144 + np.datetime64("2025-03-27T23:00", "us").astype(np.int64)
    return table.set_column(table.column_names.index("at"), "at", pa.array(times, pa.timestamp("us", "UTC")))


def shuffled(table, seconds, seed=0, column="at"):
    """No row comes after one that is more than `seconds` later."""
    delays = np.random.default_rng(seed).uniform(0, seconds * 1e6, len(table))
    return table.take(np.argsort(micros(table, column) + delays))


def pieces(table, seed=0):
    rng, start = np.random.default_rng(seed), 0
    while start < len(table):
        yield table[start : (start := start + int(rng.choice([1, 1, 7, 40])))]


def unruly(table, seconds, seed=0, column="at"):
    """Messages of every form, out of order, some sent twice, with the BAD ones among them."""
    rng, messages = np.random.default_rng(seed), []
    for piece in pieces(shuffled(table, seconds, seed, column), seed):
        messages += [(as_json, as_arrow)[rng.integers(2)](piece)] * (2 if rng.random() < 0.1 else 1)
    for bad in BAD:
        messages.insert(rng.integers(len(messages)), bad)
    return messages


def from_files(table, folder, *flags):
    """What a run on a file writes for each window."""
    run(saved(table, folder / "in.parquet"), folder / "from-files", *(flags or FLEET_FLAGS))
    return files(folder / "from-files", WINDOW_TABLES)


def check_published_alerts(messages, output):
    """A topic has a message for each row of the table, and so for each of `troubled_fleet`'s incidents."""
    published, keys = pd.DataFrame(map(json.loads, messages)), ["time", "source", "kind", "state"]
    published["time"] = pd.to_datetime(published["time"])
    check_incidents(published)
    assert sorted(published[keys].to_numpy().tolist()) == sorted(read(output, "alerts")[keys].to_numpy().tolist())


class BigQueryMock(ThreadingHTTPServer):
    """The calls of BigQuery's REST API that sihd makes, on loopback."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _BigQueryHandler)
        self.schemas, self.rows, self.faults = {}, {}, []  # for each coming request, why its first row fails
        self.env = {"BIGQUERY_EMULATOR_HOST": f"http://127.0.0.1:{self.server_port}"}
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _BigQueryHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        def refuse(constant):
            raise ValueError(f"{constant} is not JSON")

        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])), parse_constant=refuse)
        *_, table, call = self.path.partition("?")[0].split("/")
        reply = body if call == "tables" else {}
        if call == "tables" and body["tableReference"]["tableId"] in self.server.schemas:
            return self._reply({"error": {"code": 409, "message": "Already Exists"}}, 409)
        if call == "tables":
            self.server.schemas[body["tableReference"]["tableId"]] = body["schema"]["fields"]
        else:
            names = {field["name"] for field in self.server.schemas[table]}
            assert all(row["json"].keys() == names for row in body["rows"])
            if self.server.faults:
                reply = {"insertErrors": [{"index": 0, "errors": [{"reason": self.server.faults.pop(0)}]}]}
                del body["rows"][0]
            self.server.rows.setdefault(table, {}).update({row["insertId"]: row["json"] for row in body["rows"]})
        return self._reply(reply)

    def do_GET(self):
        *_, project, _, dataset, _, table = self.path.partition("?")[0].split("/")
        reference = {"projectId": project, "datasetId": dataset, "tableId": table}
        self._reply({"tableReference": reference, "schema": {"fields": self.server.schemas[table]}})

    def do_PATCH(self):
        fields = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["schema"]["fields"]
        known = self.server.schemas[self.path.partition("?")[0].split("/")[-1]]
        assert fields[: len(known)] == known  # columns can only be added
        known[:] = fields
        self.do_GET()

    def _reply(self, reply, status=200):
        reply = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass
