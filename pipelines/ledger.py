"""An output folder's record of what it holds. Replacing that one file is what commits work."""

from __future__ import annotations

import json
import os
import time
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout

from ..common.errors import FolderBusy, SihdError, UsageError
from ..transforms.io.folder import (
    EMPTY,
    NEXT,
    PRIVATE,
    SCRATCH,
    Folder,
    is_joined,
    last_window_of,
    parquet_bytes,
    window_of,
)
from ..transforms.io.joined import Pieces
from ..transforms.io.receipt import Receipt
from ..transforms.io.storage import absolute
from ..transforms.io.tables import SCHEMAS, conformed, widest
from ..transforms.rows.grid import FROM_EPOCH
from ..transforms.settings.job import EXTRAS, Settings
from ..transforms.state.checkpoint import STATE, Checkpoint
from ..transforms.state.codec import FORMAT, pack, unpack
from .regroup import FileGroup
from .swap import swap_tables, table_files
from .switch import finish_switch
from .turns import turn

MANIFEST = f"{PRIVATE}/run.json"
DATAFLOW_STREAM = "stream on Dataflow"
KAFKA_STREAM = "Kafka stream"
PAGE = "report.html"
FAILED = f"{PRIVATE}/failed"  # has the rejects of the last job, if there were too many for it to replace any output
_LOCK = f"{PRIVATE}/lock"


@dataclass
class Span:
    """A range of windows, and how far it has been clustered. A plain run has one, with no bounds."""

    start: int | None
    end: int | None
    input: str
    fingerprint: int | None = None  # of the input's file names, sizes and dates
    basis: int | None = None  # digest of the state that it started from
    reached: int | None = None  # the first window not yet done, while it is under way
    digest: int | None = None  # of the state that it ended with, once it is done
    checkpoint: str | None = None
    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    undated: list[str] = field(default_factory=list)  # files of its rejects that have no window
    journal: str | None = None  # where a live stream on one machine stands

    @property
    def bounds(self) -> tuple[int, int]:
        """Of a backfill's range."""
        assert self.start is not None and self.end is not None
        return self.start, self.end


class Ledger:
    def __init__(self, root: str) -> None:
        self.folder = Folder(absolute(root))
        self._seen = self.folder.read_if_any(MANIFEST)
        manifest = json.loads(self._seen or "{}")
        self.format: int = manifest.get("format", FORMAT)
        if self.format > FORMAT:
            raise SihdError(f"{root} has format {self.format}, and this sihd reads up to {FORMAT}: upgrade sihd")
        self.job: str | None = manifest.get("job")
        self.options: dict[str, Any] = manifest.get("options", {})
        if self.options:
            self.options.setdefault("window_zone", FROM_EPOCH)  # as all were before there was a choice
        self.spans = [Span(**span) for span in manifest.get("spans", [])]
        self.replacement: str | None = manifest.get("replacement")  # a finished run that is being swapped in
        self._checkpoint_files: dict[str, set[str]] = {}
        self._superseded: deque[tuple[float, set[str]]] = deque()
        self._has_turn = False

    @staticmethod
    def reading(root: str) -> Ledger:
        """The folder's output. In the middle of a swap, it is whole only where it was written."""
        ledger = Ledger(root)
        return Ledger(ledger.folder.path(ledger.replacement)) if ledger.replacement else ledger

    @staticmethod
    def existing(root: str) -> Ledger:
        ledger = Ledger.reading(root)
        if ledger.job is None:
            raise SihdError(f"{root} is not an output folder of sihd")
        return ledger

    @staticmethod
    @contextmanager
    def writing(root: str) -> Iterator[Ledger]:
        """The folder, for this process alone. Object stores have no locks: there `commit` notices another writer."""
        folder = Ledger(root).folder
        names = folder.list() if not folder.exists(MANIFEST) else []
        if any(not name.startswith(f"{PRIVATE}/") for name in names) or os.path.isfile(root):
            raise UsageError(f"{root} holds something that sihd did not write: choose a new or empty folder")
        if not folder.is_local:
            yield Ledger(root)._swapped()
            return
        is_new = not os.path.exists(root)
        os.makedirs(folder.path(PRIVATE), exist_ok=True)
        try:
            lock = FileLock(folder.path(_LOCK), blocking=False).acquire()
        except Timeout:
            raise FolderBusy(f"another sihd is writing to {root}: try again when it has finished") from None
        with lock:
            try:
                yield Ledger(root)._swapped()
            finally:
                with suppress(OSError):
                    if not folder.exists(MANIFEST):
                        folder.inside(PRIVATE).clear()
                        for table in filter(folder.exists, SCHEMAS):
                            os.rmdir(folder.path(table))
                        if is_new:
                            os.rmdir(folder.root)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """For changing the files of closed windows, which `sihd compact` may otherwise be joining."""
        if self._has_turn:
            yield
            return
        with turn(self.folder):
            self._has_turn = True
            try:
                finish_switch(self.folder)
                yield
            finally:
                self._has_turn = False

    @contextmanager
    def draft(self) -> Iterator[Ledger]:
        """Where a run writes: here, or aside if there is output to keep. If it fails, what it wrote is removed."""
        aside = self.folder.inside(NEXT)
        aside.clear()  # what killed runs left
        draft = Ledger(aside.path(uuid.uuid4().hex)) if self.job else self
        try:
            yield draft
        except BaseException:
            with suppress(OSError):
                # If the manifest has changed, the files are another writer's.
                if draft is self and self.folder.read_if_any(MANIFEST) == self._seen:
                    self._discard()
            raise
        finally:
            if draft is not self:
                with suppress(OSError):
                    Ledger(self.folder.root)._swapped()  # if that was interrupted
                    draft.folder.clear()

    def _discard(self) -> None:
        with self.turn():
            written = [*table_files(self.folder), *self.folder.list(STATE), *self.folder.list(SCRATCH)]
            # On an object store the manifest stays, to own what a cluster's workers may still write.
            self.folder.delete([*written, MANIFEST] if self._seen and self.folder.is_local else written)

    def replace_with(self, draft: Ledger) -> None:
        """From this commit on the draft is the folder's output, even if the job dies before it is in place."""
        self.replacement = draft.folder.root.removeprefix(self.folder.path(""))
        self.commit()
        self._swapped()

    def _swapped(self) -> Ledger:
        if self.replacement:
            folder, new = self.folder, Ledger.existing(self.folder.path(self.replacement))
            folder.copy_from(new.folder, sorted(new._needed()))
            folder.delete(filter(folder.exists, [PAGE]))
            with self.turn():
                swap_tables(folder, new.folder)
            self.job, self.options, self.spans, self.replacement = new.job, new.options, new.spans, None
            self.commit()
            self.collect_garbage()
            folder.inside(NEXT).clear()
        return self

    @property
    def is_unfinished(self) -> bool:
        """Whether a run or a backfill is under way here, or was stopped. A stream has no end to reach."""
        is_stale = any(after.basis != before.digest for before, after in pairwise(self.spans))
        return self.job in ("run", "backfill") and (is_stale or any(span.digest is None for span in self.spans))

    @property
    def settings(self) -> Settings:
        return Settings.of(**self.options)

    def continued_with(self, settings: Settings) -> Settings:
        """A folder whose windows follow no zone keeps them, although the command that made it does not say so."""
        return replace(settings, window_zone=FROM_EPOCH) if self.options.get("window_zone") == FROM_EPOCH else settings

    def check_job(self, job: str, advice: str = "") -> None:
        if self.job not in (None, job):
            held = f"{self.folder.root} holds the output of a {self.job}"
            raise UsageError(f"{held}, which a {job} would replace: choose another --output{advice}")

    def check_settings(self, settings: Settings) -> None:
        """Work that continues a folder must be done the same way."""
        if self.job is None:
            return
        old, new = self.settings.options(), settings.options()
        changed = [
            f"--{name} was {old[name]}, now {new[name]}"
            for name in new
            if old[name] != new[name] and name not in ("allowed_lateness", "sensitivity", "usual_after")
        ]
        if changed:
            raise UsageError(
                f"the settings differ from those that {self.folder.root} was made with: {'; '.join(changed)}\n"
                "Use the same ones, or a new output folder."
            )

    def begin(self, job: str, settings: Settings, spans: list[Span], *, afresh: bool = False) -> None:
        """Record what is about to be done. With `afresh`, the folder's earlier output goes."""
        self.job, self.options, self.spans = job, settings.options(), spans
        self.commit()
        if afresh:
            with self.turn():
                self.folder.delete([*table_files(self.folder), *filter(self.folder.exists, [PAGE])])
        self.upgrade_tables()

    def upgrade_tables(self) -> None:
        """Make the tables that the folder lacks, and give the files of an earlier release new columns, as nulls."""
        for table, schema in SCHEMAS.items():
            if self.folder.exists(marker := f"{table}/{EMPTY}.parquet"):
                known = self.folder.read_schema(marker)
                if new := [column for column in schema if column.name not in known.names]:
                    self._conform_all(table, pa.schema([*known, *new]))
            elif table not in EXTRAS or table in self.settings.emit:
                self.folder.write_table(marker, schema.empty_table())

    def table(self, name: str) -> pa.Table:
        return pa.concat_tables(self.folder.read_table(file) for file in self.folder.list(name) if window_of(file))

    def pieces(self, table: str, span: Span) -> Pieces:
        """Those of the span's windows."""
        name = self.settings.windows.name
        first, stop = "0" if span.start is None else name(span.start), "A" if span.end is None else name(span.end)
        return Pieces(self.folder, table, first, stop)

    def last_window(self, table: str, span: Span) -> list[pa.Table] | None:
        """A table's pieces for the span's last window, if it has one."""
        if not (names := self.pieces("assignments", span).names):
            return None
        pieces = Pieces.of_window(self.folder, table, last_window_of(names[-1]))
        return list(pieces.tables(pieces.names))

    def checkpoint(self, span: Span | None) -> Checkpoint:
        return unpack(self.folder.read(span.checkpoint)) if span and span.checkpoint else Checkpoint()

    def latest(self) -> Checkpoint:
        """The state after all of the folder's windows."""
        if self.job == DATAFLOW_STREAM:
            raise SihdError(f"the clusters of {self.folder.root} are in Dataflow's state: use a backfill's folder")
        if self.job == KAFKA_STREAM:
            raise SihdError(f"the clusters of {self.folder.root} are in Flink's state: go on from it with --savepoint")
        if not self.spans or any(span.digest is None and span is not self.spans[-1] for span in self.spans):
            raise SihdError(f"{self.folder.root} has unfinished work: run its last command again first")
        return self.checkpoint(self.spans[-1])

    def record(self, span: Span, checkpoint: Checkpoint, receipt: Receipt, grace: float = 0) -> None:
        """Commit a slice: what it wrote, and the state after it. The state before stays `grace` seconds for readers."""
        for table in ("imputed", "clusters", "intervals", "diagnostics"):
            self._align(table, [name for name in receipt.files if name.startswith(f"{table}/")])
        total = Receipt.total([Receipt(span.counts, tuple(span.notes)), receipt])
        span.counts, span.notes = total.counts, list(total.notes)
        superseded = self._needed()
        span.checkpoint = f"{STATE}/{uuid.uuid4().hex}.checkpoint"
        self._checkpoint_files[span.checkpoint] = checkpoint.files()
        self.folder.write(span.checkpoint, pack(checkpoint))
        self.folder.sync([*receipt.files, span.checkpoint])
        self.commit()
        self._superseded.append((time.monotonic(), superseded - self._needed()))
        while self._superseded and self._superseded[0][0] + grace <= time.monotonic():
            self.folder.delete(self._superseded.popleft()[1])

    def commit(self) -> None:
        if self.folder.read_if_any(MANIFEST) != self._seen:
            raise FolderBusy(f"another sihd has written to {self.folder.root} meanwhile: run one at a time")
        manifest = {"format": FORMAT, "job": self.job, "options": self.options, "spans": list(map(vars, self.spans))}
        manifest |= {"replacement": self.replacement} if self.replacement else {}
        data = json.dumps(manifest).encode()  # an indent would make this ten times as slow, at every commit
        self.folder.write(MANIFEST, data, durable=True)
        self._seen = data

    def collect_garbage(self) -> None:
        """Remove what killed jobs left behind. Call it only while no slice is under way."""
        self.folder.delete([*(set(self.folder.list(STATE)) - self._needed()), *self.folder.list(SCRATCH)])

    def _needed(self) -> set[str]:
        """The spans' checkpoints, and the files of their states."""
        known = self._checkpoint_files
        self._checkpoint_files = {
            span.checkpoint: known.get(span.checkpoint) or self.checkpoint(span).files()
            for span in self.spans
            if span.checkpoint
        }
        return set(self._checkpoint_files).union(*self._checkpoint_files.values())

    def _align(self, table: str, new: list[str]) -> None:
        """Give every file of a table all its columns and widest types, since readers take the schema from one file."""
        if not new:
            return
        known = self.folder.read_schema(f"{table}/{EMPTY}.parquet")
        schemas = {name: self.folder.read_schema(name) for name in new}
        schema = widest([known, *schemas.values()])
        if schema == known:
            self._conform([name for name in new if schemas[name] != schema], schema)
        else:
            self._conform_all(table, schema)

    def _conform_all(self, table: str, schema: pa.Schema) -> None:
        with self.turn():
            self._conform(self.folder.list(table), schema)

    def _conform(self, files: list[str], schema: pa.Schema) -> None:
        """The empty file goes last, since its schema says that the work is done."""
        for name in sorted(filter(window_of, files), key=lambda name: window_of(name) == EMPTY):
            if self.folder.read_schema(name) == schema:
                continue
            if is_joined(name):
                FileGroup(self.folder, [name]).conform(schema)
            else:
                self.folder.write(name, parquet_bytes(conformed(self.folder.read_table(name), schema)), durable=True)
