"""When a live stream's windows close.

A lane is a part of the stream that is read in the order it was published, such as a Kafka partition. Each lane has a
front, the event time that it has reached. A window closes when every lane that is not quiet is `lateness` past its end.
Rows move a front only in small steps, or when most messages agree, so a stray date moves nothing.

All times are in microseconds.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median_low

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record
from ..stages.block import Block
from ..stages.windows import SECOND

DAY = 86400 * SECOND
_VOTES = 32  # the latest messages of a lane, which together can move its front any distance
_FEW_ROWS = 8  # fewer prove nothing about the time
_FAR, _FAR_WINDOWS = 30 * DAY, 100  # rows beyond a gap longer than both are suspect
_PASSES = 10  # times that windows close without a suspect, before it is refused


@dataclass(frozen=True)
class Sighting(Record):
    """All that the frontier needs to know about some consecutive messages of a lane. It is small."""

    published: tuple[int, int]  # the first and the last message
    spans: np.ndarray  # int64 [window, 3]: its earliest time, its latest time and its rows, in time order
    votes: tuple[int, ...]  # the earliest time in each of the latest messages
    last: int  # the latest time in the last message


@dataclass
class Lane(Record):
    front: int | None = None
    moved: int = 0  # when the message that last moved the front was published
    votes: tuple[int, ...] = ()
    rows: int = 0


@dataclass(frozen=True)
class Due(Record):
    until: int | None  # close every window before this one; None if none has ever been due
    strays: tuple[int, ...] = ()  # windows whose rows are to be refused as STRAY


@dataclass
class Frontier(Record):
    """Call `hear` for each batch of messages, and `advance` now and then. Both change it. `pack` saves it."""

    step: int
    lateness: int
    quiet: int  # the silence after which a lane holds nobody back
    until: int | None = None  # the first window that is still open
    lanes: dict[str, Lane] = field(default_factory=dict)
    waiting: dict[str, list[int]] = field(default_factory=dict)  # by open window: its rows, and times passed over
    began: tuple[int, int] | None = None  # the earliest event time, and the earliest publication
    published: int = 0
    last: int = 0

    def hear(self, name: str, sighting: Sighting) -> None:
        lane, (first, published) = self.lanes.setdefault(name, Lane()), sighting.published
        spans = [span for span in sighting.spans.tolist() if self.until is None or span[0] // self.step >= self.until]
        if not spans:
            return
        for earliest, _, rows in spans:
            self.waiting.setdefault(str(earliest // self.step), [0, 0])[0] += rows
            lane.rows += rows
        began = self.began or (spans[0][0], first)
        self.began = min(began[0], spans[0][0]), min(began[1], first)
        self.published, self.last = max(self.published, published), sighting.last
        lane.votes = (*lane.votes, *sighting.votes)[-_VOTES:]
        if lane.rows < _FEW_ROWS:
            return
        agreed = sorted(lane.votes)[len(lane.votes) // 4]
        if lane.front is None:
            lane.front, lane.moved = agreed, published
        front = max(lane.front, agreed) if len(lane.votes) == _VOTES else lane.front
        reach = self.lateness + 2 * self.step
        limit = max(front, lane.front + max(published - lane.moved, 0)) + reach
        for earliest, latest, _ in spans:
            if earliest <= max(limit, front + reach):
                front = max(front, latest)
        if agreed <= published:  # so a source whose clock is fast does not hurry the others
            front = min(front, published)
        if front > lane.front:
            lane.front, lane.moved = front, published

    def advance(self, silences: Mapping[str, int], now: int) -> Due:
        """`silences` has, for every lane, even one never heard, how long it has been listened to in vain."""
        if not self.waiting:
            return Due(self.until)
        busy = [self.lanes.get(name, Lane()).front for name, silence in silences.items() if silence < self.quiet]
        if None in busy:
            return Due(self.until)
        fronts = [lane.front for lane in self.lanes.values() if lane.front is not None]
        usual = median_low(fronts or [vote for lane in self.lanes.values() for vote in lane.votes])
        horizon, suspects = self._horizon(usual // self.step, is_quiet=not busy)
        if busy:
            until = (min(front for front in busy if front is not None) - self.lateness) // self.step
        else:
            newest = max([usual, *(front for front in fronts if front // self.step <= horizon)])
            until = self._after_silence(newest, min(silences.values(), default=self.quiet), now, horizon)
        closed = [window for window in map(int, self.waiting) if window < min(until, horizon + 1)]
        if closed:
            self.until = max(closed) + 1
        strays = self._strays(suspects, max(fronts, default=usual) // self.step, bool(closed), is_quiet=not busy)
        for window in (*closed, *strays):
            del self.waiting[str(window)]
        return Due(self.until, strays)

    def _horizon(self, horizon: int, *, is_quiet: bool) -> tuple[int, list[int]]:
        """The last window that is believed, going on from this one, and the open windows beyond it."""
        ahead = sorted(window for window in map(int, self.waiting) if window > horizon)
        for index, window in enumerate(ahead):
            if window - horizon > max(_FAR // self.step, _FAR_WINDOWS):
                ended_there = is_quiet and self.last // self.step >= window and self._rows(ahead[index:]) >= _FEW_ROWS
                if not ended_there:
                    return horizon, ahead[index:]
            horizon = window
        return horizon, []

    def _after_silence(self, newest: int, silence: int, now: int, horizon: int) -> int:
        """A stream that kept pace with the clock goes on doing so. One that ran faster was a replay, and has ended."""
        assert self.began is not None
        if newest - self.began[0] <= 2 * (self.published - self.began[1]):
            return (newest + silence - self.lateness) // self.step
        return horizon + 1 if newest > now else (now - self.lateness) // self.step

    def _strays(self, suspects: list[int], reached: int, passed: bool, *, is_quiet: bool) -> tuple[int, ...]:
        if is_quiet and self._rows(suspects) < _FEW_ROWS:
            return tuple(suspects)
        for window in suspects:
            self.waiting[str(window)][1] += passed and window > reached
        return tuple(window for window in suspects if self.waiting[str(window)][1] >= _PASSES)

    def _rows(self, windows: Sequence[int]) -> int:
        return sum(self.waiting[str(window)][0] for window in windows)


def sight(blocks: Sequence[Block], origins: Sequence[str], published: Sequence[int], step: int) -> Sighting | None:
    """`origins` and `published` are those of the messages that the blocks came from, in the order of publication."""
    times = np.concatenate([np.empty(0, np.int64), *(block.times for block in blocks)])
    if not len(times):
        return None
    owners = pa.concat_tables(block.keys for block in blocks)["origin"].combine_chunks().dictionary_encode()
    codes = {origin: code for code, origin in enumerate(owners.dictionary.to_pylist())}
    latest = [codes[origin] for origin in origins if origin in codes][-_VOTES:]
    owner, earliest = owners.indices.to_numpy(), np.full(len(codes), times.max())
    np.minimum.at(earliest, owner, times)
    ordered = np.sort(times)
    _, starts, rows = np.unique(ordered // step, return_index=True, return_counts=True)
    return Sighting(
        (min(published), max(published)),
        np.column_stack([ordered[starts], ordered[starts + rows - 1], rows]),
        tuple(earliest[latest].tolist()),
        int(times[owner == latest[-1]].max()),
    )
