import json
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from delta_tables import WITH_VECTORS, actions, commit, delete_by_vector
from deltalake import DeltaTable, write_deltalake
from plain_rows import from_files
from support import FIXTURES, read, run, saved, sihd

from sihd.common.errors import SihdError
from sihd.transforms.io.readers.files import find_files
from sihd.transforms.state.codec import pack, unpack

KEYS = {"source_column": "device", "time_column": "at"}
FLAGS = ["--source_column", "device", "--time_column", "at", "--window", "1d"]
DAY = 86_400_000_000


def readings(numbers, **more):
    times = pa.array([DAY + number for number in numbers], pa.timestamp("us", "UTC"))
    return pa.table({"device": [f"p {n % 2}/%" for n in numbers], "at": times, "x": list(map(float, numbers))} | more)


@pytest.fixture
def table(tmp_path):
    """Of the rows 0 to 7, in two partitions, 2 and 3 are deleted and still on disk."""
    folder = tmp_path / "lake/a table #1%20"
    write_deltalake(tmp_path / "new", readings(range(8)), partition_by=["device"])
    DeltaTable(tmp_path / "new").delete("x = 2 or x = 3")
    folder.parent.mkdir()
    return (tmp_path / "new").rename(folder)


def test_the_pumps_that_are_left_are_clustered(tmp_path):
    summary = run(FIXTURES / "exports/delta_table", tmp_path, *FLAGS)
    assert (summary["rows_in"], summary["assigned"], summary["clusters"]) == (160, 160, 3)
    assert set(read(tmp_path, "assignments")["source"]) == {"pump-1", "pump-2"}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("{table}", [0, 1, 4, 5, 6, 7]),
        ("{table}/..", [0, 1, 4, 5, 6, 7]),
        ("{table}/../**/*.parquet", [0, 1, 4, 5, 6, 7]),
        ("{table}/device=p%201%2F%25", [1, 5, 7]),
        ("{table}/*=p%200*/part-*", [0, 4, 6]),
        ("{links}", [1, 5, 7]),
    ],
)
def test_deleted_rows_stay_deleted_however_the_files_are_named(table, tmp_path, pattern, expected):
    (links := tmp_path / "links").mkdir()
    (links / "odd").symlink_to(table / "device=p%201%2F%25")
    rows = from_files(pattern.format(table=table, links=links), **KEYS).rows
    assert sorted((row["x"], row["source"]) for row in rows) == [(x, f"p {x % 2}/%") for x in expected]


def test_files_beside_a_table_are_read_and_strays_in_it_are_not(table):
    saved(readings([8]), table.parent / "plain.parquet")
    stray = saved(readings([9]), table / "uncommitted.parquet")
    assert sorted(from_files(table.parent, **KEYS).column("x")) == [0, 1, 4, 5, 6, 7, 8]
    with pytest.raises(SihdError, match="counts none of these files"):
        from_files(stray)
    (table / "notes.csv").write_text("x\n5\n")
    assert from_files(table / "notes.csv").column("x") == [5]


def test_a_lost_file_or_a_damaged_log_is_an_error(table):
    live = find_files(str(table))[0]
    (table / live.name).unlink()
    with pytest.raises(SihdError, match=f"cannot read {live.name}"):
        from_files(table)
    (table / f"_delta_log/{1:020}.json").write_text("{oops")
    with pytest.raises(SihdError, match="cannot read the log of the Delta Lake table"):
        from_files(table)


def test_a_log_that_starts_at_a_checkpoint_and_a_table_that_gains_a_column(tmp_path):
    for number in range(4):
        write_deltalake(
            tmp_path, readings([number], **{"y": [1]} if number > 2 else {}), mode="append", schema_mode="merge"
        )
        if number == 1:
            DeltaTable(tmp_path).create_checkpoint()
    (tmp_path / f"_delta_log/{0:020}.json").unlink()
    assert from_files(tmp_path, **KEYS).cells == [{"x": 0}, {"x": 1}, {"x": 2}, {"x": 3, "y": 1}]


def test_deletion_vectors_drop_rows_and_make_a_backfill_stale(tmp_path):
    table, rows = tmp_path / "table", readings([2 * number**2 for number in range(20)])
    write_deltalake(table, rows, partition_by=["device"], configuration=WITH_VECTORS)
    call = ["backfill", "--input", table, "--output", tmp_path / "out", "--start", "1970-01-02", "--end", "1970-01-03"]
    assert sihd(*call, *FLAGS).summary["assigned"] == 20
    delete_by_vector(table, actions(table, "add")[0], [0, 7, 8])
    by_library = pa.table(DeltaTable(table).scan())["x"].to_pylist()
    assert from_files(table, **KEYS).column("x") == sorted(by_library) and len(by_library) == 17
    assert [sihd(*call, *FLAGS).summary["status"] for _ in range(2)] == ["done", "unchanged"]
    ids = read(tmp_path / "out", "assignments")["id"].str.rpartition(":")[2].astype(int)
    assert set(range(20)) - set(ids) == {0, 7, 8}
    assert unpack(pack(files := find_files(str(table)))) == files


def test_mapped_columns_have_their_present_names(tmp_path):
    nested = {"motor": [{"rpm": 1.0, "slip": 9.0}, None], "tries": [None, [{"ms": 2.0}]], "dropped": [1, 2]}
    nested["tags"] = pa.array([[("k", {"v": 3.0})], None], pa.map_(pa.string(), pa.struct({"v": pa.float64()})))
    mapping = {"delta.columnMapping.mode": "name"}
    write_deltalake(tmp_path, readings([0, 2], **nested), partition_by=["device"], configuration=mapping)
    (metadata,) = actions(tmp_path, "metaData")
    schema = json.loads(metadata["schemaString"].replace('"name":"x"', '"name":"load"'))
    del schema["fields"][5], schema["fields"][3]["type"]["fields"][1]
    commit(tmp_path, {"metaData": metadata | {"schemaString": json.dumps(schema)}})
    found = from_files(tmp_path, **KEYS)
    assert found.cells == [{"load": 0, "motor.rpm": 1, "tags.k.v": 3}, {"load": 2, "tries.0.ms": 2}]
    assert found.column("source") == ["p 0/%"] * 2
    assert from_files(tmp_path, DAY + 1, 2 * DAY, **KEYS).column("load") == [2]


def test_sparks_instants_are_not_local_times(tmp_path):
    write_deltalake(tmp_path, readings([5]))
    (path,) = tmp_path.glob("*.parquet")
    pq.write_table(readings([5]), path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert from_files(tmp_path, **KEYS, time_zone="Asia/Tokyo").column("time") == [DAY + 5]


@pytest.mark.parametrize("cause", ["somethingNew", "shallow clone", r"install '\.\[delta\]'"])
def test_what_cannot_be_read_is_named(table, cause, monkeypatch):
    if cause == "somethingNew":
        features = {"readerFeatures": [cause], "writerFeatures": [cause]}
        commit(table, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features})
    elif cause == "shallow clone":
        commit(table, {"add": actions(table, "add")[0] | {"path": (table.parent / "other.parquet").as_uri()}})
    else:
        monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(SihdError, match=cause):
        find_files(str(table))


@pytest.mark.parametrize(
    ("kind", "mark"),
    [
        ("Iceberg", "metadata/00001-6a0e.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Paimon", "snapshot/snapshot-1"),
    ],
)
def test_other_tables_are_refused_by_name(tmp_path, kind, mark):
    path = saved(readings([0]), tmp_path / "t/data/day=1/a.parquet")
    (tmp_path / "t" / mark).parent.mkdir()
    (tmp_path / "t" / mark).with_name("_about").write_text("" if kind == "Hudi" else "no table's")
    assert kind == "Hudi" or from_files(tmp_path / "t").column("x") == [0]
    (tmp_path / "t" / mark).write_text("{}")
    for pattern in (tmp_path, tmp_path / "t", path.parent, path, tmp_path / "**/*.parquet", tmp_path / "t/d*/*/*"):
        with pytest.raises(SihdError, match=f"/t is an Apache {kind} table"):
            find_files(str(pattern))
