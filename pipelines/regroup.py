"""Moving a table's pieces from some files into others, in bounded memory. Call it only during a turn."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping
from itertools import chain, groupby
from operator import itemgetter

import pyarrow as pa

from ..transforms.io.chunking import chunks
from ..transforms.io.folder import Folder, is_joined, last_window_of, parquet_writer, window_of
from ..transforms.io.joined import contents, in_order, indexed, parts_of
from ..transforms.io.tables import SCHEMAS, conformed, widest
from .switch import NEW, switch

_ROW_GROUP_BYTES = 32 << 20
_ARRAY_BYTES = 1024  # what an Arrow array takes besides its cells, which counts where windows are small


class FileGroup:
    """Some files of one table. A piece that a job has written again counts once, and its own file is the newer."""

    def __init__(self, folder: Folder, files: Iterable[str]) -> None:
        self.folder = folder
        self.layout: dict[str, list[str]] = {}  # each file's pieces
        self.rows: dict[str, int] = {}
        self._file_of: dict[str, str] = {}
        schemas: list[pa.Schema] = []
        for file in sorted(files, key=is_joined, reverse=True):
            rows, schema = contents(folder, file)
            self.layout[file] = list(rows)
            self.rows |= rows
            self._file_of |= dict.fromkeys(rows, file)
            schemas += [] if schema in schemas else [schema]
        self.pieces, self.schema = sorted(self.rows, key=in_order), widest(schemas)

    def split(self) -> list[str]:
        """Into the files that the job wrote. Returns their names."""
        self.regroup({piece: [piece] for piece in self.pieces})
        return self.pieces

    def conform(self, schema: pa.Schema) -> None:
        self._replace(list(self.layout), self.layout, schema)

    def regroup(self, layout: Mapping[str, list[str]]) -> list[str]:
        """Returns the files that were replaced. One that already has its pieces is left alone."""
        kept = {
            file
            for file, pieces in layout.items()
            if self.layout.get(file) == pieces and all(self._file_of[piece] == file for piece in pieces)
        }
        if old := [file for file in self.layout if file not in kept]:
            self._replace(old, {file: pieces for file, pieces in layout.items() if file not in kept}, self.schema)
        return old

    def _replace(self, old: list[str], layout: Mapping[str, list[str]], schema: pa.Schema) -> None:
        target = {piece: file for file, pieces in layout.items() for piece in pieces}
        found = chain.from_iterable(
            parts_of(self.folder, file, list(pieces)) for file, pieces in groupby(target, self._file_of.__getitem__)
        )
        written = {}
        for file, parts in groupby(found, lambda part: target[part[0]]):
            own = indexed(schema, {piece: self.rows[piece] for piece in layout[file]}) if is_joined(file) else schema
            written[file] = self._write(file, own, (conformed(part, schema) for part in map(itemgetter(1), parts)))
        if written != {file: sum(map(self.rows.__getitem__, pieces)) for file, pieces in layout.items()}:
            raise RuntimeError(f"rows went missing from {old[0]} or a file after it, so none was replaced")
        switch(self.folder, old, layout, schema)

    def _write(self, file: str, schema: pa.Schema, parts: Iterable[pa.Table]) -> int:
        rows = 0
        with self.folder.create(f"{NEW}/{file}") as sink, parquet_writer(sink, schema) as writer:
            for group in chunks(filter(len, parts), _bytes, _ROW_GROUP_BYTES):
                writer.write_table(table := pa.concat_tables(group).combine_chunks())
                rows += len(table)
        return rows


class EarlierFiles:
    """The files that a folder had before a job, listed once however many ranges the job redoes."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._tables = {table: deque(sorted(filter(window_of, folder.list(table)), key=in_order)) for table in SCHEMAS}

    def take(self, first: str, stop: str) -> set[str]:
        """Those of a range of windows, after splitting any that are joined. Ask for ranges in order."""
        taken = set()
        for files in self._tables.values():
            reached = []
            while files and (window_of(files[0]) or "") < stop:  # EMPTY and UNDATED sort last
                reached += [file] if last_window_of(file := files.popleft()) >= first else []
            pieces = {file for file in reached if not is_joined(file)}
            for file in filter(is_joined, reached):
                pieces.update(FileGroup(self.folder, [file]).split())
            if later := [piece for piece in pieces if last_window_of(piece) >= stop]:
                while files and (window_of(files[0]) or "") <= max(map(last_window_of, later)):
                    later.append(files.popleft())
                files.extendleft(sorted(set(later), key=in_order, reverse=True))
            taken.update(piece for piece in pieces if first <= last_window_of(piece) < stop)
        return taken


def _bytes(part: pa.Table) -> int:
    return part.nbytes + _ARRAY_BYTES * part.num_columns
