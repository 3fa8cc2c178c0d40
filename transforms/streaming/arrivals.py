"""Messages into rows, and the reasons for which a stream refuses rows that a file would not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..io.readers.batch import rejects as as_rejects
from ..io.readers.messages import Message, decode_messages
from ..io.readers.times import NO_TIME
from ..rows.block import Block, Rejects
from ..rows.grid import DAY, Grid
from ..settings.job import Settings
from ..stages.options import Repeats
from .lateness import refuse, refuse_late
from .time_summary import TimeSummary, summarise_times

FUTURE = "early: dated more than a day after it was published"
FAR_AHEAD = "early: dated far ahead of the rest of the stream"
ENOUGH_RECORDS = 100  # fewer bad records do not show that the flags are wrong

# With no id column, a row's id comes from its message's, so only a redelivery repeats it.
REPEATS: Repeats = "drop"


@dataclass(frozen=True)
class Arrivals:
    blocks: list[Block]
    rejects: list[Rejects]
    times: TimeSummary | None  # None when there is no usable row
    deletes: int  # change events and tombstones, which are no rows

    @property
    def rows(self) -> int:
        return sum(map(len, (*self.blocks, *self.rejects)))


def receive(
    messages: Sequence[Message], settings: Settings, first_open: int | None = None, grid: Grid | None = None
) -> Arrivals:
    """Each record of the messages, once. `grid` is the watermark's, if that is not the windows'."""
    published, grid = {message.origin: message.time for message in messages}, grid or settings.windows.grid
    dated, blocks, rejects, counts = [], [], [], Counter[str]()
    for decoded in _decoded(messages, settings, counts):
        if isinstance(decoded, Rejects):
            rejects.append(decoded)
            continue
        if decoded.times.max(initial=0) > min(published.values()) + DAY:
            when = np.array([published[origin] for origin in decoded.keys["origin"].to_pylist()])
            decoded, future = refuse(decoded, decoded.times > when + DAY, FUTURE)
            rejects += future
        dated.append(decoded)  # a late row still shows its source's time
        block, late = refuse_late(decoded, grid.number(decoded.times), first_open)
        blocks += [block] if len(block) else []
        rejects += late
    return Arrivals(blocks, rejects, summarise_times(dated, published, grid, settings.lateness), counts["deletes"])


def unusable(messages: Sequence[Message], settings: Settings, address: str) -> str | None:
    """Why these messages show that a flag is wrong, if they do."""
    arrivals = receive(messages, settings)
    if arrivals.blocks or arrivals.rows < ENOUGH_RECORDS:
        return None
    return f"no usable row in {arrivals.rows:,} records of {address}: {arrivals.rejects[0].table['reason'][0]}"


def _decoded(messages: Sequence[Message], settings: Settings, counts: Counter[str]) -> list[Block | Rejects]:
    """A broker delivers again whatever raises, so no message may."""
    try:
        decoded = list(decode_messages(messages, settings.layout, exact=settings.exact, counts=(own := Counter[str]())))
        counts.update(own)
        return decoded
    except Exception as error:
        if len(messages) > 1:
            half = len(messages) // 2
            return _decoded(messages[:half], settings, counts) + _decoded(messages[half:], settings, counts)
        why = "too large for this machine's memory" if isinstance(error, MemoryError) else error
        record, origin = messages[0].data.decode(errors="backslashreplace"), pa.array([messages[0].origin])
        return [as_rejects([record], origin, [f"unreadable: {why}"], np.array([NO_TIME]))]
