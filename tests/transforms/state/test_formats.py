"""What a release stored opens in every later one."""

import json
import shutil

import duckdb
import pyarrow.parquet as pq
import pytest
from support import FIXTURES, as_released, files, go_on, read, share_with_old_numbers, sihd

from sihd.transforms.io.tables import SCHEMAS
from sihd.transforms.state.codec import FORMAT

formats = pytest.mark.parametrize("stored", sorted(FIXTURES.glob("format-*")), ids=lambda p: p.name)


@formats
def test_a_stored_folder_is_read_and_continued(stored, tmp_path):
    output = shutil.copytree(stored / "output", tmp_path / "out")
    before = files(output)
    assert sihd("report", output).code == 0
    assert (
        sihd("assign", "--state", output, "--input", stored / "readings.parquet", "--output", tmp_path / "new").code
        == 0
    )
    assert go_on(stored, output).summary["assigned"] == 120
    assert as_released(output, before)
    assert list(read(output, "alerts")) == SCHEMAS["alerts"].names
    for table in ("assignments", "clusters", "events", "diagnostics"):
        found, by_duckdb = read(output, table), duckdb.connect().execute(f"from '{output}/{table}/*.parquet'").df()
        assert list(found) == list(by_duckdb) == pq.read_table(output / table).column_names == SCHEMAS[table].names
        assert len(found) == len(by_duckdb) > 0
    clusters = read(output, "clusters")
    is_new = clusters["window"] == clusters["window"].max()
    assert (clusters["stability"].notna() == (is_new | (stored.name != "format-1"))).all()
    assert sihd("report", output).code == 0
    rows = read(output, "assignments")
    assert (len(rows), len(read(output, "imputed")), len(read(output, "rejected"))) == (359, 359, 1)
    assert share_with_old_numbers(rows, stored, rows["window"].max()) > 0.9


@formats
@pytest.mark.long
def test_every_algorithms_stored_state_is_continued(stored, tmp_path):
    shutil.unpack_archive(stored / "other-algorithms.tar.xz", tmp_path, filter="data")
    outputs = list(tmp_path.iterdir())
    assert len(outputs) >= 13
    for output in outputs:
        assert go_on(stored, output).summary["assigned"] == 120


def test_a_later_format_is_refused(tmp_path):
    output = shutil.copytree(FIXTURES / "format-1/output", tmp_path / "out")
    manifest = output / "_sihd/run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": FORMAT + 1}))
    outcome = sihd(
        "assign", "--state", output, "--input", FIXTURES / "format-1/readings.parquet", "--output", tmp_path / "new"
    )
    assert (outcome.code, "upgrade sihd" in outcome.err) == (1, True)
