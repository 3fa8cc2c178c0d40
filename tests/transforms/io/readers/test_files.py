import bz2
import gzip
import json
import lzma
import os
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import micros, read

from sihd.common.errors import SihdError
from sihd.transforms.features.encoding import encode
from sihd.transforms.features.long_form import pivot
from sihd.transforms.io.readers import columnar, files
from sihd.transforms.io.readers.cells import to_matrix
from sihd.transforms.io.readers.files import find_files
from sihd.transforms.rows.column_names import MAX_COLUMNS
from sihd.transforms.settings.layout import MAX_RECORD

NAN = np.nan
KEYED = {"source_column": "device", "time_column": "at"}
CSV = "device,at,Temp,load,mode\n007,2026-03-13 08:00:00,-1.5,1200,idle\nNA,2026-03-14 09:30:00,,7,run\n"
RECORDS = [
    {"device": "007", "at": "2026-03-13T08:00:00Z", "Temp": -1.5, "load": 1200, "mode": "idle"},
    {"device": "NA", "at": "2026-03-14T10:30:00+01:00", "load": 7, "mode": "run"},
]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)


def arrow_bytes(writer):
    table, sink = pa.Table.from_pylist(RECORDS), pa.BufferOutputStream()
    with writer(sink, table.schema) as out:
        out.write_table(table, 1)
    return sink.getvalue().to_pybytes()


TWINS = {
    "plain.csv": CSV,
    "windows.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "mac.csv": CSV.replace("\n", "\r"),
    "tabs.txt": "#made\tby\n# a logger\n" + CSV.replace(",", "\t"),
    "european.csv": CSV.replace(",", ";").replace("-1.5", "-1,5").replace("1200", "1.200"),
    "titled.csv": "Report,,,,\n,,,,\n" + CSV + ",,,,\n  \n",
    "trailing.csv": CSV.replace("\n", ",,\n"),
    "trailing_in_rows.csv": CSV.replace("idle", "idle,").replace("run", "run,"),
    "spaced.csv": CSV.replace(",", ", ").replace("device", "DEVICE "),
    "typed.csv": CSV.replace("-1.5", "−1.5").replace("1200", '"1,200"').replace(",,", ",#N/A,"),
    "day_first.csv": CSV.replace("2026-03-13", "13/03/2026").replace("2026-03-14", "14/3/26"),
    "month_first.csv": CSV.replace("2026-03-13 08:00:00", "3/13/2026 8:00 AM").replace("2026-03-14", "Mar 14 2026"),
    "epoch.csv": CSV.replace("2026-03-13 08:00:00", "1773388800").replace("2026-03-14 09:30:00", "1773480600000"),
    "a.csv.gz": gzip.compress(CSV.encode()),
    "a.csv.bz2": bz2.compress(CSV.encode()),
    "a.jsonl.xz": lzma.compress(JSONL.encode()),
    "a.jsonl.zst": pa.compress(JSONL.encode(), "zstd", asbytes=True),
    "a.jsonl": JSONL,
    "no_extension": JSONL.replace('"load": 7', '"load": "7", "Temp": NaN').replace("device", "Device", 1),
    "array.json": json.dumps(RECORDS, indent=2),
    "a.parquet": pa.Table.from_pylist(RECORDS),
    "file.arrow": arrow_bytes(pa.ipc.new_file),
    "stream.arrows": arrow_bytes(pa.ipc.new_stream),
}


@pytest.mark.parametrize("name", TWINS)
def test_the_same_data_gives_the_same_features(save, name):
    block, rejects = read(save(TWINS[name], name), **KEYED)
    _, columns, values, notes = encode(None, block)
    assert (rejects, notes) == ([], ())
    assert block.keys.select(["id", "source"]).to_pydict() == {"id": ["0", "1"], "source": ["007", "NA"]}
    assert block.times.tolist() == [micros(2026, 3, 13, 8), micros(2026, 3, 14, 9, 30)]
    assert columns == ("Temp", "load", "mode\x1fidle", "mode\x1frun")
    np.testing.assert_array_equal(values, [[-1.5, 1200, 1, 0], [NAN, 7, 0, 1]])


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("1.5,.28,a\n2,3,b\n", ("column1", "column2"), 2),
        ("0,1,2\n5,3,4\n9,2,2\n", ("0", "1", "2"), 2),
        ("# x,y\n1,2\n3,4\n", ("x", "y"), 2),
        ("Report\nx,y,z\n1,2,3\n", ("x", "y", "z"), 1),
        ("a,a,A\n1,2,3\n", ("A", "a", "a_2"), 1),
        (",a\n0,2\n1,5\n", ("a", "unnamed1"), 2),
        ("a\n1\n2\n", ("a",), 2),
        ("Report, March\na;b;c\n" + "1,5;2,5;3,1\n" * 30, ("a", "b", "c"), 30),
        ("Report\nmade by, me\na;b;c\n1,5;2;1\n2;3,5;1\n", ("a", "b", "c"), 2),
        ("1,5;2,5\n" * 3, ("column1", "column2"), 3),
        ("a,b,tags\n" + "1,2,x;y;z;w\n" * 30, ("a", "b"), 30),
    ],
)
def test_the_header_is_found(save, text, columns, rows):
    block, rejects = read(save(text))
    assert (block.columns, len(block), rejects) == (columns, rows, [])


@pytest.mark.parametrize("characters", [1, 40, 10**6])
def test_each_record_comes_out_once_whatever_the_batches(save, monkeypatch, characters):
    monkeypatch.setattr(files, "_CSV_CHARACTERS", characters)
    lines = [b"device,at,x,note", b'a,1,1,"two\nlines"', b"a,2,2", b'a,3,3,"open', b'a,4,oops,5" pipe', b",5,5,"]
    lines += [b"a,soon,6,", b"a,7,,", b"a,8,8,caf\xe9", b"device,at,x,note", b"a,9,9,"]
    block, rejects = read(save(b"\n".join(lines)), **KEYED)
    assert block.keys["id"].to_pylist() == ["0", "3", "9"]
    assert block.texts.to_pydict() == {"note": ["two\nlines", '5" pipe', None], "x": [None, "oops", None]}
    assert [(row["origin"], row["record"], row["reason"].split(":")[0]) for row in rejects] == [
        ("a.csv:4", "a,2,2", "3 fields, where the file has 4 columns"),
        ("a.csv:5", 'a,3,3,"open', "a quote is never closed"),
        ("a.csv:7", ",5,5,", "no source in device"),
        ("a.csv:8", "a,soon,6,", "the time in at cannot be read"),
        ("a.csv:9", "a,7,,", "every feature is missing"),
        ("a.csv:10", "a,8,8,caf\\udce9", "not valid text"),
        ("a.csv:11", "device,at,x,note", "the header again"),
    ]


def test_an_unpaired_quote_in_the_last_record_of_a_batch_is_rejected_too(save):
    block, rejects = read(save('x,note\n1,a\n2,"open\n'))
    assert (len(block), [row["reason"] for row in rejects]) == (1, ["a quote is never closed"])


@pytest.mark.parametrize("characters", [1, 10**6])
def test_units_and_totals_are_not_readings(save, monkeypatch, characters):
    monkeypatch.setattr(files, "_CSV_CHARACTERS", characters)
    block, rejects = read(save("name,t,p\n,°C,kPa\na,1,2\nb,3,4\nTotal,4,6\n"))
    assert block.values.tolist() == [[2, 1], [4, 3]]
    assert [row["reason"] for row in rejects] == ["a row of units", "a row of totals"]
    assert read(save("name,t\nTotal,1\nPart,2\nTotal,3\n"))[1] == []


def test_nested_data_is_flattened_alike_in_json_and_parquet(save):
    records = [{"m": {"device": 7.0, "on": True}, "v": [1.0, 2.0]}, {"m": {"device": 8.0, "on": None}, "v": [3.0]}]
    for path in save("\n".join(map(json.dumps, records)), "a.jsonl"), save(pa.Table.from_pylist(records), "a.parquet"):
        block, _ = read(path, source_column="m.device")
        assert (block.columns, block.keys["source"].to_pylist()) == (("v.0", "v.1"), ["7", "8"])
        assert block.texts.to_pydict() == {"m.on": ["true", None]}
        np.testing.assert_array_equal(block.values, [[1, 2], [3, NAN]])


@pytest.mark.parametrize(
    ("cell", "flags", "expected"),
    [
        ("01/02/2024", {"time_format": "dmy"}, (2024, 2, 1)),
        ("01/02/2024 12:30 am", {"time_format": "mdy"}, (2024, 1, 2, 0, 30)),
        ("01.02.2024 18.00.00", {}, (2024, 2, 1, 18)),
        ("2024/02/01 24:00", {}, (2024, 2, 2)),
        ("2024-07-01 12:00", {"time_zone": "Europe/Rome"}, (2024, 7, 1, 10)),
        ("2024-07-01T12:00:00.25Z", {"time_zone": "Europe/Rome"}, (2024, 7, 1, 12, 0, 0, 250_000)),
        ("45323.5", {"time_format": "excel"}, (2024, 2, 1, 12)),
        ("20240201", {"time_format": "%Y%m%d"}, (2024, 2, 1)),
    ],
)
def test_times(save, cell, flags, expected):
    assert read(save(f"at,x\n{cell},1\n"), time_column="at", **flags)[0].times.tolist() == [micros(*expected)]


def test_a_later_date_settles_day_and_month(save, monkeypatch):
    monkeypatch.setattr(files, "_CSV_CHARACTERS", 1)
    block, _ = read(save("Date,Time,x\n01/02/2024,08:00,1\n13/02/2024,09:00,2\n"), time_column=("Date", "Time"))
    assert block.times.tolist() == [micros(2024, 2, 1, 8), micros(2024, 2, 13, 9)]


@pytest.mark.parametrize(
    ("content", "name", "flags", "message"),
    [
        ("at,x\n01/02/2024,1\n", "a.csv", {"time_column": "at"}, "01/02/2024.*--time_format dmy or mdy"),
        ("at,x\n45323.5,1\n", "a.csv", {"time_column": "at"}, "--time_format excel"),
        ("at,x\n20240201,1\n", "a.csv", {"time_column": "at"}, "--time_format %Y%m%d"),
        ("x\ty\n1,234\t2\n", "a.tsv", {}, "1,234.*--decimal"),
        (CSV.encode("utf-16"), "a.csv", {}, "--encoding"),
        (CSV, "a.csv", {"source_column": "devise"}, "did you mean 'device'"),
        (JSONL, "a.jsonl", {"source_column": "devise"}, "did you mean 'device'"),
        (CSV, "a.csv", {"ignore_columns": "lood"}, "did you mean 'load'"),
        (CSV, "a.csv", {"source_column": "x"}, "it has 'device', 'at', 'Temp', 'load', 'mode'$"),
        ('oops\n{"host": {"name": "a"}, "x": 1}', "a.jsonl", {"source_column": "host"}, "'host'; it has 'host.name'$"),
        (b"PAR1 and no more", "a.parquet", {}, "cannot read a.parquet"),
        (gzip.compress(CSV.encode())[:-12], "a.csv.gz", {}, "cannot read a.csv.gz"),
        ("1," * MAX_COLUMNS + "1\n", "a.csv", {}, "10,000 columns"),
    ],
    ids=lambda value: value if value in ("a.csv", "a.jsonl") else "",
)
def test_errors_name_the_cause(save, content, name, flags, message):
    with pytest.raises(SihdError, match=message):
        read(save(content, name), **flags)


@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize("orient", ["columns", "split", "table"])
def test_a_table_in_one_json_object_is_not_taken_for_a_row(save, orient, indent):
    with pytest.raises(SihdError, match=r"a\.json: .*orient='records'"):
        read(save(pd.DataFrame(RECORDS).to_json(orient=orient, indent=indent), "a.json"))
    one_record = json.dumps({"motor": {"a": 1, "b": 2}, "fan": {"a": 3, "b": 4}}, indent=indent or None)
    assert read(save(one_record, "b.json"))[0].values.tolist() == [[3, 4, 1, 2]]


def test_a_header_of_several_levels_names_its_columns(save):
    text = pd.DataFrame(RECORDS).groupby(["device", "at"])[["Temp", "load"]].agg(["min", "max"]).to_csv()
    block, rejects = read(save(text), **KEYED)
    assert (block.columns, len(block), rejects) == (("Temp.max", "Temp.min", "load.max", "load.min"), 2, [])


def test_a_pipe_is_named_as_the_cause(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(SihdError, match="is a pipe"):
        find_files(str(tmp_path / "pipe"))


def test_records_past_the_limits_are_rejected(save):
    lines = ['{"x": 1}', json.dumps({"x": "a" * MAX_RECORD}), json.dumps({"x": [0] * (MAX_COLUMNS + 1)}), '{"x": 2}']
    block, rejects = read(save("\n".join(lines), "a.jsonl"))
    assert block.keys["id"].to_pylist() == ["0", "3"]
    assert [row["reason"][:19] for row in rejects] == ["longer than 10,000,", "more than 10,000 co"]


def test_a_folder_is_matched_by_name_and_keeps_the_first_spelling(save, tmp_path):
    save("Temp,b\n1,2\n", "in [1]/device=x/1.csv")
    save("c, TEMP\n3,4\n", "in [1]/device=y/2.csv")
    for name in "_SUCCESS", ".hidden/3.csv", "_tmp/3.csv", "README.md":
        save("junk\n1\n", f"in [1]/{name}")
    block, _ = read(tmp_path / "in [1]", source_column="device")
    assert (block.columns, block.times.tolist()) == (("Temp", "b", "c"), [0, 1 << 40])
    assert block.keys["id"].to_pylist() == ["device=x/1.csv:0", "device=y/2.csv:0"]
    assert block.keys["source"].to_pylist() == ["x", "y"]
    with pytest.raises(SihdError, match=r"no file matches .*\*\.tsv"):
        find_files(str(tmp_path / "*.tsv"))


@pytest.mark.parametrize("kind", [pa.timestamp("s"), pa.timestamp("ns", "Asia/Tokyo"), pa.date32(), pa.int64()])
def test_a_range_reads_only_its_row_groups(save, monkeypatch, kind):
    days = [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day) for day in range(50)]
    path = save(
        pa.table({"at": pa.array(days, pa.timestamp("s", "UTC")).cast(kind), "x": np.arange(50.0)}), "a.parquet"
    )
    groups, batches = [], pq.ParquetFile.iter_batches
    monkeypatch.setattr(
        pq.ParquetFile, "iter_batches", lambda f, size, run, **_: groups.extend(run) or batches(f, size, run)
    )
    block, _ = read(path, time_column="at", start=micros(2026, 1, 16), end=micros(2026, 1, 31))
    assert (groups, block.keys["id"].to_pylist()) == ([1, 2], [str(row) for row in range(15, 30)])


def test_precision_extremes_and_sentinels(save):
    path = save("a,b,c,d,e\n0.1,1e300,-inf,-200.0,ERR\n")
    flags = {"missing_values": ("-200", "err")}
    np.testing.assert_array_equal(read(path, **flags)[0].values, [[0.1, np.float32(1e30), NAN, NAN]])
    np.testing.assert_array_equal(read(path, exact=True, **flags)[0].values, [[0.1, 1e300, NAN, NAN]])


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a", "a.csv.gz"])
@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf\r\n"])
def test_a_text_file_with_nothing_in_it_is_an_error(save, name, content):
    with pytest.raises(SihdError, match="it is empty"):
        read(save(gzip.compress(content) if name.endswith(".gz") else content, name))


@pytest.mark.parametrize("rows", [0, 1, 31, 256, 700])
def test_the_matrix_agrees_with_arrow(rows):
    rng = np.random.default_rng(rows)
    columns = [
        pa.array(rng.normal(0, 50, rows + skip).astype(kind), mask=rng.random(rows + skip) < holes)[skip:]
        for skip in (0, 3, 13)
        for kind in ("f4", "f8", "i2")
        for holes in (0, 0.3)
    ]
    expected = np.stack([column.to_numpy(zero_copy_only=False) for column in columns], axis=1)
    np.testing.assert_array_equal(to_matrix(columns, rows, (), exact=True), expected)


@pytest.mark.parametrize("characters", [1, 30, 10**6])
def test_long_form_does_not_depend_on_batches_or_their_order(save, monkeypatch, characters):
    monkeypatch.setattr(files, "_CSV_CHARACTERS", characters)
    path = save("device,at,name,value\na,1,x,1\nb,1,x,2\na,1,y,3\na,2,mode,run\na,1,x,0\na,2,junk,4\n")
    flags = {"sensor_column": "name", "value_column": "value", "ignore_columns": "junk"}
    partial, _ = read(path, **KEYED, **flags)
    for block, displaced in pivot(partial), pivot(partial.take(np.arange(len(partial))[::-1])):
        assert (displaced.values.tolist(), displaced.keys["origin"].to_pylist()) == ([[0]], ["a.csv:6"])
        assert block.keys["source"].to_pylist() == ["a", "b", "a"]
        assert block.keys["id"][0].as_py() == "a@1970-01-01T00:00:01.000000"
        assert block.texts.to_pydict() == {"mode": [None, None, "run"]}
        assert encode(None, block)[1] == ("mode\x1frun", "x", "y")
        np.testing.assert_array_equal(encode(None, block)[2][:, 1:], [[1, 3], [2, NAN], [NAN, NAN]])


@pytest.mark.parametrize("held_cells", [0, 10**6])
def test_a_row_group_read_in_stripes_gives_the_same_rows(save, monkeypatch, held_cells):
    rng = np.random.default_rng(0)
    cells = {f"x.{place}": pa.array(rng.random(25), mask=rng.random(25) < 0.2) for place in range(40)}
    path = save(pa.table(cells | {"mode": ["idle"] * 25}), "a.parquet")
    expected, _ = read(path)
    for name, value in {"_DECODER_BYTES": 0, "_HELD_CELLS": held_cells, "BLOCK_ROWS": 4}.items():
        monkeypatch.setattr(columnar, name, value)
    block, _ = read(path)
    assert (block.columns, block.keys, block.texts) == (expected.columns, expected.keys, expected.texts)
    np.testing.assert_array_equal(block.values, expected.values)


def test_a_damaged_parquet_page_is_found_by_its_checksum(tmp_path):
    path, cell = tmp_path / "a.parquet", np.float64(1.25).tobytes()
    pq.write_table(pa.table({"x": [0.5, 1.25, 2.5]}), path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(cell, np.float64(1.75).tobytes()))
    with pytest.raises(SihdError, match=r"cannot read a.parquet.*checksum"):
        read(str(path))
