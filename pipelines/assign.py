"""Label new rows with the latest clusters of a saved run, which stays as it is.

  sihd assign --state out --input today.csv --output labelled

The input is read with the run's own flags, unless you give others.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from ..algorithms.base import SihdError
from ..algorithms.model import Verdict
from ..runners.engine import Slice, Task, Work
from ..runners.intake import Intake
from ..runners.local import SLICE_MB
from ..transforms.reading.layout import Layout
from ..transforms.stages.folder import write_window
from ..transforms.stages.order import by_window
from ..transforms.stages.receipt import Receipt
from ..transforms.stages.source import Closed, SourceStage, SourceState, labelled
from ..transforms.stages.state import Stored
from ..transforms.stages.tables import window_output
from ..transforms.stages.windows import Part
from .errors import UsageError
from .job import absolute
from .ledger import Ledger
from .options import add_flags, settings_from
from .progress import Progress
from .run import run_files
from .summary import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--state", required=True, metavar="FOLDER", help="the output folder of a run or a backfill")
    parser.add_argument("--input", required=True, metavar="PATH", help="a file, folder or glob on any Beam file system")
    parser.add_argument("--output", required=True, metavar="FOLDER", help="another folder, for the assignments")
    parser.add_argument("--json", action="store_true", help="print the closing summary as JSON")
    add_flags(parser, Layout, "how the input is laid out")


def main(args: argparse.Namespace) -> None:
    saved = Ledger.existing(args.state)
    if absolute(args.output) == saved.folder.root:
        raise UsageError("--output must be another folder than --state")
    settings = settings_from(args, **saved.options | {"emit": ()})
    stored = {item.source: item for item in saved.latest().stored(saved.folder.root)}
    if None not in stored:
        raise SihdError(f"{args.state} has no clusters yet")
    with Progress() as progress:
        engine = _Labeller(stored.pop(None).load().verdict, stored, progress)
        summary = run_files(args.input, args.output, settings, engine, progress, strict=False)
    print(json.dumps(summary) if args.json else describe(summary))


@dataclass(frozen=True)
class _Labeller:
    """An engine that only predicts."""

    verdict: Verdict
    sources: dict[str | None, Stored]
    progress: Progress

    def __call__(self, task: Task) -> Work:
        intake = Intake(task, self.progress.advance)
        return Work(self._slices(task, intake), intake.rows)

    def _slices(self, task: Task, intake: Intake) -> Generator[Slice]:
        settings, timed = task.reader.settings, task.reader.wiring().timed
        for until, parts, read in intake.slices(SLICE_MB << 20):
            by_source = groupby(sorted(parts, key=lambda part: part.source), key=lambda part: part.source)
            closed = [
                item for source, own in by_source for item in self._label(SourceStage(settings, "keep"), source, own)
            ]
            outputs = (window_output(settings, group, None, timed) for group in by_window(closed).values())
            receipts = [write_window(task.folder, settings.windows, output) for output in outputs]
            yield Slice(until, Receipt.total([read, *receipts]))

    def _label(self, stage: SourceStage, source: str, parts: Iterable[Part]) -> Iterator[Closed]:
        state = self.sources[source].load() if source in self.sources else SourceState(0)
        for age, group in enumerate(by_window(parts).values()):
            prepared = stage.prepare(replace(state, age=age), group)
            closed, rows = prepared.closed, prepared.rows
            if not set(rows.columns) & set(self.verdict.clustering.columns) and stage.settings.features != "spectrum":
                yield labelled(stage.settings, closed, None)
                continue
            cluster, score = stage.settings.model.predict(self.verdict, state.model, rows)
            yield replace(closed, cluster=cluster, score=score)
