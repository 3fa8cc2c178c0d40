"""What the tests of whole jobs share."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sihd.pipelines import cli
from sihd.pipelines.fleet import fleet
from sihd.pipelines.ledger import Ledger

ROOT = Path(__file__).parents[1]
LAYERS = ("common", "algorithms", "transforms", "runners", "pipelines")  # each may import those before it
FIXTURES = ROOT / "tests/fixtures"
KEYS = ["--source_column", "device", "--time_column", "at", "--id_column", "id", "--ignore_columns", "mode"]
FLEET_FLAGS = [*KEYS, "--window", "10m"]
TABLES = ("assignments", "clusters", "events", "alerts", "imputed", "intervals", "rejected", "diagnostics")
INCIDENTS = [("pump-1", "silent", 22, 43), ("pump-2", "unusual", 33, 45), ("pump-3", "column_lost", 25, 44)]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def summary(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def sihd(*argv):
    """The command, in this process."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = cli.main([str(word) for word in argv])
    return Outcome(code, out.getvalue(), err.getvalue())


def run(source, output, *flags):
    return sihd("run", "--json", "--input", source, "--output", output, *flags).summary


def small_fleet(seed=0, windows=6):
    return fleet(seed, sources=3, windows=windows, rows=60, columns=24)


def troubled_fleet(windows=6):
    """`small_fleet`, with one incident of each kind. Each is plain to see, and spans the edge of a window."""
    rows = (calm := small_fleet(windows=windows)).to_pandas()
    minute = (rows["at"] - rows["at"][0]).dt.total_seconds() / 60

    def during(device, start, end):
        return (rows["device"] == device) & (minute >= start) & (minute < end)

    rows.loc[during("pump-2", 33, 45), ["flow_01_l_min", "flow_02_l_min", "flow_03_l_min"]] += 500
    rows.loc[during("pump-3", 25, 44), "current_01_a"] = None
    kept = ~during("pump-1", 22, 43)
    return pa.Table.from_pandas(rows[kept], calm.schema, preserve_index=False)


def check_incidents(alerts):
    """Each of `troubled_fleet`'s opens once and closes once, on time."""
    minute = (alerts["time"] - pd.Timestamp("2026-01-01", tz="UTC")).dt.total_seconds() / 60
    alerts = alerts.assign(minute=minute).sort_values("minute")
    for source, kind, start, end in INCIDENTS:
        own = alerts[(alerts["source"] == source) & (alerts["kind"] == kind)]
        own = own[own["minute"].between(start - 3, end + 5)]
        assert own["state"].tolist() == ["opened", "closed"], alerts.to_string()
        assert own["minute"].iloc[0] < start + 2 and own["minute"].iloc[1] > end - 2, alerts.to_string()


def saved(table, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(
        table if isinstance(table, pa.Table) else pa.Table.from_pandas(table, preserve_index=False), path, **options
    )
    return path


def read(output, table):
    return pd.read_parquet(Path(output, table))


def go_on(stored, output):
    """Backfill a fixture's last window, with the folder's own settings."""
    options = {name: value for name, value in Ledger(str(output)).options.items() if value not in (None, False, [])}
    flags = [f"--{name}={','.join(value) if isinstance(value, list) else value}" for name, value in options.items()]
    range_ = ["--start=2026-01-01T00:20", "--end=2026-01-01T00:30"]
    return sihd("backfill", "--input", stored / "readings.parquet", "--output", output, *range_, *flags)


def as_released(output, stored):
    """Whether every file of a release's folder is still in `output`, with the same cells in the columns that it had."""
    old = {name: pq.read_table(pa.BufferReader(data)) for name, data in stored.items()}
    new = [pq.read_table(Path(output, name), columns=table.column_names) for name, table in old.items()]
    # As text, in which NaN equals itself.
    return all(
        a.schema == b.schema and str(a.to_pydict()) == str(b.to_pydict())
        for a, b in zip(old.values(), new, strict=True)
    )


def files(output, tables=TABLES):
    """The bytes of every file in the output's tables."""
    root = Path(output)
    return {str(path.relative_to(root)): path.read_bytes() for table in tables for path in root.glob(f"{table}/*")}


def share_with_old_numbers(rows, stored, first):
    """Of a fixture's rows from window `first` on whose mode had a cluster before, those that have its number."""
    modes = read(stored, "readings.parquet").set_index("id")["mode"]
    rows = rows.assign(mode=modes[rows["id"].astype(int)].to_numpy()).query("mode != 'outlier'")
    is_new = rows["window"] >= first
    numbers = rows[~is_new].groupby("mode")["cluster"].agg(lambda clusters: clusters.mode()[0])
    numbers = numbers[numbers >= 0]
    known = rows[is_new & rows["mode"].isin(numbers.index)]
    assert numbers.nunique() > 2
    return (known["cluster"] == known["mode"].map(numbers)).mean()
