"""An output folder as it stood at one moment, read a few windows at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import groupby

import pyarrow as pa

from ...transforms.io.folder import UNDATED, Folder, last_window_of
from ...transforms.io.joined import Pieces


class Snapshot:
    """A job writes a window's assignments last, so the windows that have them are whole. Later ones are left out."""

    def __init__(self, folder: Folder, last: int | None = None) -> None:
        self._pieces = cache(partial(Pieces, folder))
        windows = sorted(set(map(last_window_of, self._pieces("assignments").names)) - {UNDATED})
        self.windows = windows[-last:] if last else windows
        self.skipped = len(windows) - len(self.windows)

    def tables(self, table: str, columns: Sequence[str] | None = None) -> Iterator[tuple[int, pa.Table]]:
        """Each window's place in `windows`, and its table if it has one."""
        place, pieces = {window: index for index, window in enumerate(self.windows)}, self._pieces(table)
        found = pieces.read([name for name in pieces.names if last_window_of(name) in place], columns)
        for window, parts in groupby(found, lambda piece: last_window_of(piece[0])):
            if len(whole := pa.concat_tables(part for _, part in parts)):
                yield place[window], whole

    def window(self, table: str, place: int, columns: Sequence[str]) -> pa.Table | None:
        """None if a job has removed it meanwhile."""
        pieces, window = self._pieces(table), self.windows[place]
        parts = list(pieces.tables(pieces.between(window, f"{window}~"), columns))
        return pa.concat_tables(parts) if parts else None

    def last_number(self) -> int:
        """The number of the last window, or 0 if that is gone."""
        table = self.window("assignments", -1, ["window"])
        return table["window"][0].as_py() if table else 0

    def rejected(self) -> Iterator[pa.Table]:
        """Rejects may belong to a window that has no other rows, or to none."""
        pieces = self._pieces("rejected")
        names = pieces.between(self.windows[0] if self.skipped else "", "~")
        return filter(len, pieces.tables(names, ("record", "origin", "reason")))
