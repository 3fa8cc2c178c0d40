import json
from collections import namedtuple
from datetime import UTC, datetime
from decimal import Decimal

import apache_beam as beam
import numpy as np
import pyarrow as pa

from sihd.transforms.io.readers.elements import decode_records
from sihd.transforms.io.readers.messages import Message, decode_messages
from sihd.transforms.rows.block import Block, Rejects
from sihd.transforms.rows.hashing import sort_rows
from sihd.transforms.settings.layout import Layout


def sorted_out(parts):
    parts = list(parts)
    blocks = [part for part in parts if isinstance(part, Block)]
    rejects = [row for part in parts if isinstance(part, Rejects) for row in part.table.to_pylist()]
    return Block.concat(blocks) if blocks else None, rejects


def ipc(table):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def test_messages_of_every_kind():
    bodies = [b'{\n"x": 1\n}', b'{"y": 2}\n{oops\n{"x": 3}\n', ipc(pa.table({"x": [4, 5]})), b"", b"\xff\x00", b"[1]"]
    messages = [Message(body, f"m{place}", place) for place, body in enumerate(bodies)]
    block, rejects = sorted_out(decode_messages(messages, Layout()))
    assert block.keys["id"].to_pylist() == ["m0:0", "m1:0", "m1:2", "m2:0", "m2:1"]
    assert block.times.tolist() == [0, 1, 1, 2, 2]
    np.testing.assert_array_equal(block.values.T, [[1, np.nan, 3, 4, 5], [np.nan, 2, np.nan, np.nan, np.nan]])
    assert [(row["origin"], row["record"]) for row in rejects] == [
        ("m1", "{oops"),
        ("m3", ""),
        ("m4", "\\xff\x00"),
        ("m5", "[1]"),
    ]


def test_odd_cells_never_raise_and_do_not_touch_their_neighbours():
    rng = np.random.default_rng(0)
    odd = [None, True, 7, 2**70, 10**400, -1e308, 0.5, "", "x", "\ud800", "1,234", "31/31/2020", "2026-01-01", [], {}]
    odd += [[1, [2]], {"a": {"": 1}}, float("nan"), float("inf"), "9" * 400, "1 jan 99999999999", "5 March 2026 EST"]
    keys = ["device", "Device", "at", "id", "x", "X", "x.0", " y", ""]
    records = [{key: odd[rng.integers(len(odd))] for key in keys if rng.random() < 0.8} for _ in range(150)]
    messages = [Message(json.dumps(record).encode(), f"m{place}", 0) for place, record in enumerate(records)]
    layout = Layout(source_column="device", time_column=("at",), id_column="id")

    def rows(batches):
        block, rejects = sorted_out(part for batch in batches for part in decode_messages(batch, layout))
        assert len(block) + len(rejects) == len(messages)
        cells = [{n: v for n, v in zip(block.columns, row, strict=True) if v == v} for row in block.values.tolist()]
        texts = [{name: text for name, text in row.items() if text is not None} for row in block.texts.to_pylist()]
        return block.keys.to_pylist(), block.times.tolist(), cells, texts, rejects

    assert rows([messages]) == rows([message] for message in messages)


def test_damaged_arrow_messages_never_raise():
    rng = np.random.default_rng(0)
    whole = ipc(pa.table({"device": ["a", None], "at": pa.array([1, 2], pa.timestamp("s", "UTC")), "x": [[1.0], []]}))
    layout = Layout(source_column="device", time_column=("at",))
    refused = 0
    for place in range(len(whole)):
        data = bytearray(whole)
        data[place] = rng.integers(256)
        refused += len(sorted_out(decode_messages([Message(bytes(data), "m", 0)], layout))[1])
    assert refused >= len(whole) / 2


def test_elements_of_every_kind_give_the_same_row():
    cells = {"device": 7, "at": datetime(2026, 1, 1, tzinfo=UTC), "x": np.float32(0.5), "on": True}
    table = pa.Table.from_pylist([cells])
    elements = [cells, beam.Row(**cells), namedtuple("Reading", cells)(**cells), table, table.to_batches()[0], 3]
    layout = Layout(source_column="device", time_column=("at",))
    block, rejects = sorted_out(decode_records(elements, [0] * 6, layout))
    assert (block.values.tolist(), block.texts.to_pydict()) == ([[0.5]] * 5, {"on": ["true"] * 5})
    assert (set(block.times.tolist()), set(block.keys["source"].to_pylist())) == ({1_767_225_600_000_000}, {"7"})
    assert len(block.keys["id"].unique()) == 1
    assert [row["record"] for row in rejects] == ["3"]


def test_cells_that_arrow_would_take_for_numbers_keep_their_kind():
    records = [{"on": None, "price": None}, {"on": True, "price": Decimal("1.5")}]
    for name in "on", "price":
        wide = [{name: record[name], **dict.fromkeys("abcdefgh", 0.5)} for record in records]
        block, _ = sorted_out(decode_records(wide, [0, 0], Layout()))
        assert block.texts.to_pydict() == {"on": [None, "true"]} if name == "on" else block.values[1, -1] == 1.5


def test_a_made_id_depends_on_its_own_row_alone():
    records = [{"x": 1, "y": 2}, {"x": 2, "y": 1}, {"z": "a"}, {"z": "b"}, {"x": 1, "y": 2}]
    times = [0, 0, 0, 0, 1]

    def ids(rows):
        return sorted_out(decode_records(records[rows], times[rows], Layout()))[0].keys["id"].to_pylist()

    assert ids(slice(None)) == [ids(slice(row, row + 1))[0] for row in range(5)]
    assert len(set(ids(slice(None)))) == 5


def test_rows_that_differ_beyond_float32_get_different_ids():
    records = [{"x": 0.5}, {"x": 1e9}, {"x": 1e9 + 1}, {"x": 1e9 + 20}]
    block, _ = sorted_out(decode_records(records, [0] * 4, Layout()))
    ids = block.keys["id"].to_pylist()
    assert (len(set(ids)), sort_rows(block)[1].any()) == (4, False)
    assert sorted_out(decode_records(records[:2], [0] * 2, Layout()))[0].keys["id"].to_pylist() == ids[:2]
    assert ids[0] == "26891b6810622f56"  # as in release 0.2.0
