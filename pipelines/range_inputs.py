"""The input of a backfill's ranges. Many ranges share one --input, which must not be gone through for each."""

from __future__ import annotations

import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import IO

import numpy as np
import pyarrow as pa

from ..runners.engine import Reader
from ..transforms.io.chunking import grouped
from ..transforms.io.folder import Folder
from ..transforms.io.readers.files import InputFile
from ..transforms.rows.block import Block, Rejects
from ..transforms.settings.job import Settings
from ..transforms.state.codec import pack, unpack
from .job import fingerprint, input_files
from .ledger import Span

_KEPT_BYTES = 1 << 30  # of decoded rows, in a temporary file
_Kept = list[Callable[[], Block | Rejects]]


class RangeInputs:
    def __init__(self, settings: Settings, output: Folder) -> None:
        self.settings = settings
        self._listed = cache(lambda pattern: input_files(pattern, output, settings.layout))
        self.fingerprint = cache(lambda pattern: fingerprint(self._listed(pattern)))
        self._sharing: dict[str, list[Span]] = {}  # by pattern, until it has been read
        self._shares: dict[tuple[int, int], dict[InputFile, _Kept | None]] = {}  # None for a file to read again

    def expect(self, spans: Iterable[Span]) -> None:
        """The ranges that are about to be read, in order."""
        self._sharing = grouped(spans, lambda span: span.input)

    def files(self, span: Span) -> list[InputFile]:
        """At least those that have a record for the range."""
        listed = self._listed(span.input)
        if len(spans := self._sharing.pop(span.input, [])) > 1:
            self._share_out(listed, [other.bounds for other in spans])
        return list(self._shares.get(span.bounds, listed)) or listed[:1]

    def reader(self, span: Span) -> Reader:
        """Of the whole range, for its `files`."""
        start, end = map(self.settings.windows.grid.start, span.bounds)
        return _KeptReader(self.settings, start, end, kept=self._shares.get(span.bounds, {}))

    def _share_out(self, files: list[InputFile], ranges: list[tuple[int, int]]) -> None:
        """Read each file once, to see which ranges it reaches, and keep their records while there is room."""
        edges = np.array([self.settings.windows.grid.start(window) for bounds in ranges for window in bounds])
        reader = Reader(self.settings, int(edges[0]), int(edges[-1]))
        self._shares |= {bounds: {} for bounds in ranges}
        for file in files:
            deletes, own = Counter[str](), defaultdict[int, _Kept](list)
            for decoded in reader(file, deletes):
                for place, share in _by_range(decoded, edges):
                    own[place] += [self._keep(share)] if self._has_room() else []
            is_kept = self._has_room() and not deletes.total()  # only reading counts those, for any range
            for place in range(len(ranges)) if deletes.total() else own:
                self._shares[ranges[place]][file] = own[place] if is_kept else None

    @cached_property
    def _spool(self) -> IO[bytes]:
        return tempfile.TemporaryFile(prefix="sihd-")

    def _has_room(self) -> bool:
        return self._spool.seek(0, os.SEEK_END) < _KEPT_BYTES

    def _keep(self, decoded: Block | Rejects) -> Callable[[], Block | Rejects]:
        return partial(self._load, self._spool.seek(0, os.SEEK_END), self._spool.write(pack(decoded)))

    def _load(self, offset: int, size: int) -> Block | Rejects:
        self._spool.seek(offset)
        return unpack(self._spool.read(size))


@dataclass(frozen=True)
class _KeptReader(Reader):
    kept: Mapping[InputFile, _Kept | None] = field(default_factory=dict, compare=False)

    def __call__(self, file: InputFile, counts: Counter[str] | None = None) -> Iterator[Block | Rejects]:
        kept = self.kept.get(file)
        return super().__call__(file, counts) if kept is None else (load() for load in kept)

    def __reduce__(self) -> tuple[type[Reader], tuple[Settings, int | None, int | None]]:
        """A cluster's workers read the files themselves."""
        return Reader, (self.settings, self.start, self.end)


def _by_range(decoded: Block | Rejects, edges: np.ndarray) -> Iterator[tuple[int, Block | Rejects]]:
    """`edges` has the start and the end of each range. A record with no time goes to them all."""
    if isinstance(decoded, Block):
        times, undated = decoded.times, np.zeros(len(decoded), bool)
    else:
        column = decoded.table["time"]
        times, undated = column.cast(pa.int64()).fill_null(0).to_numpy(), column.is_null().to_numpy()
    passed = edges.searchsorted(times, "right")  # odd inside a range
    for place in range(len(edges) // 2) if undated.any() else np.unique(passed[passed % 2 == 1] // 2).tolist():
        rows = np.flatnonzero((passed == 2 * place + 1) | undated)
        yield place, decoded.take(rows) if isinstance(decoded, Block) else Rejects(decoded.table.take(rows))
