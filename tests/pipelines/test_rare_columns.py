"""Rare columns through whole commands."""

import json

import numpy as np
from support import read, run, sihd

from sihd.pipelines.commands.replay import to_messages
from sihd.transforms.io.readers.files import find_files, read_batches
from sihd.transforms.io.readers.messages import Message, decode_messages
from sihd.transforms.rows.block import Block
from sihd.transforms.rows.rejects import reject
from sihd.transforms.settings.layout import Layout


def save(path, **last):
    rng = np.random.default_rng(0)
    cells = (rng.normal(size=(300, 4)) + 9 * rng.integers(2, size=(300, 1))).round(2).tolist()
    records = [{"device": f"d{row % 3}", **dict(zip("abcd", own, strict=True))} for row, own in enumerate(cells)]
    path.write_text("\n".join(map(json.dumps, [*records, records[0] | last])))
    return path


def test_a_wide_record_that_is_its_sources_only_row_changes_nothing(tmp_path):
    for name, extra in ("plain", {}), ("wide", {"wave": [0.5] * 600}):
        source = save(tmp_path / f"{name}.jsonl", device="odd", **extra)
        notes = run(source, tmp_path / name, "--source_column=device", "--emit=imputed")["notes"]
        assert ["the others lack" in note for note in notes] == [True] * len(extra)
    for table in "clusters", "imputed":
        assert read(tmp_path / "wide", table).to_csv() == read(tmp_path / "plain", table).to_csv()


def test_a_feature_column_that_matches_nothing_is_an_error(tmp_path):
    (source := tmp_path / "in.csv").write_text("rpm,load\n1,2\n")
    outcome = sihd("run", "--input", source, "--output", tmp_path / "out", "--feature_columns=r*,lood")
    assert outcome.code and "'lood' matches no column" in outcome.err and "did you mean 'load'" in outcome.err


def test_replay_sends_rare_cells(tmp_path):
    (batch,) = read_batches(find_files(str(save(tmp_path / "in.jsonl", wave=[0.5] * 100)))[0], Layout())
    messages = [Message(data, "m", 0) for _, data, _ in to_messages(batch, Layout(), 100, "arrow")]
    last = reject(Block.concat(list(decode_messages(messages, Layout()))), "").table["record"][-1]
    assert json.loads(last.as_py())["wave.99"] == 0.5


def test_forty_sources_are_joined(tmp_path):
    cells = np.random.default_rng(0).normal(size=(40, 60)) + 9 * (np.arange(60) % 2)
    lines = [f"lab{lab},{patient},{cell}" for (lab, patient), cell in np.ndenumerate(cells)]
    (source := tmp_path / "in.csv").write_text("\n".join(["lab,patient,x", *lines]))
    summary = run(source, tmp_path / "out", "--source_column=lab", "--id_column=patient", "--join_sources")
    assert [summary[name] for name in ("assigned", "joined", "clusters")] == [60, 39 * 60, 2]
