"""An output folder as it stood at one moment, read a few files at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from ...common.errors import SihdError
from ...transforms.io.folder import EMPTY, UNDATED, Folder, window_of

_AT_ONCE = 16


class Snapshot:
    """A job writes a window's assignments last, so the windows that have them are whole. Later ones are left out."""

    def __init__(self, folder: Folder, last: int | None = None) -> None:
        self.folder = folder
        windows = sorted({window_of(file) or EMPTY for file in folder.list("assignments")} - {EMPTY, UNDATED})
        self.windows = windows[-last:] if last else windows
        self.skipped = len(windows) - len(self.windows)

    def tables(self, table: str, columns: Sequence[str] | None = None) -> Iterator[tuple[int, pa.Table]]:
        """Each window's place in `windows`, and its table if it has one."""
        place = {window: index for index, window in enumerate(self.windows)}
        files = [file for file in self.folder.list(table) if window_of(file) in place]
        return ((place[window_of(file) or ""], found) for file, found in self._read(files, columns))

    def last_number(self) -> int:
        """The number of the last window, or 0 if that is gone."""
        table = self.read(f"assignments/{self.windows[-1]}.parquet", ["window"])
        return table["window"][0].as_py() if table else 0

    def rejected(self) -> Iterator[pa.Table]:
        """Rejects may belong to a window that has no other rows, or to none."""
        first = self.windows[0] if self.skipped else ""
        files = [file for file in self.folder.list("rejected") if (window := window_of(file)) and window >= first]
        return (table for _, table in self._read(files, ("record", "origin", "reason")))

    def _read(self, files: list[str], columns: Sequence[str] | None) -> Iterator[tuple[str, pa.Table]]:
        with ThreadPoolExecutor(2 if self.folder.is_local else _AT_ONCE) as pool:
            for first in range(0, len(files), _AT_ONCE):
                batch = files[first : first + _AT_ONCE]
                for file, table in zip(batch, pool.map(lambda file: self.read(file, columns), batch), strict=True):
                    if table is not None and len(table):
                        yield file, table

    def read(self, file: str, columns: Sequence[str] | None = None) -> pa.Table | None:
        """None if a job has removed the file meanwhile."""
        try:
            return self.folder.read_table(file, columns)
        except (OSError, pa.ArrowInvalid) as error:
            if self.folder.exists(file):
                raise SihdError(f"cannot read {self.folder.path(file)}: {error}") from None
            return None
