"""Write one HTML page that explains an output folder: its clusters, what changed, and how far to trust them.

  sihd report out

The folder may be that of a run, a backfill, a live stream, `sihd assign` or `sihd compare`. The page needs no network.
"""

from __future__ import annotations

import argparse
import os

from ...common.errors import UsageError
from ...runners.terminal import display, say
from ...transforms.io.folder import Folder
from ...transforms.io.storage import absolute
from ..ledger import PAGE, Ledger
from ..report.page import page, unfinished


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FOLDER [options]"
    parser.add_argument("folder", metavar="FOLDER", help="an output folder on any Beam file system")
    parser.add_argument("--output", metavar="FILE.html", help=f"default: {PAGE} in the folder")
    parser.add_argument("--last", type=int, metavar="N", help="read only the latest N windows")


def main(args: argparse.Namespace) -> None:
    if args.last is not None and args.last < 1:
        raise UsageError("--last must be 1 or more")
    if args.output is not None and not args.output.lower().endswith((".html", ".htm")):
        raise UsageError(f"--output names the page, so it must end in .html: {args.output} does not")
    display(f"report: {write_report(args.folder, args.output, args.last)}")
    if warning := unfinished(Ledger(args.folder)):
        say(warning)


def write_report(root: str, path: str | None = None, last: int | None = None) -> str:
    """Returns where the page is. A reader sees the old page or the new one, never a part."""
    html = page(root, last)
    path = absolute(path) if path else Folder(absolute(root)).path(PAGE)
    parent, name = os.path.split(path)
    # A running job clears away the drafts in the usual place.
    Folder(parent).write(name, html.encode(errors="backslashreplace"), draft=f"{name}.part")
    return path
