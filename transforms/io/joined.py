"""Reading a table by window, whether or not `sihd compact` has joined the files that a job wrote.

A *piece* is the rows of one such file, and keeps that file's name. A joined file lists its pieces in its footer.
"""

from __future__ import annotations

import json
from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import accumulate, chain, groupby, takewhile
from operator import itemgetter

import pyarrow as pa
import pyarrow.parquet as pq

from ...common.errors import SihdError
from .chunking import chunks
from .folder import EMPTY, Folder, is_joined, last_window_of, window_of

_INDEX = b"sihd.pieces"
_BATCH_ROWS, _BATCH_BYTES = 1 << 14, 8 << 20
_AT_ONCE = 16  # files of single windows that are read ahead


def indexed(schema: pa.Schema, rows: Mapping[str, int]) -> pa.Schema:
    """The schema of a file that holds these pieces, in this order."""
    return schema.with_metadata({_INDEX: json.dumps(rows, separators=(",", ":"))})


def pieces_in(file: str, metadata: pq.FileMetaData) -> dict[str, int]:
    """The rows of each. A file that has just been replaced by others has no piece, and not even its own."""
    index = (metadata.metadata or {}).get(_INDEX)
    return {file: metadata.num_rows} if index is None else json.loads(index)


def parts_of(
    folder: Folder, file: str, wanted: Sequence[str], columns: Sequence[str] | None = None
) -> Generator[tuple[str, pa.Table]]:
    """The wanted pieces, up to the first that the file lacks. Each comes as one or more tables of bounded size."""
    with _opened(folder, file) as parquet:
        metadata = parquet.metadata
        rows = pieces_in(file, metadata)
        starts = dict(zip(rows, accumulate(rows.values(), initial=0), strict=False))
        wanted = list(takewhile(rows.__contains__, wanted))
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        edges = list(accumulate((group.num_rows for group in groups), initial=0))
        first = bisect_right(edges, starts[wanted[0]]) - 1 if wanted else 0
        row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
        size = max(1, min(_BATCH_ROWS, _BATCH_BYTES // (row_bytes + 1)))
        batches = (
            batch
            for group in range(first, len(groups))
            for batch in parquet.iter_batches(size, [group], columns, use_threads=False)
        )
        place, held = edges[first], pa.table({})  # `held` starts at row `place`
        for name in wanted:
            start, stop = starts[name], starts[name] + rows[name]
            if start == stop:
                yield name, parquet.read_row_groups([], columns, use_threads=False).replace_schema_metadata()
            while start < stop:
                while place + len(held) <= start:
                    place, held = place + len(held), pa.Table.from_batches([next(batches)]).replace_schema_metadata()
                yield name, (chunk := held.slice(start - place, stop - start))
                start += len(chunk)


@contextmanager
def _opened(folder: Folder, file: str) -> Iterator[pq.ParquetFile]:
    try:
        with folder.open(file) as source:
            yield pq.ParquetFile(source, buffer_size=1 << 16, pre_buffer=False)
    except pa.ArrowInvalid as error:
        raise SihdError(f"cannot read {folder.path(file)}: {error}") from None


def contents(folder: Folder, file: str) -> tuple[dict[str, int], pa.Schema]:
    """A file's pieces with their rows, and its columns."""
    with _opened(folder, file) as parquet:
        return pieces_in(file, parquet.metadata), parquet.schema_arrow.remove_metadata()


class Pieces:
    """Those of a table's windows from `first` up to `stop`. It follows them if they are joined or split meanwhile."""

    def __init__(self, folder: Folder, table: str, first: str = "", stop: str = "~") -> None:
        self.folder, self.table, self.first, self.stop = folder, table, first, stop
        self._locate()
        self.names = sorted(self._files, key=in_order)

    @staticmethod
    def of_window(folder: Folder, table: str, window: str) -> Pieces:
        return Pieces(folder, table, window, f"{window}~")

    def between(self, first: str, stop: str) -> list[str]:
        start, end = (bisect_left(self.names, (window, ""), key=in_order) for window in (first, stop))
        return self.names[start:end]

    def rows(self, names: Iterable[str]) -> int:
        known = self._rows
        return sum(known[name] if name in known else self._count(name) for name in names)

    def read(self, names: Iterable[str], columns: Sequence[str] | None = None) -> Iterator[tuple[str, pa.Table]]:
        """Give the names in order. A piece that a job has removed is left out."""
        with ThreadPoolExecutor(2 if self.folder.is_local else _AT_ONCE) as pool:
            for are_joined, run in groupby(names, self._rows.__contains__):
                if are_joined:
                    yield from self._read(run, columns)
                    continue
                for batch in chunks(run, lambda name: 1, _AT_ONCE):
                    yield from chain.from_iterable(pool.map(lambda name: [*self._read([name], columns)], batch))

    def tables(self, names: Iterable[str], columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        return (table for _, table in self.read(names, columns))

    def _read(self, names: Iterable[str], columns: Sequence[str] | None) -> Iterator[tuple[str, pa.Table]]:
        left = list(names)[::-1]
        while left:
            if (file := self._files.get(left[-1])) is None:
                left.pop()
                continue
            wanted = list(takewhile(lambda name, file=file: self._files.get(name) == file, reversed(left)))
            rest = len(left) - len(wanted)
            with self._unless_gone(file), closing(parts_of(self.folder, file, wanted, columns)) as found:
                for name, parts in groupby(found, itemgetter(0)):
                    yield name, pa.concat_tables(part for _, part in parts)
                    left.pop()
            if len(left) > rest:
                has_left = left[-1] not in self._pieces_of(file)
                self._locate()
                if has_left and self._files.get(left[-1]) == file:
                    left.pop()  # it is nowhere else

    def _count(self, name: str) -> int:
        if (rows := self._pieces_of(name).get(name)) is None:
            self._locate()
        return self._rows.get(name, 0) if rows is None else rows

    def _locate(self) -> None:
        """Look until no piece has gone since the last look, because a listing is not taken in one instant."""
        before = None
        while True:
            files = [file for file in self.folder.list(self.table) if self._reaches(file)]
            found, rows = {file: file for file in files if not is_joined(file)}, dict[str, int]()
            for file in filter(is_joined, files):
                own = {name: count for name, count in self._pieces_of(file).items() if self._reaches(name)}
                found |= dict.fromkeys(own, file)
                rows |= own
            if before is not None and before <= found.keys():
                self._files, self._rows = found, rows  # the file of each piece, and the rows of the joined ones
                return
            before = found.keys()

    def _reaches(self, file: str) -> bool:
        window = window_of(file)
        return window not in (None, EMPTY) and window < self.stop and self.first <= last_window_of(file)

    def _pieces_of(self, file: str) -> dict[str, int]:
        with self._unless_gone(file):
            return contents(self.folder, file)[0]
        return {}

    @contextmanager
    def _unless_gone(self, file: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            pass
        except OSError as error:  # an object store's errors are all alike
            if self.folder.exists(file):
                raise SihdError(f"cannot read {self.folder.path(file)}: {error}") from None


def in_order(name: str) -> tuple[str, str]:
    return window_of(name) or "", name
