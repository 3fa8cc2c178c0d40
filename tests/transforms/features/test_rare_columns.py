"""Columns that few rows have cost in proportion to their cells."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sihd.transforms.features import encoding
from sihd.transforms.features.encoding import encode, filled_table
from sihd.transforms.features.long_form import pivot
from sihd.transforms.features.views import join_views
from sihd.transforms.io.readers.elements import decode_records
from sihd.transforms.io.readers.files import find_files, read_file
from sihd.transforms.io.readers.messages import Message, decode_messages
from sihd.transforms.rows.block import Block, Rejects
from sihd.transforms.rows.column_names import MAX_COLUMNS
from sihd.transforms.rows.hashing import sort_rows
from sihd.transforms.rows.rejects import reject
from sihd.transforms.settings.layout import Layout
from sihd.transforms.state.codec import pack, unpack

ROWS, WIDTH = 600, 500
WAVE = [place + 0.5 for place in range(WIDTH)]
SMALL = ROWS * WIDTH  # bytes: a quarter of what a matrix would take


def records(rows=ROWS, **extras):
    """Ordinary records. Each of `extras` is a column, as its cells by row."""
    return [
        {"x": row % 7 + 0.5, "y": row % 5 + 0.25} | {name: cells[row] for name, cells in extras.items() if row in cells}
        for row in range(rows)
    ]


def decoded(elements, batch=ROWS, **flags):
    batches = (elements[first : first + batch] for first in range(0, len(elements), batch))
    return Block.concat([block for own in batches for block in decode_records(own, [0] * len(own), Layout(**flags))])


def windows(*blocks, **flags):
    """The last window's features and notes, and the size of the memory after it."""
    types = None
    for block in blocks:
        types, columns, _, notes = encode(unpack(pack(types)), unpack(pack(block)), Layout(**flags))
    return columns, notes, len(pack(types))


def rewritten(block):
    """Each row's cells."""
    rows = map(json.loads, reject(block, "").table["record"].to_pylist())
    return [{name: cell for name, cell in row.items() if name not in ("id", "source")} for row in rows]


def from_file(path, **flags):
    return list(read_file(find_files(str(path))[0], Layout(**flags)))


@pytest.mark.parametrize("form", ["jsonl", "messages", "elements", "list", "map", "columns"])
def test_a_wide_record_costs_its_cells_and_is_no_feature(tmp_path, form):
    rows, path = records(wave={300: WAVE}), tmp_path / "in"
    if form == "jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
        blocks = from_file(path)
    elif form == "messages":
        messages = [Message(json.dumps(row).encode(), "m", 0) for row in rows[290:310]]
        blocks = [block for message in messages for block in decode_messages([message], Layout())]
        blocks = [decoded(rows[:290]), *blocks, decoded(rows[310:])]
    elif form == "elements":
        blocks = [decoded(rows)]
    else:
        table, alone = pa.Table.from_pylist(records()), pa.array([0 if row == 300 else None for row in range(ROWS)])
        cells = {"wave": pa.array([WAVE])}
        if form == "map":
            cells = {"wave": pa.array([list(enumerate(WAVE))], pa.map_(pa.int32(), pa.float64()))}
        elif form == "columns":
            cells = {f"wave.{place}": pa.array([cell]) for place, cell in enumerate(WAVE)}
        pq.write_table(pa.table(table.to_pydict() | {name: own.take(alone) for name, own in cells.items()}), path)
        blocks = from_file(path)
    block = Block.concat(blocks)
    assert sum(len(pack(part)) for part in blocks) < SMALL and len(pack(block)) < SMALL
    assert rewritten(block.take(np.array([300, 0]))) == [
        records()[300] | {f"wave.{place}": cell for place, cell in enumerate(WAVE)},
        rows[0],
    ]
    _, columns, values, notes = encode(None, block)
    assert (columns, values.tolist()) == (("x", "y"), decoded(records()).values.tolist())
    assert notes == ("many columns under wave are in too few rows to be features: --feature_columns would keep them",)
    assert filled_table(block, columns, values).column_names == ["x", "y"]


def test_no_split_changes_cells_ids_order_or_features():
    cells = {f"n{place}": [1, "a", True, 0.1][place % 4] for place in range(90)}
    own = {f"k{row}": {row: cells} for row in (3, 4, 150)}
    rows = records(200, slow=dict.fromkeys(range(0, 200, 40), 2.5), **own)
    rows += [rows[3], rows[3] | {"k3": {"n0": 2}}, {"k4": {"n1": "only"}}]
    results = []
    for batch in 1, 40, 300:
        block, repeated = sort_rows(decoded(rows, batch))
        _, columns, values, notes = encode(None, block)
        results.append((block.keys, rewritten(block), repeated.tolist(), columns, repr(values.tolist()), notes))
    assert results[0] == results[1] == results[2]
    assert (len(notes), repeated.sum()) == (1, len(rows) - len(set(map(repr, rows))))
    assert {name.partition(".")[0] for name in columns} == {"k3", "k4", "slow", "x", "y"}  # k150 is in one row


def test_nested_rare_cells_are_alike_in_arrow_and_json():
    rows = [{"x": 0.5, "parts": [{"on": True, "at": [1.5, None]}] * (80 if row == 50 else 1)} for row in range(100)]
    table = pa.Table.from_pylist([rows[0], *rows])[1:]
    assert rewritten(decoded([table])) == rewritten(decoded(rows))
    assert decoded([table]).keys == decoded(rows).keys
    assert decoded([table], ignore_columns="parts").columns == ("x",)
    assert len(pack(decoded([table]))) < 20_000


def test_a_map_is_too_wide_only_in_the_rows_that_are():
    sizes = {0: MAX_COLUMNS + 1, 1: 6000, 2: 6000}
    maps = [[(f"{row}_{key}", 0.5) for key in range(sizes.get(row, 0))] for row in range(40)]
    table = pa.table({"x": [0.5] * 40, "m": pa.array(maps, pa.map_(pa.string(), pa.float64()))})
    parts = decode_records([table], [0], Layout())
    assert [(type(part), len(part)) for part in parts] == [(Rejects, 1), (Block, 39)]


def test_a_key_may_be_in_a_rare_place():
    tags = pa.array([[("device", "a")] if row == 5 else [] for row in range(40)], pa.map_(pa.string(), pa.string()))
    _, block = decode_records([pa.table({"x": [0.5] * 40, "tags": tags})], [0], Layout(source_column="tags.device"))
    assert (block.keys["source"].to_pylist(), rewritten(block)) == (["a"], [{"x": 0.5}])


def test_an_array_under_an_enormous_name_is_rejected():
    (refused,) = decode_records([{"k" * 100_000: WAVE}], [0], Layout())
    assert "column names of more than" in refused.table["reason"][0].as_py()


def test_a_wide_record_that_was_a_whole_window_does_not_stay():
    alone, later = decoded(records(1, wave={0: WAVE * 2})), decoded(records())
    assert len(windows(alone)[0]) == 2 * WIDTH + 2
    assert windows(alone, later)[0] == ("x", "y")
    assert windows(alone, later, later) == windows(later)


@pytest.mark.parametrize("rows", [1, 100])
def test_a_rare_column_that_becomes_common_is_a_feature(rows):
    usual, wide = decoded(records()), decoded(records(rows, wave=dict.fromkeys(range(rows), WAVE[:100])))
    once = wide.take(slice(1))
    assert windows(usual, once)[0] == ("x", "y")
    columns, notes, _ = windows(usual, once, *[wide] * (10 if rows == 1 else 1))
    assert (len(columns), notes) == (102, ())


def test_rare_columns_that_cost_little_stay_features():
    events = [{f"kind{row % 40}_{place}": 0.5 for place in range(5)} for row in range(1000)]
    assert len(windows(decoded(events))[0]) == 200
    assert windows(decoded(records(fault={9: 0.5})))[:2] == (("fault", "x", "y"), ())


@pytest.mark.parametrize(("each", "spare", "kept"), [(20, None, 600), (5, None, 600), (20, 550, 550), (20, 0, 512)])
def test_rare_columns_are_features_as_far_as_there_is_room(monkeypatch, each, spare, kept):
    events = [{f"kind{row % 60}_{place}": 0.5 for place in range(10)} for row in range(60 * each)]
    if spare is not None:
        monkeypatch.setattr(encoding, "_SPARE_CELLS", spare * (len(events) + 1))
    columns, notes, _ = windows(decoded([*events, events[7]]))
    assert (len(columns), len(notes)) == (kept, kept < 600)
    assert set(columns) >= set(events[7])  # the commonest


def test_feature_columns_keep_rare_ones():
    block = decoded(records(wave={300: WAVE}))
    columns, values = encode(None, block, Layout(feature_columns="wave.49?"))[1:3]
    assert (columns[:-2], values[300, :-2].tolist()) == (tuple(f"wave.{p}" for p in range(490, 500)), WAVE[490:])


def test_long_form_lists_rare_sensors():
    readings = [{"at": row, "name": "x", "value": row % 7 + 0.5} for row in range(ROWS)]
    readings += [{"at": 7, "name": f"s{place}", "value": cell} for place, cell in enumerate(WAVE)]
    again = [("s0", 9), ("s1", 0), ("s2", 2.5), ("s3", "ERR"), ("m", "idle"), ("m", "run"), ("m", "run")]
    readings += [{"at": 7, "name": name, "value": cell} for name, cell in again]
    for batch in 2000, 1103:
        partial = decoded(readings, batch, time_column="at", sensor_column="name", value_column="value")
        block, displaced = pivot(partial)
        assert len(pack(partial)) < SMALL and len(block) == ROWS
        lost = sorted((row["sensor"], row["value"]) for row in rewritten(displaced))
        assert lost == [("m", "idle"), ("s0", 0.5), ("s1", 0), ("s3", "ERR")]
        row = rewritten(block)[7]
        assert [row[name] for name in ("m", "s0", "s1", "s2", "s3", "s499")] == ["run", 9, 1.5, 2.5, 3.5, 499.5]
        assert encode(None, block)[1] == ("x",)


def test_joined_sources_keep_rare_cells_with_their_object():
    rows = [row | {"id": n // 2, "view": "ab"[n % 2]} for n, row in enumerate(records(wave={301: WAVE}))]
    block, _ = join_views(decoded(rows, id_column="id", source_column="view"))
    assert len(pack(block)) < SMALL
    assert [place for place, row in enumerate(rewritten(block)) if row.get("b.wave.3") == 3.5] == [150]
    assert windows(block, feature_columns="wave.3", ignore_columns="y")[0] == ("a.x", "b.wave.3", "b.x")


def test_any_number_of_sources_are_joined_at_the_cost_of_their_cells():
    rows = [row | {"id": n // 2, "view": "ab"[n % 2]} for n, row in enumerate(records())]
    rows += [{"id": 7, "view": f"v{n}", "x": n + 0.5, "mode": "on"} for n in range(WIDTH)]
    rows += [{"id": "new", "view": "v" * 100_000, "x": 1.5, "class": "odd"}]
    block, notes = join_views(decoded(rows, id_column="id", source_column="view", label_column="class"))
    assert (len(block), len(notes), len(pack(block)) < SMALL) == (ROWS // 2 + 1, 1, True)
    cells = rewritten(block)
    assert [cells[7][name] for name in ("a.x", "b.x", "v0.x", "v499.x", "v499.mode")] == [0.5, 1.5, 0.5, 499.5, "on"]
    assert (len(cells[7]), list(cells[-1].values())) == (4 + 2 * WIDTH, ["odd", 1.5])
    assert windows(block)[0] == ("a.x", "a.y", "b.x", "b.y")


def test_precisions_mix_without_loss():
    narrow = decoded(records())
    rare = {f"c{place}": 1e9 + 1 for place in range(100)}
    (wide,) = decode_records([rare], [0], Layout(), exact=True)
    block = Block.concat([narrow, wide])
    assert rewritten(block)[-1] == rare
    assert encode(None, block, Layout(feature_columns="c0"))[2][-1, 0] == 1e9 + 1


def test_a_cell_named_like_a_key_is_nested_in_a_rewritten_record():
    block = decoded([{"n": "r1", "id": 0.5, "x": 1}, {"n": "r2", "label": "a"}, {"n": "r3", "x": 1}], id_column="n")
    assert list(map(json.loads, reject(block, "").table["record"].to_pylist())) == [
        {"id": "r1", "source": "", "cells": {"id": 0.5, "x": 1}},
        {"id": "r2", "source": "", "cells": {"label": "a"}},
        {"id": "r3", "source": "", "x": 1},
    ]
