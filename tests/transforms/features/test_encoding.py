from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from sihd.algorithms.columns import MAX_CATEGORIES, display
from sihd.common.errors import SihdError
from sihd.transforms.features import encoding
from sihd.transforms.features.encoding import ColumnTypes, count_missing, encode, filled_table
from sihd.transforms.features.id_columns import IdColumnEvidence
from sihd.transforms.io.readers.elements import decode_records
from sihd.transforms.rows.block import Block
from sihd.transforms.settings.layout import Layout
from sihd.transforms.state.codec import pack, unpack

NAN = np.nan
START = 1_767_225_600
UNORDERED = np.random.default_rng(0).integers(10**9, 10**9 + 10**7, 200).tolist()


def block(exact=False, **columns):
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    times = [(START + row) * 10**6 for row in range(len(records))]
    return Block.concat(list(decode_records(records, times, Layout(), exact=exact)))


def windows(*blocks, types=None, **flags):
    """The last window's features, values and notes, with the memory saved and loaded on the way."""
    for window in blocks:
        types, columns, values, notes = encode(unpack(pack(types)), unpack(pack(window)), Layout(**flags))
    return list(map(display, columns)), values, notes


def test_numbers_are_not_copied():
    rows = block(a=[0.5, 1.5], b=[2.5, None])
    types, _, first, _ = encode(None, rows)
    assert first is rows.values is encode(types, rows)[2]


def test_one_bad_cell_is_a_missing_cell():
    names, values, notes = windows(block(a=[0.5, "approx 3", 1.5]))
    assert (names, notes) == (["a"], ("a is a number column, so its cells of other text count as missing",))
    np.testing.assert_array_equal(values[:, 0], [0.5, NAN, 1.5])


def test_a_sensor_stays_a_number_through_an_outage_and_recovers_from_a_bad_start():
    working, broken = block(a=np.arange(30) / 7), block(a=["OFFLINE"] * 50)
    assert windows(working, broken, broken)[0] == ["a"]
    assert windows(block(a=["OFFLINE"]), working)[0] == ["a"]


def test_text_becomes_indicators_that_last():
    names, values, _ = windows(block(m=["a", "b", "b", 3]), block(m=["a", None], x=[0.5, 0.5]))
    assert names == ["m=3", "m=a", "m=b", "x"]
    np.testing.assert_array_equal(values, [[0, 1, 0, 0.5], [NAN, NAN, NAN, 0.5]])


def test_categories_are_capped():
    names, _, notes = windows(block(m=[f"c{row % 100}" for row in range(500)] + ["c99"]))
    assert (len(names), "m=c99" in names) == (MAX_CATEGORIES, True)
    assert notes == ("m has more than 64 categories, so its rarer ones are not told apart",)


def tagged(seed):
    """3 + 30 * 64 categories."""
    rng = np.random.default_rng(seed)
    tags = {f"t{column}": rng.permutation([f"v{row % 64}" for row in range(192)]) for column in range(30)}
    return block(mode=["idle", "run", "stop"] * 64, **{name: cells.tolist() for name, cells in tags.items()})


def test_a_small_window_keeps_all_of_its_categories():
    names, _, notes = windows(tagged(0))
    assert (len(names), notes) == (3 + 30 * 64, ())


def test_a_source_leaves_room_for_the_others():
    rows = block(**{f"t{column}": [f"v{row % 64}" for row in range(128)] for column in range(40)})
    assert [len(windows(rows, **flags)[0]) for flags in ({}, {"source_column": "device"})] == [40 * 64, 2048]


@pytest.mark.parametrize(("spare", "room"), [(0, 1024), (1500, 1500)])
def test_text_columns_share_a_long_windows_room_alike_in_every_source(monkeypatch, spare, room):
    monkeypatch.setattr(encoding, "_SPARE_CELLS", spare * 192)
    names, values, notes = windows(tagged(0))
    assert (len(names), names[:3], names) == (room, ["mode=idle", "mode=run", "mode=stop"], windows(tagged(1))[0])
    assert notes == ("the text columns have too many categories in all, so the rarer ones are not told apart",)
    assert values.sum(axis=0).tolist() == [64] * 3 + [3] * (room - 3)
    assert len(windows(tagged(0), feature_columns="t*")[0]) == 3 + 30 * 64


def test_columns_of_common_categories_do_not_crowd_out_the_others(monkeypatch):
    monkeypatch.setattr(encoding, "_SPARE_CELLS", 0)
    coarse = {f"c{column}": [f"v{row % 8}" for row in range(192)] for column in range(128)}
    names = windows(block(fine=[f"v{row % 64}" for row in range(192)], **coarse))[0]
    assert set(Counter(name.partition("=")[0] for name in names).values()) == {7, 8}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["20.1 °C", "-3 °C", None], [20.1, -3, NAN]),
        (["45,5%", "7%"], [45.5, 7]),
        (["$1,200", "-$3.50", "($2)"], [1200, -3.5, -2]),
        (["1.200,50 €", "EUR 3", "1 200 €"] + ["3 €"] * 9, [1200.5, NAN, 1200] + [3] * 9),
        (["4.5 m3/h", "No Data", 3, "5 m3/h"], [4.5, NAN, 3, 5]),
        (["1.5 kW", "2 kW"], [1.5, 2]),
        (["950 W", "1.25 kW"], [950, 1250]),
        (["512 MiB", "1.5 GiB"], [2**29, 1.5 * 2**30]),
        (["900 ms", "1.5 s", "2 mins"], [0.9, 1.5, 120]),
        ([950, 800, "1.2 K"], [950, 800, 1200]),
        (["293.5 K", "300 K"], [293.5, 300]),
        *(([f"{n} {unit}" for n in (1.5, 2, 3, 4)], [1.5, 2, 3, 4]) for unit in ("% RH", "l / min", "1/min", "m s-1")),
        (["kr 1.50", "kr 12"], [1.5, 12]),
        (["1.5 NTU", "2.5 NTU", "3 NTU", "4 NTU"], [1.5, 2.5, 3, 4]),
    ],
)
def test_numbers_with_a_unit_are_numbers(cells, expected):
    names, values, _ = windows(block(a=cells, x=[0.5] * len(cells)))
    assert names == ["a", "x"]
    np.testing.assert_allclose(values[:, 0], expected)


@pytest.mark.parametrize(
    "cells", [["1st", "2nd", "3rd"], ["12A", "3A"], ["5 min", "auto", "off"], ["20 °C", "70 °F"], ["pump1", "pump2"]]
)
def test_categories_that_start_or_end_with_a_number_stay_so(cells):
    assert windows(block(a=cells * 10))[0] == [f"a={cell}" for cell in cells]


def test_a_column_keeps_its_first_unit_or_the_one_that_is_given():
    first, later = block(a=["1.5 kW"] * 2), block(a=["500 W", "3 bar"])
    np.testing.assert_array_equal(windows(first, later)[1], [[0.5], [NAN]])
    np.testing.assert_array_equal(windows(first, units="A=W")[1], [[1500], [1500]])
    assert np.isnan(windows(block(a=["-999 °C", "3 °C"]), missing_values="-999")[1][0, 0])


@pytest.mark.parametrize("size", [1, 7, 60, 200])
@pytest.mark.parametrize("word", ["I/O Timeout", "Bad", "unavailable", "COMM_FAIL", "BadNoCommunication"])
def test_a_status_is_no_category_however_long_the_outage(word, size):
    cells = [word] * 70 + [0.5, 0.25] + [word] * 70 + [0.75] * 3
    parts = in_windows(size, a=cells, x=[0.5] * len(cells))
    types = None
    for part in parts:
        types, columns, _, _ = encode(types, part)
        assert set(columns) <= {"a", "x"}
    assert columns == ("a", "x")


def test_readings_outweigh_any_word_and_codes_do_not():
    outage = ["Störung"] * 100
    assert windows(block(a=[*outage, 0.51, 0.52, 1.1, 0.2]), block(a=outage))[0] == ["a"]
    assert windows(block(a=[*outage, 0.51, 0.52]), block(a=[*outage, 1.1, 0.2]))[0] == ["a"]
    assert windows(block(a=[*outage, *range(600, 900, 23)]))[0] == ["a"]
    assert windows(block(a=["idle"] * 100 + [1, 2, 3, 4]))[0] == ["a=1", "a=2", "a=3", "a=4", "a=idle"]


@pytest.mark.parametrize("size", [10, 40, 600])
@pytest.mark.parametrize("delay", [0, 3, 50])
@pytest.mark.parametrize(("name", "form"), [("ref", "r{}".format), ("id", int), ("token", lambda n: f"{n * 7919:x}z9")])
def test_an_id_stays_one_when_a_tenth_are_sent_twice(name, form, delay, size):
    rows = sorted([(row, row) for row in range(500)] + [(row + delay, row) for row in range(4, 500, 10)])
    types = None
    for part in in_windows(size, **{name: [form(row) for _, row in rows]}, x=[0.5] * len(rows)):
        types, columns, _, _ = encode(types, part)
        assert columns == ("x",)


def test_an_id_that_was_certain_stays_one_and_a_guess_is_taken_back_aloud():
    ids = [f"r{row}" for row in range(30)]
    assert windows(block(ref=ids), block(ref=ids[:3] * 100))[::2] == (
        [],
        ("ref is a unique id, so it is not a feature",),
    )
    names, _, notes = windows(block(ref=ids[:3]), block(ref=ids[:3] * 2))
    assert (len(names), notes) == (3, ("ref turned out not to be a unique id, and is a feature from then on",))


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("row", [3, 17, 40], "a row counter"),
        ("Unnamed: 0", [*range(15), *range(15)], "a row counter"),
        ("No", range(0, 90, 3), "a row counter"),
        ("stamp", [START, START + 1], "a clock"),
        ("time", [0.0, 0.02, 0.04], "a clock"),
        ("seen", ["2026-01-01 10:00", "2026-01-01 10:00"], "a clock"),
        ("ref", ["r1", "r2", "r3"], "a unique id"),
        ("ref", ["0b8e7c1a-55d2-4c7e-9f1b-2a6d3e4f5a6b"], "a unique id"),
        ("stamp", [START + 0.25, START + 1.5], "a clock"),
        ("created_at", UNORDERED, "a clock"),
        ("seen", [START + 60 + row + UNORDERED[row] % 5 for row in range(200)], "a clock"),
        ("seen", [1000 * (START + row) + UNORDERED[row] % 50 for row in range(200)], "a clock"),
        ("received_bytes", sorted(UNORDERED), None),
        ("tokens_per_epoch", UNORDERED, None),
        ("tokens_per_epoch", sorted(cell % 1000 for cell in UNORDERED), None),
        ("frequency", [START + cell % 20 for cell in UNORDERED], None),
        ("frequency", [START + 0.5], None),
        ("meter", sorted(START + cell % 50_000 for cell in UNORDERED), None),
        ("event_id", [2**60 + row for row in range(30)], "a row counter"),
        ("bytes_received", UNORDERED, None),
        ("bytes_received", sorted(UNORDERED), None),
        ("response_time_ns", UNORDERED, None),
        ("response_time_ns", UNORDERED[:1], None),
        ("time", UNORDERED, None),
        ("rows_updated", UNORDERED, None),
        ("hour", [*range(24)] * 3, None),
        ("meter", np.cumsum(np.random.default_rng(0).integers(1, 9, 50)), None),
        ("temperature", np.linspace(20, 30, 50), None),
        ("uv_index", [1, 2, 3], None),
        ("cpu_time", [1.2e9, 3.1e9, 2.2e9], None),
        ("NO", [4, 5, 6], None),
        ("response_time", [1, 5, 9], None),
        ("row", [1, 1, 2, 1, 2, 2], None),
        ("mode", ["idle", "run", "stop"], None),
    ],
)
def test_counters_and_clocks_are_left_out_and_sensors_are_not(name, cells, reason):
    names, _, notes = windows(block(**{name: cells}))
    assert notes == ((f"{name} is {reason}, so it is not a feature",) if reason else ())
    assert bool(names) == (reason is None)


def test_evidence_adds_up_over_small_windows():
    parts = [block(n=range(start, start + 5), x=[0.5] * 5) for start in range(0, 25, 5)]
    assert (windows(*parts[:2])[0], windows(*parts)[0]) == (["n", "x"], ["x"])


def in_windows(size, **columns):
    whole = block(exact=True, **columns)
    return [whole.take(slice(first, first + size)) for first in range(0, len(whole), size)]


@pytest.mark.parametrize("size", [1, 5, 20])
@pytest.mark.parametrize("name", ["rpm", "time", "index"])
def test_a_column_comes_back_when_its_evidence_stops(name, size):
    steady = np.random.default_rng(0).integers(2000, 2002 if name == "index" else 2100, 40).tolist()
    parts = in_windows(size, **{name: [*range(0, 2000, 100), *steady]})
    assert windows(*parts[: 20 // size])[0] == []
    assert windows(*parts)[::2] == ([name], ())


@pytest.mark.parametrize("size", [1, 2, 50])
def test_a_clock_keeps_pace_with_the_rows_in_windows_of_any_size(size):
    level = [START + cell % 20 + 0.5 for cell in UNORDERED[:50]]
    assert windows(*in_windows(size, seen=[START + row + 0.5 for row in range(50)], level=level))[0] == ["level"]


def test_a_counter_stays_out_through_lost_rows_and_a_restart():
    parts = in_windows(10, n=[*range(100), *range(100, 200, 3), *range(50)])
    assert [windows(*parts[:count])[0] for count in range(2, len(parts))] == [[]] * (len(parts) - 2)


def test_a_counter_that_stalled_is_left_out_again():
    parts = in_windows(100, n=[*range(100), *[99] * 100, *range(100, 200)])
    assert [windows(*parts[:count])[0] for count in (1, 2, 3)] == [[], ["n"], []]


def test_a_memory_of_format_1_goes_on_and_is_revised():
    id_columns = dict.fromkeys(("n", "rpm"), IdColumnEvidence(20, 19.0, 1.0, "a row counter"))
    types = ColumnTypes(20, ("n", "rpm"), id_columns)
    assert windows(block(n=range(500, 520), rpm=[7, 9] * 10), types=types)[0] == ["rpm"]


def test_precision_changes_no_category():
    narrow = block(m=["a", "a", "a", np.float32(0.1), 1_000_000_064])
    for kind in np.float32, np.float64:
        assert windows(replace(narrow, values=narrow.values.astype(kind)))[0] == ["m=0.1", "m=1000000064", "m=a"]


def test_feature_columns_are_features_whatever_they_look_like():
    rows = block(row=range(3), Time=[0.5, 1.5, 2.5], ref=["r1", "r2", "r3"], seq=range(3), x=[0.5] * 3)
    names, _, notes = windows(rows, feature_columns=("r*", "time"))
    assert names == ["Time", "ref=r1", "ref=r2", "ref=r3", "row", "x"]
    assert notes == ("seq is a row counter, so it is not a feature",)
    assert "ref=r3" in windows(rows, types=encode(None, rows)[0], feature_columns="ref")[0]


@pytest.mark.parametrize("flags", [{"id_column": "a.b"}, {"ignore_columns": "a.b"}, {"ignore_columns": "a"}])
def test_a_feature_column_has_no_other_use(flags):
    with pytest.raises(SihdError, match=r"--feature_columns names 'a\.b'"):
        Layout(feature_columns="a.b", **flags)
    Layout(feature_columns="*", **flags)


def test_a_newly_ignored_column_leaves_the_memory_and_waiting_rows():
    rows = block(a=[0.5], Mode=["idle"], wave=[[0.5, 1.5]], T=[0.5])
    types = encode(None, rows)[0]
    assert windows(rows, types=types, ignore_columns=("Mode", "wave", "t"))[0] == ["T", "a"]
    assert windows(block(a=[0.5]), types=types, ignore_columns=("mode", "wave"))[0] == ["T", "a"]


def test_absent_and_null_columns_are_alike():
    first = block(a=[0.5], b=[1.5])
    for later in block(a=[2.5]), block(a=[2.5], b=[None], never=[None]):
        names, values, _ = windows(first, later)
        assert (names, windows(later)[0]) == (["a", "b"], ["a"])
        np.testing.assert_array_equal(values, [[2.5, NAN]])


def test_letter_case_does_not_split_a_column_but_t_and_capital_t_are_two():
    names, values, _ = windows(block(Temp=[0.5]), block(TEMP=[1.5, None], temp=[None, 2.5]))
    assert (names, values.tolist()) == (["Temp"], [[1.5], [2.5]])
    assert windows(block(T=[0.5], t=[1.5]), block(t=[2.5]))[0] == ["T", "t"]


def test_filled_table_keeps_what_was_observed():
    rows = block(exact=True, x=[0.1, None, None], on=[True, None, False], m=["a", "b", None], row=[1, 2, 3])
    _, columns, values, _ = encode(None, rows)
    assert count_missing(columns, values).tolist() == [0, 2, 2]
    filled = values.copy()
    filled[1, 2:], filled[2, :2] = [0.2, 0.8, 0.5], [0.3, 0.7]
    assert filled_table(rows, columns, filled).to_pydict() == {
        "m": ["a", "b", "b"],
        "on": [True, True, False],
        "x": [0.1, 0.5, None],
    }


def test_states_and_kinds_of_fault_are_categories():
    assert windows(block(pump_state=["fault"] * 9))[0] == ["pump_state=fault"]
    assert windows(block(a=["fault"] * 9), block(a=["fault", "running"] * 9))[0] == ["a=fault", "a=running"]
    assert windows(block(a=["disk error", "link timeout"] * 20))[0] == ["a=disk error", "a=link timeout"]
