"""Clustering one span of files into an output folder, slice by slice. `run` and `backfill` are both this."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..algorithms.base import stable_hash
from ..algorithms.columns import Columns, parse
from ..common.errors import SihdError
from ..runners.engine import BatchTask, Engine, Reader
from ..transforms.io.diagnostics import sampled
from ..transforms.io.folder import UNDATED, Folder, last_window_of, window_of
from ..transforms.io.readers.files import InputFile, find_files, surveyed
from ..transforms.io.receipt import outstanding
from ..transforms.io.storage import absolute
from ..transforms.rows.block import Block, Rejects
from ..transforms.settings.job import Settings
from ..transforms.settings.layout import Layout
from ..transforms.stages.source import SourceStage, SourceState
from .ledger import Ledger, Span
from .progress import Progress
from .regroup import EarlierFiles


def input_files(pattern: str, output: Folder, layout: Layout | None = None, *, strict: bool = True) -> list[InputFile]:
    """The job's own output is never its input, even where it lies inside the input folder."""
    own = output.path("")
    files = [file for file in find_files(pattern) if not absolute(file.path).startswith(own)]
    if not files:
        raise SihdError(f"{pattern} lies inside the output folder: choose another --output")
    return files if layout is None else surveyed(files, layout, strict=strict)


def fingerprint(files: list[InputFile]) -> int:
    logged = (stable_hash(file.delta) for file in files if file.delta)  # a table's log can change what a file means
    return stable_hash(*((absolute(file.path), file.size, file.modified) for file in files), *logged)


@dataclass
class FileJob:
    name: str  # for the ledger
    ledger: Ledger
    settings: Settings
    engine: Engine
    progress: Progress
    spans: list[Span] = field(default_factory=list)

    @cached_property
    def _earlier(self) -> EarlierFiles:
        return EarlierFiles(self.ledger.folder)

    def cluster(
        self, index: int, files: list[InputFile], whole: Reader | None = None, *, may_be_empty: bool = False
    ) -> None:
        """Take a span from where it stands to its end. `whole` may read it from its start."""
        ledger, settings, span = self.ledger, self.settings, self.spans[index]
        windows, resumed = settings.windows, span.reached is not None
        since = span.reached if resumed else span.start
        start, end = (None if window is None else windows.grid.start(window) for window in (since, span.end))
        checkpoint = ledger.checkpoint(span if resumed else self.spans[index - 1] if index else None)
        reader = whole if whole and not resumed else Reader(settings, start, end, resumed)
        work = self.engine(BatchTask(reader, files, ledger.folder, checkpoint, may_be_empty or resumed))
        ledger.begin(self.name, settings, self.spans)  # only now that the input has proved readable
        self.progress.clustering(work.rows)
        old = set() if since is None or span.end is None else self._earlier.take(*map(windows.name, (since, span.end)))
        with closing(work.slices):  # so that no slice is still being written once the folder is unlocked
            for done in work.slices:
                receipt, until = done.receipt, span.end if done.until is None else done.until
                check_nothing_lost(receipt.counts)
                if since is not None and until is not None:  # what an earlier attempt wrote here, and this one did not
                    stop = windows.name(until)
                    passed = {name for name in old if last_window_of(name) < stop}
                    ledger.folder.delete(sorted(passed.difference(receipt.files)))
                    old -= passed
                checkpoint = checkpoint.after(receipt, settings.expire_after)
                span.reached, span.digest = done.until, checkpoint.digest() if done.until is None else None
                span.undated += [name for name in receipt.files if window_of(name) == UNDATED]
                ledger.record(span, checkpoint, receipt)
                self.progress.advance(receipt.counts.get("rows_in", 0))
                since = until
        ledger.collect_garbage()


def check_features(ledger: Ledger, span: Span, settings: Settings, decoded: Iterable[Block | Rejects]) -> None:
    """`check_variation` of a finished span. Its input is read again only if the last window's sample shows none."""
    last = ledger.last_window("diagnostics", span)
    if last is not None and not any(_varies(sample.columns, sample.values, {}) for sample in map(sampled, last)):
        check_variation(settings, decoded)


def check_variation(settings: Settings, decoded: Iterable[Block | Rejects]) -> None:
    """Some feature must differ between two rows, unless there is only one. Reading stops at the first that does."""
    stage, one_window = SourceStage(settings, "keep"), replace(settings.windows, by_count=True)
    count, notes, seen = 0, set[str](), {}
    for part in (part for block in decoded if isinstance(block, Block) for part in one_window.split(block, [])):
        prepared = stage.prepare(SourceState(part.window), [part])
        if _varies(prepared.rows.columns, prepared.rows.values, seen):
            return
        count += len(prepared.block)
        notes.update(prepared.source_window.notes)
    if count > bool(seen):
        why = sorted(notes)[:3] + [f"{name} never changes" for name in sorted(seen)[:3]]
        raise SihdError(
            f"no column is a usable feature: {'; '.join(why) or 'all are empty, ignored or named by flags'}"
        )


def _varies(features: Columns, values: np.ndarray, seen: dict[str, float | str]) -> bool:
    """`seen` has the one number or category of each column in earlier rows, and gains those of these."""
    lows, highs = np.fmin.reduce(values), np.fmax.reduce(values)
    for feature, low, high in zip(features, lows.tolist(), highs.tolist(), strict=True):
        column, category = parse(feature)
        cell, is_sent = (low, not np.isnan(low)) if category is None else (category, high == 1)
        if low < high or (is_sent and seen.setdefault(column, cell) != cell):
            return True
    return False


def check_nothing_lost(counts: dict[str, int]) -> None:
    if outstanding(counts):
        raise RuntimeError(f"rows went missing inside the job, so it was not committed: {counts}")
