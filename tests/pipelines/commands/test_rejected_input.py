"""`sihd assign` gives a stream's late rows a way back."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import FLEET_FLAGS, read, run, saved, sihd, small_fleet

from sihd.pipelines.ledger import Ledger
from sihd.transforms.io.readers.files import find_files, read_file
from sihd.transforms.rows.block import REJECTED, Block
from sihd.transforms.rows.rejects import LATE, reject
from sihd.transforms.settings.layout import Layout

LONG = ["--source_column", "device", "--time_column", "at", "--sensor_column", "name", "--value_column", "reading"]


@pytest.fixture(scope="module")
def rows():
    rows = small_fleet(windows=2).to_pandas()
    return rows.assign(valve=np.where(rows.index % 3, "open", "shut"), armed=rows.index % 2 == 0)


def save_rejects(folder, *records):
    """Each is a record, its origin, the reason and the time."""
    saved(REJECTED.empty_table(), folder / "empty.parquet")
    saved(pa.table(list(zip(*records, strict=True)), schema=REJECTED), folder / "undated-0.parquet")
    return folder


def assign(state, source, output, *flags):
    return sihd("assign", "--json", "--state", state, "--input", source, "--output", output, *flags)


@pytest.mark.parametrize(
    "flags",
    [
        ["--source_column", "device", "--time_column", "at", "--id_column", "id", "--label_column", "mode"],
        ["--time_column", "at", "--ignore_columns", "id,device,mode"],
        LONG,
    ],
    ids=["keys", "no keys", "long form"],
)
def test_late_rows_are_labelled_as_if_they_came_from_a_file(rows, tmp_path, flags):
    if flags is LONG:
        rows = rows.iloc[:, 1:-2].drop(columns="mode").melt(["device", "at"], var_name="name", value_name="reading")
    source = saved(rows, tmp_path / "in.parquet")
    run(source, tmp_path / "run", *flags, "--window", "10m")
    settings = Ledger(str(tmp_path / "run")).settings
    for index, block in enumerate(read_file(*find_files(str(source)), settings.layout)):
        saved(reject(block, LATE).table, tmp_path / f"rejected/{index}.parquet")
    assert assign(tmp_path / "run", source, tmp_path / "direct").code == 0
    assert assign(tmp_path / "run", tmp_path / "rejected", tmp_path / "late").summary["rejected"] == 0
    pd.testing.assert_frame_equal(read(tmp_path / "late", "assignments"), read(tmp_path / "direct", "assignments"))


def test_other_records_are_read_afresh_or_keep_their_reasons(rows, tmp_path):
    run(saved(rows, tmp_path / "in.parquet"), tmp_path / "run", *FLEET_FLAGS)
    when, cell = pd.Timestamp("2026-01-01T00:05Z"), {rows.columns[4]: 1.5}
    decoded = json.dumps({"id": "7", "source": "pump-1", **cell})
    refused = [
        ("1,2,3", "a.csv:2", "3 fields, where the header has 28", None),
        (decoded, "a.csv:3", "duplicate: the same id, source, time and cells as another row", when),
        (json.dumps({"id": 9, "at": "01/02/2026 00:05", **cell}), "message 2", "no source in device", None),
    ]
    mended = (json.dumps({"id": 8, "device": "pump-2", "at": "01/02/2026 00:05", **cell}), "message 1", "when?", None)
    folder = save_rejects(tmp_path / "rejected", (decoded, "message 0", LATE, when), mended, *refused)
    assert assign(tmp_path / "run", folder, tmp_path / "out", "--time_format", "dmy").code == 0
    found = read(tmp_path / "out", "assignments")[["id", "source", "time"]]
    assert found.to_numpy().tolist() == [["7", "pump-1", when], ["8", "pump-2", pd.Timestamp("2026-02-01T00:05Z")]]
    again = read(tmp_path / "out", "rejected").sort_values("origin")[["record", "origin", "reason"]]
    assert again.to_numpy().tolist() == [list(record[:3]) for record in refused]
    assert assign(tmp_path / "run", folder, tmp_path / "out", "--max_rejected", 0.1).code == 3


def test_a_stream_with_no_time_column_gets_its_times_of_publishing_back(rows, tmp_path):
    run(saved(rows.drop(columns=["id", "at", "mode", "device"]), tmp_path / "in.parquet"), tmp_path / "run")
    manifest = json.loads((path := tmp_path / "run/_sihd/run.json").read_text())
    path.write_text(json.dumps(manifest | {"job": "stream", "options": manifest["options"] | {"window": "10m"}}))
    when, record = pd.Timestamp("2026-01-01T00:05Z"), json.dumps({"id": "m:0", "source": "", rows.columns[4]: 1.5})
    assert assign(tmp_path / "run", save_rejects(tmp_path / "r", (record, "m", LATE, when)), tmp_path / "out").code == 0
    assert read(tmp_path / "out", "assignments")[["id", "time"]].to_numpy().tolist() == [["m:0", when]]


@pytest.mark.parametrize(
    ("record", "keys", "cells"),
    [
        ({"id": "a", "source": "", "cells": {"id": 1, "source": 2, "label": 3}}, ["a", "", None], [1, 3, 2]),
        ({"id": 1, "source": 2, "label": 3}, ["message", "", None], [1, 3, 2]),  # as 0.2.0 wrote that row
    ],
)
def test_cells_with_the_names_of_keys_stay_cells(tmp_path, record, keys, cells):
    folder = save_rejects(tmp_path / "r", (json.dumps(record), "message", LATE, pd.Timestamp("2026-01-01T00:05Z")))
    (block,) = (decoded for file in find_files(str(folder), Layout()) for decoded in read_file(file, Layout()))
    assert isinstance(block, Block)
    assert (list(block.keys.to_pylist()[0].values())[:3], block.values.tolist()) == (keys, [cells])
