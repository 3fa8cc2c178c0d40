"""Output folders, usual and odd, for the report's quick tests and its browser tests."""

import shutil
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
from support import FLEET_FLAGS, KEYS, run, saved, sihd

from sihd.algorithms.base import Rows
from sihd.pipelines.fleet import fleet
from sihd.transforms.io.diagnostics import diagnostic_sample
from sihd.transforms.io.folder import Folder, write_window
from sihd.transforms.settings.job import Settings
from sihd.transforms.stages.relabel import window_output
from sihd.transforms.stages.source import SourceWindow

MINUTE = 60_000_000
BY_MINUTE = Settings.of(window="1m", time_column="at", source_column="device")
# Names that HTML, a script, Plotly's markup, its templates or its guessing of types could each take for something else.
AWKWARD = ["<b>bold</b>", "</script><i>x", "a &amp; b", "%{y} $x$", '<a href="#">a</a>', "2026-01-01", "__proto__"]


def closed(source, window, values, clusters, columns=None, age=0):
    """A source's labelled window, as the job hands it to the output stage."""
    values, count = np.asarray(values, np.float32), len(values)
    columns = columns or tuple(f"x{index:03}" for index in range(values.shape[1]))
    missing = np.isnan(values).sum(axis=1, dtype=np.int32)
    ids = [f"{source}/{window}/{row}" for row in range(count)]
    keys = pa.table({"id": ids, "source": [source] * count, "label": pa.nulls(count, pa.string()), "origin": ids})
    times = window * MINUTE + np.arange(count) * MINUTE // count
    offered = diagnostic_sample(Rows(source, window, columns, values), age, missing, False)
    labels = {"cluster": np.broadcast_to(clusters, count).astype(np.int64), "score": np.zeros(count, np.float32)}
    return SourceWindow(source, window, keys, times, missing, {}, (), diagnostic_sample=offered, **labels)


def write(root, *sources):
    """One window with the given clusters: no manifest, no saved state and no `clusters` table."""
    write_window(Folder(str(root)), BY_MINUTE.windows, window_output(BY_MINUTE, sources, None, True))


def clustered(root, table, *flags):
    run(saved(table, root.with_suffix(".parquet")), root, *flags)


def readings(windows=6):
    return fleet(sources=3, windows=windows, rows=120, columns=36)


def two_groups(rows=240):
    rng = np.random.default_rng(0)
    group = np.arange(rows) % 2
    return group, rng.normal(size=(rows, 7)) + 12 * group[:, None]


def usual(root):
    clustered(root, readings(), *FLEET_FLAGS[:6], "--label_column", "mode", "--window", "10m")


def one_window(root):
    clustered(root, readings(1), *FLEET_FLAGS)


def counted(root):
    clustered(root, readings(2), *KEYS, "--window", "300rows")


def sliding(root):
    clustered(root, readings(2), *KEYS, "--window", "20m", "--slide", "10m")


def untimed(root):
    clustered(root, pd.DataFrame(two_groups()[1]).add_prefix("x"), "--window", "120rows")


def one_row(root):
    clustered(root, pd.DataFrame({"x": [1.5]}))


def constant(root):
    with patch("sihd.pipelines.commands.run.check_features"):  # as in `no_features`
        clustered(root, pd.DataFrame({"x": [0.1] * 60, "y": 0.0}))


def no_features(root):
    with patch("sihd.pipelines.commands.run.check_features"):  # a run is refused, but a stream can leave such a folder
        clustered(root, pd.DataFrame({"uuid": [f"abcdef{row:020x}" for row in range(40)]}))


def texts(root):
    group, _ = two_groups()
    table = pd.DataFrame({"protocol": np.array(["tcp", "udp"])[group], "state": np.array(["open", "shut"])[group]})
    clustered(root, table.mask(np.arange(table.size).reshape(table.shape) % 17 == 0), "--clusters", "2")


def spectrum(root):
    rng, (group, _) = np.random.default_rng(0), two_groups()
    phase = np.array([3, 22])[group, None] * np.linspace(0, 2 * np.pi, 64) + rng.uniform(0, 7, (len(group), 1))
    waves = pd.DataFrame(np.sin(phase) + rng.normal(0, 0.05, phase.shape)).add_prefix("t")
    clustered(root, waves, "--features", "spectrum", "--clusters", "2")


def awkward_names(root):
    group, values = two_groups(280)
    table = pd.DataFrame(values, columns=AWKWARD).mask(np.arange(values.size).reshape(values.shape) % 11 == 0)
    table = table.assign(device=AWKWARD * 40, kind=np.array(AWKWARD)[group], truth=np.array(AWKWARD)[group + 1])
    clustered(root, table, "--source_column", "device", "--label_column", "truth", "--clusters", "2")


def some_rejects(root):
    lines = [f"{1_800_000_000 + row},{x},{y}" for row, (x, y, *_) in enumerate(two_groups()[1])]
    lines += ["<b>soon</b>,1,2", "later,3,4", "1800000000,1,2,3,4"]
    root.with_suffix(".csv").write_text("\n".join(["at,x,y", *lines, ""]))
    run(root.with_suffix(".csv"), root, "--time_column", "at", "--window", "2m")


def only_rejects(root):
    some_rejects(root)
    for table in ("assignments", "clusters", "events", "diagnostics"):
        shutil.rmtree(root / table)


def assigned(root):
    one_window(state := root.with_name(f"{root.name}-state"))
    assert sihd("assign", "--state", state, "--input", state.with_suffix(".parquet"), "--output", root).code == 0


def no_clusters(root):
    for window in range(2):
        write(root, closed("a", window, two_groups()[1], -1))


def many_clusters(root):
    rng = np.random.default_rng(0)
    centres, clusters = rng.normal(0, 9, (230, 8)), np.arange(1380) % 230
    write(root, closed("a", 0, centres[clusters] + rng.normal(size=(1380, 8)), clusters))


def many_sources(root):
    group, values = two_groups(4)
    for window in (0, 1, 4):
        write(root, *(closed(f"pump-{source}", window, values + source / 99, group) for source in range(90)))


def far_apart(root):
    group, values = two_groups()
    for window in (0, 29_000_000, 29_000_001):
        write(root, closed("a", window, values * [1e-20, 1, 1, 1, 1, 1, 1e28], group))


def demo(root):
    assert sihd("demo", "--output", root).out.endswith(f"report: {root / 'report.html'}\n")


def compared(root, *flags):
    source = saved(readings(2), root.with_suffix(".parquet"))
    flags = flags or ("--label_column", "mode", "--hide", "0,0.2")
    chosen = ["--algorithms", "sihd,denstream,cedas", "--window", "10m", *KEYS[:6]]
    outcome = sihd("compare", "--input", source, "--output", root, *chosen, *flags)
    assert outcome.code == 0, outcome.err


def compared_without_labels(root):
    compared(root, "--ignore_columns", "mode")


KINDS = (
    usual, one_window, counted, sliding, untimed, one_row, constant, no_features, texts, spectrum, awkward_names,
    some_rejects, only_rejects, assigned, no_clusters, many_clusters, many_sources, far_apart, compared,
    compared_without_labels,
)  # fmt: skip
_made = {}


def made(kind, tmp_path_factory):
    """The folder of this kind, with its page. Tests share it, so one that changes it works on a copy."""
    if kind not in _made:
        kind(root := tmp_path_factory.mktemp("report") / kind.__name__)
        outcome = sihd("report", root)
        assert (outcome.code, outcome.out) == (0, f"report: {root / 'report.html'}\n"), outcome.err
        _made[kind] = root
    return _made[kind]
