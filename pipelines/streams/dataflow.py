"""`--runner DataflowRunner`, for files and for a Pub/Sub subscription."""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from itertools import zip_longest

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions

from ...common.errors import SihdError, UsageError
from ...runners.beam import dataflow
from ...runners.beam.portable import BeamEngine
from ...runners.engine import BatchTask, Engine, Work, check_readable
from ...runners.live import LiveOptions, StreamTask
from ...runners.terminal import display
from ...transforms.io.folder import EMPTY, Folder, window_of
from ...transforms.settings.job import Settings
from ..ledger import DATAFLOW_STREAM, Ledger
from ..options import beam_options
from .folder import open_stream

_VALID = "the graph is valid; nothing was submitted, because of --dry_run"


class DryRun(SihdError):
    exit_code = 0


def engine(args: argparse.Namespace) -> Engine:
    options = _options(args, input=args.input, output=args.output)
    return _Validator(options) if dataflow.is_dry_run(options) else BeamEngine(options, dataflow.shipped)


def stream(args: argparse.Namespace, settings: Settings, live: LiveOptions) -> None:
    options = _options(args, output=args.output)
    if settings.windows.by_count:
        raise UsageError("Dataflow cuts a live stream by time, not by rows: give a window such as --window 10m")
    if live.stop_when_quiet:
        raise UsageError("--stop_when_quiet does not work on Dataflow: drain the job to stop it")
    if live.timestamp_attribute and not settings.layout.time_column:
        raise UsageError("--timestamp_attribute goes with --time_column")
    if dataflow.is_dry_run(options):
        dataflow.submit_stream(StreamTask(args.input, settings, live, Folder(args.output)), options)
        raise DryRun(_VALID)
    cloud = options.view_as(GoogleCloudOptions)
    with Ledger.writing(args.output) as ledger:
        has_windows = any(window_of(name) != EMPTY for name in ledger.folder.list("assignments"))
        if cloud.update and ledger.job and ledger.settings.lateness != settings.lateness:
            raise UsageError(
                f"--update cannot change --allowed_lateness from {ledger.settings.allowed_lateness}: the running "
                "job's windows are laid out by it. Drain the job, and start another with a new --output"
            )
        is_unused = ledger.folder.exists(dataflow.REFUSED)
        task = open_stream(ledger, args.input, settings, live, DATAFLOW_STREAM, afresh=is_unused)
        if has_windows and not cloud.update:
            raise UsageError(
                f"{args.output} has the clusters of another job, whose numbers a new job would use again:\n"
                "choose another --output, or replace the running job with --update and its --job_name"
            )
        result = dataflow.submit_stream(task, options)
        ledger.folder.delete(filter(ledger.folder.exists, [dataflow.REFUSED]))
        ledger.commit()
    display(f"submitted {result.job_id()}" if result.has_job else f"wrote the job to {cloud.template_location}")


def _options(args: argparse.Namespace, **paths: str) -> PipelineOptions:
    dataflow.check_installed()
    args.rest = _with_dry_run_value(args.rest)
    options = beam_options(args)
    try:
        dataflow.check_options(options, paths)
    except SihdError as error:
        raise UsageError(str(error)) from None
    FileSystems.set_options(options)
    return options


def _with_dry_run_value(words: list[str]) -> list[str]:
    """Beam's flag needs a value, though it looks like a switch."""
    pairs = zip_longest(words, words[1:], fillvalue="--")
    return ["--dry_run=True" if word == "--dry_run" and after.startswith("--") else word for word, after in pairs]


@dataclass(frozen=True)
class _Validator:
    options: PipelineOptions

    def __call__(self, task: BatchTask) -> Work:
        check_readable(task)
        dataflow.validate_batch(task, self.options)
        raise DryRun(_VALID)
