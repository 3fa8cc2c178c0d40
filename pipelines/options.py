"""The flags that the jobs share, derived from the settings' own fields."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import Field, fields
from typing import Any

from ..common.errors import SihdError, UsageError
from ..runners.flink.options import FlinkOptions
from ..runners.local.decoded_input import SLICE_MB
from ..transforms.settings.job import Settings
from ..transforms.settings.layout import Layout

MAX_REJECTED = 0.1
FILES = "a file, folder or glob on any Beam file system"


def add_flags(parser: argparse.ArgumentParser, kind: type, title: str, skip: tuple[str, ...] = ()) -> None:
    """A flag that is not given stays out of the namespace, so that the field's default holds."""
    group = parser.add_argument_group(title)
    for field in fields(kind):
        if field.metadata and field.name not in skip:
            group.add_argument(f"--{field.name}", default=argparse.SUPPRESS, **_argument(field))


def _argument(field: Field[object]) -> dict[str, Any]:
    help_, choices = field.metadata["help"].replace("%", "%%"), field.metadata["choices"]
    if isinstance(field.default, bool):
        return {"help": help_, "action": "store_true"}
    metavar = field.metadata["metavar"] or (choices and f"{{{','.join(choices)}}}")
    if isinstance(field.default, tuple):
        split = (lambda text: [text]) if metavar == "KEY=VALUE" else (lambda text: text.split(","))
        return {"help": help_, "metavar": metavar, "action": "extend", "type": split}
    default = "" if field.default is None else f" (default: {field.default})"
    kind = {"int": int, "float": float}.get(str(field.type).split()[0], str)
    return {"help": help_ + default, "metavar": metavar, "type": kind, "choices": choices}


def add_job_arguments(parser: argparse.ArgumentParser, input_help: str = FILES) -> None:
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


@contextmanager
def as_usage_error() -> Iterator[None]:
    """A fault in the settings is a wrong call when they come from flags."""
    try:
        yield
    except SihdError as error:
        raise UsageError(str(error)) from None


def given(args: argparse.Namespace, *kinds: type) -> dict[str, Any]:
    """The values of the flags that were given, among those that `add_flags` makes of these dataclasses."""
    return {field.name: getattr(args, field.name) for kind in kinds for field in fields(kind) if field.name in args}


@as_usage_error()
def settings_from(args: argparse.Namespace, **base: object) -> Settings:
    if "source_column" in args or "source_from_file" in args:  # either replaces the other in a saved run
        base |= {"source_column": None, "source_from_file": False}
    return Settings.of(**base | given(args, Layout, Settings))


def check_file_windows(settings: Settings) -> None:
    if settings.resample and not settings.layout.time_column:
        raise UsageError("--resample needs --time_column. A count of samples will do, with a --time_format such as ms")
    if not settings.windows.by_count and not settings.layout.time_column:
        raise UsageError(
            f"--window {settings.window} needs --time_column; without one, give rows, as in --window 1000rows"
        )
