"""Generate a fleet of sensors with holes, drift and one incident, cluster it, and show what was found.

  sihd demo --output sihd-demo

It ends by writing the report, report.html, in that folder.
"""

from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...common.errors import UsageError
from ...runners.local.engine import LocalEngine
from ...runners.terminal import display
from ...transforms.settings.job import Settings
from ..fleet import FLEET_WINDOW, fleet
from ..ledger import Ledger
from ..progress import Progress
from ..report.wording import quantity
from ..summary import alert_lines
from .report import write_report
from .run import run_files

FLEET_OPTIONS = {
    "source_column": "device",
    "time_column": "at",
    "id_column": "id",
    "label_column": "mode",
    "window": FLEET_WINDOW,
}
_SLICE_MB = 6  # small, so that the progress bar has something to show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", default="sihd-demo", metavar="FOLDER", help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the fleet (default: %(default)s)")
    parser.add_argument("--save_input", metavar="FILE", help="keep the fleet's readings, as Parquet")


def main(args: argparse.Namespace) -> None:
    readings = fleet(args.seed, incident=True)
    devices = len(readings["device"].unique())
    size = f"{len(readings):,} readings of {readings.num_columns - 4} sensors from {devices} devices"
    display(f"{size}, with holes, drift and one incident")
    with tempfile.TemporaryDirectory() as scratch, Progress() as progress:
        path = args.save_input or os.path.join(scratch, "fleet.parquet")
        _save(readings, Path(path))
        engine = LocalEngine(_SLICE_MB, progress.advance)
        summary = run_files(path, args.output, Settings.of(**FLEET_OPTIONS), engine, progress)
    summary.scores = summary.scores and {name: summary.scores[name] for name in ("accuracy", "adjusted_rand")}
    ledger = Ledger(args.output)
    lines = ["", *_clusters(ledger.table("clusters")), "", *_changes(ledger.table("events")), ""]
    lines += [*alert_lines(ledger, ledger.spans[0]), ""]
    summary.latest_alerts = []  # since all are shown
    display("\n".join([*lines, summary.describe(summary.clustering_hints())]))
    display(f"report: {write_report(args.output)}")


def _save(readings: pa.Table, path: Path) -> None:
    pq.write_table(readings, sink := pa.BufferOutputStream())
    data = sink.getvalue().to_pybytes()
    if path.exists() and path.read_bytes() != data:
        raise UsageError(f"{path} holds other data, which stays as it is: choose another --save_input")
    path.write_bytes(data)


def _clusters(clusters: pa.Table) -> list[str]:
    lines = ["cluster    rows  defined by"]
    for number in sorted(clusters["cluster"].unique().to_pylist()):
        windows = clusters.filter(pc.field("cluster") == number).to_pylist()
        typical = max(windows, key=lambda window: (bool(window["subspace"]), window["size"]))
        telling = zip(typical["subspace"][:3], typical["centre"], strict=False)
        columns = [f"{name} ≈ {quantity(value)}" for name, value in telling]
        lines.append(f"{number:7} {sum(window['size'] for window in windows):7,}  {', '.join(columns)}")
    return lines


def _changes(events: pa.Table) -> list[str]:
    records = events.to_pylist()
    return [
        f"{e['window_start']:%H:%M}  cluster {e['cluster']} {e['kind']}"
        for e in records
        if e["window"] > records[0]["window"]
    ]
