from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import micros, read


@pytest.mark.parametrize(
    ("names", "cells", "expected"),
    [
        ("year,month,day,hour", "2013,3,1,5", (2013, 3, 1, 5)),
        ("year,month,day,hour", "2013.0,3.0,1.0,24.0", (2013, 3, 2)),
        ("Day,Month,Year", "2,March,2013", (2013, 3, 2)),
        ("YY,MM,DD,hh,mm", "24,01,02,03,40", (2024, 1, 2, 3, 40)),
        ("Jahr,Monat,Tag,Stunde,Min,Sek", "2013,3,1,5,6,7.25", (2013, 3, 1, 5, 6, 7, 250_000)),
        ("Year,DoY,Hour", "2024,61,8.25", (2024, 3, 1, 8, 15)),
        ("year,month", "2013,3", (2013, 3, 1)),
        ("year,month,day,time", "2013,Mar,1,8:30 PM", (2013, 3, 1, 20, 30)),
        ("date,hour,minute", "13/03/2026,8,5", (2026, 3, 13, 8, 5)),
        ("Datum,Zeit", "13.03.2026,18.30", (2026, 3, 13, 18, 30)),
    ],
)
def test_parts_make_one_time_and_no_feature(save, names, cells, expected):
    block, _ = read(save(f"{names},x\n{cells},1\n"), time_column=names.split(","))
    assert (block.times.tolist(), block.columns) == ([micros(*expected)], ("x",))


def test_stored_parts_are_local_times_and_a_bad_part_costs_its_row(save):
    parts = {"year": [2026] * 4, "month": [7, 2, 7, 7], "day": [1, 30, 1, 1], "hour": [12.0, 0, None, 25]}
    path = save(pa.table(parts | {"x": [1] * 4}), "a.parquet")
    block, rejects = read(path, time_column=list(parts), time_zone="Europe/Rome")
    assert (block.times.tolist(), len(rejects)) == ([micros(2026, 7, 1, 10)], 3)
    assert ["--time_format" in row["reason"] for row in rejects] == [True, False, True]


def test_a_pattern_reads_parts_in_any_order(save):
    block, _ = read(save("t,m,j,x\n2,3,2013,1\n"), time_column=("t", "m", "j"), time_format="%d %m %Y")
    assert block.times.tolist() == [micros(2013, 3, 2)]


@pytest.mark.parametrize("kind", [pa.timestamp("s"), pa.timestamp("ms", "UTC"), pa.timestamp("ns"), pa.duration("s")])
def test_a_stored_time_that_overflows_is_rejected(save, kind):
    wraps = [2**64 // 1000 + 10**12, np.iinfo(np.int64).max, -np.iinfo(np.int64).max, None]
    sink = pa.BufferOutputStream()
    table = pa.table({"at": pa.array([0, *wraps[kind.unit == "ns" :]]).cast(kind)})
    table = table.append_column("x", pa.repeat(1, len(table)))
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    block, rejects = read(save(sink.getvalue().to_pybytes(), "a.arrow"), time_column="at")
    assert (block.times.tolist(), len(rejects)) == ([0], len(table) - 1)


def test_int96_keeps_its_year(tmp_path):
    times = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2026, 3, 10, 8, 0, 0, 1)]
    pq.write_table(pa.table({"at": times, "x": [1] * 3}), tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    block, rejects = read(tmp_path / "a.parquet", time_column="at")
    assert block.times.tolist() == [micros(2026, 3, 10, 8, 0, 0, 1)]
    assert [row["record"][8:12] for row in rejects] == ["9999", "0001"]
