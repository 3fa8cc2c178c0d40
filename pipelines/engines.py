"""The engine that `--runner` names, and its options."""

from __future__ import annotations

import argparse
from itertools import zip_longest
from typing import Literal, NoReturn

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.runner import create_runner

from ..common.errors import SihdError, UsageError
from ..common.phrases import suggestion
from ..runners.beam.portable import BeamEngine
from ..runners.engine import BatchTask, Engine, check_readable
from ..runners.flink.options import FlinkOptions
from ..runners.local.engine import LocalEngine
from .options import as_usage_error, given
from .progress import Progress

_LOCAL = ("direct", "fnapi", "bundlebaseddirect", "switchingdirect")


class DryRun(SihdError):
    exit_code = 0

    def __str__(self) -> str:
        return "the graph is valid; nothing was submitted, because of --dry_run"


def runner_of(args: argparse.Namespace) -> Literal["local", "dataflow", "pyflink", "beam"]:
    name = args.runner.lower().rpartition(".")[2].removesuffix("runner")
    return "local" if name in _LOCAL else name if name in ("dataflow", "pyflink") else "beam"


def engine_from(args: argparse.Namespace, progress: Progress) -> Engine:
    """The engine for files."""
    if (runner := runner_of(args)) == "pyflink":
        from ..runners.flink.engine import FlinkEngine

        for name in given(args, FlinkOptions).keys() & {"kafka_config", "savepoint", "detach"}:
            raise UsageError(f"--{name} is for a Kafka stream, and {args.input} names files")
        return FlinkEngine(flink_options(args))
    if runner == "dataflow":
        return _dataflow_engine(dataflow_options(args, input=args.input, output=args.output))
    options = beam_options(args)
    if runner == "local":
        return LocalEngine(args.slice_mb, progress.advance)
    try:
        create_runner(args.runner)
    except (ValueError, ImportError):
        known = ("DirectRunner", "DataflowRunner", "PyFlink", "FlinkRunner", "PrismRunner")
        raise UsageError(f"there is no runner {args.runner!r}{suggestion(args.runner, known)}") from None
    return BeamEngine(options)


def _dataflow_engine(options: PipelineOptions) -> Engine:
    from ..runners.beam import dataflow

    engine = BeamEngine(options, dataflow.shipped)

    def validate(task: BatchTask) -> NoReturn:
        check_readable(task)
        engine.submit(task)
        raise DryRun

    return validate if dataflow.is_dry_run(options) else engine


@as_usage_error()
def flink_options(args: argparse.Namespace) -> FlinkOptions:
    return FlinkOptions(**given(args, FlinkOptions))


def beam_options(args: argparse.Namespace) -> PipelineOptions:
    flink = given(args, FlinkOptions)
    for name in flink:  # Beam's own FlinkRunner and its kin take two of them
        if runner_of(args) == "local" or name not in ("flink_master", "parallelism"):
            raise UsageError(f"--{name} needs --runner PyFlink")
    pairs = zip_longest(args.rest, args.rest[1:], fillvalue="--")
    # Beam's --dry_run needs a value, though it looks like a switch.
    words = ["--dry_run=True" if word == "--dry_run" and after.startswith("--") else word for word, after in pairs]
    return PipelineOptions([*words, f"--runner={args.runner}", *(f"--{k}={v}" for k, v in flink.items())])


def dataflow_options(args: argparse.Namespace, **paths: str) -> PipelineOptions:
    from ..runners.beam import dataflow

    dataflow.check_installed()
    options = beam_options(args)
    with as_usage_error():
        dataflow.check_options(options, paths)
    FileSystems.set_options(options)
    return options
