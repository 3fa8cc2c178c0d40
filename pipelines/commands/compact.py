"""Join the closed windows of an output folder into one file for each table and day.

  sihd compact out

A job or a stream may be writing to the folder. If this is stopped, no row is lost: run it again.
"""

from __future__ import annotations

import argparse
import json

from ...common.errors import FolderBusy
from ...common.phrases import counted
from ...runners.terminal import display
from ...transforms.state.codec import FORMAT
from ..compaction import compact
from ..ledger import Ledger


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FOLDER [options]"
    parser.add_argument("folder", metavar="FOLDER", help="an output folder on any Beam file system")
    parser.add_argument("--json", action="store_true", help="print the closing summary as JSON")


def main(args: argparse.Namespace) -> None:
    Ledger.existing(args.folder)
    if (ledger := Ledger(args.folder)).format < FORMAT:
        with Ledger.writing(args.folder) as ledger:  # an earlier release knows no joined files, and must keep out
            ledger.commit()
    if ledger.replacement:
        raise FolderBusy(f"a run is putting its tables in place in {args.folder}: if it was stopped, run it again")
    counts = compact(ledger)
    done = (
        f"joined {counted(counts['joined'], 'file')} into {counts['into']:,}" if counts["joined"] else "nothing to join"
    )
    display(json.dumps(counts) if args.json else done)
