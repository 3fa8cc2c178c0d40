import gzip
import io
import pickle
import sqlite3
import tarfile
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.orc
import pytest
import scipy.io
from plain_rows import from_files
from support import FIXTURES, files, run

from sihd.common.errors import SihdError


def avro(path, fields, records, **options):
    schema = {"type": "record", "name": "R", "fields": [{"name": name, "type": kind} for name, kind in fields.items()]}
    with open(path, "wb") as file:
        fastavro.writer(file, schema, records, **options)
    return path


def test_an_avro_file_gives_what_its_records_give_as_parquet(tmp_path):
    source = FIXTURES / "exports/hub.avro"
    with source.open("rb") as file:
        pyarrow.parquet.write_table(pa.Table.from_pylist(list(fastavro.reader(file))), twin := tmp_path / "a.parquet")
    summary = run(source, tmp_path / "avro")
    run(twin, tmp_path / "twin")
    assert (summary["assigned"], summary["clusters"]) == (240, 3)
    assert files(tmp_path / "avro") == files(tmp_path / "twin")


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_avros_types_and_codecs(tmp_path, codec):
    fields = {
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "n": "long",
        "price": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}],
        "day": {"type": "int", "logicalType": "date"},
        "mode": {"type": "enum", "name": "M", "symbols": ["idle"]},
        "wave": {"type": "array", "items": "float"},
        "Body": ["null", "bytes"],
    }
    record = {"at": datetime(1970, 1, 2, tzinfo=UTC), "n": 2**60 + 1, "day": date(2026, 3, 1), "mode": "idle"}
    records = [record | {"price": Decimal("-1.25"), "wave": [0.5], "Body": b'{"t": 3}'}, record | {"wave": []}]
    path = avro(tmp_path / "no-extension", fields, records, codec=codec)
    found = from_files(path, time_column="at", id_column="n", time_zone="Asia/Tokyo")
    words = {"day": "2026-03-01", "mode": "idle"}
    assert found.cells == [words | {"price": -1.25, "wave.0": 0.5, "Body.t": 3}, words]
    assert (found.rows[0]["time"], found.rows[0]["id"]) == (86_400_000_000, str(2**60 + 1))


def test_an_avro_time_that_overflows_costs_only_its_row_or_cell(tmp_path):
    fields = {"at": {"type": "long", "logicalType": "timestamp-millis"}, "end": {"type": "int", "logicalType": "date"}}
    records = [{"at": at, "end": 2**31 - 1, "x": 1} for at in (5, 2**63 - 1, 7)]
    found = from_files(avro(tmp_path / "a.avro", fields | {"x": "int"}, records), time_column="at")
    assert (found.column("time"), found.cells, len(found.reasons)) == ([5000, 7000], [{"x": 1}] * 2, 1)


def test_avro_that_is_compressed_empty_or_cut_short(tmp_path):
    data = avro(tmp_path / "a.avro", {"x": "int"}, [{"x": x} for x in range(900)], sync_interval=100).read_bytes()
    (tmp_path / "b.avro.gz").write_bytes(gzip.compress(data))
    avro(tmp_path / "c.avro", {"x": "int"}, [])
    assert from_files(tmp_path).column("x") == [*range(900)] * 2
    for damaged in (data[:-30], data[:20], b"x\n1\n"):
        (tmp_path / "a.avro").write_bytes(damaged)
        with pytest.raises(SihdError, match=r"a\.avro: not readable as Avro"):
            from_files(tmp_path)


def database(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("create table t (x)")


def archive(path):
    with tarfile.open(path, "w") as tar:
        tar.addfile(tarfile.TarInfo("a.csv"), io.BytesIO())


def array(path):
    with path.open("wb") as file:
        np.save(file, np.eye(3))


WRITERS = {
    "ORC": lambda path: pyarrow.orc.write_table(pa.table({"x": [1.5]}), path),
    "MATLAB": lambda path: scipy.io.savemat(path, {"x": np.eye(3)}),
    "NetCDF": lambda path: scipy.io.netcdf_file(path, "w").close(),
    "NumPy": array,
    "database": database,
    "tar": archive,
    "pickle": lambda path: path.write_bytes(pickle.dumps([1.5])),
    "compressed": lambda path: path.write_bytes(gzip.compress(b"x\n1\n")),
    "binary": lambda path: np.random.default_rng(0).normal(size=500).tofile(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_binary_format_is_not_taken_for_text(tmp_path, name):
    WRITERS[name](tmp_path / "a.dat")
    with pytest.raises(SihdError, match=rf"^a\.dat: .*{name}"):
        from_files(tmp_path / "a.dat")


def test_text_may_start_as_a_binary_format_does(tmp_path):
    (tmp_path / "a.dat").write_text("ORC,x\n1,2\n")
    assert from_files(tmp_path).cells == [{"ORC": 1, "x": 2}]
