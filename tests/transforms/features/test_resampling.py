"""`--resample` and `--summaries`, against pandas and against signals whose spectrum is known."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from messaging import WINDOW_TABLES
from sklearn.metrics import adjusted_rand_score
from support import files, read, run, saved, sihd

from sihd.algorithms.columns import display
from sihd.common.errors import SihdError
from sihd.transforms.features import resampling
from sihd.transforms.io.readers.elements import decode_records
from sihd.transforms.settings.job import Settings
from sihd.transforms.stages.base import by_window
from sihd.transforms.stages.source import SourceStage, SourceState
from sihd.transforms.state.codec import pack, unpack

START = pd.Timestamp("2025-10-25T22:00Z")
LONG = {"sensor_column": "name", "value_column": "value"}


def at(seconds):
    return START + pd.to_timedelta(np.round(np.asarray(seconds, float) * 1000), "ms")


def resampled(frame, batches=1, **options):
    """One source's features by time, with their keys. Its state is stored and loaded between windows."""
    settings = Settings.of(**{"time_column": "at", "window": "1m", "resample": "10s"} | options)
    tables = [pa.Table.from_pandas(frame[batch::batches], preserve_index=False) for batch in range(batches)]
    blocks = [block for table in tables for block in decode_records([table], [0], settings.layout, exact=False)]
    stage, state, found, joined = SourceStage(settings, "drop"), SourceState(0), [], 0
    for parts in by_window(part for block in blocks for part in settings.windows.split(block)).values():
        block, types, rows, window, _ = stage.prepare(state, parts)
        state, joined = unpack(pack(SourceState(0, types))), joined + sum(window.counts.values())
        features = pd.DataFrame(
            rows.values, pd.to_datetime(rows.times, unit="us", utc=True), map(display, rows.columns)
        )
        found.append(features.assign(**{f"_{key}": block.keys[key].to_pylist() for key in ("id", "label")}))
    assert sum(map(len, found)) + joined == sum(map(len, blocks))
    return pd.concat(found)


def signals(rows=900, seconds=200, seed=0):
    rng = np.random.default_rng(seed)
    times = np.sort(rng.choice(seconds * 10, rows, replace=False)) / 10
    frame = pd.DataFrame(rng.normal([0, 1e7], 1, (rows, 2)), columns=["a", "b"])
    frame = frame.mask(rng.random((rows, 2)) < 0.3).assign(at=at(times))
    return frame[(times < 30) | (times > 55)].dropna(subset=["a", "b"], how="all")


@pytest.mark.parametrize("cells", [1 << 18, 50])
@pytest.mark.parametrize("long", [False, True])
def test_summaries_are_those_of_pandas_however_the_records_are_split(monkeypatch, long, cells):
    monkeypatch.setattr(resampling, "_PIECE_CELLS", cells)
    frame, summaries = signals(), ["mean", "std", "min", "max"]
    expected = frame.resample("10s", on="at").agg(summaries).dropna(how="all")
    expected.columns = map(".".join, expected.columns)
    records = frame.melt("at", var_name="name").dropna() if long else frame
    options = {"summaries": summaries} | (LONG if long else {})
    found = resampled(records, **options)
    assert found.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(found[expected.columns], expected, rtol=0, atol=1e-7)
    again = pd.concat([records, records[:50]]).sample(frac=1, random_state=0)
    assert resampled(again if long else records[::-1], 5, **options).equals(found)


def test_days_and_hours_are_local():
    frame = pd.DataFrame({"at": at(np.arange(0, 3 * 86400, 900))}).assign(x=lambda own: np.sin(own.index))
    for interval, rule, zone in (
        ("1d", "D", "Europe/Berlin"),
        ("1h", "h", "Europe/Berlin"),
        ("1h", "h", "Asia/Kolkata"),
    ):
        expected = frame.set_index("at").tz_convert(zone)["x"].resample(rule).mean()
        found = resampled(frame, resample=interval, window="1w", time_zone=zone)["x"]
        assert found.index.tolist() == expected.index.tolist()
        np.testing.assert_allclose(found, expected)


def test_texts_labels_units_and_counters():
    frame = pd.DataFrame({"at": at(np.arange(60)), "seq": range(60), "level": 0.1})
    frame["state"], frame["kind"] = [*"aaaaaabbbb", *"aaaaabbbbb"] * 3, [None] * 7 + [*"xxy"] + [None] * 50
    frame["power"] = ["offline"] * 10 + [f"{row}00 W" if row % 2 else f"{row / 20} kW" for row in range(10, 60)]
    found = resampled(frame, label_column="kind", summaries="mean,std")
    assert list(found)[:-2] == ["level.mean", "level.std", "power.mean", "power.std", "state=a", "state=b"]
    assert (set(found["level.mean"]), set(found["level.std"])) == ({0.1}, {0})
    assert found["state=b"].tolist() == [0, 1] * 3
    np.testing.assert_allclose(found["power.mean"], [np.nan, 1100, 1850, 2600, 3350, 4100])
    assert (found["_label"].dropna().tolist(), found["_id"].iloc[1]) == (["x"], "@2025-10-25T22:00:10.000000")
    assert resampled(frame, feature_columns="seq")["seq"].iloc[0] == 4.5


def test_a_state_holds_until_it_changes_and_so_does_a_named_number():
    changes = [(12, "door", "open"), (75, "door", "shut"), (3, "target", "20.5"), (7, "target", "21.5")]
    changes += [(95, "target", "unavailable"), (125, "target", "19.5")]
    steady = [(second, "temp", f"{second % 7}.5") for second in range(0, 150, 10)]
    frame = pd.DataFrame(changes + steady, columns=["at", "name", "value"]).assign(at=lambda own: at(own["at"]))
    found = resampled(frame, **LONG)
    np.testing.assert_equal(found["door=open"].to_numpy(), [np.nan] + [1] * 6 + [0] * 8)
    assert found["target"].dropna().tolist() == [21, 19.5]
    held = resampled(frame, **LONG, hold_columns="tar*")["target"].to_numpy()
    np.testing.assert_equal(held, [21] + [21.5] * 8 + [np.nan] * 3 + [19.5] * 3)


@pytest.mark.parametrize(("rate", "lost", "stamp"), [(100, 0, 0), (173.61, 0, 0), (100, 0.2, 0), (100, 0, 0.2)])
def test_bands_are_in_hertz_at_any_rate_with_holes_or_coarse_stamps(rate, lost, stamp):
    rng, seconds = np.random.default_rng(0), np.arange(0, 8, 1 / rate)
    wave = np.sin(2 * np.pi * seconds * np.where(seconds < 4, 4.8, 19)) + rng.normal(0, 0.05, len(seconds))
    frame = pd.DataFrame({"at": at((seconds + 1e-9) // stamp * stamp if stamp else seconds), "x": wave, "y": 10 * wave})
    frame = frame.assign(flat=1.5, n=range(len(frame)))[rng.random(len(frame)) >= lost]
    found = resampled(frame, resample="2s", summaries="bands", id_column="n")
    assert found.filter(like="x.band").idxmax(axis=1).tolist() == ["x.band_4.76Hz"] * 2 + ["x.band_19Hz"] * 2
    np.testing.assert_allclose(found["y.level"] - found["x.level"], 20, atol=1e-3)
    np.testing.assert_allclose(found.filter(like="x.band"), found.filter(like="y.band"), atol=1e-3)
    assert found.filter(like="flat").empty


def test_a_note_says_when_an_interval_is_too_short_for_a_summary(tmp_path):
    source = saved(signals(), tmp_path / "in.parquet")
    notes = run(source, tmp_path / "out", "--time_column=at", "--resample=1s", "--summaries=std,bands")["notes"]
    assert notes == ["some columns have no bands, for which an interval needs 12 readings: try a longer --resample"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resample": "7s", "window": "1m"}, "--resample 7s does not fit --window 1m.* such as 35m"),
        ({"resample": "11h", "window": "1h"}, "such as 3300h"),
        ({"resample": "20m", "window": "1h", "slide": "10m"}, "does not fit --slide 10m"),
        ({"resample": "1s", "window": "1000rows"}, "does not fit --window 1000rows.* such as 10m"),
        ({"resample": "0"}, "more than zero"),
        ({"summaries": "std"}, "--summaries needs --resample"),
        ({"resample": "1s", "summaries": "median"}, "not 'median'"),
    ],
)
def test_wrong_calls(options, message):
    with pytest.raises(SihdError, match=message):
        Settings.of(**options)


def test_the_commands_agree_on_files_that_cut_intervals(tmp_path):
    """Two machines, each calm or shaking about the same mean."""
    rng, seconds = np.random.default_rng(0), np.arange(0, 120, 0.05)
    shaking = np.tile(seconds // 10 % 2, 2).astype(int)
    frame = pd.DataFrame({"device": np.repeat([*"ab"], len(seconds)), "at": at(np.tile(seconds, 2)), "mode": shaking})
    frame[["x", "y"]] = rng.normal(size=(len(frame), 2)) * (1 + 9 * shaking[:, None])
    whole, parts, out = saved(frame, tmp_path / "in.parquet"), tmp_path / "parts", tmp_path / "out"
    for part in range(3):
        saved(frame[part::3], parts / f"{part}.parquet")
    flags = ["--source_column=device", "--time_column=at", "--label_column=mode", "--window=1m", "--resample=1s"]
    flags.append("--summaries=mean,std,min,max")
    summary = run(whole, tmp_path / "whole", *flags)
    assert [summary[count] for count in ("rows_in", "assigned", "joined")] == [4800, 240, 4560]
    assert (
        read(tmp_path / "whole", "assignments").query("cluster >= 0").groupby("cluster")["label"].nunique() == 1
    ).all()
    assert summary["noise"] < 12
    for minute in range(2):
        span = [f"--start=2025-10-25T22:0{minute}", f"--end=2025-10-25T22:0{minute + 1}"]
        assert sihd("backfill", *span, "--input", parts, "--output", out, *flags).summary["assigned"] == 120
    assert files(out, WINDOW_TABLES) == files(tmp_path / "whole", WINDOW_TABLES)

    assert sihd("assign", "--state", out, "--input", parts, "--output", tmp_path / "new").code == 0
    rows, labelled = read(out, "assignments"), read(tmp_path / "new", "assignments")
    assert rows["id"].equals(labelled["id"]) and (rows["cluster"] == labelled["cluster"]).mean() > 0.9
    compared = sihd("compare", "--json", "--input", parts, "--algorithms=sihd", *flags)
    agreements = [adjusted_rand_score(own["label"], own["cluster"]) for _, own in rows.groupby("window")]
    assert json.loads(compared.out)["results"][0]["adjusted_rand"] == pytest.approx(np.mean(agreements), abs=1e-3)

    saved(frame[frame["at"] < at([100])[0]], parts / "0.parquet")
    for part in (1, 2):
        (parts / f"{part}.parquet").unlink()
    redone = sihd(
        "backfill", "--start=2025-10-25T22:00", "--end=2025-10-25T22:01", "--input", whole, "--output", out, *flags
    )
    assert (redone.code, "they hold 120 rows" in redone.err) == (1, True)
