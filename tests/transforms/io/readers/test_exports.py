"""The same readings as loggers, dashboards and gateways write them."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from reading import read

from sihd.common.errors import SihdError
from sihd.transforms.features.encoding import encode
from sihd.transforms.io.readers import files, json_files, text
from sihd.transforms.io.readers.messages import Message, decode_messages
from sihd.transforms.settings.layout import Layout

NAMES = ["amps", "flow", "temp"]
VALUES = np.random.default_rng(0).normal([12, 300, -5], 3, (12, 3)).round(2)
FRAME = pd.DataFrame(VALUES, columns=NAMES).assign(time=pd.date_range("2026-03-10 08:00", periods=12, freq="10s"))
FRAME = FRAME[["time", *NAMES]]
RECORDS = FRAME.astype({"time": str}).to_dict("records")


def table(frame=FRAME, **options):
    return frame.to_csv(index=False, **options)


def saved_by_numpy(**options):
    np.savetxt(out := io.StringIO(), VALUES, **options)
    return out.getvalue()


def features(path, **flags):
    block, rejects = read(path, **flags)
    return *encode(None, block, Layout(**flags))[1:3], [row["reason"] for row in rejects]


HEADER, ROWS = table().split("\n", 1)
TOA5 = '"TOA5","north","CR1000X","{}"\n{}\n"TS","A","l/min","Deg C"\n"","Avg","Avg","Smp"\n'
BACKWARDS = FRAME[["time", *NAMES[::-1]]]
TEXTS = {
    "toa5": TOA5.format(1234, HEADER) + ROWS,
    "toa5 twice": TOA5.format(1, HEADER)
    + table(FRAME[:6], header=False)
    + TOA5.format(2, ",".join(BACKWARDS))
    + table(BACKWARDS[6:], header=False),
    "a title of words": "Site,North,Logger,Delta\n" + table(),
    "keys and values": "time,local\nrate,10\n" + table(),
    "a title of numbers": "North,48.1,11.5,520\n" + table(),
    "groups and units": f"info,motor,motor,motor\n{HEADER}\n[s],[A],[l/min],[K]\n{ROWS}",
    "one unit": f"{HEADER}\n,,,°C\n{ROWS}",
    "units that repeat a name": f"{HEADER}\ntime,amps,litres,degrees\n{ROWS}",
    "influx": f"#group,false,false,false\n#datatype,double,double,double\n#default,,,\n{table()}",
    "reordered": table(FRAME[:3]) + table(BACKWARDS[3:]),
    "reordered twice": table(FRAME[:3]) + "\ufeff" + table(FRAME[3:9][[*NAMES, "time"]], quoting=1) + table(FRAME[9:]),
    "empty at first": table(FRAME[:0]) + table(BACKWARDS),
    "wider": table(FRAME[:2]) + table(BACKWARDS[2:].assign(spare=None, other=None)),
    "narrower": table(FRAME[:2].assign(spare=None)) + table(BACKWARDS[2:]),
    "pandas": FRAME.to_string(index=False),
    "numpy": saved_by_numpy(header="amps flow temp"),
    "single spaces": table(sep=" "),
    "padded, with decimal commas": FRAME[NAMES].to_string(index=False, decimal=","),
    "padded, with a rule": saved_by_numpy(fmt="%9.2f", header="amps  flow  temp\n----  ----  ----", comments=""),
    "padded with tabs too": "amps flow\ttemp\n" + saved_by_numpy(fmt="%8.2f %8.2f\t\t%.2f"),
    "buoy": saved_by_numpy(fmt="%7.2f", header="#amps flow temp\n#A m3/h degC", comments=""),
    "units in cells": table(FRAME.assign(temp=FRAME["temp"].map("{} °C".format), amps=FRAME["amps"].map("${}".format))),
    "firehose": "".join(map(json.dumps, RECORDS)),
    "firehose in lines": "\n".join(" ".join(map(json.dumps, RECORDS[at : at + 5])) for at in (0, 5, 10)),
    "jq": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "text sequence": "".join(f"\x1e{json.dumps(record)}\n" for record in RECORDS),
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("characters", [1, 10**6])
def test_an_export_reads_like_the_plain_table(save, monkeypatch, name, characters):
    monkeypatch.setattr(files, "_CSV_CHARACTERS", characters)
    path = save(TEXTS[name], "a.json" if "{" in TEXTS[name] else "a.dat")
    for flags in [{}, {"time_column": "time"}][: 1 + ("time" in TEXTS[name])]:
        columns, values, reasons = features(path, **flags)
        assert list(columns) == NAMES
        np.testing.assert_allclose(values, VALUES, rtol=1e-6)
        assert set(reasons) <= {"a row of units", "a title again"}


@pytest.mark.parametrize(
    "content",
    ["Site,North,Delta\n" + table(FRAME[NAMES]), "lat,lon,height\n48.1,11.5,520\n" + table(FRAME[NAMES])],
    ids=["words", "metadata"],
)
def test_two_lines_that_may_be_the_header_need_the_flag(save, content):
    with pytest.raises(SihdError, match=r"line 1 or (\d) may name the columns: .*--header") as error:
        read(save(content))
    assert features(save(content), header=str(error.value).split()[4])[0] == tuple(NAMES)


def test_a_row_of_status_words_is_neither_units_nor_a_header(save):
    outage = "2026-03-10 07:00:00,Bad,I/O Timeout,amps\n"
    block, rejects = read(save(f"{HEADER}\n{outage}{ROWS}{outage}{ROWS}"))
    assert (len(block), block.columns, rejects) == (26, tuple(NAMES), [])


@pytest.mark.parametrize("row", ["ann,red,n/a", "ann,red,about 3", "ann,red,(3)"])
def test_an_odd_first_row_is_data(save, row):
    block, rejects = read(save(f"name,kind,size\n{row}\n" + "bob,blue,2\n" * 3))
    assert (len(block), block.columns, rejects) == (4, ("size",), [])


@pytest.mark.parametrize(
    ("content", "flags", "expected"),
    [
        ("a b c\n1  3\n4 5 6\n", {"delimiter": " "}, {"a": 1, "b": np.nan, "c": 3}),
        ("  1   2\n 30   4\n", {"delimiter": " "}, {"column1": 1, "column2": 2}),
        ("oil temp   oil level\n     1.5         2.5\n     3.5         4.5\n", {}, {"oil level": 2.5, "oil temp": 1.5}),
        ("a,vector\n1,0.5 0.25 0.75\n2,0.5 0.25 0.75\n", {}, {"a": 1}),
        ("name\tx\npump 1\t2\npump 2\t3\n", {}, {"x": 2}),
        ("a, b\n1, 2\n3, 4\n", {}, {"a": 1, "b": 2}),
    ],
)
def test_which_spaces_part_fields(save, content, flags, expected):
    block, rejects = read(save(content), **flags)
    assert (block.columns, rejects) == (tuple(expected), [])
    np.testing.assert_array_equal(block.values[0], list(expected.values()))


def test_a_padded_row_that_lacks_a_field_is_rejected_as_it_came(save):
    _, rejects = read(save(" 1.5  2.5  3.5\n" * 5 + " 1.5       3.5\n"))
    assert [row["record"] for row in rejects] == [" 1.5       3.5"]


def test_the_files_decimal_mark_holds_for_amounts(save):
    assert features(save("a;b\n1.200 €;1,5\n950 €;2,5\n"))[1][:, 0].tolist() == [1200, 950]


def test_objects_in_a_line_past_the_limit_are_read_and_a_bad_one_costs_only_itself(save, monkeypatch):
    for module in text, json_files:
        monkeypatch.setattr(module, "MAX_RECORD", 300)
    texts = [json.dumps({"x": row, "note": '}{"x": 1}{', "list": [{"a": 1}, {"a": 2}]}) for row in range(40)]
    texts[7], texts[20], texts[39] = '{"x": oops}', json.dumps({"x": "a" * 1000}), '{"x": 3'
    block, rejects = read(save("".join(texts), "a.json"))
    assert block.cells("x")[0].tolist() == [row for row in range(39) if row not in (7, 20)]
    assert [row["record"][:11] for row in rejects] == ['{"x": oops}', '{"x": "aaaa', '{"x": 3']


def test_a_message_may_hold_objects_with_no_line_break():
    (block,) = decode_messages([Message('{"°": 1}{"°": 2}'.encode(), "m", 0)], Layout())
    assert (block.columns, block.values.tolist()) == (("°",), [[1], [2]])


@pytest.mark.parametrize(
    "item",
    [
        lambda name, value: {"name": name, "value": value},
        lambda name, value: {"name": name, "alias": 3, "timestamp": 1773129600000, "dataType": "Float", "value": value},
        lambda name, value: {"id": name, "v": value, "q": True},
        lambda name, value: {"n": name, "u": "Cel", "v": value},
        lambda name, value: {"Messstelle": name, "Value": value},
        lambda name, value: {"name": f" {name} " if value > 0 else name, "value": value},
    ],
    ids=["plain", "sparkplug", "kepware", "senml", "any one text", "spaces"],
)
def test_named_readings_are_columns_by_name(save, item):
    rng, expected = np.random.default_rng(0), VALUES.copy()
    expected[::3, 0] = np.nan
    records = [
        {"m": [item(NAMES[at], row[at]) for at in rng.permutation(3) if row[at] > -99]} for row in expected.tolist()
    ]
    for path in save("\n".join(map(json.dumps, records)), "a.jsonl"), save(pa.Table.from_pylist(records), "a.parquet"):
        columns, values, reasons = features(path)
        assert (columns, reasons) == (("m.amps", "m.flow", "m.temp"), [])
        np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ([{"sensor": "a", "min": 1, "max": 2}], {"m.a.max": 2, "m.a.min": 1}),
        ([{"name": "a", "value": 1}, {"name": "a", "value": 2}], {"m.a": 1, "m.a_2": 2}),
        ([{"id": 7, "value": 1, "t": 5}, {"id": 8, "value": 2, "t": 6}], {"m.0.t": 5, "m.7": 1, "m.8": 2}),
        ([{"Messstelle": "a", "Wert": 1}], {"m.a.Wert": 1}),
        ([{"entity_id": "a", "state": 1, "n": 2}], {"m.a.n": 2, "m.a.state": 1}),
        ([{"DisplayName": "a", "Value": {"Value": 1}, "Handle": 2}], {"m.a.Handle": 2, "m.a.Value": 1}),
        ([{"status": "7", "x": 1}], {"m.0.status": 7, "m.0.x": 1}),
        ([{"created_at": "7", "value": 1}], {"m.0.created_at": 7, "m.0.value": 1}),
        ([{"id": 7, "x": 1}, {"id": 8, "x": 2}], {"m.0.id": 7, "m.0.x": 1, "m.1.id": 8, "m.1.x": 2}),
    ],
)
def test_other_arrays_of_objects_are_alike_in_json_and_parquet(save, items, expected):
    for path in save(json.dumps({"m": items}), "a.jsonl"), save(pa.Table.from_pylist([{"m": items}]), "a.parquet"):
        block, _ = read(path)
        assert dict(zip(block.columns, block.values[0].tolist(), strict=True)) == expected


def test_a_flag_may_name_a_column_that_only_a_later_header_has(save):
    path = save("a,b\n" + "1.5,2.5\n" * 300 + "a,b,c\n1.5,2.5,3.5\n")
    assert read(path, ignore_columns="c")[0].columns == ("a", "b")
    with pytest.raises(SihdError, match="has no column 'd'"):
        read(path, ignore_columns="d")
