"""Cluster files, or a live stream, window by window.

  sihd run --input 'readings/*.parquet' --output out --source_column device --time_column at --window 10m

Only --input and --output are needed. Columns that no flag names are the features, less ids, counters and clocks.
"""

from __future__ import annotations

import argparse
import time
from dataclasses import replace

from ...common.errors import UsageError
from ...runners.engine import Engine, Reader
from ...runners.live import LiveOptions, broker_of
from ...transforms.io.storage import absolute
from ...transforms.settings.job import Settings
from ..engines import engine_from
from ..job import FileJob, check_features, input_files
from ..ledger import FAILED, Ledger, Span
from ..options import FILES, MAX_REJECTED, add_flags, add_job_arguments, check_file_windows, given, settings_from
from ..progress import Progress
from ..streams import dispatch
from ..summary import JobSummary, rejected_share, summarise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser, f"{FILES}, projects/P/subscriptions/S or kafka://host:port/topic")
    add_flags(parser, LiveOptions, "live streams")
    parser.add_argument("--json", action="store_true", help="print the closing summary as JSON")


def main(args: argparse.Namespace) -> None:
    broker = broker_of(args.input)
    if args.max_rejected is None:
        args.max_rejected = 1.0 if broker else MAX_REJECTED
    if broker:
        dispatch.main(args, broker)
        return
    for name in given(args, LiveOptions):
        raise UsageError(f"--{name} is for a live stream, and {args.input} names files")
    settings = settings_from(args)
    with Progress() as progress:
        summary = run_files(args.input, args.output, settings, engine_from(args, progress), progress, args.max_rejected)
    summary.show(args.json, summary.clustering_hints())
    summary.check_rejected(args.max_rejected)


def run_files(
    pattern: str,
    output: str,
    settings: Settings,
    engine: Engine,
    progress: Progress,
    max_rejected: float = MAX_REJECTED,
    *,
    strict: bool = True,
) -> JobSummary:
    """The output of an earlier plain run in the folder is replaced, once this one is complete and sound.

    Rows that are only to be labelled are not read `strict`ly: they may lack ignored columns, and need not vary.
    """
    started = time.perf_counter()
    check_file_windows(settings)
    with Ledger.writing(output) as ledger:
        ledger.check_job("run")
        span = Span(None, None, absolute(pattern))
        files = input_files(pattern, ledger.folder, settings.layout, strict=strict)
        failed = ledger.folder.inside(FAILED)
        with ledger.draft() as draft:
            FileJob("run", draft, settings, engine, progress, [span]).cluster(0, files)
            if strict:
                check_features(draft, span, settings, (decoded for file in files for decoded in Reader(settings)(file)))
            summary = replace(summarise(draft, span, time.perf_counter() - started), output=ledger.folder.root)
            failed.clear()
            if draft is not ledger and rejected_share(span.counts) > max_rejected:
                failed.copy_from(draft.folder, draft.folder.list("rejected"))
                summary.rejects = failed.path("rejected")
            elif draft is not ledger:
                ledger.replace_with(draft)
        return summary
