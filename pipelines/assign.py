"""Label new rows with the latest clusters of a saved run, which stays as it is.

  sihd assign --state out --input today.csv --output labelled

The input is read with the run's own flags, unless you give others.
"""

from __future__ import annotations

import argparse

from ..algorithms.base import SihdError
from ..runners.labelling import LabellingEngine
from ..transforms.reading.layout import Layout
from .errors import UsageError
from .ledger import Ledger
from .options import add_flags, settings_from
from .progress import Progress
from .run import run_files
from .summary import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--state", required=True, metavar="FOLDER", help="the output folder of a run or a backfill")
    parser.add_argument("--input", required=True, metavar="PATH", help="a file, folder or glob on any Beam file system")
    parser.add_argument("--output", required=True, metavar="FOLDER", help="another folder, for the assignments")
    parser.add_argument("--json", action="store_true", help="print the closing summary as JSON")
    add_flags(parser, Layout, "how the input is laid out")


def main(args: argparse.Namespace) -> None:
    saved, output = Ledger.existing(args.state), Ledger(args.output)
    if any(span.checkpoint and output.checkpoint(span).stream for span in output.spans):
        raise UsageError(f"{args.output} holds clusters, which the labels would replace: choose another --output")
    settings = settings_from(args, **saved.options | {"emit": ()})
    stored = {item.source: item for item in saved.latest().stored(saved.folder.root)}
    if None not in stored:
        raise SihdError(f"{args.state} has no clusters yet")
    with Progress() as progress:
        engine = LabellingEngine(stored.pop(None).load().verdict, stored, progress.advance)
        summary = run_files(args.input, args.output, settings, engine, progress, strict=False)
    show(summary, args.json)
