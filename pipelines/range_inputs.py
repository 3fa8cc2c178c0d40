"""The input of a backfill's ranges. Many ranges share one --input, which must not be gone through for each."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache

import numpy as np
import pyarrow as pa

from ..runners.engine import Reader
from ..transforms.io.chunking import grouped
from ..transforms.io.folder import Folder
from ..transforms.io.readers.files import InputFile
from ..transforms.rows.block import Block, Rejects
from ..transforms.settings.job import Settings
from .job import fingerprint, input_files
from .ledger import Span


class RangeInputs:
    def __init__(self, settings: Settings, output: Folder) -> None:
        self.settings = settings
        self._listed = cache(lambda pattern: input_files(pattern, output, settings.layout))
        self.fingerprint = cache(lambda pattern: fingerprint(self._listed(pattern)))
        self._sharing: dict[str, list[Span]] = {}  # by pattern, until it has been read
        self._files: dict[tuple[int, int], list[InputFile]] = {}

    def expect(self, spans: Iterable[Span]) -> None:
        """The ranges that are about to be read, in order."""
        self._sharing = grouped(spans, lambda span: span.input)

    def files(self, span: Span) -> list[InputFile]:
        """At least those that have a record for the range."""
        listed = self._listed(span.input)
        if len(spans := self._sharing.pop(span.input, [])) > 1 and len(listed) > 1:
            self._share_out(listed, [other.bounds for other in spans])
        return self._files.get(span.bounds, listed)

    def _share_out(self, files: list[InputFile], ranges: list[tuple[int, int]]) -> None:
        """Read each file once, to see which ranges it reaches."""
        start = self.settings.windows.grid.start
        starts = np.array([start(first) for first, _ in ranges])
        reader, own = Reader(self.settings, start(ranges[0][0]), start(ranges[-1][1])), defaultdict(list)
        for file in files:
            deletes, reached, has_undated = Counter[str](), set[int](), False
            for decoded in reader(file, deletes):
                times = decoded.times if isinstance(decoded, Block) else _known_times(decoded)
                has_undated |= len(times) < len(decoded)
                reached.update(np.unique(starts.searchsorted(times, "right") - 1).tolist())
            for place in range(len(ranges)) if has_undated or deletes.total() else reached:  # every range counts those
                own[place].append(file)
        self._files |= {bounds: own[place] or files[:1] for place, bounds in enumerate(ranges)}


def _known_times(rejects: Rejects) -> np.ndarray:
    return rejects.table["time"].drop_null().cast(pa.int64()).to_numpy()
