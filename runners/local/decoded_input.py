"""Reading a task's files on one machine, before anything is written."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from ...transforms.io.folder import write_rejects
from ...transforms.io.receipt import Receipt
from ...transforms.rows.block import Block, Rejects
from ...transforms.rows.windows import Part
from ...transforms.state.codec import pack, unpack
from ..engine import BatchTask, no_usable_row
from .spool import Spool

SLICE_MB = 96
_CHECKED_IDS = 20_000_000  # eight bytes each


class DecodedInput:
    def __init__(self, task: BatchTask, on_read: Callable[[int], object]) -> None:
        self.task, self.settings = task, task.reader.settings
        self.spool = Spool(self.settings.windows)
        self.rows, self._counts = 0, Counter[str]()
        self._rejects = tempfile.TemporaryFile(prefix="sihd-")  # noqa: SIM115
        self._reject_sizes: list[int] = []
        self._id_hashes: list[np.ndarray] = []
        example = None
        for file in task.files:
            for decoded in task.reader(file, self._counts):
                self.rows += len(decoded)
                on_read(len(decoded))
                if isinstance(decoded, Block):
                    self._keep(decoded)
                else:
                    example = example or decoded
                    self._reject_sizes.append(self._rejects.write(pack(decoded)))
        if not self.spool.entries and not task.may_be_empty:
            raise no_usable_row(task, example)

    def slices(self, budget: int) -> Iterator[tuple[int | None, Iterator[Part], Receipt]]:
        """Each slice's end, its rows, and the receipt for having read them. Writes the slice's rejects."""
        ranges = self.spool.slices(budget) or [range(0)]
        since = None
        for windows in ranges:
            until = None if windows is ranges[-1] else windows.stop
            receipts = [write_rejects(self.task.folder, self.settings.windows, r) for r in self._rejected(since, until)]
            rows = self.spool.rows(windows) + sum(receipt.counts["rejected"] for receipt in receipts)
            first = Receipt(dict(+self._counts), self._notes()) if since is None else Receipt()
            yield until, self.spool.parts(windows), Receipt.total([first, Receipt({"rows_in": rows}), *receipts])
            since = until

    def _keep(self, block: Block) -> None:
        self.spool.add(block)
        layout = self.settings.layout
        keeps_ids = not (layout.long_form or self.settings.join_sources or self.settings.resample)
        if layout.id_column and keeps_ids and self.rows <= _CHECKED_IDS:
            self._id_hashes.append(np.fromiter(map(hash, block.keys["id"].to_pylist()), np.int64, len(block)))

    def _notes(self) -> tuple[str, ...]:
        hashes = np.sort(np.concatenate([np.empty(0, np.int64), *self._id_hashes]))
        repeats = np.count_nonzero(hashes[1:] == hashes[:-1])
        note = f"duplicate ids: {repeats:,} rows have the {self.settings.layout.id_column} of another row"
        return (note,) if repeats else ()

    def _rejected(self, since: int | None, until: int | None) -> Iterator[Rejects]:
        """Those of a range of windows. The ones that have no window go with the first slice."""
        windows = self.settings.windows
        if windows.by_count and since is not None:
            return
        self._rejects.seek(0)
        for size in self._reject_sizes:
            table = unpack(self._rejects.read(size)).table
            if not windows.by_count:
                dated = table["time"].is_valid().to_numpy()
                index = windows.grid.number(table["time"].cast(pa.int64()).fill_null(0).to_numpy())
                inside = (since is None or index >= since) & (until is None or index < until)
                table = table.filter(np.where(dated, inside, since is None))
            if len(table):
                yield Rejects(table)
