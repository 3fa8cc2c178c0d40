import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.naive_bayes import GaussianNB

from sihd.common.errors import SihdError
from sihd.pipelines.fleet import INCIDENT_COLUMNS, fleet


def frame(**settings):
    table = fleet(**settings).to_pandas()
    return table, table.iloc[:, 4:], (table["at"] - pd.Timestamp("2026-01-01", tz="UTC")) // pd.Timedelta("10min")


def test_the_incident_changes_three_columns_of_one_device_for_twelve_minutes():
    calm, faulty = (fleet(sources=3, rows=20, columns=24, incident=on).to_pandas() for on in (False, True))
    changes = faulty.compare(calm)
    rows = calm.loc[changes.index]
    assert set(changes.columns.get_level_values(0)) == set(INCIDENT_COLUMNS) and set(rows["device"]) == {"pump-2"}
    assert pd.Timedelta("11min") <= rows["at"].max() - rows["at"].min() < pd.Timedelta("12min")


def test_shape_holes_and_outliers():
    table, sensors, window = frame(sources=4, windows=3, rows=500, columns=24)
    assert list(table.columns[:4]) == ["id", "device", "at", "mode"] and table["id"].is_unique
    assert sensors.dtypes.tolist() == [np.float32] * 24 and table["at"].is_monotonic_increasing
    assert table.groupby([window, "device"]).size().tolist() == [500] * 12
    empty = sensors.isna().groupby(table["device"]).mean()
    assert (empty == 1).sum(axis=1).tolist() == [0, 0, 0, 4] and empty.iloc[0].mean() == pytest.approx(0.15, abs=0.01)
    assert (table["mode"] == "outlier").mean() == pytest.approx(0.01, abs=0.005)


def test_the_seed_decides_everything():
    small = {"sources": 2, "windows": 2, "rows": 9, "columns": 7}
    assert fleet(**small).equals(fleet(**small)) and not fleet(**small).equals(fleet(seed=1, **small))
    assert fleet(sources=1, windows=1, rows=1, columns=1, missing=0).schema.types[4:] == [pa.float32()]


def test_modes_last_a_while_and_can_be_told_from_the_sensors():
    table, sensors, _ = frame(sources=3, windows=2, missing=0, drift=False)
    usual = table["mode"] != "outlier"
    assert table["mode"][usual].nunique() == 5
    assert (table["mode"] == table.groupby("device")["mode"].shift()).mean() > 0.9
    assert GaussianNB().fit(sensors[usual], table["mode"][usual]).score(sensors[usual], table["mode"][usual]) > 0.99


def test_the_planted_changes():
    table, sensors, window = frame(columns=36)
    seen = window.groupby(table["mode"]).unique()
    assert seen["bearing_wear"].tolist() == list(range(4, 12)) and seen["cleaning"].tolist() == [0, 1, 2, 3, 4, 10, 11]
    shift = {}
    for mode in ("heavy_load", "idle"):
        early, late = (sensors[(table["mode"] == mode) & when] for when in (window < 6, window >= 8))
        shift[mode] = ((late.mean() - early.mean()).abs() / early.std()).max()
    assert shift["heavy_load"] > 3 and shift["idle"] < 0.3


def test_impossible_settings():
    with pytest.raises(SihdError, match="at least one source"):
        fleet(rows=0)
