"""Cluster files, or a live stream, window by window.

  sihd run --input 'readings/*.parquet' --output out --source_column device --time_column at --window 10m

Only --input and --output are needed. Columns that no flag names are the features, less ids, counters and clocks.
"""

from __future__ import annotations

import argparse
import time
from functools import partial
from typing import Any

from ...common.errors import UsageError
from ...runners.engine import Engine, Reader
from ...runners.live import broker_of
from ...transforms.io.storage import absolute
from ...transforms.settings.job import Settings
from ..job import check_features, cluster_span, input_files
from ..ledger import FAILED, Ledger, Span
from ..options import MAX_REJECTED, add_job_arguments, check_file_windows, engine_from, settings_from
from ..progress import Progress
from ..streams import dispatch as stream
from ..summary import check_rejected, rejected_share, show, summarise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs = "a file, folder or glob on any Beam file system, projects/P/subscriptions/S or kafka://host:port/topic"
    add_job_arguments(parser, inputs)
    stream.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the closing summary as JSON")


def main(args: argparse.Namespace) -> None:
    if args.max_rejected is None:
        args.max_rejected = 1.0 if broker_of(args.input) else MAX_REJECTED
    if broker_of(args.input):
        stream.main(args)
        return
    for name in stream.live_flags(args):
        raise UsageError(f"--{name} is for a live stream, and {args.input} names files")
    settings = settings_from(args)
    with Progress() as progress:
        summary = run_files(args.input, args.output, settings, engine_from(args, progress), progress, args.max_rejected)
    show(summary, args.json)
    check_rejected(summary, args.max_rejected)


def run_files(
    pattern: str,
    output: str,
    settings: Settings,
    engine: Engine,
    progress: Progress,
    max_rejected: float = MAX_REJECTED,
    *,
    strict: bool = True,
) -> dict[str, Any]:
    """The output of an earlier plain run in the folder is replaced, once this one is complete and sound.

    Rows that are only to be labelled are not read `strict`ly: they may lack ignored columns, and need not vary.
    """
    started = time.perf_counter()
    check_file_windows(settings)
    with Ledger.writing(output) as ledger:
        if ledger.job not in (None, "run"):
            raise UsageError(
                f"{output} holds the output of a {ledger.job}, which a plain run would replace: choose another folder"
            )
        span = Span(None, None, absolute(pattern))
        files = input_files(pattern, ledger.folder, settings.layout, strict=strict)
        failed = ledger.folder.inside(FAILED)
        with ledger.draft() as draft:
            begin = partial(draft.begin, "run", settings, [span])
            cluster_span(draft, settings, engine, span, None, files, begin, progress)
            if strict:
                check_features(draft, span, settings, (decoded for file in files for decoded in Reader(settings)(file)))
            summary = summarise(draft, span, time.perf_counter() - started) | {"output": ledger.folder.root}
            failed.clear()
            if draft is not ledger and rejected_share(span.counts) > max_rejected:
                failed.copy_from(draft.folder, draft.folder.list("rejected"))
                summary["rejects"] = failed.path("rejected")
            elif draft is not ledger:
                ledger.replace_with(draft)
        return summary
