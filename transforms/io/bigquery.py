"""The output tables in BigQuery."""

from __future__ import annotations

import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from ...common.errors import SihdError
from .chunking import chunks
from .outbox import Json, json_rows
from .tables import SCHEMAS

# `imputed` is not among them: its columns are the user's, and may change or have names that BigQuery refuses.
TABLES = ("assignments", "clusters", "events", "alerts", "rejected")
_REQUEST_ROWS, _REQUEST_BYTES = 5000, 4 << 20  # a request, and so a row, may have 10 MB
_CELL_CHARACTERS = 200_000  # of a rejected record, which is whole in the folder
_LASTING = ("invalid", "invalidQuery", "notImplemented", "accessDenied")  # other reasons for a row's failure pass
_PAUSES = (0.25, 0.5, 1, 2, 4, 8, 16, 32, 60, 60)  # seconds between attempts
_TYPES = {pa.string(): "STRING", pa.int64(): "INT64", pa.int32(): "INT64", pa.float32(): "FLOAT64"}


def is_dataset(name: str) -> bool:
    return bool(re.fullmatch(r"[\w.:-]+\.\w+", name, re.ASCII))


def schema(table: str) -> list[dict[str, str]]:
    def described(column: pa.Field) -> dict[str, str]:
        is_list = pa.types.is_list(column.type)
        kind = column.type.value_type if is_list else column.type
        name = "TIMESTAMP" if pa.types.is_timestamp(kind) else _TYPES[kind]
        return {"name": column.name, "type": name, "mode": "REPEATED" if is_list else "NULLABLE"}

    return list(map(described, SCHEMAS[table]))


class Dataset:
    """Each row has an insert id, by which BigQuery drops one that is sent again within about a minute."""

    def __init__(self, name: str) -> None:
        try:
            from google.auth.credentials import AnonymousCredentials
            from google.cloud import bigquery
        except ImportError:
            raise SihdError("BigQuery needs Google's libraries: in sihd's folder, pip install '.[gcp]'") from None
        self.name = name
        # An emulator takes none, which this library does not see to as Pub/Sub's does.
        credentials = AnonymousCredentials() if os.environ.get("BIGQUERY_EMULATOR_HOST") else None
        with _explained(name):
            self.client = bigquery.Client(name.rpartition(".")[0], credentials)
            for table in TABLES:
                wanted = bigquery.Table(f"{name}.{table}", schema(table))
                found = self.client.create_table(wanted, exists_ok=True)
                known = {column.name for column in found.schema}  # fewer, if an earlier release made the table
                if new := [column for column in wanted.schema if column.name not in known]:
                    found.schema = [*found.schema, *new]
                    self.client.update_table(found, ["schema"])

    def insert(self, table: str, rows: pa.Table) -> None:
        cells = ({name: _cell(cell) for name, cell in row.items()} for row in json_rows(rows))
        spelt = ((row, json.dumps([place, row]).encode()) for place, row in enumerate(cells))
        for request in chunks(spelt, lambda pair: len(pair[1]), _REQUEST_BYTES, _REQUEST_ROWS):
            ids = [hashlib.blake2b(text, digest_size=16).hexdigest() for _, text in request]
            self._send(f"{self.name}.{table}", [row for row, _ in request], ids)

    def _send(self, table: str, rows: list[dict[str, Json]], ids: list[str]) -> None:
        """The library tries a failed request again, but not the rows that failed in a request that did not."""
        for pause in (*_PAUSES, None):
            with _explained(self.name):
                failed = self.client.insert_rows_json(table, rows, row_ids=ids)
            if not failed:
                return
            errors = [error for row in failed for error in row["errors"]]
            lasting = [error for error in errors if error.get("reason") in _LASTING]
            if lasting or pause is None:
                raise SihdError(f"{table} refused rows: {(lasting or errors)[:1]}")
            rows, ids = ([items[row["index"]] for row in failed] for items in (rows, ids))
            time.sleep(pause)


def _cell(cell: Json) -> Json:
    if isinstance(cell, list):
        return ["NaN" if item is None else item for item in cell]  # an array may hold no null
    return cell[:_CELL_CHARACTERS] if isinstance(cell, str) else cell


@contextmanager
def _explained(name: str) -> Iterator[None]:
    from google.api_core.exceptions import GoogleAPIError
    from google.auth.exceptions import GoogleAuthError

    try:
        yield
    except (GoogleAPIError, GoogleAuthError) as error:
        raise SihdError(f"cannot write to {name}: {' '.join(str(error).split())[:300]}") from None
