"""Saved state: where the stages' states are kept between runs."""

from __future__ import annotations

import uuid
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

from ...algorithms.base import Record, stable_hash
from ...common.errors import SihdError
from ..io.folder import PRIVATE, Folder
from ..io.receipt import Receipt, StateLocation
from .codec import pack, unpack

STATE = f"{PRIVATE}/state"
_SEGMENT_BYTES = 32 << 20


class Windowed(Protocol):
    @property
    def window(self) -> int: ...


def kept_until(window: int, expiry: int) -> int:
    """The last window for which a source's state is kept, if it sends nothing after `window`."""
    return window + expiry


@dataclass(frozen=True)
class StateToSave(Record):
    """A state on its way out of a job. The merge stage's has no source."""

    source: str | None
    state: Windowed


@dataclass(frozen=True)
class StateRef(Record):
    """A state on its way into a job. It is read only when its key closes a window."""

    source: str | None
    root: str
    place: StateLocation

    def load(self) -> Any:  # the state of whichever stage saved it
        folder = Folder(self.root)
        with folder.open(self.place.file) as file:
            file.seek(self.place.offset)
            data = file.read(self.place.length)
        if zlib.crc32(data) != self.place.checksum:
            raise SihdError(f"{folder.path(self.place.file)} is damaged: restore it, or start a new output folder")
        return unpack(data)


@dataclass(frozen=True)
class Checkpoint(Record):
    """Every state as it stood between two windows."""

    sources: dict[str, StateLocation] = field(default_factory=dict)
    stream: StateLocation | None = None

    def after(self, receipt: Receipt, expiry: int) -> Checkpoint:
        places = self.sources | receipt.sources
        latest = max((place.window for place in places.values()), default=0)
        sources = {
            source: place for source, place in sorted(places.items()) if kept_until(place.window, expiry) > latest
        }
        return Checkpoint(sources, receipt.stream or self.stream)

    def stored(self, root: str, sources: Iterable[str] | None = None) -> list[StateRef]:
        """The merge stage's state, and that of the given sources or of all."""
        wanted = self.sources.keys() if sources is None else sorted(self.sources.keys() & set(sources))
        stream = [StateRef(None, root, self.stream)] if self.stream else []
        return [*stream, *(StateRef(source, root, self.sources[source]) for source in wanted)]

    def files(self) -> set[str]:
        return {stored.place.file for stored in self.stored("")}

    def digest(self) -> int:
        """The same for the same states, wherever they lie."""
        return stable_hash(*((stored.source, stored.place.checksum) for stored in self.stored("")))


class StateWriter:
    """Many states share a file, since there may be very many sources."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._begin()

    def add(self, saved: StateToSave) -> list[Receipt]:
        data = pack(saved.state)
        self.chunks.append(data)
        self.places[saved.source] = StateLocation(self.name, self.size, len(data), zlib.crc32(data), saved.state.window)
        self.size += len(data)
        return self.flush() if self.size >= _SEGMENT_BYTES else []

    def flush(self) -> list[Receipt]:
        if not self.chunks:
            return []
        self.folder.write(self.name, b"".join(self.chunks))
        sources = {source: place for source, place in self.places.items() if source is not None}
        receipt = Receipt(files=(self.name,), sources=sources, stream=self.places.get(None))
        self._begin()
        return [receipt]

    def _begin(self) -> None:
        self.name, self.size = f"{STATE}/{uuid.uuid4().hex}.states", 0
        self.chunks: list[bytes] = []
        self.places: dict[str | None, StateLocation] = {}
