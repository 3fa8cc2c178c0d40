"""What a job asks of an engine: to cluster a range of some files, from saved state to saved state."""

from __future__ import annotations

import uuid
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field

from ..common.errors import SihdError
from ..transforms.io.folder import SCRATCH, Folder
from ..transforms.io.readers.files import InputFile, read_file
from ..transforms.io.receipt import Receipt
from ..transforms.rows.block import Block, Rejects
from ..transforms.rows.grid import moment
from ..transforms.settings.job import Settings
from ..transforms.stages.options import GraphOptions
from ..transforms.state.checkpoint import Checkpoint


@dataclass(frozen=True)
class Reader:
    """Reads the rows of a half-open range of time, in microseconds."""

    settings: Settings
    start: int | None = None
    end: int | None = None
    resumed: bool = False  # if so, the records that have no time are already in `rejected`

    def __call__(self, file: InputFile, counts: Counter[str] | None = None) -> Iterator[Block | Rejects]:
        layout, exact, counts = self.settings.layout, self.settings.exact, None if self.resumed else counts
        for decoded in read_file(file, layout, exact=exact, start=self.start, end=self.end, counts=counts):
            if self.resumed and isinstance(decoded, Rejects):
                decoded = Rejects(decoded.table.filter(decoded.table["time"].is_valid()))
            if len(decoded):
                yield decoded

    def counted(self, file: InputFile) -> Iterator[Block | Rejects | Receipt]:
        """Rows are counted as they come in, apart from how they go out, so that a loss would show."""
        counts = Counter[str]()
        for decoded in self(file, counts):
            yield decoded
            yield Receipt({"rows_in": len(decoded)})
        if counts.total():
            yield Receipt(dict(counts))

    def graph_options(self, **choices: int) -> GraphOptions:
        layout = self.settings.layout
        return GraphOptions(False, bool(layout.time_column), "reject" if layout.id_column else "keep", **choices)


@dataclass(frozen=True)
class BatchTask:
    reader: Reader
    files: list[InputFile]
    folder: Folder
    checkpoint: Checkpoint
    may_be_empty: bool = False
    receipt_file: str = field(default_factory=lambda: f"{SCRATCH}/{uuid.uuid4().hex}.receipt")  # of a job on a cluster


@dataclass(frozen=True)
class Slice:
    """Finished windows, ready to be committed."""

    until: int | None  # the first window that is not done, or None when all are
    receipt: Receipt


@dataclass(frozen=True)
class Work:
    """Nothing is written until `slices` is iterated."""

    slices: Generator[Slice]
    rows: int | None = None  # records in the range, where the engine knows that beforehand


Engine = Callable[[BatchTask], Work]


def check_readable(task: BatchTask) -> None:
    """Read as far as the first usable row, so that a wrong call fails here and not on a cluster."""
    rejects = None
    for file in task.files:
        for decoded in task.reader(file):
            if isinstance(decoded, Block):
                return
            rejects = rejects or decoded
    if not task.may_be_empty:
        raise no_usable_row(task, rejects)


def no_usable_row(task: BatchTask, rejects: Rejects | None = None) -> SihdError:
    files, start, end = task.files, task.reader.start, task.reader.end
    message = f"no usable row in {files[0].path}" + (f" and {len(files) - 1} more files" if len(files) > 1 else "")
    if start is not None and end is not None:
        zone = task.reader.settings.windows.grid.zone
        message += f" from {moment(start, zone).isoformat()} to {moment(end, zone).isoformat()}"
    if rejects is not None:
        message += ": {origin} was refused: {reason}".format(**rejects.table[:1].to_pylist()[0])
    return SihdError(message)
