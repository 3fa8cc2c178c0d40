"""Continuous subspace clustering for wide, incomplete streams from many sources.

  sihd demo
  sihd run --input 'readings/*.parquet' --output out --source_column device --time_column at --window 10m

`sihd COMMAND --help` describes a command.
"""

from __future__ import annotations

import argparse
import os
import re
import signal
import sys
import tomllib
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import NoReturn

from ..common.errors import UsageError, known_cause
from ..common.phrases import suggestion
from ..runners.terminal import display, say

COMMANDS = {
    "run": "cluster files, or a live stream",
    "backfill": "cluster a range of time, continuing from the last one",
    "assign": "label new rows with a saved run's clusters",
    "compare": "measure several algorithms on the same windows",
    "replay": "publish a file to a topic, to try a live stream",
    "report": "write a page that explains an output folder",
    "compact": "join an output folder's closed windows into a file for each day",
    "demo": "cluster a generated sensor fleet",
}
_STORAGE = re.compile(r"--(s3_|aws_|gcs_|azure_|blob_|hdfs_)")  # Beam's flags that every command takes


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None) -> None:
        super().__init__(
            prog,
            "%(prog)s [options]",
            description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def print_help(self, file: object = None) -> None:
        display(self.format_help().rstrip())

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def main(argv: Sequence[str] | None = None) -> int:
    try:
        _dispatch(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        say("interrupted; no window was left half written")
        return 128 + signal.SIGINT
    except Exception as error:
        if os.environ.get("SIHD_TRACEBACK") or (cause := known_cause(error)) is None:
            raise
        say(str(cause).partition(" [while running")[0])
        return getattr(cause, "exit_code", 1)
    return 0


def _dispatch(argv: list[str]) -> None:
    name = argv[0] if argv else "--help"
    if name in ("-h", "--help"):
        display(f"{__doc__}\ncommands:" + "".join(f"\n  {command:10}{text}" for command, text in COMMANDS.items()))
    elif name == "--version":
        display(f"sihd {version('sihd')}")
    elif name not in COMMANDS:
        raise UsageError(f"there is no command {name!r}{suggestion(name, list(COMMANDS))}")
    else:
        from ..transforms.io.storage import using_flags

        args = parse(command_parser(name), argv[1:])
        with using_flags(args.rest):
            args.main(args)


def command_parser(name: str) -> Parser:
    command = import_module(f".commands.{name}", __package__)
    parser = Parser(f"sihd {name}", command.__doc__)
    command.add_arguments(parser)
    parser.set_defaults(main=command.main)
    parser.add_argument("--config", metavar="FILE.toml", help="options as `name = value`; flags override them")
    return parser


def parse(parser: Parser, argv: list[str]) -> argparse.Namespace:
    """`rest` holds the flags that are Beam's."""
    argv = _with_config(argv)
    known = list(parser._option_string_actions)
    unknown = [
        flag for flag in (word.partition("=")[0] for word in argv) if flag.startswith("--") and flag not in known
    ]
    if unknown:
        known += [flag for flag in _beam_flags() if parser.get_default("passes_through") or _STORAGE.match(flag)]
    for flag in unknown:
        if flag not in known:
            raise UsageError(f"there is no flag {flag}{suggestion(flag, known)}")
    args, args.rest = parser.parse_known_args(argv)  # type: ignore[has-type]
    if args.rest and not args.rest[0].startswith("--"):
        raise UsageError(f"{args.rest[0]!r} belongs to no flag; if it comes from a glob, put the glob in quotes")
    return args


def _with_config(argv: list[str]) -> list[str]:
    """The flags, with those that the --config file adds."""
    finder = Parser("sihd", None)
    finder.add_argument("--config")
    path = finder.parse_known_args([word for word in argv if word not in ("-h", "--help")])[0].config
    if path is None:
        return argv
    try:
        with open(path, encoding="utf-8-sig") as file:
            config = tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read --config {path}: {error}") from None
    given, flags = {word.partition("=")[0] for word in argv}, []
    for name, value in config.items():
        if f"--{name}" not in given and value is not False:
            values = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else value
            for item in values if isinstance(values, list) else [values]:
                flags.append(f"--{name}" if item is True else f"--{name}={item}")
    return [*flags, *argv]


def _beam_flags() -> list[str]:
    from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser

    parser = _BeamArgumentParser(conflict_handler="resolve")
    for options in PipelineOptions.__subclasses__():
        options._add_argparse_args(parser)
    return list(parser._option_string_actions)
