"""Label new rows with the clusters of a saved run, which stays as it is.

  sihd assign --state out --input today.csv --output labelled

The input is read with the run's own flags, unless you give others. It may be a `rejected` folder, whose late rows
are then labelled.
"""

from __future__ import annotations

import argparse

from ...common.errors import SihdError, UsageError
from ...runners.local.labelling import LabellingEngine
from ...transforms.io.readers.files import is_rejected_table
from ...transforms.settings.job import Settings
from ...transforms.settings.layout import Layout
from ..job import input_files
from ..ledger import Ledger
from ..options import FILES, MAX_REJECTED, add_flags, add_max_rejected, settings_from
from ..progress import Progress
from .run import run_files

_MUCH_NOISE = 0.15


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--state", required=True, metavar="FOLDER", help="the output folder of a run or a backfill")
    parser.add_argument("--input", required=True, metavar="PATH", help=FILES)
    parser.add_argument("--output", required=True, metavar="FOLDER", help="another folder, for the assignments")
    parser.add_argument("--json", action="store_true", help="print the closing summary as JSON")
    add_max_rejected(parser, "a `rejected` folder")
    add_flags(parser, Layout, "how the input is laid out")


def main(args: argparse.Namespace) -> None:
    saved, output = Ledger.existing(args.state), Ledger.reading(args.output)
    if any(span.checkpoint and output.checkpoint(span).stream for span in output.spans):
        raise UsageError(f"{args.output} holds clusters, which the labels would replace: choose another --output")
    settings = settings_from(args, **saved.options | {"emit": ()})
    stored = {item.source: item for item in saved.latest().stored(saved.folder.root)}
    if None not in stored:
        raise SihdError(f"{args.state} has no clusters yet")
    is_retry = all(map(is_rejected_table, input_files(args.input, output.folder)))
    if is_retry and not (settings.layout.time_column or settings.windows.by_count):
        settings = Settings.of(**settings.options() | {"time_column": ("time",)})  # a stream's times of publishing
    # What was unreadable once is likely to be so again, and the run that refused it has said so already.
    limit = (1.0 if is_retry else MAX_REJECTED) if args.max_rejected is None else args.max_rejected
    with Progress() as progress:
        engine = LabellingEngine(stream=stored.pop(None).load(), sources=stored, on_read=progress.advance)
        summary = run_files(args.input, args.output, settings, engine, progress, limit, strict=False)
    is_noisy = summary.counts["noise"] > _MUCH_NOISE * summary.counts["assigned"]
    summary.show(args.json, ["many rows are unlike every cluster of the saved run's last window"] if is_noisy else [])
    summary.check_rejected(limit)
