"""Cluster files, or a live stream, window by window.

  sihd run --input 'readings/*.parquet' --output out --source_column device --time_column at --window 10m

Only --input and --output are needed. Columns that no flag names are the features, less ids, counters and clocks.
"""

from __future__ import annotations

import argparse
import time
from functools import partial
from typing import Any

from ..runners.engine import Engine
from ..runners.live import broker_of
from ..transforms.reading.storage import absolute
from ..transforms.stages.settings import Settings
from . import stream
from .errors import UsageError
from .job import cluster_span, input_files
from .ledger import Ledger, Span
from .options import add_job_arguments, check_file_windows, engine_from, settings_from
from .progress import Progress
from .summary import check_rejected, show, summarise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs = "a file, folder or glob on any Beam file system, projects/P/subscriptions/S or kafka://host:port/topic"
    add_job_arguments(parser, inputs, max_rejected=1.0)
    stream.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the closing summary as JSON")


def main(args: argparse.Namespace) -> None:
    if broker_of(args.input):
        stream.main(args)
        return
    for name in stream.live_flags(args):
        raise UsageError(f"--{name} is for a live stream, and {args.input} names files")
    settings = settings_from(args)
    with Progress() as progress:
        summary = run_files(args.input, args.output, settings, engine_from(args, progress), progress)
    show(summary, args.json)
    check_rejected(summary, args.max_rejected)


def run_files(
    pattern: str, output: str, settings: Settings, engine: Engine, progress: Progress, *, strict: bool = True
) -> dict[str, Any]:
    """The output of an earlier plain run in the folder is replaced."""
    started = time.perf_counter()
    check_file_windows(settings)
    with Ledger.writing(output) as ledger:
        if ledger.job not in (None, "run"):
            raise UsageError(
                f"{output} holds the output of a {ledger.job}, which a plain run would replace: choose another folder"
            )
        span = Span(None, None, absolute(pattern))
        files = input_files(pattern, ledger.folder, settings.layout, strict=strict)
        begin = partial(ledger.begin, "run", settings, [span], afresh=True)
        cluster_span(ledger, settings, engine, span, None, files, begin, progress)
        return summarise(ledger, span, time.perf_counter() - started)
