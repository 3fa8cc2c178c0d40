"""Messages into rows, and the reasons for which a stream refuses rows that a file would not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record
from ..reading.batch import rejects as as_rejects
from ..reading.messages import Message, decode_messages
from ..reading.times import NO_TIME
from ..stages.block import Block, Rejects
from ..stages.rejects import reject
from ..stages.settings import Settings
from ..stages.source import Repeats
from .frontier import DAY, Sighting, sight

FUTURE = "early: dated more than a day after it was published"
STRAY = "early: dated far ahead of the rest of the stream"

# With no id column, a row's id comes from its message's, so only a redelivery repeats it.
REPEATS: Repeats = "drop"


@dataclass(frozen=True)
class Arrivals(Record):
    blocks: list[Block]
    rejects: list[Rejects]
    sighting: Sighting | None  # None when there is no usable row

    @property
    def rows(self) -> int:
        return sum(map(len, (*self.blocks, *self.rejects)))


def receive(messages: Sequence[Message], settings: Settings, step: int | None = None) -> Arrivals:
    """Each record of the messages, once. They are in the order of publication. `step` is the frontier's."""
    origins, published = [message.origin for message in messages], [message.time for message in messages]
    blocks, rejects = [], []
    for decoded in _decoded(messages, settings):
        if isinstance(decoded, Rejects):
            rejects.append(decoded)
            continue
        if decoded.times.max(initial=0) > min(published) + DAY:
            future = decoded.times > _published(decoded.keys, dict(zip(origins, published, strict=True))) + DAY
            decoded, refused = refuse(decoded, future, FUTURE)
            rejects += refused
        if len(decoded):
            blocks.append(decoded)
    return Arrivals(blocks, rejects, sight(blocks, origins, published, step or settings.windows.tick))


def refuse(block: Block, rows: np.ndarray, reason: str) -> tuple[Block, list[Rejects]]:
    """The block without the rows of a mask, and those rows as rejects."""
    if not rows.any():
        return block, []
    return block.take(np.flatnonzero(~rows)), [reject(block.take(np.flatnonzero(rows)), reason)]


def _decoded(messages: Sequence[Message], settings: Settings) -> list[Block | Rejects]:
    """A broker delivers again whatever raises, so no message may."""
    try:
        return list(decode_messages(messages, settings.layout, exact=settings.exact))
    except MemoryError:
        raise
    except Exception as error:
        if len(messages) > 1:
            half = len(messages) // 2
            return _decoded(messages[:half], settings) + _decoded(messages[half:], settings)
        record, origin = messages[0].data.decode(errors="backslashreplace"), pa.array([messages[0].origin])
        return [as_rejects([record], origin, [f"unreadable: {error}"], np.array([NO_TIME]))]


def _published(keys: pa.Table, by_origin: dict[str, int]) -> np.ndarray:
    return np.array([by_origin[origin] for origin in keys["origin"].to_pylist()])
