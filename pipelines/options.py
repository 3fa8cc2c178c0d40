"""The flags that the jobs share, derived from the settings' own fields."""

from __future__ import annotations

import argparse
from dataclasses import Field, fields
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.runner import create_runner

from ..common.errors import SihdError, UsageError
from ..common.phrases import suggestion
from ..runners.beam.portable import BeamEngine
from ..runners.engine import Engine
from ..runners.flink.options import FlinkOptions
from ..runners.local.decoded_input import SLICE_MB
from ..runners.local.engine import LocalEngine
from ..transforms.settings.job import Settings
from ..transforms.settings.layout import Layout
from .progress import Progress

MAX_REJECTED = 0.1
_LOCAL_RUNNERS = ("direct", "directrunner", "fnapirunner", "bundlebaseddirectrunner", "switchingdirectrunner")


def add_flags(parser: argparse.ArgumentParser, kind: type, title: str, skip: tuple[str, ...] = ()) -> None:
    """A flag that is not given stays out of the namespace, so that the field's default holds."""
    group = parser.add_argument_group(title)
    for field in fields(kind):
        if field.metadata and field.name not in skip:
            group.add_argument(f"--{field.name}", default=argparse.SUPPRESS, **_argument(field))


def _argument(field: Field[Any]) -> dict[str, Any]:
    help_, choices = field.metadata["help"].replace("%", "%%"), field.metadata["choices"]
    if isinstance(field.default, bool):
        return {"help": help_, "action": "store_true"}
    metavar = field.metadata["metavar"] or (choices and f"{{{','.join(choices)}}}")
    if isinstance(field.default, tuple):
        split = (lambda text: [text]) if metavar == "KEY=VALUE" else (lambda text: text.split(","))
        return {"help": help_, "metavar": metavar, "action": "extend", "type": split}
    default = "" if field.default is None else f" (default: {field.default})"
    kind = int if str(field.type).startswith("int") else str
    return {"help": help_ + default, "metavar": metavar, "type": kind, "choices": choices}


def add_job_arguments(parser: argparse.ArgumentParser, input_help: str) -> None:
    parser.add_argument("--input", required=True, metavar="PATH", help=input_help)
    parser.add_argument("--output", required=True, metavar="FOLDER", help="a folder on any Beam file system")
    add_flags(parser, Layout, "how the input is laid out")
    add_flags(parser, Settings, "clustering")
    group = parser.add_argument_group("running", "Beam's own pipeline options pass through.")
    group.add_argument(
        "--runner", default="DirectRunner", metavar="NAME", help="default: DirectRunner, on this machine"
    )
    group.add_argument(
        "--slice_mb",
        type=float,
        default=SLICE_MB,
        metavar="MB",
        help="input in memory at a time, on this machine (default: %(default)s)",
    )
    add_max_rejected(group, "a live stream")
    add_flags(parser, FlinkOptions, "with --runner PyFlink")
    parser.set_defaults(passes_through=True)


def add_max_rejected(parser: argparse._ActionsContainer, exempt: str) -> None:
    """It is None if it is not given, since the default depends on the input."""
    parser.add_argument(
        "--max_rejected",
        type=float,
        metavar="SHARE",
        help="if a larger share of the records is rejected, keep any earlier output and exit with 3 "
        f"(default: {MAX_REJECTED}, or 1 for {exempt})",
    )


def settings_from(args: argparse.Namespace, **base: Any) -> Settings:
    names = {field.name for kind in (Layout, Settings) for field in fields(kind) if field.metadata}
    try:
        return Settings.of(**base | {name: value for name, value in vars(args).items() if name in names})
    except SihdError as error:
        raise UsageError(str(error)) from None


def check_file_windows(settings: Settings) -> None:
    if not settings.windows.by_count and not settings.layout.time_column:
        raise UsageError(
            f"--window {settings.window} needs --time_column; without one, give rows, as in --window 1000rows"
        )


def is_local(args: argparse.Namespace) -> bool:
    return args.runner.lower().rpartition(".")[2] in _LOCAL_RUNNERS


def is_dataflow(args: argparse.Namespace) -> bool:
    return args.runner.lower().rpartition(".")[2].removesuffix("runner") == "dataflow"


def is_pyflink(args: argparse.Namespace) -> bool:
    return args.runner.lower().removesuffix("runner") == "pyflink"


def flink_options(args: argparse.Namespace) -> FlinkOptions:
    try:
        return FlinkOptions(**_flink_flags(args))
    except SihdError as error:
        raise UsageError(str(error)) from None


def _flink_flags(args: argparse.Namespace) -> dict[str, Any]:
    return {field.name: getattr(args, field.name) for field in fields(FlinkOptions) if field.name in args}


def beam_options(args: argparse.Namespace) -> PipelineOptions:
    flink = _flink_flags(args)
    for name in flink:  # Beam's own FlinkRunner and its kin take two of them
        if is_local(args) or name not in ("flink_master", "parallelism"):
            raise UsageError(f"--{name} needs --runner PyFlink")
    return PipelineOptions([*args.rest, f"--runner={args.runner}", *(f"--{k}={v}" for k, v in flink.items())])


def engine_from(args: argparse.Namespace, progress: Progress) -> Engine:
    if is_pyflink(args):
        from ..runners.flink.engine import FlinkEngine

        for name in _flink_flags(args).keys() & {"kafka_config", "savepoint", "detach"}:
            raise UsageError(f"--{name} is for a Kafka stream, and {args.input} names files")
        return FlinkEngine(flink_options(args))
    if is_dataflow(args):
        from .streams import dataflow

        return dataflow.engine(args)
    options = beam_options(args)
    if is_local(args):
        return LocalEngine(args.slice_mb, progress.advance)
    try:
        create_runner(args.runner)
    except (ValueError, ImportError):
        known = ("DirectRunner", "DataflowRunner", "PyFlink", "FlinkRunner", "PrismRunner")
        raise UsageError(f"there is no runner {args.runner!r}{suggestion(args.runner, known)}") from None
    return BeamEngine(options)
