"""Which of a folder's files are closed, and which of them belong together."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache

from ..transforms.io.chunking import chunks, grouped
from ..transforms.io.folder import EMPTY, UNDATED, is_joined, joined_name, last_window_of, window_of
from ..transforms.io.tables import SCHEMAS
from ..transforms.rows.grid import DAY, HOUR, SECOND, Grid, micros
from ..transforms.rows.windows import Windows
from ..transforms.state.checkpoint import STATE
from .ledger import DATAFLOW_STREAM, KAFKA_STREAM, Ledger
from .regroup import FileGroup
from .turns import POLL_SECONDS

COUNTED_WINDOWS = 1000  # in a file, since they have no days
_MOST_CELLS = 1 << 28  # in a file, which bounds its footer and keeps it within what S3 copies in one call
_REPLAY_SECONDS = HOUR // SECOND  # how far back Flink or Dataflow is taken to go after a failure
_TURN_SECONDS = 30
_ON_A_CLUSTER = (KAFKA_STREAM, DATAFLOW_STREAM)


def compact(ledger: Ledger) -> Counter[str]:
    """Counts the files that were `joined`, and those that they went `into`. A job may have its turn between days."""
    counts, tables = Counter(joined=0, into=0), list(SCHEMAS)
    while True:
        with ledger.turn():
            now, end = Ledger(ledger.folder.root), time.monotonic() + _TURN_SECONDS
            while tables and _join_days(now, tables[-1], counts, end):
                tables.pop()
        if not tables:
            return counts
        time.sleep(2 * POLL_SECONDS)


def _join_days(ledger: Ledger, table: str, counts: Counter[str], end: float) -> bool:
    """Whether all were done before the time ran out."""
    if ledger.job is None or ledger.replacement:  # the files are about to go
        return True
    day_of = _days(ledger.settings.windows)
    for files in grouped(_closed(ledger, table), lambda file: day_of(window_of(file))).values():
        if len(files) > 1:
            group = FileGroup(ledger.folder, files)
            layout = dict(_layout(group))
            if old := group.regroup(layout):
                counts.update(joined=len(old), into=len(layout) - len(files) + len(old))
                if time.monotonic() > end:
                    return False
    return True


def _days(windows: Windows) -> Callable[[str | None], int | None]:
    """The day in which a window's last step starts, from its name. Rejects that have no window go together."""
    days = Grid.of(DAY, windows.zone)
    start, latest = cache(days.start), 0

    def day_of(window: str | None) -> int | None:
        nonlocal latest
        if window is None or window == UNDATED:
            return None
        if windows.by_count:
            return int(window) // COUNTED_WINDOWS
        if not start(latest) <= (when := micros(datetime.fromisoformat(window))) < start(latest + 1):
            latest = days.number(when)
        return latest

    return day_of


def _closed(ledger: Ledger, table: str) -> list[str]:
    """The files that no job will write again, unless it redoes their windows. Joined ones may be added to."""
    folder, is_stream = ledger.folder, ledger.job not in ("run", "backfill")
    if ledger.job in _ON_A_CLUSTER or (is_stream and table == "rejected"):  # a late row may be of any window
        written, settled = folder.list_modified(table), _settled(ledger)
        files = [file for file in sorted(written) if is_joined(file) or written[file] < settled]
    else:
        name, under_way = ledger.settings.windows.name, (span for span in ledger.spans if span.digest is None)
        firsts = (span.start if span.reached is None else span.reached for span in under_way)
        stop = min(("" if window is None else name(window) for window in firsts), default="~")
        files = [file for file in folder.list(table) if is_joined(file) or last_window_of(file) < stop]
    # A backfill knows its undated rejects by the names of their files.
    others = (None, EMPTY, UNDATED) if ledger.job == "backfill" else (None, EMPTY)
    return [file for file in files if window_of(file) not in others]


def _settled(ledger: Ledger) -> float:
    """The time before which a stream's files are committed. On a cluster that is recorded only when it stops."""
    folder = ledger.folder
    recorded = folder.list_modified(STATE).get(ledger.spans[0].checkpoint or "", 0)
    if ledger.job not in _ON_A_CLUSTER:
        return recorded
    written = folder.list_modified("assignments")
    latest = max((written[file] for file in written if window_of(file) != EMPTY and not is_joined(file)), default=0)
    return max(recorded, latest - _REPLAY_SECONDS)


def _layout(group: FileGroup) -> Iterator[tuple[str, list[str]]]:
    """One file, unless that would be very large. It follows from the pieces alone, so it is the same next time."""
    runs = chunks(group.pieces, lambda piece: group.rows[piece] * len(group.schema), _MOST_CELLS)
    for part, run in enumerate(runs):
        yield (run[0] if len(run) == 1 else joined_name(run[0], run[-1], part)), run
