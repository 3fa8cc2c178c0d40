"""Clustering one span of files into an output folder, slice by slice. `run` and `backfill` are both this."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing

from ..algorithms.base import stable_hash
from ..common.errors import SihdError
from ..runners.engine import BatchTask, Engine, Reader
from ..transforms.io.folder import EMPTY, UNDATED, Folder, window_of
from ..transforms.io.readers.files import InputFile, find_files, surveyed
from ..transforms.io.receipt import outstanding
from ..transforms.io.storage import absolute
from ..transforms.settings.job import Settings
from ..transforms.settings.layout import Layout
from .ledger import Ledger, Span
from .progress import Progress
from .swap import table_files


def input_files(pattern: str, output: Folder, layout: Layout | None = None, *, strict: bool = True) -> list[InputFile]:
    """The job's own output is never its input, even where it lies inside the input folder."""
    own = output.path("")
    files = [file for file in find_files(pattern) if not absolute(file.path).startswith(own)]
    if not files:
        raise SihdError(f"{pattern} lies inside the output folder: choose another --output")
    return files if layout is None else surveyed(files, layout, strict=strict)


def fingerprint(files: list[InputFile]) -> int:
    return stable_hash(*((absolute(file.path), file.size, file.modified) for file in files))


def cluster_span(
    ledger: Ledger,
    settings: Settings,
    engine: Engine,
    span: Span,
    previous: Span | None,
    files: list[InputFile],
    begin: Callable[[], None],
    progress: Progress,
    *,
    may_be_empty: bool = False,
) -> None:
    """Take `span` from where it stands to its end.

    `begin` is called once the input has proved readable and before anything is written.
    """
    windows, resumed = settings.windows, span.reached is not None
    since = span.reached if resumed else span.start
    start, end = (None if window is None else window * windows.step for window in (since, span.end))
    checkpoint = ledger.checkpoint(span if resumed else previous)
    work = engine(
        BatchTask(Reader(settings, start, end, resumed), files, ledger.folder, checkpoint, may_be_empty or resumed)
    )
    begin()
    progress.clustering(work.rows)
    old = {
        name: window_of(name) or "" for name in table_files(ledger.folder) if window_of(name) not in (EMPTY, UNDATED)
    }
    with closing(work.slices):  # so that no slice is still being written once the folder is unlocked
        for done in work.slices:
            receipt, until = done.receipt, span.end if done.until is None else done.until
            check_nothing_lost(receipt.counts)
            if since is not None and until is not None:  # what an earlier attempt wrote here, and this one did not
                first, stop, written = windows.name(since), windows.name(until), set(receipt.files)
                ledger.folder.delete(
                    name for name, window in old.items() if first <= window < stop and name not in written
                )
            checkpoint = checkpoint.after(receipt, settings.expire_after)
            span.reached, span.digest = done.until, checkpoint.digest() if done.until is None else None
            span.undated += [name for name in receipt.files if window_of(name) == UNDATED]
            ledger.record(span, checkpoint, receipt)
            progress.advance(receipt.counts.get("rows_in", 0))
            since = until
    ledger.collect_garbage()


def check_features(ledger: Ledger, span: Span) -> None:
    """A window has diagnostics if it has a feature. The first few may have had one that then proved to be an id."""
    windows, featured = ([*map(window_of, ledger.files_of(table, span))] for table in ("assignments", "diagnostics"))
    if 2 * len(featured) < len(windows) and windows[-1] not in featured:
        raise no_feature(span.notes)


def no_feature(notes: Sequence[str]) -> SihdError:
    why = "; ".join(notes[:3]) or "all of them are empty, ignored or named by flags"
    return SihdError(f"no column is a usable feature: {why}")


def check_nothing_lost(counts: dict[str, int]) -> None:
    if outstanding(counts):
        raise RuntimeError(f"rows went missing inside the job, so it was not committed: {counts}")
