"""A seeded fleet of machines whose sensors have holes and whose operating modes change."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from ..common.errors import SihdError

FLEET_WINDOW = "10m"
OUTLIER = "outlier"
MODES = ("idle", "cruising", "heavy_load", "cooling", "cleaning", "bearing_wear")

# With drift: which mode, and at what fractions of the run.
BORN, BORN_AT = "bearing_wear", 1 / 3
DRIFTING, DRIFTS_FROM, DRIFTS_UNTIL = "heavy_load", 1 / 2, 3 / 4
PAUSED, ENDS_AT, RETURNS_AT = "cleaning", 5 / 12, 5 / 6

# The incident: its sensors, its start as a fraction of the run, its length, and its step in standard deviations.
INCIDENT_COLUMNS = ("vibration_01_mm_s", "vibration_02_mm_s", "vibration_03_mm_s")
_INCIDENT_AT, _INCIDENT_MS, _INCIDENT_STEP = 0.55, 720_000, 8

_FAMILIES = (  # name, unit, usual value, standard deviation
    ("temperature", "c", 65.0, 6.0),
    ("pressure", "kpa", 420.0, 35.0),
    ("vibration", "mm_s", 5.0, 0.6),
    ("current", "a", 32.0, 3.5),
    ("flow", "l_min", 140.0, 14.0),
    ("speed", "rpm", 1800.0, 120.0),
)
_START_MS = 1_767_225_600_000  # 2026-01-01 UTC
_WINDOW_MS = 600_000
_MEAN_DWELL_ROWS = 20
_OUTLIER_RATE = 0.01
# In standard deviations of a sensor that no mode is holding.
_HELD_SPREAD, _CALIBRATION, _DRIFT = 0.2, 0.04, 0.8


def fleet(
    seed: int = 0,
    sources: int = 12,
    windows: int = 12,
    rows: int = 200,
    columns: int = 120,
    missing: float = 0.15,
    drift: bool = True,
    incident: bool = False,
) -> pa.Table:
    """`rows` readings from each device in each ten-minute window, in time order, with the true `mode`.

    Each mode holds a few sensors near set points of its own. The others wander, those of a family together.
    With `incident`, three vibration sensors of the second device read 8 standard deviations high for 12 minutes.
    """
    if min(sources, windows, rows, columns) < 1 or not 0 <= missing < 1:
        raise SihdError("a fleet needs at least one source, window, row and column, and a missing rate in [0, 1)")
    rng = np.random.default_rng(seed)
    # [mode, place]. Modes share sensors only when there are too few to go round.
    held = np.resize(rng.permutation(columns), (len(MODES), min(columns, max(6, columns // 12))))
    set_point = rng.choice((-1, 1), held.shape) * rng.uniform(1, 2.5, held.shape)
    calibration = rng.normal(0, _CALIBRATION, (columns, sources)).astype(np.float32)

    tick, device = np.divmod(np.arange(windows * rows * sources), sources)
    progress = (tick // rows) / windows
    mode = _dwell(rng, sources, windows, rows, drift)
    mode[rng.random(len(mode)) < _OUTLIER_RATE] = len(MODES)
    members = [np.flatnonzero(mode == index) for index in range(len(MODES) + 1)]
    moved = np.zeros(len(mode), np.float32)
    if drift:
        share = (progress + 1 / windows - DRIFTS_FROM) / (DRIFTS_UNTIL - DRIFTS_FROM)
        moved += _DRIFT * share.clip(0, 1) * (mode == MODES.index(DRIFTING))

    elapsed = tick * _WINDOW_MS // rows
    since = elapsed - round(_INCIDENT_AT * windows * _WINDOW_MS)
    is_faulty = incident & (device == min(1, sources - 1)) & (since >= 0) & (since < _INCIDENT_MS)

    table = {
        "id": np.arange(len(mode)),
        "device": pa.array([f"pump-{index + 1:0{len(str(sources))}}" for index in range(sources)]).take(device),
        "at": pa.array(_START_MS + elapsed, pa.timestamp("ms", "UTC")),
        "mode": pa.array([*MODES, OUTLIER]).take(mode),
    }
    shared = np.zeros(len(mode), np.float32)  # by the sensors of one family
    layout = sorted((sensor % len(_FAMILIES), sensor // len(_FAMILIES) + 1) for sensor in range(columns))
    for sensor, (family, number) in enumerate(layout):
        name, unit, usual, deviation = _FAMILIES[family]
        if number == 1:
            shared = rng.standard_normal(len(mode), np.float32)
        own = rng.standard_normal(len(mode), np.float32)
        level = 0.6 * shared + 0.8 * own
        for index, place in np.argwhere(held == sensor):
            holding = members[index]
            level[holding] = set_point[index, place] + moved[holding] + _HELD_SPREAD * own[holding]
        level[members[-1]] = rng.uniform(-5, 5, len(members[-1]))
        level += np.tile(calibration[sensor], windows * rows)
        if (column := f"{name}_{number:02}_{unit}") in INCIDENT_COLUMNS:
            level[is_faulty] += _INCIDENT_STEP
        holes = rng.random(len(mode), np.float32) < missing
        if missing and sources > 1 and family == len(_FAMILIES) - 1:
            holes[sources - 1 :: sources] = True  # the last device has no tachometers
        table[column] = pa.array(usual + deviation * level, mask=holes)
    return pa.table(table)


def _dwell(rng: np.random.Generator, sources: int, windows: int, rows: int, drift: bool) -> np.ndarray:
    """Each row's mode. A device keeps one for a while, then draws another from those that its window allows."""
    progress = np.arange(windows) / windows
    allowed = np.ones((windows, len(MODES)), bool)
    allowed[:, MODES.index(BORN)] = drift & (progress >= BORN_AT)
    allowed[:, MODES.index(PAUSED)] = (not drift) | (progress < ENDS_AT) | (progress >= RETURNS_AT)
    shape = (windows, rows, sources)
    choice = (rng.random(shape) * allowed.sum(1)[:, None, None]).astype(np.intp)
    drawn = np.argsort(~allowed, axis=1, kind="stable")[np.arange(windows)[:, None, None], choice]
    switches = rng.random(shape) < 1 / _MEAN_DWELL_ROWS
    last_switch = np.maximum.accumulate(switches * np.arange(rows)[:, None], axis=1)
    return np.take_along_axis(drawn, last_switch, axis=1).ravel()
