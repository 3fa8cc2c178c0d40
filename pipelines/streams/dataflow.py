"""`sihd run` on a Pub/Sub subscription, on Dataflow."""

from __future__ import annotations

import argparse

from apache_beam.options.pipeline_options import GoogleCloudOptions

from ...common.errors import UsageError
from ...runners.beam import dataflow
from ...runners.live import LiveOptions, StreamTask
from ...runners.terminal import display
from ...transforms.io.folder import EMPTY, Folder, window_of
from ...transforms.settings.job import Settings
from ..engines import DryRun, dataflow_options
from ..ledger import DATAFLOW_STREAM, Ledger
from .folder import open_stream


def stream(args: argparse.Namespace, settings: Settings, live: LiveOptions) -> None:
    options = dataflow_options(args, output=args.output)
    if live.stop_when_quiet:
        raise UsageError("--stop_when_quiet does not work on Dataflow: drain the job to stop it")
    if live.timestamp_attribute and not settings.layout.time_column:
        raise UsageError("--timestamp_attribute goes with --time_column")
    if dataflow.is_dry_run(options):
        dataflow.submit_stream(StreamTask(args.input, settings, live, Folder(args.output)), options)
        raise DryRun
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
